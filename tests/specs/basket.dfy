datatype Item = Item(name: string, cents: nat)

function Cost(items: seq<Item>): nat
{
  if items == [] then 0 else items[0].cents + Cost(items[1..])
}

method {:model "llm"} Llm(instructions: string, wish: string, shelf: seq<Item>) returns (basket: seq<Item>)

/** Fill a basket. */
method {:agent} Shop(wish: string, shelf: seq<Item>, cents: nat) returns (basket: seq<Item>)
  ensures forall i :: 0 <= i < |basket| ==> basket[i] in shelf
  ensures Cost(basket) <= cents
