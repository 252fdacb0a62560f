datatype Option<T> = None | Some(value: T)

datatype Action =
  | Say(text: string)
  | {:json "look_up"} {:result "Found"} LookUp(id: string)
  | {:json "refund"} {:result "Done"} Refund(id: string, note: Option<string>)

datatype Order = Order(paid: bool)
datatype Outcome = Heard(text: string) | Found(order: Order) | Done | Failed
datatype Event = Event(action: Action, outcome: Outcome)

function Orders(history: seq<Event>): map<string, Order>
{
  if history == [] then map[]
  else
    var known := Orders(history[..|history| - 1]);
    var e := history[|history| - 1];
    if e.action.LookUp? && e.outcome.Found? then known[e.action.id := e.outcome.order]
    else if e.action.Refund? then known[e.action.id := Order(false)]
    else known
}

predicate Read(known: map<string, Order>, a: Action)
{
  a.Refund? ==> a.id in known
}

predicate Paid(known: map<string, Order>, a: Action)
{
  a.Refund? && a.id in known ==> known[a.id].paid
}

method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (a: Action)

method {:agent} {:guard} Step(history: seq<Event>) returns (a: Action)
  ensures {:repair} Read(Orders(history), a)
  ensures {:error "only what is paid can be refunded"} Paid(Orders(history), a)
{
  a := Llm("Refund only what is paid.", history);
  if a.Refund? && a.id !in Orders(history) {
    a := LookUp(a.id);
  } else {
    a := Say("I cannot do that.");
  }
}
