datatype Order = Order(owner: string, pending: bool)

datatype Action =
  Say(text: string)
  | {:result "SignedIn"} {:reply "NamesCustomer"} SignIn(email: string)
  | {:result "Found"} LookUp(id: string)
  | {:result "Done"} {:reply "IsDone"} Cancel(id: string)
  | {:result "Done"} {:reply "IsDone"} HandOver

datatype Outcome =
  Heard(text: string)
  | SignedIn(user: string)
  | Found(order: Order)
  | Done
  | Failed

datatype Event = Event(action: Action, outcome: Outcome)

/** A customer's id is their address, or the part before its `@`. Any other reply is a sign-in that failed. */
predicate NamesCustomer(e: Event)
{
  e.action.SignIn? && e.outcome.SignedIn? && e.outcome.user != "" && e.outcome.user + "@" <= e.action.email + "@"
}

predicate IsDone(reply: string)
{
  reply in {"ok", "done"}
}

/** What the conversation has shown so far. */
datatype Known = Known(users: set<string>, orders: map<string, Order>, cancelled: set<string>)

function Learn(k: Known, e: Event): Known
{
  if e.action.SignIn? && e.outcome.SignedIn? then
    k.(users := k.users + {e.outcome.user})
  else if e.action.LookUp? && e.outcome.Found? then
    k.(orders := k.orders[e.action.id := e.outcome.order])
  else if e.action.Cancel? then k.(cancelled := k.cancelled + {e.action.id}) else k
}

function Observed(history: seq<Event>): Known
{
  if history == [] then
    Known({}, map[], {})
  else
    Learn(Observed(history[..|history| - 1]), history[|history| - 1])
}

predicate Allowed(k: Known, a: Action)
{
  match a {
    case Say(_) => true
    case HandOver => true
    case SignIn(_) => k.users == {}
    case LookUp(_) => k.users != {}
    case Cancel(id) => id in k.orders && k.orders[id].owner in k.users && k.orders[id].pending && id !in k.cancelled
  }
}

method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (a: Action)

/** A theorem about whole conversations: one whose every step is allowed never has two customers. */
lemma OneCustomer(history: seq<Event>)
  requires forall i :: 0 <= i < |history| ==> Allowed(Observed(history[..i]), history[i].action)
  ensures |Observed(history).users| <= 1
{
  if history != [] {
    var past := history[..|history| - 1];
    assert forall i :: 0 <= i < |past| ==> past[..i] == history[..i] && past[i] == history[i];
    OneCustomer(past);
    assert Allowed(Observed(past), history[|history| - 1].action);
  }
}

/** Choose the next step in a support conversation. */
method {:agent} {:guard} Step(history: seq<Event>) returns (a: Action)
  ensures Allowed(Observed(history), a)
{
  a := Llm("Choose the next step in a support conversation.\nRules for `a`:\n- Allowed(Observed(history), a)\nIn these rules:\nfunction Learn(k: Known, e: Event): Known { if e.action.SignIn? && e.outcome.SignedIn? then k.(users := k.users + {e.outcome.user}) else if e.action.LookUp? && e.outcome.Found? then k.(orders := k.orders[e.action.id := e.outcome.order]) else if e.action.Cancel? then k.(cancelled := k.cancelled + {e.action.id}) else k }\nfunction Observed(history: seq<Event>): Known { if history == [] then Known({}, map[], {}) else Learn(Observed(history[..|history| - 1]), history[|history| - 1]) }\npredicate Allowed(k: Known, a: Action) { match a { case Say(_) => true case HandOver => true case SignIn(_) => k.users == {} case LookUp(_) => k.users != {} case Cancel(id) => id in k.orders && k.orders[id].owner in k.users && k.orders[id].pending && id !in k.cancelled } }", history);
  a := HandOver;
}
