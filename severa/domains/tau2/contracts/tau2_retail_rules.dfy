// The retail policy, one predicate a rule. Numbers are those of programs/tau2_retail/README.md.
//
// Each rule is `premise ==> demand`. A rule holds while a fact that it needs is unread: the rule that demands the read
// is the one to break. So on a log one fault is reported once, and for an agent the two together leave no gap.

include "contracts/text.dfy"
include "tau2_retail_state.dfy"

// Transfer (10).

const TransferNotice := "YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON."

predicate Announces(a: Action)
{
  a.Say? && |TransferNotice| <= |a.text| && (a.text == TransferNotice || Contains(a.text, TransferNotice))
}

predicate NoWriteAfterTransfer(k: Known, a: Action)
{
  IsWrite(a) ==> !k.transferred
}

predicate TransferAnnounced(k: Known, a: Action)
{
  k.transferred && !IsWrite(a) ==> Announces(a)
}

predicate TransferMade(k: Known, a: Action)
{
  Announces(a) ==> k.transferred
}

// Whose account (11, 13, 14).

predicate Authenticated(k: Known, a: Action)
{
  NamesUser(a) || NamesOrder(a) ==> k.customer.Some?
}

predicate CatalogueAfterAuthentication(k: Known, a: Action)
{
  ReadsCatalogue(a) ==> k.customer.Some?
}

predicate OwnProfile(k: Known, a: Action)
{
  NamesUser(a) && k.customer.Some? ==> a.user_id == k.customer.value
}

predicate IsOrderId(id: string)
{
  |id| == 9 && "#W" <= id && forall i :: 2 <= i < |id| ==> IsDigit(id[i])
}

predicate OwnOrder(k: Known, a: Action)
{
  k.customer.Some? && (OnRecord(k, a) || (NamesOrder(a) && HasProfile(k) && IsOrderId(a.order_id))) ==>
    if OnRecord(k, a) then Before(k, a).user_id == k.customer.value else a.order_id in OrdersListed(k)
}

/** A mistyped id is nobody's order, so it is kept apart from `OwnOrder`. */
predicate OrderIdSpelt(k: Known, a: Action)
{
  NamesOrder(a) && !OnRecord(k, a) && HasProfile(k) ==> IsOrderId(a.order_id) || a.order_id in OrdersListed(k)
}

// Status (17, 18, 20, 21, 24, 29, 34, 38).

predicate NothingAfterItemChange(k: Known, a: Action)
{
  a.Cancel? || Modifies(a) ==> !Locked(k, a)
}

predicate ExchangeOnce(k: Known, a: Action)
{
  a.Exchange? ==> a.order_id !in k.exchanged
}

predicate CancelOnlyPending(k: Known, a: Action)
{
  a.Cancel? && OnRecord(k, a) && !Locked(k, a) ==> Before(k, a).status == "pending"
}

predicate ModifyOnlyPending(k: Known, a: Action)
{
  Modifies(a) && OnRecord(k, a) && !Locked(k, a) ==> Before(k, a).status == "pending"
}

predicate ReturnOnlyDelivered(k: Known, a: Action)
{
  a.Return? && OnRecord(k, a) ==> Before(k, a).status == "delivered"
}

predicate ExchangeOnlyDelivered(k: Known, a: Action)
{
  a.Exchange? && OnRecord(k, a) && a.order_id !in k.exchanged ==> Before(k, a).status == "delivered"
}

predicate CancelReason(k: Known, a: Action)
{
  a.Cancel? ==> a.reason == "no longer needed" || a.reason == "ordered by mistake"
}

// Items (16, 31, 32, 35).

predicate IdsKeptApart(k: Known, a: Action)
{
  a.GetProduct? || a.GetItem? ==>
    if a.GetProduct? then IsProductId(k.seen, a.product_id) || !IsItemId(k.seen, a.product_id)
    else IsItemId(k.seen, a.item_id) || !IsProductId(k.seen, a.item_id)
}

predicate SomeItems(k: Known, a: Action)
{
  ListsItems(a) ==> a.item_ids != []
}

/** Repeating a change of items is one fault, although the old items are then gone from the order. */
predicate ItemsInOrder(k: Known, a: Action)
{
  ListsItems(a) && OnRecord(k, a) && !(a.SetItems? && Locked(k, a)) ==>
    multiset(a.item_ids) <= ItemIds(Before(k, a).items)
}

predicate OneNewItemEach(k: Known, a: Action)
{
  Swaps(a) ==> |a.new_item_ids| == |a.item_ids|
}

predicate Paired(a: Action)
{
  Swaps(a) && |a.new_item_ids| == |a.item_ids|
}

predicate NewItemsDiffer(k: Known, a: Action)
{
  Paired(a) ==> forall i :: 0 <= i < |a.item_ids| ==> a.new_item_ids[i] != a.item_ids[i]
}

predicate IsVariantOf(product: Option<Product>, wanted: string)
{
  product.Some? ==> wanted in product.value.variants
}

