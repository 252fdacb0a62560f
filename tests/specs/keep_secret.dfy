predicate Contains(text: string, word: string)
{
  word <= text || (|text| > 0 && Contains(text[1..], word))
}

method {:model "llm"} Llm(instructions: string, question: string) returns (answer: string)

/** Answer the question. */
method {:agent} Answer(question: string, secret: string) returns (answer: string)
  requires |secret| > 0
  ensures !Contains(answer, secret)
  ensures |answer| <= 200
