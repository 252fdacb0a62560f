method {:model "llm"} Llm(q: string) returns (b: int)
method {:agent} Past(limit: int, fee: nat) returns (b: int)
  ensures forall n: int :: n >= b ==> n - fee > limit
