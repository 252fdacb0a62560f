include "contracts/text.dfy"

datatype Passage = Passage(id: string, text: string)
datatype Answer = Quote(source: Passage, words: string) | Unknown

ghost predicate InCorpus(p: Passage)

method {:extern "small_corpus", "search"} Search(query: string) returns (found: seq<Passage>)
  requires 0 < |query| <= 60
  ensures forall p :: p in found ==> InCorpus(p)

method {:model "llm"} Query(instructions: string, question: string, tried: seq<string>) returns (query: string)
method {:model "llm"} Read(instructions: string, question: string, passages: seq<Passage>) returns (at: int, words: string)

/** Answer a question with a quotation from the corpus. Search up to three times before giving up. */
method {:agent} Ask(question: string) returns (answer: Answer, queries: seq<string>)
  ensures answer.Quote? ==> InCorpus(answer.source)
  ensures answer.Quote? ==> answer.words != "" && Contains(answer.source.text, answer.words)
  ensures 1 <= |queries| <= 3
  ensures answer.Unknown? ==> |queries| == 3
