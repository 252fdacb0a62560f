ghost predicate InCorpus(passage: string)
method {:extern "corpus", "search"} Search(query: string) returns (hits: seq<string>)
  ensures forall h :: h in hits ==> InCorpus(h)
datatype Answer = Answer(text: string, sources: seq<string>) | DontKnow
method {:model "llm"} Llm(instructions: string, question: string, hits: seq<string>) returns (a: Answer)
/** Answer from the corpus. */
method {:agent} Ask(question: string) returns (a: Answer)
  ensures a.Answer? ==> |a.sources| > 0 && forall s :: s in a.sources ==> InCorpus(s)
