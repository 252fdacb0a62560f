datatype Share = Share(team: string, cents: int)
function Spent(s: seq<Share>): int { if s == [] then 0 else s[0].cents + Spent(s[1..]) }
method {:model "llm"} Llm(instructions: string, teams: seq<string>, budget: int) returns (s: seq<Share>)
/** Give each team its share. */
method {:agent} Allocate(teams: seq<string>, budget: int) returns (s: seq<Share>)
  requires budget >= 0 && teams != []
  ensures |s| == |teams|
  ensures forall i :: 0 <= i < |s| ==> s[i].team == teams[i] && s[i].cents >= 0
  ensures Spent(s) == budget
