method {:model "llm"} Llm(instructions: string, customer: string, price: nat) returns (percent: int)

/** Offer a discount that keeps the customer. */
method {:agent} Offer(customer: string, price: nat, member: bool) returns (percent: int, toPay: int)
  ensures 0 <= percent <= (if member then 30 else 10)
  ensures toPay == price - price * percent / 100
