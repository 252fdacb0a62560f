// Cutting a text or a list short.

/** The first `n` elements, or all if there are fewer. */
function Truncate<T>(s: seq<T>, n: int): (r: seq<T>)
  ensures r <= s
  ensures |r| == if n < 0 then 0 else if n < |s| then n else |s|
{
  if n < 0 then [] else if n < |s| then s[..n] else s
}

/** A start of `s` that fits, or nothing. It is the longest if whatever fits has only starts that fit. */
function TruncateToFit<T>(s: seq<T>, fits: seq<T> -> bool): (r: seq<T>)
  ensures r <= s
  ensures r == [] || fits(r)
{
  s[..FittingLength(s, fits, 0, |s|)]
}

function FittingLength<T>(s: seq<T>, fits: seq<T> -> bool, lo: int, hi: int): (n: int)
  requires 0 <= lo <= hi <= |s|
  ensures lo <= n <= hi
  ensures n == lo || fits(s[..n])
  decreases hi - lo
{
  var middle := (lo + hi + 1) / 2;
  if lo == hi then lo
  else if fits(s[..middle]) then FittingLength(s, fits, middle, hi)
  else FittingLength(s, fits, lo, middle - 1)
}
