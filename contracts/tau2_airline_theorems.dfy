// What is true of every airline conversation in which each step was allowed, whatever the customer and the tools said.

include "tau2_airline_rules.dfy"

/** What was known before event `i`. */
ghost function KnownAt(history: seq<Event>, i: int): Known
  requires 0 <= i <= |history|
{
  Observed(history[..i])
}

ghost predicate AllowedAt(history: seq<Event>, i: int)
  requires 0 <= i < |history|
{
  Allowed(KnownAt(history, i), history[i].action)
}

/** As every conversation of the agent is. */
ghost predicate Lawful(history: seq<Event>)
{
  forall i :: 0 <= i < |history| ==> AllowedAt(history, i)
}

ghost predicate Identifies(e: Event)
{
  e.action.GetUser? && e.outcome.GotProfile?
}

/** No profile is asked for but by an id that the customer has typed. */
lemma CustomerGaveTheId(history: seq<Event>, j: int) returns (i: int)
  requires Lawful(history) && 0 <= j < |history| && history[j].action.GetUser?
  ensures 0 <= i < j && history[i].outcome.Heard? && history[j].action.user_id in UserIds(history[i].outcome.text)
{
  AccessAt(history, j);
  i := WasTyped(history, j, history[j].action.user_id);
}

/** No reservation is read, and nothing is written, before such a profile has been found. */
lemma IdentificationComesFirst(history: seq<Event>, j: int) returns (i: int)
  requires Lawful(history) && 0 <= j < |history| && (history[j].action.GetReservation? || IsWrite(history[j].action))
  ensures 0 <= i < j && Identifies(history[i])
{
  AccessAt(history, j);
  i := CustomerWasFound(history, j);
}

/** A write is the customer's by the reservation's own record, and a read by the list in the profile. */
ghost predicate BelongsTo(k: Known, a: Action, customer: string)
{
  if a.GetUser? then a.user_id == customer
  else if a.GetReservation? then customer in k.profiles && a.reservation_id in k.profiles[customer].reservations
  else HasAccount(k, a) && Account(k, a) == customer
}

/** One customer a conversation: every profile found, reservation read and write made is that of one and the same. */
lemma OneCustomer(history: seq<Event>, i: int, j: int)
  requires Lawful(history) && 0 <= i < |history| && Identifies(history[i])
  requires 0 <= j < |history| && (Identifies(history[j]) || history[j].action.GetReservation? || IsWrite(history[j].action))
  ensures BelongsTo(KnownAt(history, j), history[j].action, history[i].action.user_id)
{
  IdentifiedForGood(history, i);
  if Identifies(history[j]) {
    IdentifiedForGood(history, j);
  } else {
    AccessAt(history, j);
    Remembered(history, j, |history|);
  }
}

/** After a transfer the agent calls no tool, and so writes nothing. It only says the fixed sentence. */
lemma TransferIsFinal(history: seq<Event>, i: int, j: int)
  requires Lawful(history) && 0 <= i < j < |history| && history[i].action.Transfer? && history[i].outcome.Told?
  ensures history[j].action == Say(TransferNotice)
{
  OneMore(history, i);
  Remembered(history, i + 1, j);
  AccessAt(history, j);
}

/** The agent spoke at `i`, and not again before `j`. */
ghost predicate LastSpoke(history: seq<Event>, i: int, j: int)
{
  0 <= i < j <= |history| && history[i].action.Say? && forall n :: i < n < j ==> !history[n].action.Say?
}

/** The arguments and the cost of the write at `j`, as the customer reads them. */
ghost function LineAt(history: seq<Event>, j: int): string
  requires 0 <= j < |history| && IsWrite(history[j].action)
{
  Line(Quote(KnownAt(history, j), history[j].action))
}

/** Every write was a line of the last thing that the agent said, which was a summary, and the answer was yes. */
lemma EveryWriteWasConfirmed(history: seq<Event>, j: int) returns (i: int)
  requires Lawful(history) && 0 <= j < |history| && IsWrite(history[j].action)
  ensures LastSpoke(history, i, j) && history[i].outcome.Heard? && IsYes(history[i].outcome.text)
  ensures history[i].action.text == Framed(LinesOf(history[i].action.text))
  ensures LineAt(history, j) in LinesOf(history[i].action.text)
{
  ConfirmedAt(history, j);
  i := ConsentWasGiven(history, j);
  ConsentShrinks(history, i, i + 1, j);
  OneMore(history, i);
  CoveredWasReadOut(history[i].action.text, history[i].outcome.text, Wording, Quote(KnownAt(history, j), history[j].action));
}

