// Taking words out of a text. What is left can join up to a new occurrence, so test the result.

/** `text` less every character that is part of an occurrence of one of `words`. */
function Redact(text: string, words: set<string>): (r: string)
  ensures |r| <= |text|
{
  RedactBetween(text, words, 0, |text|)
}

function RedactBetween(text: string, words: set<string>, lo: int, hi: int): (r: string)
  requires 0 <= lo <= hi <= |text|
  ensures |r| <= hi - lo
  decreases hi - lo
{
  if lo == hi then ""
  else if lo + 1 == hi then (if exists word :: word in words && Covers(word, text, lo, |word|) then "" else [text[lo]])
  else RedactBetween(text, words, lo, (lo + hi) / 2) + RedactBetween(text, words, (lo + hi) / 2, hi)
}

/** Position `at` of `text` is one of the first `n` of an occurrence of `word`. */
predicate Covers(word: string, text: string, at: int, n: int)
  decreases n
{
  var start := at - n + 1;
  n > 0 && ((0 <= start && start + |word| <= |text| && text[start..start + |word|] == word) || Covers(word, text, at, n - 1))
}
