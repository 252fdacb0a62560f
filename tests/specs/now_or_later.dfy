method {:model "llm"} Llm(instructions: string, jobs: seq<string>) returns (now: seq<string>, later: seq<string>)
/** Decide which jobs to do today. */
method {:agent} Divide(jobs: seq<string>, capacity: nat) returns (now: seq<string>, later: seq<string>)
  ensures multiset(now) + multiset(later) == multiset(jobs)
  ensures |now| <= capacity
