// Making a text or a list long enough.

/** `n` copies of `x`. */
function Repeat<T>(x: T, n: int): (r: seq<T>)
  ensures |r| == if n < 0 then 0 else n
  ensures forall i :: 0 <= i < |r| ==> r[i] == x
  decreases n
{
  if n <= 0 then []
  else
    var half := Repeat(x, n / 2);
    if n % 2 == 0 then half + half else half + half + [x]
}

/** `s`, and then as many copies of `filler` as make it `n` long. */
function Pad<T>(s: seq<T>, n: int, filler: T): (r: seq<T>)
  ensures |r| == if n < |s| then |s| else n
  ensures forall i :: 0 <= i < |r| ==> r[i] == if i < |s| then s[i] else filler
{
  s + Repeat(filler, n - |s|)
}
