// What is true of every retail conversation in which each step was allowed, whatever the customer and the tools said.

include "tau2_retail_rules.dfy"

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

/** The place of the first look-up before `j` that identified somebody, or -1. */
ghost function FirstFound(history: seq<Event>, j: int): (i: int)
  requires 0 <= j <= |history|
  ensures i == -1 || (0 <= i < j && Authenticates(history[i]))
  decreases j
{
  if j == 0 then -1
  else if FirstFound(history, j - 1) == -1 && Authenticates(history[j - 1]) then j - 1
  else FirstFound(history, j - 1)
}

/** Nothing is read or written before a look-up has identified the customer. */
lemma AuthenticationComesFirst(history: seq<Event>, j: int)
  requires Lawful(history) && 0 <= j < |history|
  requires NamesUser(history[j].action) || NamesOrder(history[j].action) || ReadsCatalogue(history[j].action)
  ensures 0 <= FirstFound(history, j) < j && Authenticates(history[FirstFound(history, j)])
{
  assert AllowedAt(history, j);
  CustomerWasFound(history, j);
}

/** The profile or order is this customer's: by its own record, or before it is read by the list in the profile. */
ghost predicate BelongsTo(k: Known, a: Action, customer: string)
{
  if NamesUser(a) then a.user_id == customer
  else if OnRecord(k, a) then Before(k, a).user_id == customer
  else a.GetOrder? && customer in k.seen.profiles && a.order_id in k.seen.profiles[customer].orders
}

/** One customer a conversation: all that is read or written belongs to the first one who was identified. */
lemma OneCustomer(history: seq<Event>, j: int)
  requires Lawful(history) && 0 <= j < |history| && (NamesUser(history[j].action) || NamesOrder(history[j].action))
  ensures FirstFound(history, |history|) != -1
  ensures BelongsTo(KnownAt(history, j), history[j].action, history[FirstFound(history, |history|)].outcome.user_id)
{
  assert AllowedAt(history, j);
  AllowedBelongs(KnownAt(history, j), history[j].action);
  CustomerWasFound(history, j);
  FirstStaysFirst(history, j, |history|);
}

/** After a transfer the agent calls no tool, and so writes nothing. It only says that it is transferring. */
lemma TransferIsFinal(history: seq<Event>, i: int, j: int)
  requires Lawful(history) && 0 <= i < j < |history| && Transfers(history[i])
  ensures Announces(history[j].action) && !IsWrite(history[j].action)
{
  assert AllowedAt(history, j);
  Remembered(history, i, j);
}

/** Once the items of an order have been changed, it is never changed or cancelled. */
lemma ItemChangeIsLast(history: seq<Event>, i: int, j: int)
  requires Lawful(history) && 0 <= i < j < |history| && ChangesItems(history[i])
  requires history[j].action.Cancel? || Modifies(history[j].action)
  ensures history[j].action.order_id != history[i].action.order_id
{
  assert AllowedAt(history, j);
  Remembered(history, i, j);
}

/** No order is exchanged twice. */
lemma OneExchangeAnOrder(history: seq<Event>, i: int, j: int)
  requires Lawful(history) && 0 <= i < j < |history| && Exchanges(history[i]) && history[j].action.Exchange?
  ensures history[j].action.order_id != history[i].action.order_id
{
  assert AllowedAt(history, j);
  Remembered(history, i, j);
}

/** The place of the agent's last speech before `j`, or -1. */
ghost function LastSpeech(history: seq<Event>, j: int): (i: int)
  requires 0 <= j <= |history|
  ensures i == -1 || (0 <= i < j && history[i].action.Say?)
  decreases j
{
  if j == 0 then -1 else if history[j - 1].action.Say? then j - 1 else LastSpeech(history, j - 1)
}

ghost function LastGiven(history: seq<Event>, j: int): Consent
  requires 0 <= j <= |history|
{
  var i := LastSpeech(history, j);
  if i == -1 then NoConsent else Given(history[i])
}

/** The agent said a summary with this line in it and nothing else, and the customer answered yes. */
ghost predicate AgreesTo(e: Event, write: Entry)
{
  e.action.Say? && IsSummary(e.action.text, Wording) && Line(write) in LinesOf(e.action.text)
  && e.outcome.Heard? && IsYesTo(e.action.text, e.outcome.text)
}

