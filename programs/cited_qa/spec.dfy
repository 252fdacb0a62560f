include "contracts/citations.dfy"

method {:model "llm"} Llm(instructions: string, passages: seq<Passage>, question: string) returns (draft: Draft)

/** `answer` is a column of the data. To abstain is a miss. */
predicate Correct(reply: Reply, answer: string)
{
  reply.Cited? && SameAnswer(reply.answer, answer)
}

/** Answer a question from the corpus, with quotations that show the answer, or abstain. */
method {:agent} {:data "questions.jsonl"} {:loss "Correct"} AnswerQuestion(question: string) returns (reply: Reply)
  ensures {:error "an answer is not blank, and has a citation"} HasSupport(reply)
  ensures {:error "every citation is a passage that the retriever returned"} CitesOnlyRetrieved(question, reply)
  ensures {:error "every quotation is in its passage"} QuotesTruly(reply)
