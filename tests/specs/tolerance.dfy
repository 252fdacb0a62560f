method {:model "llm"} Llm(text: string) returns (d: real)
method {:agent} Delta(eps: real) returns (d: real)
  requires eps > 0.0
  ensures d > 0.0
  ensures forall x: real :: -d < x < d ==> -eps < 3.0 * x < eps
