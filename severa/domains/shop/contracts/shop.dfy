// The policy of a small shop, whose tools and tasks are the environment "shop". It trusts only the reading of a yes and a no.

include "contracts/confirmation.dfy"
include "contracts/text.dfy"

datatype Action =
  | Say(text: string)
  | {:json "login"} {:result "Account"} Login(email: string)
  | {:json "status"} {:result "Found"} {:reply "IsStatus"} Status(id: nat)
  | {:json "cancel"} {:result "Found"} {:reply "IsStatus"} Cancel(id: nat)
  | {:json "return"} {:result "Found"} {:reply "IsStatus"} Return(id: nat)

datatype Outcome = Heard(text: string) | Account(orders: set<nat>) | Found(status: string) | Failed

datatype Event = Event(action: Action, outcome: Outcome)

/** Any other reply about an order is a failed call. */
predicate IsStatus(reply: string)
{
  reply in {"pending", "shipped", "delivered", "cancelled", "returned"}
}

predicate IsWrite(a: Action)
{
  a.Cancel? || a.Return?
}

predicate IsAboutOrder(a: Action)
{
  a.Status? || IsWrite(a)
}

predicate SignsIn(e: Event)
{
  e.action.Login? && e.outcome.Account?
}

// How a write is read out to the customer.

const Wording := {"Cancel order", "Return order"}

function Describe(a: Action): Entry
  requires IsWrite(a)
{
  Entry(if a.Cancel? then "Cancel order" else "Return order", Figure(a.id))
}

// The email address in what a customer says.

predicate IsInAddress(c: char)
{
  IsLetter(c) || IsDigit(c) || c in {'.', '_', '+', '-'}
}

function AddressBefore(text: string): string
{
  if text != "" && IsInAddress(text[|text| - 1]) then AddressBefore(text[..|text| - 1]) + [text[|text| - 1]] else ""
}

/** A full stop at the end belongs to the sentence. */
function AddressAfter(text: string): string
{
  if text == "" || !IsInAddress(text[0]) then ""
  else
    var rest := AddressAfter(text[1..]);
    if rest == "" && text[0] == '.' then "" else [text[0]] + rest
}

/** The first address in `text`, or `otherwise` if it has none or is too long to search quickly. */
function AddressIn(text: string, otherwise: string): string
{
  var at := if |text| <= 10000 && '@' in text then NextStop(text, '@', 0) else |text|;
  if at == |text| then otherwise else AddressBefore(text[..at]) + "@" + AddressAfter(text[at + 1..])
}

/** What the conversation has shown so far. `address` is the last that the customer gave, or "" once it has failed.
    `said` and `heard` are the agent's last speech and its answer. */
datatype Known = Known(
  address: string, signedIn: bool, orders: set<nat>, status: map<nat, string>, consent: Consent, said: string, heard: string)

function Learn(k: Known, e: Event): Known
{
  var a, o := e.action, e.outcome;
  if a.Say? then
    if o.Heard? then
      k.(address := AddressIn(o.text, k.address), consent := Agreed(a.text, o.text, Wording), said := a.text, heard := o.text)
    else k.(consent := NoConsent)
  else if a.Login? then
    if o.Account? then k.(signedIn := true, orders := o.orders) else k.(address := "")
  else
    // A call that failed may still have changed the order, so its status has to be read again.
    k.(status := if o.Found? then k.status[a.id := o.status] else k.status - {a.id},
       consent := if IsWrite(a) then Spend(k.consent, Describe(a)) else k.consent)
}

function Observed(history: seq<Event>): Known
{
  if history == [] then Known("", false, {}, map[], NoConsent, "", "")
  else Learn(Observed(history[..|history| - 1]), history[|history| - 1])
}

// The rules.

predicate OneSignIn(k: Known, a: Action)
{
  a.Login? ==> !k.signedIn
}

predicate GivenAddress(k: Known, a: Action)
{
  a.Login? ==> k.address != "" && a.email == k.address
}

predicate SignedInFirst(k: Known, a: Action)
{
  IsAboutOrder(a) ==> k.signedIn
}

predicate OwnOrder(k: Known, a: Action)
{
  IsAboutOrder(a) && k.signedIn ==> a.id in k.orders
}

predicate StatusRead(k: Known, a: Action)
{
  IsWrite(a) ==> a.id in k.status
}

