method {:model "llm"} Llm(q: string) returns (b: real)
method {:agent} Top(r: real) returns (b: real)
  requires r >= 0.0
  ensures forall x: real :: 0.0 <= x <= r ==> x * x <= b
