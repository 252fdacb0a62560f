// What a proof most often needs to know of one product or one quotient of integers. With these, the rest is linear.

lemma ProductKeepsOrder(a: int, b: int, c: int)
  requires a <= b && c >= 0
  ensures a * c <= b * c
{
}

lemma ProductBounds(a: int, b: int)
  ensures a >= 0 && b >= 1 ==> a * b >= a
  ensures b >= 0 && a >= 1 ==> a * b >= b
{
  if a >= 0 && b >= 1 {
    ProductKeepsOrder(1, b, a);
  }
  if b >= 0 && a >= 1 {
    ProductKeepsOrder(1, a, b);
  }
}

lemma QuotientAndRemainder(a: int, b: int)
  requires b > 0
  ensures a == b * (a / b) + a % b
{
}

lemma QuotientBounds(a: int, b: int)
  requires b > 0
  ensures a - b < (a / b) * b <= a
  ensures a - b < b * (a / b) <= a
  ensures a >= 0 ==> 0 <= a / b <= a
{
  QuotientAndRemainder(a, b);
  if a / b < 0 {
    ProductKeepsOrder(a / b, -1, b);
  } else {
    ProductKeepsOrder(1, b, a / b);
  }
}
