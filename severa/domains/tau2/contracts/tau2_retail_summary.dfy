// How a retail write reads to the customer who is asked to confirm it, and the proof that no two read alike.

include "contracts/confirmation.dfy"
include "tau2_retail_records.dfy"

const Wording: set<string> := {
  "Cancel an order", "Ship an order to another address", "Change how an order is paid for", "Change items of an order",
  "Exchange items", "Return items", "Change your default address", "order", "customer", "reason", "items", "old items",
  "new items", "id", "is", "address", "street", "line 2", "city", "state", "country", "zip", "payment method", "money",
  "note"}

function Dollars(cents: int): string
{
  var size: nat := if cents < 0 then -cents else cents;
  "$" + ShowNat(size / 100, "." + ShowNat(size % 100 / 10, ShowNat(size % 10, "")))
}

/** The options whose names go on from `start` with a character from `lo` up to `hi`. Code that runs cannot pick a key
    from a map, so this finds the names by bisection. */
function OptionsFrom(options: map<string, string>, start: string, lo: nat, hi: nat): string
  requires lo < hi <= 256
  decreases 60 - |start|, hi - lo
{
  if |start| >= 60 || !(exists name :: name in options && start < name && lo <= name[|start|] as int < hi) then ""
  else if lo + 1 < hi then OptionsFrom(options, start, lo, (lo + hi) / 2) + OptionsFrom(options, start, (lo + hi) / 2, hi)
  else
    var name := start + [lo as char];
    (if name in options then ", " + name + " " + options[name] else "") + OptionsFrom(options, name, 0, 256)
}

/** As in `Kettle, capacity 1L, color black, $142.02`. */
function Goods(name: string, options: map<string, string>, price: real): string
{
  name + OptionsFrom(options, "", 0, 256) + ", " + Dollars(Cents(price))
}

function OrderAt(r: Records, id: string): Option<Order>
{
  if id in r.orders then Some(r.orders[id]) else None
}

function OldGoods(o: Option<Order>, id: string): string
{
  var item := if o.Some? then FindItem(o.value.items, id) else None;
  if item.Some? then Goods(item.value.name, item.value.options, item.value.price) else ""
}

/** `wanted` as a variant of the product of one of the order's items `ids`. */
function NewGoods(r: Records, o: Option<Order>, ids: seq<string>, wanted: string): string
{
  if o.None? || ids == [] then ""
  else
    var variant := Replacement(r, o.value, ids[0], wanted);
    if variant.Some? then Goods(ProductOf(r, o.value, ids[0]).value.name, variant.value.options, variant.value.price)
    else NewGoods(r, o, ids[1..], wanted)
}

/** An id, which the yes is bound to, and what it stands for. */
function Named(id: string, meaning: string): Detail
{
  Group([Entry("id", Quoted(id)), Entry("is", Quoted(meaning))])
}

function AllNamed(ids: seq<string>, meaning: string -> string): (details: seq<Detail>)
  ensures |details| == |ids|
  ensures forall i :: 0 <= i < |ids| ==> details[i] == Named(ids[i], meaning(ids[i]))
{
  if ids == [] then [] else [Named(ids[0], meaning(ids[0]))] + AllNamed(ids[1..], meaning)
}

function OldItems(r: Records, a: Action): Detail
  requires ListsItems(a)
{
  var o := OrderAt(r, a.order_id);
  Several(AllNamed(a.item_ids, (id: string) => OldGoods(o, id)))
}

function NewItems(r: Records, a: Action): Detail
  requires Swaps(a)
{
  var o, ids := OrderAt(r, a.order_id), a.item_ids;
  Several(AllNamed(a.new_item_ids, (id: string) => NewGoods(r, o, ids, id)))
}

function ItemNames(items: seq<Item>): string
{
  if items == [] then "" else if |items| == 1 then items[0].name else items[0].name + ", " + ItemNames(items[1..])
}

/** An order is known to its owner by what is in it. */
function Contents(r: Records, id: string): string
{
  if id in r.orders then ItemNames(r.orders[id].items) else ""
}

