// What the retail agent does in place of a proposal that breaks a rule: it identifies the customer, looks up the missing
// fact, asks for a yes, or explains the refusal. It never makes a write of its own. Nothing here is trusted.

include "../contracts/tau2_retail_rules.dfy"
include "tau2_retail_credentials.dfy"

/** A model that proposes nothing is taken to say nothing. */
function First(calls: seq<Action>): Action
{
  if calls == [] then Say("") else calls[0]
}

predicate NotSilent(a: Action)
{
  a.Say? ==> a.text != ""
}

predicate LocksOut(earlier: Action, later: Action)
{
  earlier.SetItems? && (later.SetOrderAddress? || later.SetPayment?) && earlier.order_id == later.order_id
}

/** Each call alone would pass, but the second would then be refused for good, while the other order serves both. */
predicate ItemsComeLast(calls: seq<Action>)
{
  forall i, j :: 0 <= i < j < |calls| ==> !LocksOut(calls[i], calls[j])
}

/** The first look-up that has not failed, or else the question. */
function Identify(k: Known, offered: seq<Action>): (a: Action)
  ensures a.Say? || (Identifies(a) && a in offered && a !in k.failed)
{
  if offered == [] then
    Say("Before I can help, I need to find your account. What is its email address, or your full name and zip code?")
  else if Identifies(offered[0]) && offered[0] !in k.failed then offered[0]
  else Identify(k, offered[1..])
}

/** The rule that stands against the call, for the customer. */
function Objection(k: Known, a: Action): string
{
  if !OwnProfile(k, a) then "I can only help with your own account in this conversation."
  else if !Owned(k, a) then "I cannot find that order in your account. Could you check its number?"
  else if !StatusFits(k, a) then StatusObjection(k, a)
  else if !ItemsFit(k, a) then ItemObjection(k, a)
  else PaymentObjection(k, a)
}

function StatusObjection(k: Known, a: Action): string
{
  if !NothingAfterItemChange(k, a) then "its items have already been changed, and after that an order cannot be changed or cancelled."
  else if !ExchangeOnce(k, a) then "it has already had its one exchange."
  else if !CancelReason(k, a) then "I can cancel an order only if it is no longer needed or was ordered by mistake. Is it one of those?"
  else
    (if a.Cancel? then "only a pending order can be cancelled"
     else if Modifies(a) then "only a pending order can be changed"
     else "only a delivered order can be returned or exchanged")
    + (if OnRecord(k, a) then ", and its status is: " + Before(k, a).status else "") + "."
}

function ItemObjection(k: Known, a: Action): string
{
  if !IdsKeptApart(k, a) then "I could not look that up. Which product do you mean?"
  else if !SomeItems(k, a) then "I need at least one item. Which items do you mean?"
  else if !ItemsInOrder(k, a) then "it does not hold all of those items. Which items do you mean?"
  else if !OneNewItemEach(k, a) then "each item needs exactly one replacement. What would you like for each?"
  else if !NewItemsDiffer(k, a) then "a replacement must differ from the item that it replaces. Which options would you like?"
  else if !SameProduct(k, a) then "an item can be replaced only by another variant of the same product."
  else "a variant that you chose is out of stock. Would you like another?"
}

function PaymentObjection(k: Known, a: Action): string
{
  if !PaymentInProfile(k, a) then "I can use only a payment method that is saved in your profile. Which one would you like?"
  else if !PaymentDiffers(k, a) then "the new payment method must differ from the one that paid for it."
  else if !RefundToOriginalOrGiftCard(k, a) then "a refund can go only to the original payment method or to one of your gift cards."
  else "the balance of that gift card is too low. Would you like to use another payment method?"
}

function Refusal(k: Known, a: Action): string
{
  (if NamesOrder(a) && Owned(k, a) then "I am sorry, I cannot do that for order " + a.order_id + ": " else "I am sorry, ")
  + Objection(k, a)
}

/** The next fact to read before the call can be judged. It may be read and has not been, so each look-up is progress. */
method Missing(k: Known, a: Action) returns (read: Option<Action>)
  requires k.customer.Some? && !k.transferred && Owned(k, a)
  ensures read.None? ==> Informed(k, a)
  ensures read.Some? ==> IsUnread(k.seen, read.value) && Allowed(k, read.value)
{
  if Informed(k, a) {
    return None;
  } else if !HasProfile(k) {
    read := Some(GetUser(k.customer.value));
  } else if !OnRecord(k, a) {
    read := Some(GetOrder(a.order_id));
  } else {
    read := Some(GetProduct(UnreadProduct(k.seen, Before(k, a), a.item_ids).value));
  }
  ReadIsAllowed(k, read.value);
}

ghost predicate IsUnread(r: Records, read: Action)
{
  if read.GetUser? then read.user_id !in r.profiles
  else if read.GetOrder? then read.order_id !in r.orders
  else read.GetProduct? && read.product_id !in r.products
}

