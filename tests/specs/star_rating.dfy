method {:model "llm"} Llm(review: string) returns (score: real)
/** Rate the review from one to five stars. */
method {:agent} Stars(review: string, verified: bool) returns (stars: nat)
  ensures 1 <= stars <= 5
  ensures !verified ==> stars <= 4
