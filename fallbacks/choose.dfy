// Choosing the first, the best or the nearest integer that is allowed. It may be a position in a list.

/** The least integer from `lo` to before `hi` that fits, or `hi` if none does. */
function FirstInRange(lo: int, hi: int, fits: int -> bool): (at: int)
  ensures at == hi || lo <= at < hi
  ensures at < hi ==> fits(at)
  ensures forall k :: lo <= k < at ==> !fits(k)
  decreases hi - lo
{
  if lo >= hi then hi
  else if lo + 1 == hi then (if fits(lo) then lo else hi)
  else
    var middle := (lo + hi) / 2;
    var early := FirstInRange(lo, middle, fits);
    if early < middle then early else FirstInRange(middle, hi, fits)
}

/** The first integer of least `cost` among those from `lo` to before `hi` that fit, or `hi` if none does. */
function BestInRange(lo: int, hi: int, fits: int -> bool, cost: int -> int): (at: int)
  ensures at == hi || lo <= at < hi
  ensures at < hi ==> fits(at)
  // One comparison, and not `at < hi && ...`: Z3 must see `cost(k)` even while it shows that something was found.
  ensures forall k :: lo <= k < hi && fits(k) ==> cost(k) >= if at < hi then cost(at) else cost(k) + 1
  decreases hi - lo
{
  if lo >= hi then hi
  else if lo + 1 == hi then (if fits(lo) then lo else hi)
  else
    var middle := (lo + hi) / 2;
    var early := BestInRange(lo, middle, fits, cost);
    var late := BestInRange(middle, hi, fits, cost);
    if early < middle && (late == hi || cost(early) <= cost(late)) then early else late
}

/** `BestInRange`, for a cost that is a real. */
function BestInRangeReal(lo: int, hi: int, fits: int -> bool, cost: int -> real): (at: int)
  ensures at == hi || lo <= at < hi
  ensures at < hi ==> fits(at)
  ensures forall k :: lo <= k < hi && fits(k) ==> cost(k) >= if at < hi then cost(at) else cost(k) + 1.0
  decreases hi - lo
{
  if lo >= hi then hi
  else if lo + 1 == hi then (if fits(lo) then lo else hi)
  else
    var middle := (lo + hi) / 2;
    var early := BestInRangeReal(lo, middle, fits, cost);
    var late := BestInRangeReal(middle, hi, fits, cost);
    if early < middle && (late == hi || cost(early) <= cost(late)) then early else late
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
