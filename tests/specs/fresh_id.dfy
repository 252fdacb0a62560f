method {:model "llm"} Llm(instructions: string, used: seq<int>) returns (id: int)

/** Make up a memorable number for the new account. */
method {:agent} Fresh(used: seq<int>) returns (id: int)
  ensures id >= 1000 && id !in used
