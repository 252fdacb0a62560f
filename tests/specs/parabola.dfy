method {:model "llm"} Llm(a: real, b: real) returns (c: real)
/** A constant that keeps the parabola above the axis. */
method {:agent} Lift(a: real, b: real) returns (c: real)
  ensures forall x: real :: x * x + a * x + c >= b
