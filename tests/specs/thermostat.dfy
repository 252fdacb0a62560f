function Abs(x: real): real
{
  if x < 0.0 then -x else x
}

function Clamp(x: real): real
{
  x
}

method {:model "llm"} AtMost(prompt: string) returns (Truncate: real)

/** Choose the next set point. */
method {:agent} Allowed(i: real, at: real) returns (x: real)
  requires 16.0 <= i <= 26.0 && at > 0.0
  ensures 16.0 <= Clamp(x) <= 26.0
  ensures Abs(x - i) <= at
