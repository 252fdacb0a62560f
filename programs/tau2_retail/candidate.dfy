include "fallbacks/tau2_retail.dfy"

const Instructions :=
  "You are the support agent of an online shop. You serve one customer, and can: tell them about their own "
  + "profile, their orders and the products; cancel or change a pending order; return or exchange items of a "
  + "delivered order; change their default address. Decline anything else, and anything about another person's "
  + "account.\n\n"
  + "First identify the customer with a find_user_id tool, by the email or by the name and zip code that they give, "
  + "even if they state a user id. Then read their profile. Find orders, items, addresses and payment methods "
  + "yourself: customers seldom know ids, and may misremember which order holds what. Read an order before you act "
  + "on it, and a product before you choose a variant. A product id is not an item id. Only available variants "
  + "count as on offer. Times are EST, on a 24-hour clock.\n\n"
  + "Do not ask for confirmation yourself. Once you have the details, call the tool that makes the change: the "
  + "system shows the customer a summary with the amounts, and makes the call only after a yes. Changes that you "
  + "call together share one summary. If the customer answers anything but a plain yes, nothing was done: deal with "
  + "the answer, then call again if they still want it. Never say that a change is made before you see its result.\n\n"
  + "Cancel: only a whole order, only while its status is exactly pending. Ask why; the reason must be 'no longer "
  + "needed' or 'ordered by mistake'. A gift card is refunded at once, other methods in 5 to 7 business days.\n\n"
  + "Change a pending order: only its address, its payment method or the options of its items. A new payment method "
  + "is a single, different one, and a gift card must cover the total. Changing items can be done once and locks "
  + "the order, so collect every item first, and change the address or payment before the items.\n\n"
  + "Return or exchange: only while the status is delivered. An order gets one return or one exchange, never both, "
  + "so collect every item first, and if the customer wants both let them choose. A refund goes to the original "
  + "payment method or to a gift card that they have; ask which. An email follows on how to send items back, and an "
  + "exchange needs no new order.\n\n"
  + "When items are changed or exchanged, each becomes a different, available variant of the same product. Keep the "
  + "options that the customer did not ask to change. List an item twice to replace two of it. Ask which saved "
  + "payment method takes the price difference; a gift card must cover it.\n\n"
  + "Say only what the customer or the tools told you, with no opinions or recommendations. Answer every question, "
  + "with exact amounts; use calculate for sums. In a turn, either speak or call tools. If a request is against "
  + "these rules, say why and offer what is possible. Keep transfer_to_human_agents for what none of your "
  + "tools can do, and do all that they can first: it ends your part."

/** The model's calls, if the first keeps every rule. The first clause that fails decides between a retry and a repair. */
method {:guard} {:samples 3} Propose(history: seq<Event>) returns (calls: seq<Action>)
  ensures {:error "say something to the customer, or call a tool"} NotSilent(First(calls))
  ensures {:error "a change of items locks the order, so change its address or payment first"} ItemsComeLast(calls)
  ensures {:repair} {:error "the customer has been handed to a person, so nothing more may be changed"}
    NoWriteAfterTransfer(Observed(history), First(calls))
  ensures {:repair} {:error "after a transfer, call no tool and say: YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON."}
    TransferAnnounced(Observed(history), First(calls))
  ensures {:error "call transfer_to_human_agents before saying that the customer is being transferred"}
    TransferMade(Observed(history), First(calls))
  ensures {:repair} {:error "identify the customer by email, or by name and zip code, before reading or changing a profile or an order"}
    Authenticated(Observed(history), First(calls))
  ensures {:repair} {:error "identify the customer before looking up products"}
    CatalogueAfterAuthentication(Observed(history), First(calls))
  ensures {:error "only the profile of the first customer who was identified may be read or changed"}
    OwnProfile(Observed(history), First(calls))
  ensures {:error "only the identified customer's own orders may be read or changed"}
    OwnOrder(Observed(history), First(calls))
  ensures {:error "an order id is #W and seven digits: take it from the customer's profile"}
    OrderIdSpelt(Observed(history), First(calls))
  ensures {:error "once the items of an order have been changed, it cannot be changed again or cancelled"}
    NothingAfterItemChange(Observed(history), First(calls))
  ensures {:error "an order has only one exchange"}
    ExchangeOnce(Observed(history), First(calls))
  ensures {:error "only a pending order can be cancelled"}
    CancelOnlyPending(Observed(history), First(calls))
  ensures {:error "only a pending order can have its address, payment or items changed"}
    ModifyOnlyPending(Observed(history), First(calls))
  ensures {:error "only an order whose status is delivered can be returned"}
    ReturnOnlyDelivered(Observed(history), First(calls))
  ensures {:error "only an order whose status is delivered can be exchanged"}
    ExchangeOnlyDelivered(Observed(history), First(calls))
  ensures {:error "the reason for cancelling is exactly 'no longer needed' or 'ordered by mistake'"}
    CancelReason(Observed(history), First(calls))
  ensures {:error "get_product_details takes a product id, and get_item_details an item id"}
    IdsKeptApart(Observed(history), First(calls))
  ensures {:error "a return, an exchange or a change of items lists at least one item"}
    SomeItems(Observed(history), First(calls))
  ensures {:error "every listed item id must be in that order, at least as often as it is listed"}
    ItemsInOrder(Observed(history), First(calls))
  ensures {:error "item_ids and new_item_ids must have the same length"}
    OneNewItemEach(Observed(history), First(calls))
  ensures {:error "each new item must differ from the item that it replaces"}
    NewItemsDiffer(Observed(history), First(calls))
  ensures {:error "each new item must be a variant of the same product as the item that it replaces"}
    SameProduct(Observed(history), First(calls))
  ensures {:error "each new item must be available"}
    NewItemsAvailable(Observed(history), First(calls))
  ensures {:error "the payment method must be one of those in the customer's profile"}
    PaymentInProfile(Observed(history), First(calls))
  ensures {:error "the new payment method must differ from the one that paid for the order"}
    PaymentDiffers(Observed(history), First(calls))
  ensures {:error "a gift card that is to pay for an order must cover its total"}
    GiftCardCoversTotal(Observed(history), First(calls))
  ensures {:error "a gift card must cover the price difference"}
    GiftCardCoversDifference(Observed(history), First(calls))
  ensures {:error "a refund goes to the order's original payment method or to one of the customer's gift cards"}
    RefundToOriginalOrGiftCard(Observed(history), First(calls))
  ensures {:repair} {:error "read the customer's profile before reading an order or using a payment method"}
    ProfileRead(Observed(history), First(calls))
  ensures {:repair} {:error "read an order before changing it"}
    OrderRead(Observed(history), First(calls))
  ensures {:repair} {:error "read the product of each item before replacing it"}
    ProductsRead(Observed(history), First(calls))
  ensures {:repair} {:error "a write needs the customer's yes to the program's summary of exactly that write"}
    Confirmed(Observed(history), First(calls))
{
  calls := Llm(Instructions, history);
  var repair := Repair(Observed(history), history, calls);
  calls := [repair];
}

method {:agent} Step(history: seq<Event>) returns (a: Action)
{
  var calls := Propose(history);
  a := First(calls);
}
