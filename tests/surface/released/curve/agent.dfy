function {:extern "severa.library.math", "sqrt"} {:axiom} Sqrt(x: real): real
  requires x >= 0.0
  ensures Sqrt(x) >= 0.0

function {:extern "severa.library.math", "pow"} {:axiom} Pow(x: real, d: real): real
  requires x >= 0.0 && d > 0.0
  ensures Pow(x, d) >= 0.0

lemma {:axiom} SqrtIsPow(x: real)
  requires x >= 0.0
  ensures Sqrt(x) == Pow(x, 0.5)

lemma {:axiom} PowInExponent(x: real, a: real, b: real)
  requires x >= 0.0 && 0.0 < a <= b
  ensures x <= 1.0 ==> Pow(x, a) >= Pow(x, b)
  ensures x >= 1.0 ==> Pow(x, a) <= Pow(x, b)

method {:model "parameter"} Param() returns (p: real)

lemma RealProductSign(a: real, b: real)
  ensures a == 0.0 || b == 0.0 ==> a * b == 0.0
  ensures a > 0.0 && b > 0.0 ==> a * b > 0.0
  ensures a < 0.0 && b < 0.0 ==> a * b > 0.0
  ensures a > 0.0 && b < 0.0 ==> a * b < 0.0
  ensures a < 0.0 && b > 0.0 ==> a * b < 0.0
{
}

lemma RealProductOrder(a: real, b: real, c: real)
  requires a <= b && c >= 0.0
  ensures a * c <= b * c
{
}

lemma RealProductReversed(a: real, b: real, c: real)
  requires a <= b && c <= 0.0
  ensures a * c >= b * c
{
  RealProductOrder(a, b, -c);
}

lemma RealProductValueSign(a: real, b: real, ab: real)
  requires ab == a * b
  ensures a == 0.0 || b == 0.0 ==> ab == 0.0
  ensures (a > 0.0 && b > 0.0) || (a < 0.0 && b < 0.0) ==> ab > 0.0
  ensures (a > 0.0 && b < 0.0) || (a < 0.0 && b > 0.0) ==> ab < 0.0
{
}

lemma RealProductValueOrder(k: real, a: real, b: real, kb: real, ab: real)
  requires kb == k * b && ab == a * b
  ensures (k <= a && b >= 0.0) || (k >= a && b <= 0.0) ==> kb <= ab
  ensures (k >= a && b >= 0.0) || (k <= a && b <= 0.0) ==> kb >= ab
  ensures k != a && b != 0.0 ==> kb != ab
{
  RealProductValueSign(a - k, b, ab - kb);
}

lemma RealQuotientSign(a: real, b: real)
  requires b > 0.0
  ensures a > 0.0 ==> a / b > 0.0
  ensures a == 0.0 ==> a / b == 0.0
  ensures a < 0.0 ==> a / b < 0.0
{
}

lemma RealQuotientAtMost(a: real, b: real, k: real)
  requires b > 0.0 && a <= k * b
  ensures a / b <= k
{
}

lemma RealQuotientAtLeast(a: real, b: real, k: real)
  requires b > 0.0 && a >= k * b
  ensures a / b >= k
{
}

lemma RealQuotientCancels(a: real, b: real, q: real)
  requires b != 0.0 && q == a / b
  ensures q * b == a
{
}

lemma RealQuotientValueOrder(k: real, a: real, b: real, kb: real, ab: real)
  requires b > 0.0 && kb == k / b && ab == a / b
  ensures k <= a ==> kb <= ab
  ensures k < a ==> kb < ab
{
  RealProductValueSign(ab - kb, b, a - k);
}

lemma RealQuotientValueScale(k: real, a: real, b: real, q: real, kq: real)
  requires a >= 0.0 && b > 0.0 && q == a / b && kq == k * q
  ensures k <= b ==> kq <= a
  ensures k >= b ==> kq >= a
{
  RealQuotientSign(a, b);
  RealQuotientCancels(a, b, q);
  RealProductValueOrder(k, b, q, kq, a);
}

lemma IntProductOrder(a: int, b: int, c: int)
  requires a <= b && c >= 0
  ensures a * c <= b * c
{
}

function Product1(a: real, b: real): (r: real)
  requires 1.01 <= a <= 1.23
  requires 0.0 <= b
  ensures 0.0 <= r
  ensures 1.01 * b <= r <= 1.23 * b
{
  RealProductValueSign(a, b, a * b);
  RealProductValueOrder(1.01, a, b, 1.01 * b, a * b);
  RealProductValueOrder(1.23, a, b, 1.23 * b, a * b);
  a * b
}

method {:guard} Between(lo: real, hi: real) returns (p: real)
  requires lo <= hi
  ensures lo <= p <= hi
{
  p := Param();
  p := if p < lo then lo else if p > hi then hi else p;
}

/** Recover the curve behind noisy measurements. */
method {:agent} {:data "train.csv"} {:loss "nmse"} Curve(x: real) returns (y: real)
  requires x >= 0.0
  ensures x <= 1.0 ==> y >= Pow(x, 0.8)
  ensures x >= 1.0 ==> y >= Sqrt(x)
{
  var c1 := Between(1.01, 1.23);
  y := Product1(c1, Sqrt(x));
  SqrtIsPow(x);
  PowInExponent(x, 0.5, 0.8);
}
