type Roads = map<(string, string), nat>

predicate IsPath(roads: Roads, stops: seq<string>)
{
  |stops| > 0 && forall i :: 0 < i < |stops| ==> (stops[i - 1], stops[i]) in roads
}

function Length(roads: Roads, stops: seq<string>): nat
  requires IsPath(roads, stops)
{
  if |stops| == 1 then 0 else roads[(stops[0], stops[1])] + Length(roads, stops[1..])
}

method {:model "llm"} Next(instructions: string, orders: string, roads: Roads, so_far: seq<string>) returns (stop: string)

/** Drive a van from the depot to as many of the ordered places as the battery allows, one stop at a time. */
method {:agent} Route(orders: string, roads: Roads, depot: string, range: nat) returns (stops: seq<string>)
  requires forall road :: road in roads ==> (road.1, depot) in roads
  ensures IsPath(roads, stops) && stops[0] == depot
  ensures {:error "the van ends at the depot"} stops[|stops| - 1] == depot
  ensures {:error "the battery lasts"} Length(roads, stops) <= range
  ensures |stops| <= 12
