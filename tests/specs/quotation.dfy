include "contracts/text.dfy"

method {:model "llm"} Llm(instructions: string, passage: string, question: string) returns (quote: string)

/** Quote the words of the passage that answer the question. */
method {:agent} Quote(passage: string, question: string) returns (quote: string)
  requires passage != ""
  ensures quote != "" && Contains(passage, quote)
