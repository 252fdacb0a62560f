// Making whole numbers add up to a total.

include "../contracts/collections.dfy"
include "clamp.dfy"

/** `n` shares of `each`. */
function EqualShares(each: int, n: int): (r: seq<int>)
  ensures |r| == if n < 0 then 0 else n
  ensures forall i :: 0 <= i < |r| ==> r[i] == each
  ensures n >= 0 ==> Sum(r) == n * each
  decreases n
{
  if n <= 0 then []
  else
    var rest := EqualShares(each, n - 1);
    assert ([each] + rest)[1..] == rest;
    assert n * each == each + (n - 1) * each;
    [each] + rest
}

/** `s` with what it lacks of `total` added to its first share. */
function TopUp(s: seq<int>, total: int): (r: seq<int>)
  ensures |r| == |s|
  ensures |s| > 0 && Sum(s) <= total ==> Sum(r) == total
  ensures forall i :: 0 <= i < |r| ==> s[i] <= r[i] <= s[i] + AtLeast(total - Sum(s), 0)
{
  if s == [] || Sum(s) >= total then s
  else
    var first := s[0] + total - Sum(s);
    assert ([first] + s[1..])[1..] == s[1..];
    [first] + s[1..]
}

/** The shares from the first on, each cut to what is left of `budget` and to no less than nothing. */
function CapSum(s: seq<int>, budget: int): (r: seq<int>)
  ensures |r| == |s|
  ensures Sum(r) <= AtLeast(budget, 0)
  ensures forall i :: 0 <= i < |r| ==> 0 <= r[i] <= AtLeast(s[i], 0)
{
  if s == [] then []
  else
    var first := AtLeast(AtMost(s[0], budget), 0);
    var rest := CapSum(s[1..], budget - first);
    assert ([first] + rest)[1..] == rest;
    [first] + rest
}

/** The shares in the same proportions, rounded down, for a new `total`. Equal shares if `s` has no proportions. */
function Rescale(s: seq<int>, total: int): (r: seq<int>)
  ensures |r| == |s|
  ensures forall i :: 0 <= i < |r| ==> r[i] >= 0
{
  var sum := Sum(s);
  seq(|s|, i requires 0 <= i < |s| => AtLeast(if sum > 0 then s[i] * total / sum else total / |s|, 0))
}

/** There are `n` of each, and no low is above its high. */
predicate AreBounds(lows: seq<int>, highs: seq<int>, n: int)
{
  |lows| == |highs| == n && forall i :: 0 <= i < n ==> lows[i] <= highs[i]
}

/** Shares near to `s`, each within its bounds, whose sum is as near to `total` as those allow. */
function Rebalance(s: seq<int>, lows: seq<int>, highs: seq<int>, total: int): (r: seq<int>)
  ensures |r| == |s|
  ensures AreBounds(lows, highs, |s|) ==> forall i :: 0 <= i < |r| ==> lows[i] <= r[i] <= highs[i]
  ensures AreBounds(lows, highs, |s|) ==> Sum(lows) <= Sum(highs)
  ensures AreBounds(lows, highs, |s|) ==> Sum(r) == Clamp(total, Sum(lows), Sum(highs))
  ensures !AreBounds(lows, highs, |s|) ==> r == s
{
  if s == [] || !AreBounds(lows, highs, |s|) then s
  else
    var wanted := Clamp(s[0], total - Sum(highs[1..]), total - Sum(lows[1..]));
    var first := Clamp(wanted, lows[0], highs[0]);
    assert AreBounds(lows[1..], highs[1..], |s[1..]|);
    var rest := Rebalance(s[1..], lows[1..], highs[1..], total - first);
    assert ([first] + rest)[1..] == rest;
    [first] + rest
}
