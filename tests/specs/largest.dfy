/** The largest element. */
method {:agent} Largest(s: seq<int>) returns (m: int)
  requires |s| > 0
  ensures m in s
  ensures forall i :: 0 <= i < |s| ==> s[i] <= m
