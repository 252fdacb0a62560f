// Keeping a value that is allowed, and replacing one that is not.

/** `x` if it fits, and otherwise `other`. */
function OrElse<T>(x: T, fits: T -> bool, other: T): (r: T)
  ensures fits(other) ==> fits(r)
{
  if fits(x) then x else other
}

/** `x` if it is one of `options`, and otherwise the first of them. */
function OneOf<T(==)>(x: T, options: seq<T>): (r: T)
  requires |options| > 0
  ensures r in options
{
  if x in options then x else options[0]
}

/** What `m` holds for `key`, or `other` if it holds nothing. */
function ValueOr<K(==), V>(m: map<K, V>, key: K, other: V): V
{
  if key in m then m[key] else other
}
