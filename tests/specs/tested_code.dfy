ghost predicate Passes(code: string, tests: string)
method {:extern "sandbox", "run"} Run(code: string, tests: string) returns (ok: bool)
  ensures ok ==> Passes(code, tests)
datatype Outcome = Solved(code: string) | GaveUp
method {:model "llm"} Llm(instructions: string, task: string) returns (code: string)
/** Write the function. */
method {:agent} Solve(task: string, tests: string) returns (o: Outcome)
  ensures o.Solved? ==> Passes(o.code, tests) && |o.code| <= 2000