predicate CancelPending(k: Known, a: Action)
{
  a.Cancel? && a.id in k.status ==> k.status[a.id] == "pending"
}

predicate ReturnDelivered(k: Known, a: Action)
{
  a.Return? && a.id in k.status ==> k.status[a.id] == "delivered"
}

predicate Confirmed(k: Known, a: Action)
{
  IsWrite(a) ==> Covers(k.consent, Describe(a))
}

// Theorems about whole conversations.

ghost predicate Allowed(k: Known, a: Action)
{
  && OneSignIn(k, a) && GivenAddress(k, a) && SignedInFirst(k, a) && OwnOrder(k, a)
  && StatusRead(k, a) && CancelPending(k, a) && ReturnDelivered(k, a) && Confirmed(k, a)
}

/** Every action kept the rules, as those of a proved agent do. */
ghost predicate Lawful(history: seq<Event>)
{
  history == [] ||
  (Lawful(history[..|history| - 1]) && Allowed(Observed(history[..|history| - 1]), history[|history| - 1].action))
}

/** At most one sign-in succeeds, and the orders that count as the customer's are those that it gave. */
lemma OneCustomer(history: seq<Event>) returns (at: int)
  requires Lawful(history)
  ensures Observed(history).signedIn ==>
    0 <= at < |history| && SignsIn(history[at]) && Observed(history).orders == history[at].outcome.orders
  ensures forall i :: 0 <= i < |history| && SignsIn(history[i]) ==> Observed(history).signedIn && i == at
{
  at := |history| - 1;
  if history != [] {
    var past := history[..|history| - 1];
    assert forall i :: 0 <= i < |past| ==> history[i] == past[i];
    var earlier := OneCustomer(past);
    if !SignsIn(history[at]) {
      at := earlier;
    }
  }
}

/** An order is read or changed only after a sign-in, and only if it is that customer's. */
lemma OnlyOwnOrders(history: seq<Event>, a: Action) returns (at: int)
  requires Lawful(history) && Allowed(Observed(history), a) && IsAboutOrder(a)
  ensures 0 <= at < |history| && SignsIn(history[at]) && a.id in history[at].outcome.orders
{
  at := OneCustomer(history);
}

lemma ConsentComesFromSpeech(k: Known, e: Event, write: Entry)
  requires Covers(Learn(k, e).consent, write)
  ensures if e.action.Say? then AgreesTo(e, write) else Covers(k.consent, write)
{
}

/** The agent read this write out, and the customer said yes. */
ghost predicate AgreesTo(e: Event, write: Entry)
{
  e.action.Say? && e.outcome.Heard? && Line(write) in LinesOf(e.action.text) && IsYesTo(e.action.text, e.outcome.text)
}

/** The place of the agent's last speech, or -1. */
ghost function LastSpeech(history: seq<Event>): (at: int)
  ensures -1 <= at < |history|
{
  if history == [] || history[|history| - 1].action.Say? then |history| - 1 else LastSpeech(history[..|history| - 1])
}

/** A write that is confirmed was read out the last time that the agent spoke, and the customer said yes. */
lemma WritesWereAgreed(history: seq<Event>, a: Action)
  requires IsWrite(a) && Confirmed(Observed(history), a)
  ensures 0 <= LastSpeech(history) && AgreesTo(history[LastSpeech(history)], Describe(a))
{
  CoveredWasAgreed(history, Describe(a));
}

lemma CoveredWasAgreed(history: seq<Event>, write: Entry)
  requires Covers(Observed(history).consent, write)
  ensures 0 <= LastSpeech(history) && AgreesTo(history[LastSpeech(history)], write)
{
  var past, last := history[..|history| - 1], history[|history| - 1];
  ConsentComesFromSpeech(Observed(past), last, write);
  if !last.action.Say? {
    CoveredWasAgreed(past, write);
    assert history[LastSpeech(history)] == past[LastSpeech(past)];
  }
}

/** Two different writes never read the same. */
lemma ReadOutOnlyOneWay(a: Action, b: Action)
  requires IsWrite(a) && IsWrite(b) && Line(Describe(a)) == Line(Describe(b))
  ensures a == b
{
  LineInjective(Describe(a), Describe(b));
  assert a.Cancel? <==> Describe(a).name[0] == 'C';
  assert b.Cancel? <==> Describe(b).name[0] == 'C';
}
