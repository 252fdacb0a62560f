// Dropping the elements that are not allowed. Both functions recurse on halves, so a huge sample needs little stack.

/** The elements that fit, in their order. */
function Filter<T(==)>(s: seq<T>, fits: T -> bool): (r: seq<T>)
  ensures |r| <= |s|
  ensures forall i :: 0 <= i < |r| ==> r[i] in s && fits(r[i])
  ensures forall x :: x in s && fits(x) ==> x in r
  decreases |s|
{
  if s == [] then []
  else if |s| == 1 then (if fits(s[0]) then s else [])
  else
    var front, back := s[..|s| / 2], s[|s| / 2..];
    assert s == front + back;
    Filter(front, fits) + Filter(back, fits)
}

/** `kept`, and then each element of `s` in turn with which the whole still fits. */
function KeepFitting<T(==)>(kept: seq<T>, s: seq<T>, fits: seq<T> -> bool): (r: seq<T>)
  ensures fits(kept) ==> fits(r)
  ensures forall i :: 0 <= i < |r| ==> r[i] in kept || r[i] in s
  decreases |s|
{
  if s == [] then kept
  else if |s| == 1 then (if fits(kept + s) then kept + s else kept)
  else
    var front, back := s[..|s| / 2], s[|s| / 2..];
    assert s == front + back;
    KeepFitting(KeepFitting(kept, front, fits), back, fits)
}
