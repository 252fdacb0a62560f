datatype Task = Task(title: string, due: int)

method {:model "llm"} Llm(instructions: string, tasks: seq<Task>) returns (plan: seq<Task>)

/** Order the tasks: by date, and within a day by importance. */
method {:agent} Rank(tasks: seq<Task>) returns (plan: seq<Task>)
  ensures multiset(plan) == multiset(tasks)
  ensures forall i, j :: 0 <= i < j < |plan| ==> plan[i].due <= plan[j].due
