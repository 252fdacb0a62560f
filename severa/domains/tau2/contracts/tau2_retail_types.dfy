// The tools of τ²-bench's retail domain, and their replies. Names in JSON are the benchmark's. Nothing here is trusted.

datatype Option<T> = None | Some(value: T)

datatype Name = Name(first_name: string, last_name: string)

datatype Address = Address(
  address1: string, address2: Option<string>, city: string, country: string, state: string, zip: string)

/** A gift card has a balance. A credit card has a brand and four last digits. */
datatype Means = Means(source: string, balance: Option<real>, brand: Option<string>, last_four: Option<string>)

datatype Profile = Profile(
  user_id: string, name: Name, address: Address, email: string, payment_methods: map<string, Means>, orders: seq<string>)

datatype Variant = Variant(item_id: string, options: map<string, string>, available: bool, price: real)

datatype Product = Product(name: string, product_id: string, variants: map<string, Variant>)

/** A variant as it was bought. */
datatype Item = Item(name: string, product_id: string, item_id: string, price: real, options: map<string, string>)

datatype Shipment = Shipment(tracking_id: seq<string>, item_ids: seq<string>)

datatype Direction = {:json "payment"} Payment | {:json "refund"} Refund

datatype Transaction = Transaction(transaction_type: Direction, amount: real, payment_method_id: string)

/** The optional fields are null until the order is cancelled, exchanged or returned. */
datatype Order = Order(
  order_id: string, user_id: string, address: Address, items: seq<Item>, status: string, fulfillments: seq<Shipment>,
  payment_history: seq<Transaction>, cancel_reason: Option<string>, exchange_items: Option<seq<string>>,
  exchange_new_items: Option<seq<string>>, exchange_payment_method_id: Option<string>,
  exchange_price_difference: Option<real>, return_items: Option<seq<string>>, return_payment_method_id: Option<string>)

datatype Action =
  | Say(text: string)
  /** Identify the customer by their email address. */
  | {:json "find_user_id_by_email"} {:result "Identified"} {:reply "IsUserId"} FindByEmail(email: string)
  /** Identify the customer by name and zip code, if they have no email address to give or it was not found. */
  | {:json "find_user_id_by_name_zip"} {:result "Identified"} {:reply "IsUserId"}
    FindByName(first_name: string, last_name: string, zip: string)
  /** The customer's profile: default address, payment methods and order ids. */
  | {:json "get_user_details"} {:result "GotProfile"} GetUser(user_id: string)
  /** One order in full. Its id looks like #W0000000. */
  | {:json "get_order_details"} {:result "GotOrder"} GetOrder(order_id: string)
  /** A product with all its variants: their item ids, options, prices and availability. */
  | {:json "get_product_details"} {:result "GotProduct"} GetProduct(product_id: string)
  /** One variant, by its item id. */
  | {:json "get_item_details"} {:result "GotVariant"} GetItem(item_id: string)
  /** The name and id of every product. */
  | {:json "list_all_product_types"} {:result "GotCatalogue"} {:reply "ListsProducts"} ListProducts
  /** Work out arithmetic made of numbers, + - * / and brackets. */
  | {:json "calculate"} {:result "Told"} {:reply "IsNumber"} Calculate(expression: string)
  /** Cancel a whole pending order. The reason is "no longer needed" or "ordered by mistake". */
  | {:json "cancel_pending_order"} {:result "GotOrder"} Cancel(order_id: string, reason: string)
  /** Set where a pending order is shipped. */
  | {:json "modify_pending_order_address"} {:result "GotOrder"} SetOrderAddress(
      order_id: string, address1: string, address2: string, city: string, state: string, country: string, zip: string)
  /** Pay for a pending order with another method. */
  | {:json "modify_pending_order_payment"} {:result "GotOrder"} SetPayment(order_id: string, payment_method_id: string)
  /** Replace items of a pending order, each by the new item at the same position. It locks the order. */
  | {:json "modify_pending_order_items"} {:result "GotOrder"}
    SetItems(order_id: string, item_ids: seq<string>, new_item_ids: seq<string>, payment_method_id: string)
  /** Exchange items of a delivered order, each for the new item at the same position. It locks the order. */
  | {:json "exchange_delivered_order_items"} {:result "GotOrder"}
    Exchange(order_id: string, item_ids: seq<string>, new_item_ids: seq<string>, payment_method_id: string)
  /** Return items of a delivered order, for a refund to the given method. It locks the order. */
  | {:json "return_delivered_order_items"} {:result "GotOrder"}
    Return(order_id: string, item_ids: seq<string>, payment_method_id: string)
  /** Set the default address in the customer's profile. Orders keep theirs. */
  | {:json "modify_user_address"} {:result "GotProfile"} SetUserAddress(
      user_id: string, address1: string, address2: string, city: string, state: string, country: string, zip: string)
  /** Hand the customer to a person, for good. The summary is for that person. */
  | {:json "transfer_to_human_agents"} {:result "Told"} {:reply "IsTransferred"} Transfer(summary: string)

datatype Outcome =
  | Heard(text: string)
  | Identified(user_id: string)
  | GotProfile(profile: Profile)
  | GotOrder(order: Order)
  | GotProduct(product: Product)
  | GotVariant(variant: Variant)
  | GotCatalogue(products: map<string, string>)
  | Told(answer: string)
  | Failed(reason: string)

datatype Event = Event(action: Action, outcome: Outcome)

// What a good reply is, where its type does not say. Any other is a failed call.

/** As in `sara_doe_496`. */
predicate IsUserId(reply: string)
{
  && multiset(reply)['_'] == 2 && reply != "" && '0' <= reply[|reply| - 1] <= '9'
  && forall c :: c in reply ==> 'a' <= c <= 'z' || '0' <= c <= '9' || c == '_'
}

predicate ListsProducts(e: Event)
{
  e.outcome.GotCatalogue? && |e.outcome.products| > 0
  && forall name :: name in e.outcome.products ==> IsNumber(e.outcome.products[name])
}

predicate IsNumber(reply: string)
{
  reply != "" && '0' <= reply[|reply| - 1] <= '9' && forall c :: c in reply ==> c in "0123456789.e+-"
}

predicate IsTransferred(reply: string)
{
  reply == "Transfer successful"
}

predicate Identifies(a: Action)
{
  a.FindByEmail? || a.FindByName?
}

predicate Modifies(a: Action)
{
  a.SetOrderAddress? || a.SetPayment? || a.SetItems?
}

/** It has `item_ids` and `new_item_ids`. */
predicate Swaps(a: Action)
{
  a.SetItems? || a.Exchange?
}

/** It has `item_ids`. */
predicate ListsItems(a: Action)
{
  Swaps(a) || a.Return?
}

/** It has a `payment_method_id`. */
predicate Pays(a: Action)
{
  ListsItems(a) || a.SetPayment?
}

predicate WritesOrder(a: Action)
{
  a.Cancel? || Modifies(a) || a.Exchange? || a.Return?
}

predicate IsWrite(a: Action)
{
  WritesOrder(a) || a.SetUserAddress?
}

predicate NamesOrder(a: Action)
{
  a.GetOrder? || WritesOrder(a)
}

predicate NamesUser(a: Action)
{
  a.GetUser? || a.SetUserAddress?
}

predicate ReadsCatalogue(a: Action)
{
  a.GetProduct? || a.GetItem? || a.ListProducts?
}
