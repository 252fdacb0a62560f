include "fallbacks/citations.dfy"

const Instructions: string :=
  "Answer the question from the passages, in as few words as you can. For each passage that you rely on, give its id "
  + "and copy from its text, exactly, the words that show the answer. If the passages do not say, reply Unknown."

const PassagesShown: nat := 3

method {:agent} AnswerQuestion(question: string) returns (reply: Reply)
{
  var idf := AverageIdf(question);
  var how := Pick(question, idf);
  var passages := Retrieve(question, how, PassagesShown);
  if passages == [] {
    return Abstain;
  }
  var draft := Read(question, passages);
  reply := Cite(passages, draft);
}

// Any retriever will do: the contract rests on `Retrieve`, and not on this choice.
method {:guard} {:samples 1} Pick(question: string, idf: real) returns (how: Retriever)
{
  how := PickRetriever(question, idf);
}

method {:guard} {:samples 3} Read(question: string, passages: seq<Passage>) returns (draft: Draft)
  ensures {:error "give an answer with at least one quotation, or reply Unknown"} DraftHasSupport(draft)
  ensures {:error "use only the ids of the passages that you were given"} DraftNamesKnown(passages, draft)
  ensures {:error "copy each quotation exactly from its passage's text, with 10 letters or more"}
    DraftQuotesTruly(passages, draft)
{
  draft := Llm(Instructions, passages, question);
  draft := KeepTrueQuotes(passages, draft);
}
