method {:model "llm"} Llm(instructions: string, task: string, prices: map<string, nat>) returns (name: string)

/** Choose the model for the task. */
method {:agent} Route(task: string, prices: map<string, nat>, budget: nat) returns (name: string)
  requires exists m :: m in prices && prices[m] <= budget
  ensures name in prices && prices[name] <= budget
