include "contracts/shop.dfy"

method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (a: Action)

/** Help a customer to cancel or return an order. */
method {:agent} {:environment "shop"} Step(history: seq<Event>) returns (a: Action)
  ensures {:error "serve one customer in a conversation"} {:repair} OneSignIn(Observed(history), a)
  ensures {:error "log in with the address that the customer gave"} {:repair} GivenAddress(Observed(history), a)
  ensures {:error "log the customer in first"} {:repair} SignedInFirst(Observed(history), a)
  ensures {:error "use only the customer's own orders"} {:repair} OwnOrder(Observed(history), a)
  ensures {:error "read an order's status before changing it"} {:repair} {:note} StatusRead(Observed(history), a)
  ensures {:error "cancel only a pending order"} {:repair} CancelPending(Observed(history), a)
  ensures {:error "return only a delivered order"} {:repair} ReturnDelivered(Observed(history), a)
  ensures {:error "get a yes to the summary of a change"} {:repair} {:note} Confirmed(Observed(history), a)