function MeansName(r: Records, a: Action): string
  requires Pays(a)
{
  var means := if a.order_id in r.orders then MeansOf(r, r.orders[a.order_id], a.payment_method_id) else None;
  if means.None? then ""
  else if means.value.brand.Some? && means.value.last_four.Some? then
    means.value.brand.value + " ending in " + means.value.last_four.value
  else if means.value.balance.Some? then "gift card"
  else means.value.source
}

function NewAddress(a: Action): Detail
  requires a.SetOrderAddress? || a.SetUserAddress?
{
  Group([Entry("street", Quoted(a.address1)), Entry("line 2", Quoted(a.address2)), Entry("city", Quoted(a.city)),
         Entry("state", Quoted(a.state)), Entry("zip", Quoted(a.zip)), Entry("country", Quoted(a.country))])
}

const RefundTime := " goes back to the original payment method: at once to a gift card, otherwise in 5 to 7 business days."

/** What the write costs or refunds. */
function Money(r: Records, a: Action): string
  requires WritesOrder(a)
{
  if a.order_id !in r.orders then ""
  else
    var o := r.orders[a.order_id];
    var difference := if Swaps(a) then Difference(r, o, a.item_ids, a.new_item_ids) else None;
    if a.Cancel? then Dollars(Paid(o.payment_history)) + RefundTime
    else if a.SetPayment? then Dollars(Paid(o.payment_history)) + " is charged, and as much" + RefundTime
    else if a.Return? then "You get back " + Dollars(PriceOf(o, a.item_ids)) + "."
    else if difference.None? then ""
    else (if difference.value < 0 then "You get back " else "You pay ") + Dollars(difference.value) + "."
}

function Warning(a: Action): string
{
  if a.SetItems? then "Is this every item that you want to change? The order cannot be changed or cancelled afterwards."
  else "Is this every item? An order has only one return or exchange. An email will say how to send the items back."
}

/** No two have the same length, which is how the proof tells them apart. */
function Heading(a: Action): string
{
  if a.Cancel? then "Cancel an order"
  else if a.SetOrderAddress? then "Ship an order to another address"
  else if a.SetPayment? then "Change how an order is paid for"
  else if a.SetItems? then "Change items of an order"
  else if a.Exchange? then "Exchange items"
  else if a.Return? then "Return items"
  else "Change your default address"
}

function Particulars(r: Records, a: Action): seq<Entry>
  requires IsWrite(a)
{
  if a.SetUserAddress? then [Entry("customer", Quoted(a.user_id)), Entry("address", NewAddress(a))]
  else if ListsItems(a) then ItemParticulars(r, a)
  else
    var order := Entry("order", Named(a.order_id, Contents(r, a.order_id)));
    if a.SetOrderAddress? then [order, Entry("address", NewAddress(a))]
    else if a.Cancel? then [order, Entry("reason", Quoted(a.reason)), Entry("money", Quoted(Money(r, a)))]
    else [order, PaymentMethod(r, a), Entry("money", Quoted(Money(r, a)))]
}

function PaymentMethod(r: Records, a: Action): Entry
  requires Pays(a)
{
  Entry("payment method", Named(a.payment_method_id, MeansName(r, a)))
}

function ItemParticulars(r: Records, a: Action): seq<Entry>
  requires ListsItems(a)
{
  var order := Entry("order", Quoted(a.order_id));
  var money, note := Entry("money", Quoted(Money(r, a))), Entry("note", Quoted(Warning(a)));
  if a.Return? then [order, Entry("items", OldItems(r, a)), PaymentMethod(r, a), money, note]
  else [order, Entry("old items", OldItems(r, a)), Entry("new items", NewItems(r, a)), PaymentMethod(r, a), money, note]
}

/** Every argument of a write, what its ids stand for, and what it costs. A yes is bound to all of it. */
function Describe(r: Records, a: Action): Entry
  requires IsWrite(a)
{
  Entry(Heading(a), Group(Particulars(r, a)))
}

/** Two different writes never share a summary, whatever has been read. */
lemma WritesReadDifferently(r: Records, a: Action, s: Records, b: Action)
  requires IsWrite(a) && IsWrite(b)
  requires Summary([Describe(r, a)]) == Summary([Describe(s, b)])
  ensures a == b
{
  var one, other := [Describe(r, a)], [Describe(s, b)];
  SummaryInjective(one, other);
  assert one[0] == other[0];
  DescribeInjective(r, a, s, b);
}

