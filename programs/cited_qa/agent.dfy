// Written by tools/flatten from spec.dfy and candidate.dfy. Edit those.

datatype Passage = Passage(id: string, title: string, text: string)

/** Cheapest first. `parts` are simpler questions; with none, the retriever takes the question apart itself. */
datatype Retriever = Bm25 | Dense | Reranked | Decomposed(parts: seq<string>)

/** A retriever returned this passage for this question. Nothing but a call of `Retrieve` can show it. */
ghost predicate Retrieved(question: string, passage: Passage)

/** At most `count` passages of the corpus, the best first. `how` decides which, and never what they say. */
method {:extern "severa.tasks.corpora", "retrieve"} {:axiom} Retrieve(question: string, how: Retriever, count: nat) returns (passages: seq<Passage>)
  ensures forall i :: 0 <= i < |passages| ==> Retrieved(question, passages[i])

/** How rare the question's words are in the corpus. */
method {:extern "severa.tasks.corpora", "average_idf"} {:axiom} AverageIdf(question: string) returns (idf: real)

/** Unless it is given a model of its own, the agent's router answers for it; with no router, it says `Bm25`. */
method {:model "llm"} PickRetriever(question: string, idf: real) returns (how: Retriever)

/** The two are equal but for letter case, punctuation, spacing and English articles. */
predicate {:extern "severa.library.retrieval.words", "same_answer"} {:axiom} SameAnswer(one: string, other: string)

predicate IsDigit(c: char)
{
  '0' <= c <= '9'
}

predicate IsLetter(c: char)
{
  'a' <= c <= 'z' || 'A' <= c <= 'Z'
}

predicate IsSpace(c: char)
{
  c == ' ' || c == '\t' || c == '\n' || c == '\r'
}

predicate StartsWith(text: string, start: string)
{
  start <= text
}

predicate EndsWith(text: string, ending: string)
{
  |ending| <= |text| && text[|text| - |ending|..] == ending
}

/** `part` stands in `text` from position `at`. */
predicate OccursAt(part: string, text: string, at: int)
{
  0 <= at && at + |part| <= |text| && text[at..at + |part|] == part
}

/** `part` stands somewhere in `text`. */
predicate Contains(text: string, part: string)
{
  exists at :: 0 <= at <= |text| && OccursAt(part, text, at)
}

/** None of `parts` stands in `text`. */
predicate ContainsNone(text: string, parts: seq<string>)
{
  forall i :: 0 <= i < |parts| ==> !Contains(text, parts[i])
}

predicate HasNoDigits(text: string)
{
  forall i :: 0 <= i < |text| ==> !IsDigit(text[i])
}

predicate IsOneLine(text: string)
{
  forall i :: 0 <= i < |text| ==> text[i] != '\n' && text[i] != '\r'
}

lemma ContainsMiddle(before: string, part: string, after: string)
  ensures Contains(before + part + after, part)
{
  assert (before + part + after)[|before|..|before| + |part|] == part;
  assert OccursAt(part, before + part + after, |before|);
}

lemma ContainsStart(text: string, length: int)
  requires 0 <= length <= |text|
  ensures Contains(text, text[..length])
{
  assert text[0..length] == text[..length];
  assert OccursAt(text[..length], text, 0);
}

datatype Citation = Citation(passage: Passage, quote: string)

datatype Reply = Abstain | Cited(answer: string, citations: seq<Citation>)

/** A letter or a digit. Beyond ASCII, any character counts but the common spaces, punctuation and invisible marks. */
predicate IsWordy(c: char)
{
  var n := (c as int);
  var mark := n == 5760 || 8192 <= n < 8304 || 12288 <= n < 12292 || 65024 <= n < 65040 || n == 65279;
  IsLetter(c) || IsDigit(c) || (192 <= n && !mark)
}

/** The text has at least `least` letters and digits. */
predicate HasWords(text: string, least: int)
{
  |(set i | 0 <= i < |text| && IsWordy(text[i]))| >= least
}

/** The quotation is in the text, and is long enough to say something: a lone "the" is in nearly any passage. */
predicate IsQuotation(quote: string, text: string)
{
  Contains(text, quote) && HasWords(quote, 10)
}

predicate HasSupport(reply: Reply)
{
  reply.Cited? ==> HasWords(reply.answer, 1) && |reply.citations| > 0
}

ghost predicate CitesOnlyRetrieved(question: string, reply: Reply)
{
  reply.Cited? ==> (forall i :: 0 <= i < |reply.citations| ==> Retrieved(question, reply.citations[i].passage))
}

predicate QuotesTruly(reply: Reply)
{
  reply.Cited? ==> (forall i :: 0 <= i < |reply.citations| ==> IsQuotation(reply.citations[i].quote, reply.citations[i].passage.text))
}

/** What a model writes. It names a passage by its id, and has no way to give one's text. */
datatype Quote = Quote(id: string, quote: string)

datatype Draft = Unknown | Answer(answer: string, quotes: seq<Quote>)

method {:model "llm"} Llm(instructions: string, passages: seq<Passage>, question: string) returns (draft: Draft)

/** `answer` is a column of the data. To abstain is a miss. */
predicate Correct(reply: Reply, answer: string)
{
  reply.Cited? && SameAnswer(reply.answer, answer)
}

