// Proved facts about one product or one quotient. Nothing here is trusted, so any candidate may include it.
// Dafny is weak at non-linear arithmetic: call one of these for each operation, and the rest of a proof is linear.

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

// Z3 turns `k * b <= a * b` into a fact about the signs of `a - k` and `b`, and so forgets the products. Where a proof
// goes on to use a product's value, pass it as an argument to a `Value` lemma: that keeps the fact about it.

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
