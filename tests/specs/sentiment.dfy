datatype Label = Positive | Neutral | Negative
datatype Result = Result(verdict: Label, confidence: real, evidence: string)
method {:model "llm"} Classify(system: string, review: string) returns (r: Result)
/** Classify the review. */
method {:agent} Rate(review: string) returns (r: Result)
  ensures 0.0 < r.confidence < 1.0
  ensures r.confidence < 0.5 ==> r.verdict == Neutral
  ensures |r.evidence| <= |review|