/** The elements that fit, in their order. */
function Filter<T(==)>(s: seq<T>, fits: T -> bool): (r: seq<T>)
  ensures |r| <= |s|
  ensures forall i :: 0 <= i < |r| ==> r[i] in s && fits(r[i])
  ensures forall x :: x in s && fits(x) ==> x in r
  decreases |s|
{
  if s == [] then
    []
  else if |s| == 1 then
    if fits(s[0]) then s else []
  else
    var front, back := s[..|s| / 2], s[|s| / 2..];
    assert s == front + back;
    Filter(front, fits) + Filter(back, fits)
}

/** `kept`, and then each element of `s` in turn with which the whole still fits. */
function KeepFitting<T(==)>(kept: seq<T>, s: seq<T>, fits: seq<T> -> bool): (r: seq<T>)
  ensures fits(kept) ==> fits(r)
  ensures forall i :: 0 <= i < |r| ==> r[i] in kept || r[i] in s
  decreases |s|
{
  if s == [] then
    kept
  else if |s| == 1 then
    if fits(kept + s) then kept + s else kept
  else
    var front, back := s[..|s| / 2], s[|s| / 2..];
    assert s == front + back;
    KeepFitting(KeepFitting(kept, front, fits), back, fits)
}

/** The position of the first passage with this id, or their number if there is none. */
function PlaceOfPassage(passages: seq<Passage>, id: string): (place: nat)
  ensures place <= |passages|
{
  if passages == [] || passages[0].id == id then 0 else 1 + PlaceOfPassage(passages[1..], id)
}

predicate IsKnown(passages: seq<Passage>, q: Quote)
{
  PlaceOfPassage(passages, q.id) < |passages|
}

predicate IsTrue(passages: seq<Passage>, q: Quote)
{
  IsKnown(passages, q) && IsQuotation(q.quote, passages[PlaceOfPassage(passages, q.id)].text)
}

predicate DraftHasSupport(draft: Draft)
{
  draft.Answer? ==> HasWords(draft.answer, 1) && |draft.quotes| > 0
}

predicate DraftNamesKnown(passages: seq<Passage>, draft: Draft)
{
  draft.Answer? ==> (forall i :: 0 <= i < |draft.quotes| ==> IsKnown(passages, draft.quotes[i]))
}

predicate DraftQuotesTruly(passages: seq<Passage>, draft: Draft)
{
  draft.Answer? ==> (forall i :: 0 <= i < |draft.quotes| ==> IsTrue(passages, draft.quotes[i]))
}

/** The draft with only its true quotations, or `Unknown` if it has none. */
function KeepTrueQuotes(passages: seq<Passage>, draft: Draft): (kept: Draft)
  ensures DraftHasSupport(kept) && DraftNamesKnown(passages, kept) && DraftQuotesTruly(passages, kept)
{
  if draft.Unknown? || !HasWords(draft.answer, 1) then
    Unknown
  else
    var quotes := Filter(draft.quotes, ((q: Quote) => IsTrue(passages, q)));
    if quotes == [] then Unknown else Answer(draft.answer, quotes)
}

/** The draft with each id replaced by its passage. */
method Cite(passages: seq<Passage>, draft: Draft) returns (reply: Reply)
  requires DraftHasSupport(draft) && DraftQuotesTruly(passages, draft)
  ensures HasSupport(reply) && QuotesTruly(reply)
  ensures reply.Cited? ==> (forall i :: 0 <= i < |reply.citations| ==> reply.citations[i].passage in passages)
{
  if draft.Unknown? {
    return Abstain;
  }
  var citations: seq<Citation> := [];
  while |citations| < |draft.quotes|
    invariant |citations| <= |draft.quotes|
    invariant forall i :: 0 <= i < |citations| ==> citations[i].passage in passages
    invariant forall i :: 0 <= i < |citations| ==> IsQuotation(citations[i].quote, citations[i].passage.text)
    decreases |draft.quotes| - |citations|
  {
    var q := draft.quotes[|citations|];
    assert IsTrue(passages, q);
    citations := citations + [Citation(passages[PlaceOfPassage(passages, q.id)], q.quote)];
  }
  reply := Cited(draft.answer, citations);
}

const Instructions: string := "Answer the question from the passages, in as few words as you can. For each passage that you rely on, give its id " + "and copy from its text, exactly, the words that show the answer. If the passages do not say, reply Unknown."

const PassagesShown: nat := 3

/** Any retriever will do: the contract rests on `Retrieve`, and not on this choice. */
method {:guard} {:samples 1} Pick(question: string, idf: real) returns (how: Retriever)
{
  how := PickRetriever(question, idf);
}

method {:guard} {:samples 3} Read(question: string, passages: seq<Passage>) returns (draft: Draft)
  ensures {:error "give an answer with at least one quotation, or reply Unknown"} DraftHasSupport(draft)
  ensures {:error "use only the ids of the passages that you were given"} DraftNamesKnown(passages, draft)
  ensures {:error "copy each quotation exactly from its passage's text, with 10 letters or more"} DraftQuotesTruly(passages, draft)
{
  draft := Llm(Instructions, passages, question);
  draft := KeepTrueQuotes(passages, draft);
}

/** Answer a question from the corpus, with quotations that show the answer, or abstain. */
method {:agent} {:data "questions.jsonl"} {:loss "Correct"} AnswerQuestion(question: string) returns (reply: Reply)
  ensures {:error "an answer is not blank, and has a citation"} HasSupport(reply)
  ensures {:error "every citation is a passage that the retriever returned"} CitesOnlyRetrieved(question, reply)
  ensures {:error "every quotation is in its passage"} QuotesTruly(reply)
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
