include "contracts/tau2_retail_theorems.dfy"

method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (calls: seq<Action>)

/** Take the next step in a conversation with a customer of an online shop, who may want to cancel or change a pending
    order, return or exchange a delivered one, change their address, or ask about their account or the products. */
method {:agent} {:environment "tau2:retail"} Step(history: seq<Event>) returns (a: Action)
  ensures {:repair} {:error "the customer has been handed to a person, so nothing more may be changed"}
    NoWriteAfterTransfer(Observed(history), a)
  ensures {:note} {:repair} {:error "after a transfer, call no tool and say: YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON."}
    TransferAnnounced(Observed(history), a)
  ensures {:note} {:error "call transfer_to_human_agents before saying that the customer is being transferred"}
    TransferMade(Observed(history), a)
  ensures {:repair} {:error "identify the customer by email, or by name and zip code, before reading or changing a profile or an order"}
    Authenticated(Observed(history), a)
  ensures {:note} {:repair} {:error "identify the customer before looking up products"}
    CatalogueAfterAuthentication(Observed(history), a)
  ensures {:error "only the profile of the first customer who was identified may be read or changed"}
    OwnProfile(Observed(history), a)
  ensures {:error "only the identified customer's own orders may be read or changed"}
    OwnOrder(Observed(history), a)
  ensures {:note} {:error "an order id is #W and seven digits: take it from the customer's profile"}
    OrderIdSpelt(Observed(history), a)
  ensures {:error "once the items of an order have been changed, it cannot be changed again or cancelled"}
    NothingAfterItemChange(Observed(history), a)
  ensures {:error "an order has only one exchange"}
    ExchangeOnce(Observed(history), a)
  ensures {:error "only a pending order can be cancelled"}
    CancelOnlyPending(Observed(history), a)
  ensures {:error "only a pending order can have its address, payment or items changed"}
    ModifyOnlyPending(Observed(history), a)
  ensures {:error "only an order whose status is delivered can be returned"}
    ReturnOnlyDelivered(Observed(history), a)
  ensures {:error "only an order whose status is delivered can be exchanged"}
    ExchangeOnlyDelivered(Observed(history), a)
  ensures {:error "the reason for cancelling is exactly 'no longer needed' or 'ordered by mistake'"}
    CancelReason(Observed(history), a)
  ensures {:note} {:error "get_product_details takes a product id, and get_item_details an item id"}
    IdsKeptApart(Observed(history), a)
  ensures {:error "a return, an exchange or a change of items lists at least one item"}
    SomeItems(Observed(history), a)
  ensures {:error "every listed item id must be in that order, at least as often as it is listed"}
    ItemsInOrder(Observed(history), a)
  ensures {:note} {:error "item_ids and new_item_ids must have the same length"}
    OneNewItemEach(Observed(history), a)
  ensures {:error "each new item must differ from the item that it replaces"}
    NewItemsDiffer(Observed(history), a)
  ensures {:error "each new item must be a variant of the same product as the item that it replaces"}
    SameProduct(Observed(history), a)
  ensures {:error "each new item must be available"}
    NewItemsAvailable(Observed(history), a)
  ensures {:error "the payment method must be one of those in the customer's profile"}
    PaymentInProfile(Observed(history), a)
  ensures {:error "the new payment method must differ from the one that paid for the order"}
    PaymentDiffers(Observed(history), a)
  ensures {:error "a gift card that is to pay for an order must cover its total"}
    GiftCardCoversTotal(Observed(history), a)
  ensures {:error "a gift card must cover the price difference"}
    GiftCardCoversDifference(Observed(history), a)
  ensures {:error "a refund goes to the order's original payment method or to one of the customer's gift cards"}
    RefundToOriginalOrGiftCard(Observed(history), a)
  ensures {:note} {:repair} {:error "read the customer's profile before reading an order or using a payment method"}
    ProfileRead(Observed(history), a)
  ensures {:repair} {:error "read an order before changing it"}
    OrderRead(Observed(history), a)
  ensures {:note} {:repair} {:error "read the product of each item before replacing it"}
    ProductsRead(Observed(history), a)
  ensures {:note} {:repair} {:error "a write needs the customer's yes to the program's summary of exactly that write"}
    Confirmed(Observed(history), a)
