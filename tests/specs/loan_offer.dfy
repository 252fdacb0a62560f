datatype Offer = Offer(amount: nat, months: nat, rate: real)
datatype Answer = Approve(offer: Offer) | Decline(reason: string)
method {:model "llm"} Llm(application: string, income: nat, score: nat) returns (a: Answer)
/** Decide a loan. */
method {:agent} Decide(application: string, income: nat, score: nat) returns (a: Answer)
  ensures a.Approve? ==> score >= 600 && 0 < a.offer.amount <= 4 * income
  ensures a.Approve? ==> a.offer.months in {12, 24, 36} && 0.02 <= a.offer.rate <= 0.2
  ensures a.Decline? ==> a.reason != ""