/** Every write was agreed to, in the answer to the last thing that the agent said. */
lemma EveryWriteWasConfirmed(history: seq<Event>, j: int)
  requires Lawful(history) && 0 <= j < |history| && IsWrite(history[j].action)
  ensures LastSpeech(history, j) != -1
  ensures AgreesTo(history[LastSpeech(history, j)], Describe(KnownAt(history, j).seen, history[j].action))
{
  assert AllowedAt(history, j);
  ConsentWasGiven(history, j);
  var k := KnownAt(history, j);
  GivenAgrees(history[LastSpeech(history, j)], k.consent, Describe(k.seen, history[j].action));
}

/** How many writes there are before `j` since the agent last spoke. */
ghost function WritesSinceSpeech(history: seq<Event>, j: int): int
  requires 0 <= j <= |history|
  decreases j
{
  if j == 0 || history[j - 1].action.Say? then 0
  else WritesSinceSpeech(history, j - 1) + if IsWrite(history[j - 1].action) then 1 else 0
}

/** A yes is used up: each write takes one line of it, so there are never more writes than lines were agreed to. */
lemma OneWriteALine(history: seq<Event>, j: int)
  requires Lawful(history) && 0 <= j <= |history|
  ensures WritesSinceSpeech(history, j) + |KnownAt(history, j).consent| == |LastGiven(history, j)|
  decreases j
{
  if j == 0 {
    NothingAgreedAtFirst(history);
  } else {
    OneWriteALine(history, j - 1);
    assert AllowedAt(history, j - 1);
    WriteSpendsOneAt(history, j - 1);
    UnspentAfter(history, j - 1);
  }
}

/** The rules hold while a fact is unread, yet leave no gap: an allowed write has the right status and a saved method. */
lemma OrderWasChecked(k: Known, a: Action)
  requires Allowed(k, a) && WritesOrder(a)
  ensures OnRecord(k, a) && Before(k, a).status == if a.Return? || a.Exchange? then "delivered" else "pending"
  ensures Pays(a) ==> MeansOf(k.seen, Before(k, a), a.payment_method_id).Some?
{
}

/** Likewise each new item was seen in stock, as a variant of the product of an item that the order holds. */
lemma NewItemWasChecked(k: Known, a: Action, i: int)
  requires Allowed(k, a) && Swaps(a) && 0 <= i < |a.item_ids|
  ensures Paired(a) && OnRecord(k, a)
  ensures var variant := Replacement(k.seen, Before(k, a), a.item_ids[i], a.new_item_ids[i]);
    variant.Some? && variant.value.available
{
  assert a.item_ids[i] in multiset(a.item_ids);
  HeldIsFound(Before(k, a).items, a.item_ids[i]);
  FoundIsRead(k.seen, Before(k, a), a.item_ids, i);
}

// The inductions.

lemma OneMore(history: seq<Event>, i: int)
  requires 0 <= i < |history|
  ensures KnownAt(history, i + 1) == Learn(KnownAt(history, i), history[i])
{
  assert history[..i + 1][..i] == history[..i];
}

lemma CustomerWasFound(history: seq<Event>, j: int)
  requires 0 <= j <= |history|
  ensures var i := FirstFound(history, j);
    KnownAt(history, j).customer == if i == -1 then None else Some(history[i].outcome.user_id)
  decreases j
{
  if j > 0 {
    OneMore(history, j - 1);
    CustomerWasFound(history, j - 1);
  }
}

lemma FirstStaysFirst(history: seq<Event>, i: int, j: int)
  requires 0 <= i <= j <= |history| && FirstFound(history, i) != -1
  ensures FirstFound(history, j) == FirstFound(history, i)
  decreases j
{
  if i < j {
    FirstStaysFirst(history, i, j - 1);
  }
}

lemma AllowedBelongs(k: Known, a: Action)
  requires Authenticated(k, a) && Owned(k, a) && Informed(k, a) && (NamesUser(a) || NamesOrder(a))
  ensures k.customer.Some? && BelongsTo(k, a, k.customer.value)
{
}

