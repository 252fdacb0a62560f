method {:model "llm"} Llm(instructions: string, task: string, prices: map<string, nat>) returns (name: string)

/** Choose the model for the task. */
method {:agent} Route(task: string, prices: map<string, nat>, budget: nat, usual: string) returns (name: string)
  requires usual in prices && prices[usual] <= budget
  ensures name in prices && prices[name] <= budget
