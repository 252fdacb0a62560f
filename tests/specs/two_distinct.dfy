method {:model "llm"} Llm(text: string) returns (first: int, second: int)
method {:agent} Two(text: string, n: nat) returns (first: nat, second: nat)
  requires n >= 2
  ensures first < n && second < n && first != second
