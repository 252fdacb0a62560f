// From a model's draft to a reply whose citations are true. The passages come from the caller, never from the draft.

include "../contracts/citations.dfy"
include "filter.dfy"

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
  draft.Answer? ==> forall i :: 0 <= i < |draft.quotes| ==> IsKnown(passages, draft.quotes[i])
}

predicate DraftQuotesTruly(passages: seq<Passage>, draft: Draft)
{
  draft.Answer? ==> forall i :: 0 <= i < |draft.quotes| ==> IsTrue(passages, draft.quotes[i])
}

/** The draft with only its true quotations, or `Unknown` if it has none. */
function KeepTrueQuotes(passages: seq<Passage>, draft: Draft): (kept: Draft)
  ensures DraftHasSupport(kept) && DraftNamesKnown(passages, kept) && DraftQuotesTruly(passages, kept)
{
  if draft.Unknown? || !HasWords(draft.answer, 1) then Unknown
  else
    var quotes := Filter(draft.quotes, (q: Quote) => IsTrue(passages, q));
    if quotes == [] then Unknown else Answer(draft.answer, quotes)
}

/** The draft with each id replaced by its passage. */
method Cite(passages: seq<Passage>, draft: Draft) returns (reply: Reply)
  requires DraftHasSupport(draft) && DraftQuotesTruly(passages, draft)
  ensures HasSupport(reply) && QuotesTruly(reply)
  ensures reply.Cited? ==> forall i :: 0 <= i < |reply.citations| ==> reply.citations[i].passage in passages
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
