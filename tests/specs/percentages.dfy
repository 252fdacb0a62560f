ghost function SumTo(s: seq<nat>, n: nat): nat requires n <= |s| { if n == 0 then 0 else SumTo(s, n - 1) + s[n - 1] }
method {:model "llm"} Llm(instructions: string, channels: seq<string>) returns (percent: seq<nat>)
/** Spread the marketing spend. */
method {:agent} Spread(channels: seq<string>) returns (percent: seq<nat>)
  requires 1 <= |channels| <= 20
  ensures |percent| == |channels| && SumTo(percent, |percent|) == 100
  ensures forall p :: p in percent ==> p >= 5
