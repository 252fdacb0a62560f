// Dropping repeats, and putting a list in the order that a sample suggests.

/** The first occurrence of each element, in their order. */
function Dedupe<T(==)>(s: seq<T>): (r: seq<T>)
  ensures |r| <= |s|
  ensures forall i :: 0 <= i < |r| ==> r[i] in s
  ensures forall x :: x in s ==> x in r
  ensures forall i, j :: 0 <= i < j < |r| ==> r[i] != r[j]
{
  if s == [] then []
  else
    var front, last := s[..|s| - 1], s[|s| - 1];
    var kept := Dedupe(front);
    assert s == front + [last];
    if last in kept then kept else kept + [last]
}

/** All of `items`: first those that `order` names, in that order, and then the rest. */
function Arrange<T(==)>(items: seq<T>, order: seq<T>): (r: seq<T>)
  ensures multiset(r) == multiset(items)
  ensures |r| == |items|
  ensures forall i :: 0 <= i < |r| ==> r[i] in items
  decreases |order|
{
  if order == [] || items == [] then items
  else if order[0] in items then [order[0]] + Arrange(WithoutOne(items, order[0]), order[1..])
  else Arrange(items, order[1..])
}

/** `s` less the first occurrence of `x`. */
function WithoutOne<T(==)>(s: seq<T>, x: T): (r: seq<T>)
  requires x in s
  ensures multiset(r) + multiset{x} == multiset(s)
  ensures |r| == |s| - 1
  ensures forall i :: 0 <= i < |r| ==> r[i] in s
{
  assert s == [s[0]] + s[1..];
  if s[0] == x then s[1..] else [s[0]] + WithoutOne(s[1..], x)
}