/** The first read that one of the writes still needs, so that one summary can cover them all. */
method MissingInBatch(k: Known, calls: seq<Action>) returns (read: Option<Action>)
  requires k.customer.Some? && !k.transferred
  ensures read.Some? ==> IsUnread(k.seen, read.value) && Allowed(k, read.value)
{
  for i := 0 to |calls| {
    if IsWrite(calls[i]) && Permitted(k, calls[i]) {
      read := Missing(k, calls[i]);
      if read.Some? && read.value !in k.failed {
        return;
      }
    }
  }
  return None;
}

/** The writes that lack only a yes. One that comes after its order was cancelled or locked is left out. */
function Batch(k: Known, calls: seq<Action>, closed: set<string>): seq<Entry>
{
  if calls == [] then []
  else
    var a := calls[0];
    if IsWrite(a) && Permitted(k, a) && Informed(k, a) && !(WritesOrder(a) && a.order_id in closed)
    then [Describe(k.seen, a)] + Batch(k, calls[1..], if a.Cancel? || ListsItems(a) then closed + {a.order_id} else closed)
    else Batch(k, calls[1..], closed)
}

/** `speech`, unless it is the summary that the customer has just answered. See `Asking`. */
function AfterLastAnswer(history: seq<Event>, speech: string): string
{
  if history == [] then speech
  else
    var last := history[|history| - 1];
    if last.action.Say? && last.outcome.Heard? then Asking(speech, last.action.text, last.outcome.text)
    else AfterLastAnswer(history[..|history| - 1], speech)
}

/** What would put the proposal right. */
method Remedy(k: Known, history: seq<Event>, calls: seq<Action>) returns (r: Action)
  requires !k.transferred
  ensures r.Say? || ((Identifies(r) || IsUnread(k.seen, r)) && Allowed(k, r) && r !in k.failed)
{
  var a := First(calls);
  if a.Say? {
    r := Say("I am sorry, something went wrong on my side. Could you say that again?");
  } else if k.customer.None? {
    r := Identify(k, Offered(history));
    FreeIsAllowed(k, r);
  } else if !Permitted(k, a) {
    r := Say(Refusal(k, a));
  } else {
    var read := Missing(k, a);
    if read.None? {
      read := MissingInBatch(k, calls);
    }
    if read.None? {
      r := Say(AfterLastAnswer(history, Summary(Batch(k, calls, {}))));
    } else if read.value in k.failed {
      r := Say("I am sorry, I could not look up the details that I need for that.");
    } else {
      r := read.value;
    }
  }
}

/** How many times running the agent has said this. Calls in between do not count. */
function TimesSaid(history: seq<Event>, text: string): int
{
  if history == [] then 0
  else
    var last := history[|history| - 1].action;
    if last.Say? && last.text != text then 0 else TimesSaid(history[..|history| - 1], text) + if last.Say? then 1 else 0
}

/** How often the agent says the same thing before it hands over to a person. */
const Patience := 3

/** Whether the model claims a transfer that it did not make, or the remedy has been tried too often. */
method IsStuck(history: seq<Event>, proposal: Action, remedy: Action) returns (stuck: bool)
{
  stuck := Announces(proposal) || (remedy.Say? && TimesSaid(history, remedy.text) >= Patience);
}

/** The step to take in place of `calls`. It is never a write, nor a call that has failed before. */
method Repair(k: Known, history: seq<Event>, calls: seq<Action>) returns (r: Action)
  ensures Allowed(k, r) && NotSilent(r) && !IsWrite(r)
  ensures !r.Say? ==> r !in k.failed
{
  if k.transferred {
    r := Speak(k, TransferNotice);
    return;
  }
  r := Remedy(k, history, calls);
  var stuck := IsStuck(history, First(calls), r);
  var handOver := Transfer("The automatic agent could not settle the customer's request.");
  if stuck && handOver !in k.failed {
    r := handOver;
    FreeIsAllowed(k, r);
  } else if r.Say? {
    r := Speak(k, r.text);
  }
}

/** The text, unless it would mislead about a transfer: a summary or a refusal may quote anything. */
method Speak(k: Known, text: string) returns (r: Action)
  ensures r.Say? && NotSilent(r) && Allowed(k, r)
{
  r := Say(text);
  if text == "" || Announces(r) != k.transferred {
    r := Say(if k.transferred then TransferNotice else "I cannot do that.");
  }
  FreeIsAllowed(k, r);
}

lemma FreeIsAllowed(k: Known, a: Action)
  ensures (a.Say? || a.Transfer? || Identifies(a)) && (k.transferred <==> Announces(a)) ==> Allowed(k, a)
{
}

lemma ReadIsAllowed(k: Known, read: Action)
  requires k.customer.Some? && !k.transferred && (read.GetUser? || read.GetOrder? || read.GetProduct?)
  requires Owned(k, read) && ProfileRead(k, read) && (read.GetProduct? ==> IsProductId(k.seen, read.product_id))
  ensures Allowed(k, read)
{
}
