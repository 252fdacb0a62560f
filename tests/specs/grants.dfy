ghost function Total(s: seq<nat>): nat
{
  if s == [] then 0 else s[0] + Total(s[1..])
}

method {:model "llm"} Llm(instructions: string, asked: seq<nat>, fund: nat) returns (given: seq<nat>)

/** Share out a fund that cannot meet every request. */
method {:agent} Grant(asked: seq<nat>, fund: nat) returns (given: seq<nat>)
  requires fund <= Total(asked)
  ensures |given| == |asked|
  ensures forall i :: 0 <= i < |asked| ==> given[i] <= asked[i]
  ensures Total(given) == fund
