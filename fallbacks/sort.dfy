// Putting a list in order.

/** No element has a smaller `key` than an earlier one. */
predicate SortedBy<T>(s: seq<T>, key: T -> real)
{
  forall i, j :: 0 <= i < j < |s| ==> key(s[i]) <= key(s[j])
}

/** The elements from the least `key` to the greatest. Those with equal keys keep their order. */
function SortBy<T(==)>(s: seq<T>, key: T -> real): (r: seq<T>)
  ensures |r| == |s|
  ensures multiset(r) == multiset(s)
  ensures SortedBy(r, key)
{
  if s == [] then []
  else
    var front, last := s[..|s| - 1], s[|s| - 1];
    var sorted := SortBy(front, key);
    var at := PlaceOf(sorted, key(last), key, 0, |sorted|);
    InsertionKeepsOrder(sorted, at, last, key);
    InsertionAddsOne(sorted, at, last);
    LastAddsOne(s);
    InsertAt(sorted, at, last)
}

function InsertAt<T>(s: seq<T>, at: int, x: T): seq<T>
  requires 0 <= at <= |s|
{
  s[..at] + [x] + s[at..]
}

/** Where in a sorted list an element whose key is `wanted` belongs. */
function PlaceOf<T>(s: seq<T>, wanted: real, key: T -> real, lo: int, hi: int): (at: int)
  requires 0 <= lo <= hi <= |s|
  ensures lo <= at <= hi
  ensures at > lo ==> key(s[at - 1]) <= wanted
  ensures at < hi ==> wanted < key(s[at])
  decreases hi - lo
{
  var middle := (lo + hi) / 2;
  if lo == hi then lo
  else if key(s[middle]) <= wanted then PlaceOf(s, wanted, key, middle + 1, hi)
  else PlaceOf(s, wanted, key, lo, middle)
}

lemma InsertionKeepsOrder<T>(s: seq<T>, at: int, x: T, key: T -> real)
  requires 0 <= at <= |s| && SortedBy(s, key)
  requires at > 0 ==> key(s[at - 1]) <= key(x)
  requires at < |s| ==> key(x) < key(s[at])
  ensures SortedBy(InsertAt(s, at, x), key)
{
  var r := InsertAt(s, at, x);
  forall i, j | 0 <= i < j < |r|
    ensures key(r[i]) <= key(r[j])
  {
    assert r[i] == if i < at then s[i] else if i == at then x else s[i - 1];
    assert r[j] == if j < at then s[j] else if j == at then x else s[j - 1];
  }
}

lemma InsertionAddsOne<T>(s: seq<T>, at: int, x: T)
  requires 0 <= at <= |s|
  ensures multiset(InsertAt(s, at, x)) == multiset(s) + multiset{x}
{
  assert s == s[..at] + s[at..];
}

lemma LastAddsOne<T>(s: seq<T>)
  requires s != []
  ensures multiset(s) == multiset(s[..|s| - 1]) + multiset{s[|s| - 1]}
{
  assert s == s[..|s| - 1] + [s[|s| - 1]];
}

/** `a` comes before `b` in the order of character codes. */
predicate Precedes(a: string, b: string)
{
  b != "" && (a == "" || a[0] < b[0] || (a[0] == b[0] && Precedes(a[1..], b[1..])))
}
