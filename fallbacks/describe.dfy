// Writing values as text, for a prompt or a message.

function DescribeInt(n: int): string
  decreases if n < 0 then 1 - n else n
{
  var digits := "0123456789";
  if n < 0 then "-" + DescribeInt(-n)
  else if n < 10 then [digits[n]]
  else DescribeInt(n / 10) + [digits[n % 10]]
}

/** In decimal, cut after six places. */
function DescribeReal(x: real): string
{
  var size := if x < 0.0 then -x else x;
  (if x < 0.0 then "-" else "") + DescribeInt(size.Floor) + "." + DescribeFraction(size - size.Floor as real, 6)
}

function DescribeFraction(x: real, places: int): string
  decreases places
{
  var digit := (10.0 * x).Floor;
  var rest := 10.0 * x - digit as real;
  DescribeInt(digit) + if places <= 1 || rest == 0.0 then "" else DescribeFraction(rest, places - 1)
}

/** The parts, with a comma between each two. */
function Commas(parts: seq<string>): string
  decreases |parts|
{
  if parts == [] then ""
  else if |parts| == 1 then parts[0]
  else Commas(parts[..|parts| / 2]) + ", " + Commas(parts[|parts| / 2..])
}
