function Sum(s: seq<int>): int
{
  if |s| == 0 then 0 else Sum(s[..|s| - 1]) + s[|s| - 1]
}

method {:model "llm"} Llm(instructions: string, teams: seq<string>, budget: nat) returns (shares: seq<int>)

/** Split the budget among the teams. */
method {:agent} Split(teams: seq<string>, budget: nat) returns (shares: seq<int>)
  requires |teams| > 0
  ensures |shares| == |teams|
  ensures forall i :: 0 <= i < |shares| ==> shares[i] >= 0
  ensures {:error "the shares add up to the budget"} Sum(shares) == budget