lemma DescribeInjective(r: Records, a: Action, s: Records, b: Action)
  requires IsWrite(a) && IsWrite(b) && Describe(r, a) == Describe(s, b)
  ensures a == b
{
  HeadingInjective(a, b);
  var one, other := Particulars(r, a), Particulars(s, b);
  if ListsItems(a) {
    ItemsInjective(r, a, s, b);
  } else {
    assert one[0] == other[0] && one[1] == other[1];
    if !a.SetUserAddress? {
      NamedInjective(a.order_id, Contents(r, a.order_id), b.order_id, Contents(s, b.order_id));
    }
    if a.SetPayment? {
      NamedInjective(a.payment_method_id, MeansName(r, a), b.payment_method_id, MeansName(s, b));
    } else if !a.Cancel? {
      AddressInjective(a, b);
    }
  }
}

ghost predicate SameTool(a: Action, b: Action)
{
  a.Cancel? == b.Cancel? && a.SetOrderAddress? == b.SetOrderAddress? && a.SetPayment? == b.SetPayment?
  && a.SetItems? == b.SetItems? && a.Exchange? == b.Exchange? && a.Return? == b.Return?
  && a.SetUserAddress? == b.SetUserAddress?
}

lemma HeadingInjective(a: Action, b: Action)
  requires IsWrite(a) && IsWrite(b) && |Heading(a)| == |Heading(b)|
  ensures SameTool(a, b)
{
}

lemma NamedInjective(a: string, meaningOfA: string, b: string, meaningOfB: string)
  requires Named(a, meaningOfA) == Named(b, meaningOfB)
  ensures a == b
{
  assert Named(a, meaningOfA).entries[0] == Named(b, meaningOfB).entries[0];
}

lemma AddressInjective(a: Action, b: Action)
  requires (a.SetOrderAddress? || a.SetUserAddress?) && SameTool(a, b) && NewAddress(a) == NewAddress(b)
  ensures a.address1 == b.address1 && a.address2 == b.address2 && a.city == b.city
  ensures a.state == b.state && a.zip == b.zip && a.country == b.country
{
  var one, other := NewAddress(a).entries, NewAddress(b).entries;
  assert one[0] == other[0] && one[1] == other[1] && one[2] == other[2];
  assert one[3] == other[3] && one[4] == other[4] && one[5] == other[5];
}

/** The list has these ids, in this order. */
ghost predicate Lists(list: Detail, ids: seq<string>)
{
  list.Several? && |list.details| == |ids| && forall i :: 0 <= i < |ids| ==> IsNamed(list.details[i], ids[i])
}

ghost predicate IsNamed(detail: Detail, id: string)
{
  detail.Group? && detail.entries != [] && detail.entries[0].detail == Quoted(id)
}

lemma ListsInjective(list: Detail, a: seq<string>, b: seq<string>)
  requires Lists(list, a) && Lists(list, b)
  ensures a == b
{
  forall i | 0 <= i < |a| ensures a[i] == b[i] {
    assert IsNamed(list.details[i], a[i]) && IsNamed(list.details[i], b[i]);
  }
}

lemma ItemsListed(r: Records, a: Action)
  requires ListsItems(a)
  ensures Lists(OldItems(r, a), a.item_ids)
  ensures Swaps(a) ==> Lists(NewItems(r, a), a.new_item_ids)
{
}

lemma ItemsInjective(r: Records, a: Action, s: Records, b: Action)
  requires ListsItems(a) && SameTool(a, b) && ItemParticulars(r, a) == ItemParticulars(s, b)
  ensures a == b
{
  var one, other := ItemParticulars(r, a), ItemParticulars(s, b);
  assert one[0] == other[0] && one[1] == other[1] && one[2] == other[2] && one[3] == other[3];
  NamedInjective(a.payment_method_id, MeansName(r, a), b.payment_method_id, MeansName(s, b));
  ItemsListed(r, a);
  ItemsListed(s, b);
  ListsInjective(OldItems(r, a), a.item_ids, b.item_ids);
  if Swaps(a) {
    ListsInjective(NewItems(r, a), a.new_item_ids, b.new_item_ids);
  }
}