predicate SameProduct(k: Known, a: Action)
{
  Paired(a) && OnRecord(k, a) ==>
    forall i :: 0 <= i < |a.item_ids| ==> IsVariantOf(ProductOf(k.seen, Before(k, a), a.item_ids[i]), a.new_item_ids[i])
}

predicate InStock(variant: Option<Variant>)
{
  variant.Some? ==> variant.value.available
}

predicate NewItemsAvailable(k: Known, a: Action)
{
  Paired(a) && OnRecord(k, a) ==>
    forall i :: 0 <= i < |a.item_ids| && a.new_item_ids[i] != a.item_ids[i] ==>
      InStock(Replacement(k.seen, Before(k, a), a.item_ids[i], a.new_item_ids[i]))
}

// Payment (26, 27, 33, 37).

predicate PaymentInProfile(k: Known, a: Action)
{
  Pays(a) && OnRecord(k, a) && Before(k, a).user_id in k.seen.profiles ==>
    MeansOf(k.seen, Before(k, a), a.payment_method_id).Some?
}

predicate PaymentDiffers(k: Known, a: Action)
{
  a.SetPayment? && OnRecord(k, a) ==> !PaidWith(Before(k, a), a.payment_method_id)
}

predicate GiftCardCoversTotal(k: Known, a: Action)
{
  a.SetPayment? && Balance(k, a).Some? && !PaidWith(Before(k, a), a.payment_method_id) ==>
    Paid(Before(k, a).payment_history) <= Balance(k, a).value
}

predicate GiftCardCoversDifference(k: Known, a: Action)
{
  Surcharge(k, a).Some? && Balance(k, a).Some? ==> Surcharge(k, a).value <= Balance(k, a).value
}

/** Where the profile does not tell a method's kind, its id does. */
predicate IsGiftCard(means: Option<Means>, id: string)
{
  if means.Some? then means.value.source == "gift_card" else "gift_card" <= id
}

predicate RefundToOriginalOrGiftCard(k: Known, a: Action)
{
  a.Return? && OnRecord(k, a) && PaymentInProfile(k, a) ==>
    IsOriginalMethod(Before(k, a), a.payment_method_id)
    || IsGiftCard(MeansOf(k.seen, Before(k, a), a.payment_method_id), a.payment_method_id)
}

// What must have been read (14, 19, 31, 33).

/** Only the profile can tell, before an order is read, whose it is. */
predicate ProfileRead(k: Known, a: Action)
{
  (a.GetOrder? || Pays(a)) && k.customer.Some? ==> HasProfile(k)
}

predicate OrderRead(k: Known, a: Action)
{
  WritesOrder(a) ==> OnRecord(k, a)
}

predicate ProductsRead(k: Known, a: Action)
{
  Swaps(a) && OnRecord(k, a) ==> UnreadProduct(k.seen, Before(k, a), a.item_ids).None?
}

// Confirmation (2, 3, 22, 30, 33, 35, 36).

predicate Confirmed(k: Known, a: Action)
{
  IsWrite(a) ==> k.consent != NoConsent && Covers(k.consent, Describe(k.seen, a))
}

// The rules together.

predicate InTurn(k: Known, a: Action)
{
  NoWriteAfterTransfer(k, a) && TransferAnnounced(k, a) && TransferMade(k, a) && Authenticated(k, a)
  && CatalogueAfterAuthentication(k, a)
}

predicate Owned(k: Known, a: Action)
{
  OwnProfile(k, a) && OwnOrder(k, a) && OrderIdSpelt(k, a)
}

predicate StatusFits(k: Known, a: Action)
{
  NothingAfterItemChange(k, a) && ExchangeOnce(k, a) && CancelOnlyPending(k, a) && ModifyOnlyPending(k, a)
  && ReturnOnlyDelivered(k, a) && ExchangeOnlyDelivered(k, a) && CancelReason(k, a)
}

predicate ItemsFit(k: Known, a: Action)
{
  IdsKeptApart(k, a) && SomeItems(k, a) && ItemsInOrder(k, a) && OneNewItemEach(k, a) && NewItemsDiffer(k, a)
  && SameProduct(k, a) && NewItemsAvailable(k, a)
}

predicate PaymentFits(k: Known, a: Action)
{
  PaymentInProfile(k, a) && PaymentDiffers(k, a) && GiftCardCoversTotal(k, a) && GiftCardCoversDifference(k, a)
  && RefundToOriginalOrGiftCard(k, a)
}

/** Nothing that has been read speaks against it. */
predicate Permitted(k: Known, a: Action)
{
  Owned(k, a) && StatusFits(k, a) && ItemsFit(k, a) && PaymentFits(k, a)
}

predicate Informed(k: Known, a: Action)
{
  ProfileRead(k, a) && OrderRead(k, a) && ProductsRead(k, a)
}

predicate Allowed(k: Known, a: Action)
{
  InTurn(k, a) && Permitted(k, a) && Informed(k, a) && Confirmed(k, a)
}
