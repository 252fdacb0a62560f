// Elementary functions. All of this file is trusted, and is true of severa.library.math on every rational.
//
// Results are correctly rounded to 53 bits, and their magnitude saturates at 2^-4096 and 2^4096. That keeps signs,
// weak bounds and monotonicity. It does not keep identities such as Sqrt(x) * Sqrt(x) == x or Log(Exp(x)) == x, strict
// monotonicity, or bounds that are tight away from a 53-bit number, such as Sin(x) <= x: do not add those as axioms.

function {:extern "severa.library.math", "sqrt"} {:axiom} Sqrt(x: real): real
  requires x >= 0.0
  ensures Sqrt(x) >= 0.0
  ensures x == 0.0 <==> Sqrt(x) == 0.0
  ensures x <= 1.0 ==> Sqrt(x) <= 1.0
  ensures x >= 1.0 ==> Sqrt(x) >= 1.0

function {:extern "severa.library.math", "pow"} {:axiom} Pow(x: real, d: real): real
  requires x > 0.0 || (x == 0.0 && d > 0.0)
  ensures Pow(x, d) >= 0.0
  ensures x == 0.0 <==> Pow(x, d) == 0.0
  ensures (x <= 1.0 && d >= 0.0) || (x >= 1.0 && d <= 0.0) ==> Pow(x, d) <= 1.0
  ensures (x >= 1.0 && d >= 0.0) || (x <= 1.0 && d <= 0.0) ==> Pow(x, d) >= 1.0

function {:extern "severa.library.math", "exp"} {:axiom} Exp(x: real): real
  ensures Exp(x) > 0.0
  ensures x <= 0.0 ==> Exp(x) <= 1.0
  ensures x >= 0.0 ==> Exp(x) >= 1.0

function {:extern "severa.library.math", "log"} {:axiom} Log(x: real): real
  requires x > 0.0
  ensures x < 1.0 ==> Log(x) < 0.0
  ensures x == 1.0 ==> Log(x) == 0.0
  ensures x > 1.0 ==> Log(x) > 0.0

function {:extern "severa.library.math", "sin"} {:axiom} Sin(x: real): real
  ensures -1.0 <= Sin(x) <= 1.0
  ensures x == 0.0 ==> Sin(x) == 0.0
  ensures 0.0 <= x <= 3.14159 ==> Sin(x) >= 0.0

function {:extern "severa.library.math", "cos"} {:axiom} Cos(x: real): real
  ensures -1.0 <= Cos(x) <= 1.0
  ensures x == 0.0 ==> Cos(x) == 1.0
  ensures -1.57079 <= x <= 1.57079 ==> Cos(x) >= 0.0

function {:extern "severa.library.math", "tanh"} {:axiom} Tanh(x: real): real
  ensures -1.0 <= Tanh(x) <= 1.0
  ensures x < 0.0 <==> Tanh(x) < 0.0
  ensures x > 0.0 <==> Tanh(x) > 0.0

function {:extern "severa.library.math", "asin"} {:axiom} Asin(x: real): real
  requires -1.0 <= x <= 1.0
  ensures -1.5707963267948966 <= Asin(x) <= 1.5707963267948966
  ensures x < 0.0 <==> Asin(x) < 0.0
  ensures x > 0.0 <==> Asin(x) > 0.0

function {:extern "severa.library.math", "atan"} {:axiom} Atan(x: real): real
  ensures -1.5707963267948966 <= Atan(x) <= 1.5707963267948966
  ensures x < 0.0 <==> Atan(x) < 0.0
  ensures x > 0.0 <==> Atan(x) > 0.0

lemma {:axiom} SqrtIsPow(x: real)
  requires x >= 0.0
  ensures Sqrt(x) == Pow(x, 0.5)

lemma {:axiom} PowInExponent(x: real, a: real, b: real)
  requires a <= b && (x > 0.0 || (x == 0.0 && a > 0.0))
  ensures x <= 1.0 ==> Pow(x, a) >= Pow(x, b)
  ensures x >= 1.0 ==> Pow(x, a) <= Pow(x, b)

lemma {:axiom} PowInBase(x: real, y: real, d: real)
  requires x <= y && (x > 0.0 || (x == 0.0 && d > 0.0))
  ensures d >= 0.0 ==> Pow(x, d) <= Pow(y, d)
  ensures d <= 0.0 ==> Pow(x, d) >= Pow(y, d)

lemma {:axiom} SqrtMonotone(x: real, y: real)
  requires 0.0 <= x <= y
  ensures Sqrt(x) <= Sqrt(y)

lemma {:axiom} ExpMonotone(x: real, y: real)
  requires x <= y
  ensures Exp(x) <= Exp(y)

lemma {:axiom} LogMonotone(x: real, y: real)
  requires 0.0 < x <= y
  ensures Log(x) <= Log(y)

lemma {:axiom} TanhMonotone(x: real, y: real)
  requires x <= y
  ensures Tanh(x) <= Tanh(y)

lemma {:axiom} AsinMonotone(x: real, y: real)
  requires -1.0 <= x <= y <= 1.0
  ensures Asin(x) <= Asin(y)

lemma {:axiom} AtanMonotone(x: real, y: real)
  requires x <= y
  ensures Atan(x) <= Atan(y)
