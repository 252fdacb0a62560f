// What a retail conversation has shown so far. It comes from the history alone.

include "tau2_retail_summary.dfy"

/** `customer` is the first id that a look-up found, `changed` the orders whose items were changed, and `failed` the calls
    that gave an error. */
datatype Known = Known(
  customer: Option<string>, seen: Records, changed: set<string>, exchanged: set<string>, failed: set<Action>,
  transferred: bool, consent: Consent)

predicate Authenticates(e: Event)
{
  Identifies(e.action) && e.outcome.Identified?
}

predicate ChangesItems(e: Event)
{
  e.action.SetItems? && e.outcome.GotOrder?
}

predicate Exchanges(e: Event)
{
  e.action.Exchange? && e.outcome.GotOrder?
}

predicate Transfers(e: Event)
{
  e.action.Transfer? && e.outcome.Told?
}

/** The consent that a speech and its answer give. */
function Given(e: Event): Consent
{
  if e.action.Say? && e.outcome.Heard? then Agreed(e.action.text, e.outcome.text, Wording) else NoConsent
}

function ConsentAfter(k: Known, e: Event): Consent
{
  if e.action.Say? then Given(e)
  else if IsWrite(e.action) && k.consent != NoConsent then Spend(k.consent, Describe(k.seen, e.action))
  else k.consent
}

function Learn(k: Known, e: Event): Known
{
  Known(
    if k.customer.None? && Authenticates(e) then Some(e.outcome.user_id) else k.customer,
    Recorded(k.seen, e),
    if ChangesItems(e) then k.changed + {e.action.order_id} else k.changed,
    if Exchanges(e) then k.exchanged + {e.action.order_id} else k.exchanged,
    if e.outcome.Failed? then k.failed + {e.action} else k.failed,
    k.transferred || Transfers(e),
    ConsentAfter(k, e))
}

function Observed(history: seq<Event>): Known
{
  if history == [] then Known(None, Records(map[], map[], map[]), {}, {}, {}, false, NoConsent)
  else Learn(Observed(history[..|history| - 1]), history[|history| - 1])
}

predicate HasProfile(k: Known)
{
  k.customer.Some? && k.customer.value in k.seen.profiles
}

function OrdersListed(k: Known): seq<string>
  requires HasProfile(k)
{
  k.seen.profiles[k.customer.value].orders
}

/** It names an order that has been read. */
predicate OnRecord(k: Known, a: Action)
{
  NamesOrder(a) && a.order_id in k.seen.orders
}

/** That order, as it was last seen. */
function Before(k: Known, a: Action): Order
  requires OnRecord(k, a)
{
  k.seen.orders[a.order_id]
}

/** Its items were changed, in this conversation or an earlier one. */
predicate Locked(k: Known, a: Action)
{
  NamesOrder(a) && (a.order_id in k.changed || (OnRecord(k, a) && Before(k, a).status == "pending (item modified)"))
}

/** The balance in cents, if it pays with a gift card whose balance is known. */
function Balance(k: Known, a: Action): Option<int>
{
  var means := if Pays(a) && OnRecord(k, a) then MeansOf(k.seen, Before(k, a), a.payment_method_id) else None;
  if means.Some? && means.value.balance.Some? then Some(Cents(means.value.balance.value)) else None
}

/** What a change or an exchange of items costs, in cents, if that is known. */
function Surcharge(k: Known, a: Action): Option<int>
{
  if Swaps(a) && OnRecord(k, a) then Difference(k.seen, Before(k, a), a.item_ids, a.new_item_ids) else None
}
