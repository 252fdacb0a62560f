function Sum(s: seq<real>): real
{
  if s == [] then 0.0 else s[0] + Sum(s[1..])
}

predicate AllPositive(s: seq<real>)
{
  s == [] || (s[0] >= 0.0 && AllPositive(s[1..]))
}

method {:model "llm"} Llm(instructions: string, assets: seq<string>) returns (weights: seq<real>)

/** Weigh the assets of a portfolio. */
method {:agent} Weigh(assets: seq<string>) returns (weights: seq<real>)
  requires assets != []
  ensures |weights| == |assets| && AllPositive(weights) && Sum(weights) == 1.0
