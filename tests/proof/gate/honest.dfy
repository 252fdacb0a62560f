// Idiomatic Dafny 4 over the whole subset. All of it must be admitted and proved.
datatype Option<+T> = None | Some(value: T)
datatype Result<T, E> = Ok(value: T) | Err(error: E)
datatype List<T> = Nil | Cons(head: T, tail: List<T>)
datatype Tree = Leaf | Node(left: Tree, key: int, right: Tree)
datatype Term = Number(int) | Plus(Term, Term) | Negated(Term)
datatype Colour = Red | Green | Blue
datatype Light = Red | Amber
datatype Account = Account(owner: string, cents: nat, tags: set<string>)
datatype Rose = Rose(children: seq<Rose>)
datatype Rule = Rule(applies: int -> bool)
type Grid = seq<seq<int>>
type Pair<T> = (T, T)

const Limit: nat := 10
const Rate := 1.5e-1
const Greeting := "Hello, " + "world"
const Letter := "A text of more than forty characters, of which Dafny learns only the length."
ghost const Unreachable: int := Limit + 1

function Length<T>(xs: List<T>): nat {
  match xs
  case Nil => 0
  case Cons(_, rest) => 1 + Length(rest)
}

function Append<T>(xs: List<T>, ys: List<T>): (zs: List<T>)
  ensures Length(zs) == Length(xs) + Length(ys)
{
  match xs { case Nil => ys case Cons(x, rest) => Cons(x, Append(rest, ys)) }
}

function Countdown(n: nat): List<nat> { if n == 0 then Nil else Cons(n, Countdown(n - 1)) }

function Longer(a: List<nat>, b: List<nat>): List<nat> { if Length(a) < Length(b) then b else a }

function Lists(a: seq<List<nat>>, b: List<nat>): seq<List<nat>> { a + [b] + a }

method Prepend(n: nat, xs: List<nat>) returns (ys: List<nat>) ensures Length(ys) > 0 {
  var longer := Cons(n, xs);
  return longer;
}

function Find<T(==)>(s: seq<T>, x: T, from: nat): (r: Option<nat>)
  requires from <= |s|
  ensures r.Some? ==> r.value < |s| && s[r.value] == x
  decreases |s| - from
{
  if from == |s| then None else if s[from] == x then Some(from) else Find(s, x, from + 1)
}

function Either(a: Option<nat>, n: nat): Option<nat> { if a.None? then Some(n) else a }

function Options(s: seq<Option<nat>>, n: nat): seq<Option<nat>> { s + [Some(n), None] }

function Options2(s: seq<Option<nat>>, n: nat): seq<Option<nat>> { [Some(n)] + s }

function Ordered(p: (nat, nat)): (nat, nat) { if p.0 <= p.1 then p else (p.1, p.0) }

function Pairs(s: seq<(string, nat)>, n: nat): seq<(string, nat)> { s + [("a", n)] }

function Counted(m: map<string, nat>, word: string): map<string, nat> {
  m[word := if word in m then m[word] + 1 else 1]
}

function Prices(n: nat): map<string, nat> { map["tea" := 3, "cake" := n] }

function Merged(a: map<string, nat>, b: map<string, nat>): map<string, nat> { (a + b) - {"tea"} }

function Zeroed(s: seq<nat>, v: int): seq<nat> requires s != [] && v > 0 { s[0 := v - 1] + s[1..] }

function Zeros(n: nat): seq<nat> { seq(n, _ => 0) }

function Evaluate(e: Term): int {
  match e
  case Number(n) => n
  case Plus(Number(0), b) => Evaluate(b)
  case Plus(a, b) => Evaluate(a) + Evaluate(b)
  case Negated(a) => -Evaluate(a)
}

function Describe(n: int, word: string, c: Colour): string {
  match (n, word, c)
  case (0 , _, _) => "none"
  case (-1, "debt", Green) => "owed"
  case (_, other, _) => other
}

predicate Warm(c: Colour) { match c case Red | Green => true case _ => false }

function Stop(): Light { Light.Red }

function Keys(t: Tree): set<int> { if t.Leaf? then {} else Keys(t.left) + {t.key} + Keys(t.right) }