lemma Remembered(history: seq<Event>, i: int, j: int)
  requires 0 <= i < j <= |history|
  ensures Transfers(history[i]) ==> KnownAt(history, j).transferred
  ensures ChangesItems(history[i]) ==> history[i].action.order_id in KnownAt(history, j).changed
  ensures Exchanges(history[i]) ==> history[i].action.order_id in KnownAt(history, j).exchanged
  decreases j
{
  OneMore(history, j - 1);
  if i + 1 < j {
    Remembered(history, i, j - 1);
  }
}

lemma ConsentWasGiven(history: seq<Event>, j: int)
  requires 0 <= j <= |history|
  ensures KnownAt(history, j).consent <= LastGiven(history, j)
  decreases j
{
  if j > 0 {
    OneMore(history, j - 1);
    ConsentWasGiven(history, j - 1);
    OnlySpeechGivesConsent(KnownAt(history, j - 1), history[j - 1]);
    LastGivenStep(history, j);
  }
}

/** One step of `LastGiven`. Left to unfold it inside an induction, Dafny 4 gives up. */
lemma LastGivenStep(history: seq<Event>, j: int)
  requires 0 < j <= |history|
  ensures LastGiven(history, j)
    == if history[j - 1].action.Say? then Given(history[j - 1]) else LastGiven(history, j - 1)
{
}

lemma OnlySpeechGivesConsent(k: Known, e: Event)
  ensures Learn(k, e).consent <= if e.action.Say? then Given(e) else k.consent
{
}

lemma GivenAgrees(e: Event, consent: Consent, write: Entry)
  requires consent <= Given(e) && Covers(consent, write)
  ensures AgreesTo(e, write)
{
  assert Line(write) in Given(e);
}

/** How many lines are agreed to after the event, if `before` were before it. */
ghost function LinesLeft(before: int, e: Event): int
{
  if e.action.Say? then |Given(e)| else if IsWrite(e.action) then before - 1 else before
}

lemma NothingAgreedAtFirst(history: seq<Event>)
  ensures WritesSinceSpeech(history, 0) == 0 && |KnownAt(history, 0).consent| == 0 && |LastGiven(history, 0)| == 0
{
  assert history[..0] == [];
}

lemma UnspentAfter(history: seq<Event>, i: int)
  requires 0 <= i < |history|
  ensures |LastGiven(history, i + 1)| - WritesSinceSpeech(history, i + 1)
    == LinesLeft(|LastGiven(history, i)| - WritesSinceSpeech(history, i), history[i])
{
  LastGivenStep(history, i + 1);
}

lemma WriteSpendsOneAt(history: seq<Event>, i: int)
  requires 0 <= i < |history| && AllowedAt(history, i)
  ensures |KnownAt(history, i + 1).consent| == LinesLeft(|KnownAt(history, i).consent|, history[i])
{
  OneMore(history, i);
  WriteSpendsOne(KnownAt(history, i), history[i]);
}

lemma WriteSpendsOne(k: Known, e: Event)
  requires Allowed(k, e.action)
  ensures |Learn(k, e).consent| == LinesLeft(|k.consent|, e)
{
  if IsWrite(e.action) {
    SpendTakesOne(k.consent, Describe(k.seen, e.action));
  }
}

lemma SpendTakesOne(consent: Consent, write: Entry)
  requires Covers(consent, write)
  ensures |Spend(consent, write)| == |consent| - 1
{
  assert consent == Spend(consent, write) + multiset{Line(write)};
}

lemma HeldIsFound(items: seq<Item>, id: string)
  requires id in ItemIds(items)
  ensures FindItem(items, id).Some?
{
  if items[0].item_id != id {
    HeldIsFound(items[1..], id);
  }
}

lemma FoundIsRead(r: Records, o: Order, ids: seq<string>, i: int)
  requires 0 <= i < |ids| && UnreadProduct(r, o, ids).None? && FindItem(o.items, ids[i]).Some?
  ensures ProductOf(r, o, ids[i]).Some?
  decreases i
{
  if i > 0 {
    FoundIsRead(r, o, ids[1..], i - 1);
  }
}
