// The store's records as the tools have shown them, and what can be worked out from them.

include "tau2_retail_types.dfy"

/** The latest of each, under the id by which it was asked for. */
datatype Records = Records(profiles: map<string, Profile>, orders: map<string, Order>, products: map<string, Product>)

/** A write's reply is the new record. A call that fails changes nothing. */
function Recorded(r: Records, e: Event): Records
{
  var a, o := e.action, e.outcome;
  if NamesUser(a) && o.GotProfile? then r.(profiles := r.profiles[a.user_id := o.profile])
  else if a.GetProduct? && o.GotProduct? then r.(products := r.products[a.product_id := o.product])
  else if NamesOrder(a) && o.GotOrder? then
    var owner := o.order.user_id;
    var profiles :=
      if owner in r.profiles then r.profiles[owner := Settled(r.profiles[owner], Booked(a, o.order))] else r.profiles;
    Records(profiles, r.orders[a.order_id := o.order], r.products)
  else r
}

/** The rows that a call has just added to the order's payments. Returns and exchanges are settled later. */
function Booked(a: Action, after: Order): seq<Transaction>
{
  var rows := after.payment_history;
  var added := if a.Cancel? then |rows| / 2 else if a.SetPayment? then 2 else if a.SetItems? then 1 else 0;
  if added <= |rows| then rows[|rows| - added..] else []
}

/** No reply to a write shows a gift card's new balance, so it is worked out. */
function Settled(p: Profile, rows: seq<Transaction>): Profile
  decreases |rows|
{
  if rows == [] then p
  else
    var id, methods := rows[0].payment_method_id, p.payment_methods;
    if id in methods && methods[id].balance.Some? then
      var left := (Cents(methods[id].balance.value) - Charged(rows[0])) as real / 100.0;
      Settled(p.(payment_methods := methods[id := methods[id].(balance := Some(left))]), rows[1..])
    else Settled(p, rows[1..])
}

/** The tools compute in floating point, so an amount may be a hair off a whole cent. */
function Cents(dollars: real): int
{
  (100.0 * dollars + 0.5).Floor
}

function Charged(row: Transaction): int
{
  if row.transaction_type.Payment? then Cents(row.amount) else -Cents(row.amount)
}

/** Payments less refunds, in cents. */
function Paid(rows: seq<Transaction>): int
{
  if rows == [] then 0 else Charged(rows[0]) + Paid(rows[1..])
}

/** The whole order, and not just a price difference, is or was paid with it. */
predicate PaidWith(o: Order, id: string)
{
  exists row :: row in o.payment_history && row.payment_method_id == id && Charged(row) == Charged(o.payment_history[0])
}

predicate IsOriginalMethod(o: Order, id: string)
{
  o.payment_history != [] && o.payment_history[0].payment_method_id == id
}

/** A payment method of the order's owner. */
function MeansOf(r: Records, o: Order, id: string): Option<Means>
{
  if o.user_id in r.profiles && id in r.profiles[o.user_id].payment_methods
  then Some(r.profiles[o.user_id].payment_methods[id])
  else None
}

function ItemIds(items: seq<Item>): multiset<string>
{
  if items == [] then multiset{} else multiset{items[0].item_id} + ItemIds(items[1..])
}

function FindItem(items: seq<Item>, id: string): (found: Option<Item>)
  ensures found.Some? ==> found.value in items
{
  if items == [] then None else if items[0].item_id == id then Some(items[0]) else FindItem(items[1..], id)
}

/** The product of an item of the order. */
function ProductOf(r: Records, o: Order, id: string): Option<Product>
{
  var item := FindItem(o.items, id);
  if item.Some? && item.value.product_id in r.products then Some(r.products[item.value.product_id]) else None
}

/** The variant `wanted`, if it is of the same product as the order's item `id`. */
function Replacement(r: Records, o: Order, id: string, wanted: string): Option<Variant>
{
  var product := ProductOf(r, o, id);
  if product.Some? && wanted in product.value.variants then Some(product.value.variants[wanted]) else None
}

/** What the listed items of the order cost, in cents. */
function PriceOf(o: Order, ids: seq<string>): int
{
  if ids == [] then 0
  else
    var item := FindItem(o.items, ids[0]);
    (if item.Some? then Cents(item.value.price) else 0) + PriceOf(o, ids[1..])
}

/** What the new items cost more than the old, in cents, if every price is known. */
function Difference(r: Records, o: Order, ids: seq<string>, wanted: seq<string>): Option<int>
{
  if |ids| != |wanted| then None
  else if ids == [] then Some(0)
  else
    var variant, rest := Replacement(r, o, ids[0], wanted[0]), Difference(r, o, ids[1..], wanted[1..]);
    if variant.Some? && rest.Some? then Some(Cents(variant.value.price) - PriceOf(o, [ids[0]]) + rest.value) else None
}

/** The product of the first of these items whose product has not been read. */
function UnreadProduct(r: Records, o: Order, ids: seq<string>): (product: Option<string>)
  ensures product.Some? ==> product.value !in r.products
  ensures product.Some? ==> exists item :: item in o.items && item.product_id == product.value
{
  if ids == [] then None
  else
    var item := FindItem(o.items, ids[0]);
    if item.Some? && item.value.product_id !in r.products then Some(item.value.product_id)
    else UnreadProduct(r, o, ids[1..])
}

predicate IsProductId(r: Records, id: string)
{
  id in r.products || exists order, item :: order in r.orders && item in r.orders[order].items && item.product_id == id
}

predicate IsItemId(r: Records, id: string)
{
  (exists product :: product in r.products && id in r.products[product].variants)
  || exists order, item :: order in r.orders && item in r.orders[order].items && item.item_id == id
}
