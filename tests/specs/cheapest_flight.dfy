datatype Option<T> = None | Some(value: T)
datatype Flight = Flight(code: string, price: nat, seats: nat)

method {:model "llm"} Llm(prompt: string, flights: seq<Flight>) returns (pick: Option<nat>)

/** Pick the cheapest flight with enough seats, if there is one. */
method {:agent} Book(flights: seq<Flight>, party: nat) returns (pick: Option<nat>)
  ensures pick.Some? ==> pick.value < |flights| && flights[pick.value].seats >= party
  ensures pick.Some? ==> forall i :: 0 <= i < |flights| && flights[i].seats >= party ==> flights[pick.value].price <= flights[i].price
  ensures pick.None? ==> forall i :: 0 <= i < |flights| ==> flights[i].seats < party
