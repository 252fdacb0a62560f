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
  var known := StatesOf(history);
  i := WasTyped(history, known, j, history[j].action.user_id);
}

/** No reservation is read, and nothing is written, before such a profile has been found. */
lemma IdentificationComesFirst(history: seq<Event>, j: int) returns (i: int)
  requires Lawful(history) && 0 <= j < |history| && (history[j].action.GetReservation? || IsWrite(history[j].action))
  ensures 0 <= i < j && Identifies(history[i])
{
  AccessAt(history, j);
  var known := StatesOf(history);
  i := CustomerWasFound(history, known, j);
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
  requires 0 <= j < |history|
  requires Identifies(history[j]) || history[j].action.GetReservation? || IsWrite(history[j].action)
  ensures BelongsTo(KnownAt(history, j), history[j].action, history[i].action.user_id)
{
  var known := StatesOf(history);
  AccessAt(history, i);
  AccessAt(history, j);
  OneCustomerIn(history, known, i, j);
}

/** After a transfer the agent calls no tool, and so writes nothing. It only says the fixed sentence. */
lemma TransferIsFinal(history: seq<Event>, i: int, j: int)
  requires Lawful(history) && 0 <= i < j < |history| && history[i].action.Transfer? && history[i].outcome.Told?
  ensures history[j].action == Say(TransferNotice)
{
  var known := StatesOf(history);
  assert StepAt(history, known, i);
  Remembered(history, known, i + 1, j);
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

/** All that the agent said was a summary, `line` stood in it at least `times` times, and the answer was yes. */
ghost predicate AgreesTo(e: Event, line: string, times: int)
{
  e.action.Say? && e.outcome.Heard? && IsYesTo(e.action.text, e.outcome.text)
  && IsFramed(e.action.text) && multiset(LinesOf(e.action.text))[line] >= times
}

/** Every write was agreed to, the last time that the agent spoke. */
lemma EveryWriteWasConfirmed(history: seq<Event>, j: int) returns (i: int)
  requires Lawful(history) && 0 <= j < |history| && IsWrite(history[j].action)
  ensures LastSpoke(history, i, j) && AgreesTo(history[i], LineAt(history, j), 1)
{
  var known := StatesOf(history);
  SpentAt(history, j, LineAt(history, j));
  i := ConsentWasGiven(history, known, j, LineAt(history, j));
  AgreedAt(history, i, LineAt(history, j), 1);
}

/** A write uses its yes up: to be made twice on one yes, it had to be listed twice. */
lemma OneYesOneWrite(history: seq<Event>, i: int, first: int, second: int, line: string)
  requires Lawful(history) && i < first < second < |history| && LastSpoke(history, i, second)
  requires IsWrite(history[first].action) && line == LineAt(history, first)
  requires IsWrite(history[second].action) && line == LineAt(history, second)
  ensures AgreesTo(history[i], line, 2)
{
  var known := StatesOf(history);
  SpentAt(history, first, line);
  SpentAt(history, second, line);
  SpentTwice(history, known, i, first, second, line);
  AgreedAt(history, i, line, 2);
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

// Single steps.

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

ghost predicate Holds(k: Known, line: string, times: int)
{
  k.consent[line] >= times
}

lemma SpeechAgrees(k: Known, e: Event, line: string, times: int)
  requires e.action.Say? && times > 0 && Holds(Learn(k, e), line, times)
  ensures AgreesTo(e, line, times)
{
  assert e.outcome.Heard? && Learn(k, e).consent == Agreed(e.action.text, e.outcome.text, Wording);
}

lemma AgreedAt(history: seq<Event>, i: int, line: string, times: int)
  requires 0 <= i < |history| && history[i].action.Say? && times > 0 && Holds(KnownAt(history, i + 1), line, times)
  ensures AgreesTo(history[i], line, times)
{
  OneMore(history, i);
  SpeechAgrees(KnownAt(history, i), history[i], line, times);
}

ghost predicate Spends(k: Known, next: Known, line: string)
{
  Holds(k, line, 1) && next.consent[line] == k.consent[line] - 1
}

lemma WriteSpends(k: Known, e: Event, line: string)
  requires IsWrite(e.action) && Confirmed(k, e.action) && line == Line(Quote(k, e.action))
  ensures Spends(k, Learn(k, e), line)
{
  assert Learn(k, e).consent == Spend(k.consent, Quote(k, e.action));
}

lemma SpentAt(history: seq<Event>, i: int, line: string)
  requires Lawful(history) && 0 <= i < |history| && IsWrite(history[i].action) && line == LineAt(history, i)
  ensures Spends(KnownAt(history, i), KnownAt(history, i + 1), line)
{
  assert AllowedAt(history, i);
  OneMore(history, i);
  WriteSpends(KnownAt(history, i), history[i], line);
}

// The inductions. They are over a list of states, so that the prover unfolds only `Advances`, and not all of `Learn`.

ghost predicate Advances(k: Known, e: Event, next: Known)
{
  next.typed == (if e.outcome.Heard? then k.typed + UserIds(e.outcome.text) else k.typed)
  && next.customer
     == (if k.customer.None? && Identifies(e) && e.action.user_id in k.typed then Some(e.action.user_id)
         else k.customer)
  && next.transferred == (k.transferred || (e.action.Transfer? && e.outcome.Told?))
  && (e.action.Say? || next.consent <= k.consent)
}

ghost predicate StepAt(history: seq<Event>, known: seq<Known>, i: int)
{
  0 <= i < |history| && |history| < |known| && Advances(known[i], history[i], known[i + 1])
}

ghost predicate States(history: seq<Event>, known: seq<Known>)
{
  |known| == |history| + 1 && known[0].typed == [] && known[0].customer.None? && known[0].consent == NoConsent
  && forall i :: 0 <= i < |history| ==> StepAt(history, known, i)
}

lemma LearnAdvances(k: Known, e: Event)
  ensures Advances(k, e, Learn(k, e))
{
}

lemma AdvancesAt(history: seq<Event>, i: int)
  requires 0 <= i < |history|
  ensures Advances(KnownAt(history, i), history[i], KnownAt(history, i + 1))
{
  OneMore(history, i);
  LearnAdvances(KnownAt(history, i), history[i]);
}

lemma StatesOf(history: seq<Event>) returns (known: seq<Known>)
  ensures States(history, known)
  ensures forall i :: 0 <= i <= |history| ==> known[i] == KnownAt(history, i)
{
  known := seq(|history| + 1, (i: int) requires 0 <= i <= |history| => KnownAt(history, i));
  assert known[0] == Observed([]) by {
    assert history[..0] == [];
  }
  forall i | 0 <= i < |history| ensures StepAt(history, known, i) {
    AdvancesAt(history, i);
  }
}

lemma Remembered(history: seq<Event>, known: seq<Known>, i: int, j: int)
  requires States(history, known) && 0 <= i <= j <= |history|
  ensures known[i].customer.Some? ==> known[j].customer == known[i].customer
  ensures known[i].transferred ==> known[j].transferred
  decreases j
{
  if i < j {
    Remembered(history, known, i, j - 1);
    assert StepAt(history, known, j - 1);
  }
}

lemma OneCustomerIn(history: seq<Event>, known: seq<Known>, i: int, j: int)
  requires States(history, known) && 0 <= i < |history| && 0 <= j < |history|
  requires Access(known[i], history[i].action) && Identifies(history[i]) && Access(known[j], history[j].action)
  requires Identifies(history[j]) || history[j].action.GetReservation? || IsWrite(history[j].action)
  ensures BelongsTo(known[j], history[j].action, history[i].action.user_id)
{
  assert StepAt(history, known, i) && StepAt(history, known, j);
  Remembered(history, known, i + 1, |history|);
  Remembered(history, known, j + 1, |history|);
}

lemma WasTyped(history: seq<Event>, known: seq<Known>, j: int, id: string) returns (i: int)
  requires States(history, known) && 0 <= j <= |history| && id in known[j].typed
  ensures 0 <= i < j && history[i].outcome.Heard? && id in UserIds(history[i].outcome.text)
  decreases j
{
  i := j - 1;
  assert StepAt(history, known, i);
  if id in known[i].typed {
    i := WasTyped(history, known, i, id);
  }
}

lemma CustomerWasFound(history: seq<Event>, known: seq<Known>, j: int) returns (i: int)
  requires States(history, known) && 0 <= j <= |history| && known[j].customer.Some?
  ensures 0 <= i < j && Identifies(history[i])
  decreases j
{
  i := j - 1;
  assert StepAt(history, known, i);
  if known[i].customer.Some? {
    i := CustomerWasFound(history, known, i);
  }
}

lemma ConsentWasGiven(history: seq<Event>, known: seq<Known>, j: int, line: string) returns (i: int)
  requires States(history, known) && 0 <= j <= |history| && Holds(known[j], line, 1)
  ensures LastSpoke(history, i, j) && Holds(known[i + 1], line, 1)
  decreases j
{
  i := j - 1;
  assert StepAt(history, known, i);
  if !history[i].action.Say? {
    i := ConsentWasGiven(history, known, i, line);
  }
}

lemma ConsentShrinks(history: seq<Event>, known: seq<Known>, i: int, j: int, line: string)
  requires States(history, known) && 0 <= i <= j <= |history|
  requires forall n :: i <= n < j ==> !history[n].action.Say?
  ensures known[j].consent[line] <= known[i].consent[line]
  decreases j
{
  if i < j {
    ConsentShrinks(history, known, i, j - 1, line);
    assert StepAt(history, known, j - 1);
  }
}

lemma SpentTwice(history: seq<Event>, known: seq<Known>, i: int, first: int, second: int, line: string)
  requires States(history, known) && i < first < second && LastSpoke(history, i, second)
  requires Spends(known[first], known[first + 1], line) && Holds(known[second], line, 1)
  ensures Holds(known[i + 1], line, 2)
{
  ConsentShrinks(history, known, i + 1, first, line);
  ConsentShrinks(history, known, first + 1, second, line);
}