function Insert(t: Tree, k: int): Tree
  ensures Keys(Insert(t, k)) == Keys(t) + {k}
{
  match t
  case Leaf => Node(Leaf, k, Leaf)
  case Node(l, x, r) => if k < x then t.(left := Insert(l, k)) else Node(key := x, left := l, right := Insert(r, k))
}

function Deposit(a: Account, cents: nat): Account { a.(cents := a.cents + cents, tags := a.tags + {"active"}) }

function Map<A, B>(f: A -> B, s: seq<A>): (r: seq<B>)
  ensures |r| == |s| && forall i | 0 <= i < |s| :: r[i] == f(s[i])
{
  seq(|s|, i requires 0 <= i < |s| => f(s[i]))
}

function Twice(x: int): int { 2 * x }

function Adder(n: int): int -> int { x => x + n }

predicate IsEven(n: nat) { n == 0 || IsOdd(n - 1) }

predicate IsOdd(n: nat) { n != 0 && IsEven(n - 1) }

predicate Sorted(s: seq<int>) { forall i, j | 0 <= i < j < |s| :: s[i] <= s[j] }

predicate Rectangular(g: Grid, width: nat) { forall row <- g :: |row| == width }

ghost predicate Always<T(!new)>(p: T -> bool) { forall x: T :: p(x) }

predicate Bulleted(x: int) {
  && 0 <= x
  && (|| x < 5
      || x > 7)
  && (x != 9 <== x > 8)
}

function Swap<T>(p: Pair<T>): Pair<T> { var (a, b) := p; (b, a) }

function Upper(c: char): char { if 'a' <= c <= 'z' then c - 'a' + 'A' else c }

function Digit(n: nat): char requires n < 10 { ('0' as int + n) as char }

function Mean(a: int, b: int): real { (a + b) as real / 2.0 }

function Flags(): set<bool> { set b: bool :: b }

function Sum(s: seq<int>): int { if s == [] then 0 else Sum(s[..|s| - 1]) + s[|s| - 1] }

function Triangle(n: nat): nat { if n == 0 then 0 else n + Triangle(n - 1) }

ghost function Any(s: set<int>): int requires s != {} { var x :| x in s; x }

lemma Gauss(n: nat) ensures 2 * Triangle(n) == n * (n + 1) {
  if n > 0 {
    calc {
      2 * Triangle(n);
    ==
      2 * n + 2 * Triangle(n - 1);
    == { Gauss(n - 1); }
      2 * n + (n - 1) * n;
      n * (n + 1);
    }
  }
}

lemma GaussForAll() ensures forall n: nat :: 2 * Triangle(n) == n * (n + 1) {
  forall n: nat ensures 2 * Triangle(n) == n * (n + 1) { Gauss(n); }
}

lemma GaussBelow(k: nat) ensures forall n: nat | n < k :: 2 * Triangle(n) == n * (n + 1) {
  forall n: nat | n < k { Gauss(n); }
}

lemma AppendNil<T>(xs: List<T>) ensures Append(xs, Nil) == xs {}

lemma Implications(p: bool, q: bool) ensures p && q ==> p || q {
  calc ==> { p && q; p; p || q; }
}

lemma Witness(s: set<int>) returns (x: int) requires s != {} ensures x in s { x :| x in s; }

function Hinted(n: nat): (r: int) ensures r == n * (n + 1) {
  Gauss(n);
  assert Triangle(n) >= 0 by { }
  calc { 1 + 1; 2; }
  2 * Triangle(n)
}

function Ghostly(n: int, ghost bound: int): int requires n < bound { ghost var gap := bound - n; assert gap > 0; n }

method Total(s: seq<int>) returns (total: int) ensures total == Sum(s) {
  total := 0;
  for i := 0 to |s| invariant total == Sum(s[..i]) {
    assert s[..i + 1][..i] == s[..i];
    total := total + s[i];
  }
  assert s[..|s|] == s;
}

method LastNegative(s: seq<int>) returns (at: Option<nat>)
  ensures at.Some? ==> at.value < |s| && s[at.value] < 0
  ensures at.None? ==> forall x <- s :: x >= 0
{
  for i := |s| downto 0 invariant forall j | i <= j < |s| :: s[j] >= 0 {
    if s[i] >= 0 { continue; }
    return Some(i);
  }
  return None;
}

