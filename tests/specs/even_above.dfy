method {:model "llm"} Llm(text: string) returns (m: int)
method {:agent} Above(xs: seq<int>) returns (m: int)
  ensures forall x :: x in xs ==> x < m
  ensures m % 2 == 0
