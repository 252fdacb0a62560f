method {:model "llm"} Llm(instructions: string, staff: seq<string>, days: nat) returns (rota: seq<string>)
/** Say who is on call each day. */
method {:agent} Plan(staff: seq<string>, days: nat) returns (rota: seq<string>)
  requires |staff| >= 2 && staff[0] != staff[1]
  ensures |rota| == days
  ensures forall d :: 0 <= d < days ==> rota[d] in staff
  ensures forall d :: 0 < d < days ==> rota[d] != rota[d - 1]
