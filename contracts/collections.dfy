// Words for contracts about sequences, and the lemmas that proofs about them usually need. Nothing here is trusted.

/** No element occurs twice. */
predicate Distinct<T(==)>(s: seq<T>)
{
  forall i, j :: 0 <= i < j < |s| ==> s[i] != s[j]
}

/** No element is less than an earlier one. */
predicate Sorted(s: seq<int>)
{
  forall i, j :: 0 <= i < j < |s| ==> s[i] <= s[j]
}

/** Every element of `s` is one of `allowed`. */
predicate AllIn<T(==)>(s: seq<T>, allowed: seq<T>)
{
  forall i :: 0 <= i < |s| ==> s[i] in allowed
}

/** Every element is from `lo` to `hi`. */
predicate AllBetween(s: seq<int>, lo: int, hi: int)
{
  forall i :: 0 <= i < |s| ==> lo <= s[i] <= hi
}

/** The two have the same elements, each as often, in any order. */
predicate IsPermutation<T(==)>(a: seq<T>, b: seq<T>)
{
  multiset(a) == multiset(b)
}

/** The elements, without their order or their repeats. */
function Elements<T(==)>(s: seq<T>): set<T>
{
  set x | x in s
}

/** The total of some integers. */
function Sum(s: seq<int>): int
{
  if s == [] then 0 else s[0] + Sum(s[1..])
}

/** The total of some reals. */
function SumReal(s: seq<real>): real
{
  if s == [] then 0.0 else s[0] + SumReal(s[1..])
}

lemma SumOfJoin(a: seq<int>, b: seq<int>)
  ensures Sum(a + b) == Sum(a) + Sum(b)
{
  if a == [] {
    assert a + b == b;
  } else {
    assert (a + b)[1..] == a[1..] + b;
    SumOfJoin(a[1..], b);
  }
}

lemma SumInOrder(a: seq<int>, b: seq<int>)
  requires |a| == |b|
  requires forall i :: 0 <= i < |a| ==> a[i] <= b[i]
  ensures Sum(a) <= Sum(b)
{
  if a != [] {
    SumInOrder(a[1..], b[1..]);
  }
}

lemma SumRealOfJoin(a: seq<real>, b: seq<real>)
  ensures SumReal(a + b) == SumReal(a) + SumReal(b)
{
  if a == [] {
    assert a + b == b;
  } else {
    assert (a + b)[1..] == a[1..] + b;
    SumRealOfJoin(a[1..], b);
  }
}

lemma SumRealInOrder(a: seq<real>, b: seq<real>)
  requires |a| == |b|
  requires forall i :: 0 <= i < |a| ==> a[i] <= b[i]
  ensures SumReal(a) <= SumReal(b)
{
  if a != [] {
    SumRealInOrder(a[1..], b[1..]);
  }
}
