// Moving a number to the nearest one that is allowed.

/** `x`, or `hi` if that is less. */
function AtMost(x: int, hi: int): int
{
  if x > hi then hi else x
}

/** `x`, or `lo` if that is more. */
function AtLeast(x: int, lo: int): int
{
  if x < lo then lo else x
}

/** The number from `lo` to `hi` that is nearest to `x`. */
function Clamp(x: int, lo: int, hi: int): (r: int)
  ensures lo <= hi ==> lo <= r <= hi
{
  if x < lo then lo else if x > hi then hi else x
}

/** `x`, or `hi` if that is less. */
function AtMostReal(x: real, hi: real): real
{
  if x > hi then hi else x
}

/** `x`, or `lo` if that is more. */
function AtLeastReal(x: real, lo: real): real
{
  if x < lo then lo else x
}

/** The number from `lo` to `hi` that is nearest to `x`. */
function ClampReal(x: real, lo: real, hi: real): (r: real)
  ensures lo <= hi ==> lo <= r <= hi
{
  if x < lo then lo else if x > hi then hi else x
}
