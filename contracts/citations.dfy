// Answers that cite their sources. This file adds nothing to what contracts/retrieval.dfy trusts.

include "retrieval.dfy"
include "text.dfy"

datatype Citation = Citation(passage: Passage, quote: string)
datatype Reply = Abstain | Cited(answer: string, citations: seq<Citation>)

/** A letter or a digit. Beyond ASCII, any character counts but the common spaces, punctuation and invisible marks. */
predicate IsWordy(c: char)
{
  var n := c as int;
  var mark := n == 0x1680 || 0x2000 <= n < 0x2070 || 0x3000 <= n < 0x3004 || 0xFE00 <= n < 0xFE10 || n == 0xFEFF;
  IsLetter(c) || IsDigit(c) || (0xC0 <= n && !mark)
}

/** The text has at least `least` letters and digits. */
predicate HasWords(text: string, least: int)
{
  |set i | 0 <= i < |text| && IsWordy(text[i])| >= least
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
  reply.Cited? ==> forall i :: 0 <= i < |reply.citations| ==> Retrieved(question, reply.citations[i].passage)
}

predicate QuotesTruly(reply: Reply)
{
  reply.Cited? ==>
    forall i :: 0 <= i < |reply.citations| ==> IsQuotation(reply.citations[i].quote, reply.citations[i].passage.text)
}

/** What a model writes. It names a passage by its id, and has no way to give one's text. */
datatype Quote = Quote(id: string, quote: string)
datatype Draft = Unknown | Answer(answer: string, quotes: seq<Quote>)