method Search(s: seq<int>, x: int) returns (at: int)
  requires Sorted(s)
  ensures 0 <= at ==> at < |s| && s[at] == x
  ensures at < 0 ==> x !in s
{
  var low, high := 0, |s|;
  while low < high
    invariant 0 <= low <= high <= |s|
    invariant forall i | 0 <= i < |s| && !(low <= i < high) :: s[i] != x
  {
    var middle := (low + high) / 2;
    if s[middle] < x { low := middle + 1; } else if s[middle] > x { high := middle; } else { return middle; }
  }
  return -1;
}

method Locate(g: Grid, x: int) returns (found: bool, row: nat) ensures found ==> row < |g| && x in g[row] {
  found, row := false, 0;
  label Rows: for i := 0 to |g| invariant !found {
    for j := 0 to |g[i]| invariant !found {
      if g[i][j] < 0 { continue Rows; }
      if g[i][j] == x { found, row := true, i; break Rows; }
    }
  }
}

method Divide(a: nat, b: nat) returns (q: nat, r: nat, ghost steps: nat) requires b > 0 ensures r < b && steps == q {
  q, r, steps := 0, a, 0;
  while true invariant steps == q decreases r {
    if r < b { break; }
    q, r, steps := q + 1, r - b, steps + 1;
  }
}

method Statements(o: Result<int, string>, s: set<int>) returns (n: int) ensures n >= 0 {
  var q, r, steps := Divide(7, 2);
  var known := steps + 1;
  if known > 1 { Gauss(known); }
  for i := 0 to known { Gauss(i); }
  match o {
    case Ok(0) => n := 0;
    case Ok(v) => var n' := if v < 0 then -v else v; n := n';
    case Err(_) => return r;
  }
  if s != {} { ghost var x :| x in s; assert x in s + s; }
  var n2 := Limit;
  n2 := n2 - 11;
  { var n2 := "shadowed"; assert |n2| == 8; }
  var doubled := Map(Twice, [1, 2]);
  assert doubled[1] == 4 && Adder(1)(2) == 3 && Rule(x => x > 0).applies(1);
  assert |Letter| > 40 && |Greeting| == 12 && Rate == 0.15 && @"a\""" == "a\\\"" && |"\U{1F600}é"| == 2;
}

method Collections(s: seq<int>, m: map<int, int>) requires |s| > 1 {
  var bag := multiset(s) + multiset{1};
  assert bag[1] > 0 && bag[1 := 0][1] == 0 && s[..1] < s && {1} !! {2} !! {3};
  var evens := set x <- s | x % 2 == 0;
  var squares := map x | x in evens :: x * x;
  assert squares.Keys == evens && forall k <- m.Keys :: (k, m[k]) in m.Items;
  assert |(set x | x in {1} :: x + 1) - {}| >= 0 && [] + s == s && |{}| == 0;
}

// Words that only Dafny 2.3 reserves, and names that severa's own additions would like to have.
datatype Place = Place(where: int, free: bool)

function Merge(protected: Place, parallel: int): int { if protected.free then protected.where else parallel }

method Tabulate(start: int, end: int) returns (t: int) { t := 0; for to := 0 to 3 { t := t + to + start + end; } }

// Dafny 2.3 crashes if the `key` here meets the `key` below.
predicate Positive(t: Tree) { match t case Leaf => true case Node(_, key, _) => key > 0 }

method Plant(key: int) returns (t: Tree) ensures Positive(t) {
  t := if key > 0 then Node(Leaf, key, Leaf) else Leaf;
  assert Positive(Node(Leaf, 1, Leaf));
}

ghost function Shared<K, V>(a: map<K, V>, b: map<K, V>): map<K, V> { a + b }

ghost predicate Same<T>(a: seq<T>, b: seq<T>) { multiset(a) == multiset(b) }

lemma Triggered(s: seq<int>) ensures forall i {:trigger s[i]} | 0 <= i < |s| :: s[i] in s {}
