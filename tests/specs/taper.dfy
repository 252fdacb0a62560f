method {:model "llm"} Llm(instructions: string, start: real, weeks: nat) returns (doses: seq<real>)
/** Plan how the dose comes down, week by week. */
method {:agent} Taper(start: real, weeks: nat) returns (doses: seq<real>)
  requires start > 0.0 && weeks >= 1
  ensures |doses| == weeks
  ensures forall i :: 0 <= i < weeks ==> 0.0 <= doses[i] <= start
  ensures forall i :: 0 <= i < weeks - 1 ==> doses[i + 1] <= doses[i]
  ensures doses[weeks - 1] == 0.0