/** A write uses its yes up: to be made twice on one yes, it had to be agreed to twice. */
lemma OneYesOneWrite(history: seq<Event>, i: int, first: int, second: int)
  requires Lawful(history) && i < first < second < |history| && LastSpoke(history, i, second)
  requires IsWrite(history[first].action) && IsWrite(history[second].action)
  requires LineAt(history, first) == LineAt(history, second)
  ensures KnownAt(history, i + 1).consent[LineAt(history, first)] >= 2
{
  ConfirmedAt(history, second);
  ConsentShrinks(history, i, first + 1, second);
  OneMore(history, first);
  ConsentShrinks(history, i, i + 1, first);
}

/** A rule holds while its facts are unread. No allowed write owes its passing to that. */
lemma WritesRestOnFacts(k: Known, a: Action)
  requires Allowed(k, a) && IsWrite(a)
  ensures HasProfile(k, a) && (Amends(a) ==> OnRecord(k, a))
  ensures a.Book? || a.SetFlights? ==> FaresKnown(k, a) && AirportsKnown(k, a.flights)
  ensures a.SendCertificate? ==> k.certificates[a.amount] < |Payable(k, a.user_id, a.amount)|
{
  assert Access(k, a) && FlightsSearched(k, a) && FlightsOnSale(k, a) && Compensation(k, a);
}

// The inductions.

lemma OneMore(history: seq<Event>, i: int)
  requires 0 <= i < |history|
  ensures KnownAt(history, i + 1) == Learn(KnownAt(history, i), history[i])
{
  assert history[..i + 1][..i] == history[..i];
}

lemma AccessAt(history: seq<Event>, j: int)
  requires Lawful(history) && 0 <= j < |history|
  ensures Access(KnownAt(history, j), history[j].action)
{
  assert AllowedAt(history, j);
}

lemma ConfirmedAt(history: seq<Event>, j: int)
  requires Lawful(history) && 0 <= j < |history| && IsWrite(history[j].action)
  ensures LineAt(history, j) in KnownAt(history, j).consent
{
  assert AllowedAt(history, j);
}

lemma Remembered(history: seq<Event>, i: int, j: int)
  requires 0 <= i <= j <= |history|
  ensures KnownAt(history, i).customer.Some? ==> KnownAt(history, j).customer == KnownAt(history, i).customer
  ensures KnownAt(history, i).transferred ==> KnownAt(history, j).transferred
  decreases j
{
  if i < j {
    Remembered(history, i, j - 1);
    OneMore(history, j - 1);
  }
}

lemma IdentifiedForGood(history: seq<Event>, i: int)
  requires Lawful(history) && 0 <= i < |history| && Identifies(history[i])
  ensures KnownAt(history, |history|).customer == Some(history[i].action.user_id)
{
  AccessAt(history, i);
  OneMore(history, i);
  Remembered(history, i + 1, |history|);
}

lemma WasTyped(history: seq<Event>, j: int, id: string) returns (i: int)
  requires 0 <= j <= |history| && id in KnownAt(history, j).typed
  ensures 0 <= i < j && history[i].outcome.Heard? && id in UserIds(history[i].outcome.text)
  decreases j
{
  i := j - 1;
  OneMore(history, i);
  if id in KnownAt(history, i).typed {
    i := WasTyped(history, i, id);
  }
}

lemma CustomerWasFound(history: seq<Event>, j: int) returns (i: int)
  requires 0 <= j <= |history| && KnownAt(history, j).customer.Some?
  ensures 0 <= i < j && Identifies(history[i])
  decreases j
{
  i := j - 1;
  OneMore(history, i);
  if KnownAt(history, i).customer.Some? {
    i := CustomerWasFound(history, i);
  }
}

lemma ConsentWasGiven(history: seq<Event>, j: int) returns (i: int)
  requires 0 <= j <= |history| && KnownAt(history, j).consent != NoConsent
  ensures LastSpoke(history, i, j)
  decreases j
{
  i := j - 1;
  OneMore(history, i);
  if !history[i].action.Say? {
    i := ConsentWasGiven(history, i);
  }
}

lemma ConsentShrinks(history: seq<Event>, spoke: int, i: int, j: int)
  requires 0 <= spoke < i <= j <= |history|
  requires forall n :: spoke < n < j ==> !history[n].action.Say?
  ensures KnownAt(history, j).consent <= KnownAt(history, i).consent
  decreases j
{
  if i < j {
    ConsentShrinks(history, spoke, i, j - 1);
    OneMore(history, j - 1);
  }
}
