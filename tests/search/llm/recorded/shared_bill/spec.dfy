datatype Guest = Guest(name: string, limit: nat)

function Total(amounts: seq<int>): int
{
  if amounts == [] then 0 else Total(amounts[..|amounts| - 1]) + amounts[|amounts| - 1]
}

function Means(guests: seq<Guest>): nat
{
  if guests == [] then 0 else guests[0].limit + Means(guests[1..])
}

method {:model "llm"} Llm(instructions: string, receipt: string, guests: seq<Guest>, bill: nat) returns (cents: seq<int>)

/** Share a bill fairly among the guests, by what the receipt says that each had. */
method {:agent} Share(receipt: string, guests: seq<Guest>, bill: nat) returns (cents: seq<int>)
  requires bill <= Means(guests)
  ensures |cents| == |guests|
  ensures forall i :: 0 <= i < |guests| ==> 0 <= cents[i] <= guests[i].limit
  ensures Total(cents) == bill
