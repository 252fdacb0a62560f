"""The bodies of the externs in contracts/math.dfy: elementary functions from rationals to rationals.

Each is a chain of four steps, none of which ever reverses an order or changes a sign:

1. the argument's magnitude saturates at 2**-65536 and 2**65536;
2. it is rounded to 256 bits;
3. MPFR gives the correctly rounded 53-bit value of the function there;
4. the result's magnitude saturates at 2**-4096 and 2**4096.

So weak bounds and monotonicity carry over from the textbook function to every rational, nothing overflows or
underflows to zero, and a result has at most about 4,000 bits. Identities such as `sqrt(x) ** 2 == x` do not carry over.
"""

from fractions import Fraction
from typing import Any

import gmpy2

_RESULT_BITS = 53
_ARGUMENT_BITS = 256
_RESULT_EXPONENT = 4096
_ARGUMENT_EXPONENT = 65536


def sqrt(x: Fraction) -> Fraction:
    """The square root of x >= 0. It equals `pow(x, 1/2)` exactly, because both round the same real number.

    >>> sqrt(Fraction(9, 4))
    Fraction(3, 2)
    """
    _require(x >= 0, "sqrt needs an argument of at least 0")
    return _result(_context().sqrt(_argument(x)))


def pow(x: Fraction, d: Fraction) -> Fraction:
    """x to the power d, where `pow(0, 0)` is 1. A negative x needs a whole d."""
    _require(x != 0 or d >= 0, "pow cannot raise 0 to a negative power")
    if x < 0:
        _require(d.denominator == 1, "pow needs a whole exponent for a negative base")
        return -pow(-x, d) if d.numerator % 2 else pow(-x, d)
    return _result(_context().pow(_argument(x), _argument(d)), positive=x > 0)


def exp(x: Fraction) -> Fraction:
    """e to the power x. It is never zero."""
    return _result(_context().exp(_argument(x)), positive=True)


def log(x: Fraction) -> Fraction:
    """The natural logarithm of x > 0. It is zero only at 1."""
    _require(x > 0, "log needs an argument above 0")
    if Fraction(1, 2) <= x <= 2:
        # Rounding x could make it 1; rounding x - 1 keeps its sign. The two forms agree at 1/2 and at 2.
        return _result(_context().log1p(_argument(x - 1)))
    return _result(_context().log(_argument(x)))


def sin(x: Fraction) -> Fraction:
    """The sine of x radians."""
    return _result(_context().sin(_argument(x)))


def cos(x: Fraction) -> Fraction:
    """The cosine of x radians."""
    return _result(_context().cos(_argument(x)))


def tanh(x: Fraction) -> Fraction:
    """The hyperbolic tangent of x. Rounding makes it exactly 1 from about 19 up."""
    return _result(_context().tanh(_argument(x)))


def asin(x: Fraction) -> Fraction:
    """The arcsine of -1 <= x <= 1, in radians."""
    _require(-1 <= x <= 1, "asin needs an argument from -1 to 1")
    return _result(_context().asin(_argument(x)))


def atan(x: Fraction) -> Fraction:
    """The arctangent of x, in radians."""
    return _result(_context().atan(_argument(x)))


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise ValueError(message)


def _context() -> Any:
    # A context records flags, so threads must not share one; and the caller's own may round in another way.
    return gmpy2.context(precision=_RESULT_BITS)


def _argument(x: Fraction) -> Any:
    exact = _saturated(gmpy2.mpq(x.numerator, x.denominator), _ARGUMENT_EXPONENT)
    return gmpy2.mpfr(exact, _ARGUMENT_BITS, _context())


def _result(value: Any, *, positive: bool = False) -> Fraction:
    """The rational for an MPFR result. Only a `positive` function can leave MPFR's range, at either end."""
    if positive:
        # Tested on the exponent, because the exact value of exp(1e8) would fill megabytes.
        if gmpy2.is_infinite(value) or gmpy2.get_exp(value) > _RESULT_EXPONENT:
            return Fraction(1 << _RESULT_EXPONENT)
        if gmpy2.is_zero(value) or gmpy2.get_exp(value) <= -_RESULT_EXPONENT:
            return Fraction(1, 1 << _RESULT_EXPONENT)
    exact = _saturated(gmpy2.mpq(value), _RESULT_EXPONENT)
    return Fraction(int(exact.numerator), int(exact.denominator))


def _saturated(x: Any, exponent: int) -> Any:
    """x with its magnitude, unless zero, kept between 2**-exponent and 2**exponent."""
    if abs(x.numerator.bit_length() - x.denominator.bit_length()) < exponent:
        return x
    largest = gmpy2.mpq(1 << exponent)
    return gmpy2.sign(x) * min(max(abs(x), 1 / largest), largest)
