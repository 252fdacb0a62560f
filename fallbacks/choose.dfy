// Choosing the first, the best or the nearest value that is allowed.

/** The position of the first element that fits, or `|s|` if none does. */
function FirstThatFits<T>(s: seq<T>, fits: T -> bool): (at: int)
  ensures 0 <= at <= |s|
  ensures at < |s| ==> fits(s[at])
  ensures forall i :: 0 <= i < at ==> !fits(s[i])
{
  if s == [] || fits(s[0]) then 0 else 1 + FirstThatFits(s[1..], fits)
}

/** The position of the first element of least `cost` among those that fit, or `|s|` if none does. */
function BestThatFits<T>(s: seq<T>, fits: T -> bool, cost: T -> real): (at: int)
  ensures 0 <= at <= |s|
  ensures at < |s| ==> fits(s[at])
  ensures forall i :: 0 <= i < |s| && fits(s[i]) ==> at < |s| && cost(s[at]) <= cost(s[i])
{
  if s == [] then 0
  else
    var later := 1 + BestThatFits(s[1..], fits, cost);
    assert forall i :: 1 <= i < |s| ==> s[i] == s[1..][i - 1];
    if fits(s[0]) && (later == |s| || cost(s[0]) <= cost(s[later])) then 0 else later
}

/** The nearest integer to `x` that fits and is from `near` to `far` away, or `x` if there is none. */
function NearestThatFits(x: int, near: int, far: int, fits: int -> bool): (r: int)
  ensures r == x || fits(r)
  decreases far - near
{
  if near > far then x
  else if near == far then (if fits(x - near) then x - near else if fits(x + near) then x + near else x)
  else
    var middle := (near + far) / 2;
    var found := NearestThatFits(x, near, middle, fits);
    if fits(found) then found else NearestThatFits(x, middle + 1, far, fits)
}
