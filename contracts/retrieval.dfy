// Passages from the user's corpus. The externs here are trusted, and their bodies are in severa.tasks.corpora.

datatype Passage = Passage(id: string, title: string, text: string)

/** Cheapest first. `parts` are simpler questions; with none, the retriever takes the question apart itself. */
datatype Retriever = Bm25 | Dense | Reranked | Decomposed(parts: seq<string>)

/** A retriever returned this passage for this question. Nothing but a call of `Retrieve` can show it. */
ghost predicate Retrieved(question: string, passage: Passage)

/** At most `count` passages of the corpus, the best first. `how` decides which, and never what they say. */
method {:extern "severa.tasks.corpora", "retrieve"} {:axiom} Retrieve(question: string, how: Retriever, count: nat)
  returns (passages: seq<Passage>)
  ensures forall i :: 0 <= i < |passages| ==> Retrieved(question, passages[i])

/** How rare the question's words are in the corpus. */
method {:extern "severa.tasks.corpora", "average_idf"} {:axiom} AverageIdf(question: string) returns (idf: real)

/** Unless it is given a model of its own, the agent's router answers for it; with no router, it says `Bm25`. */
method {:model "llm"} PickRetriever(question: string, idf: real) returns (how: Retriever)

/** The two are equal but for letter case, punctuation, spacing and English articles. */
predicate {:extern "severa.library.retrieval.words", "same_answer"} {:axiom} SameAnswer(one: string, other: string)
