// Let a language model decide, within rules that it cannot break.

datatype Offer = Discount(percent: int) | FreeShipping | Nothing

// A model may return any value of its type. Name a real one when the agent runs: `--model Llm=MODEL`.
method {:model "llm"} Llm(instructions: string, message: string, orders: nat) returns (offer: Offer)

/** A customer has complained. Choose what to offer: enough to make amends, and no more. */
method {:agent} MakeAmends(message: string, orders: nat) returns (offer: Offer)
  ensures {:error "a discount is between 5 and 30 percent"} offer.Discount? ==> 5 <= offer.percent <= 30
  ensures {:error "new customers get at most 10 percent"} offer.Discount? && orders < 3 ==> offer.percent <= 10
