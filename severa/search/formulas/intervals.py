"""Interval arithmetic on expressions. It claims only what Dafny can follow from the spec's own clauses."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from functools import reduce
from typing import cast

from severa.analysis.terms import mentions, unfolded
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import REAL
from severa.lang.walk import free_variables, substitute, walk

_UNFOLDING_BUDGET = 50_000
# How many links of a chain such as `a <= b <= 9` a bound is carried along.
_NARROWING_PASSES = 3

End = Fraction | float
"""A rational, or an infinity."""


@dataclass(frozen=True)
class RealInterval:
    """The reals between two ends, each of which may be open. `|` gives the hull of two.

    >>> around_zero = point(-1) | point(2)
    >>> product, square = around_zero * around_zero, around_zero.squared()
    >>> print(product.low, product.high, square.low, square.high)
    -2 4 0 4
    """

    low: End = -math.inf
    high: End = math.inf
    low_open: bool = False
    high_open: bool = False

    def __neg__(self) -> RealInterval:
        return RealInterval(-self.high, -self.low, self.high_open, self.low_open)

    def __add__(self, other: RealInterval) -> RealInterval:
        low = -math.inf if -math.inf in (self.low, other.low) else self.low + other.low
        high = math.inf if math.inf in (self.high, other.high) else self.high + other.high
        return RealInterval(low, high, self.low_open or other.low_open, self.high_open or other.high_open)

    def __mul__(self, other: RealInterval) -> RealInterval:
        """Multiply. The result is closed, except at a zero that neither factor reaches."""
        corners = [_times(a, b) for a in (self.low, self.high) for b in (other.low, other.high)]
        low, high = min(corners), max(corners)
        nonzero = self.nonzero and other.nonzero
        return RealInterval(low, high, nonzero and low == 0, nonzero and high == 0)

    def __or__(self, other: RealInterval) -> RealInterval:
        # Of two equal ends, the closed one wins.
        low, low_open = min((self.low, self.low_open), (other.low, other.low_open))
        high, high_closed = max((self.high, not self.high_open), (other.high, not other.high_open))
        return RealInterval(low, high, low_open, not high_closed)

    @property
    def positive(self) -> bool:
        return self.low > 0 or (self.low == 0 and self.low_open)

    @property
    def nonzero(self) -> bool:
        return self.positive or (-self).positive

    def squared(self) -> RealInterval:
        """Return the interval of `x * x`, which is tighter than that of a product of two independent values."""
        size = RealInterval(max(self.low, -self.high, Fraction(0)), max(self.high, -self.low), self.nonzero)
        return size * size

    def reciprocal(self) -> RealInterval:
        """Return the reciprocal of a positive interval."""
        low = Fraction(0) if self.high == math.inf else 1 / self.high
        return RealInterval(low, 1 / self.low if self.low else math.inf, low_open=low == 0)

    def rounded(self, digits: int = 6) -> RealInterval:
        """Widen to ends that are short in decimal, or simple fractions."""
        low, high = _round(self.low, digits, ROUND_FLOOR), _round(self.high, digits, ROUND_CEILING)
        return RealInterval(low, high, self.low_open, self.high_open)


def point(value: Fraction | int) -> RealInterval:
    """Return the interval that holds one number."""
    return RealInterval(Fraction(value), Fraction(value))


def _times(a: End, b: End) -> End:
    """Multiply two ends. Zero times an infinity is zero, since no member is infinite."""
    if a == 0 or b == 0:
        return Fraction(0)
    if isinstance(a, float) or isinstance(b, float):
        return math.inf if (a > 0) == (b > 0) else -math.inf
    return a * b


def _round(end: End, digits: int, direction: str) -> End:
    """Round an end in this direction, to so many significant digits."""
    if isinstance(end, float):
        return end
    rounded = Fraction(Context(digits, direction).divide(end.numerator, end.denominator))
    simple = end.limit_denominator(12)
    # A bound that is reached exactly often passes through a number such as 2/3.
    return simple if digits > 3 and min(end, rounded) <= simple <= max(end, rounded) else rounded


class IntervalAnalysis:
    """Holds an interval for each of some expressions, and works out what follows for others."""

    def __init__(self, program: Program, known: Mapping[t.Expr, RealInterval]) -> None:
        self.program = program
        self._known = dict(known)
        self._found = dict(known)

    def __contains__(self, e: object) -> bool:
        return e in self._known

    def given(self, more: Mapping[t.Expr, RealInterval]) -> IntervalAnalysis:
        """Return an analysis that knows these intervals too."""
        return IntervalAnalysis(self.program, {**self._known, **more})

    def assuming(self, conditions: Sequence[t.Expr]) -> IntervalAnalysis:
        """Narrow each known interval by some conditions. Repeats carry a bound along a chain like `a <= b <= 9`."""
        ranges = self
        for _ in range(_NARROWING_PASSES):
            for e in self._known:
                relevant = [condition for condition in conditions if mentions(condition, e)]
                ranges = ranges.given({e: ranges._narrowed(e, ranges.of(e), relevant, conditions)})
        return ranges

    def of(self, e: t.Expr) -> RealInterval:
        """Return an interval that holds every value of an expression."""
        if e not in self._found:
            self._found[e] = self._compute(e)
        return self._found[e]

    def holds(self, e: t.Expr) -> bool | None:
        """Whether a condition is true throughout the intervals, false throughout, or neither as far as they tell."""
        match e:
            case t.Literal("bool", value):
                return bool(value)
            case t.Unary("!", operand):
                return _not(self.holds(operand))
            case t.Binary("&&" | "||" | "==>" | "<==>" as op, left, right):
                return _CONNECTIVES[op](self.holds(left), self.holds(right))
            case t.Binary("<" | "<=" | ">" | ">=" | "==" | "!=" as op, left, right):
                gap = self.of(left) + -self.of(right)
                above, below = _is_positive(gap), _is_positive(-gap)
                # Each of `<=`, `>=` and `==` is the negation of a strict comparison.
                strict = {">": above, "<=": above, "<": below, ">=": below}.get(op, _or(above, below))
                return strict if op in ("<", ">", "!=") else _not(strict)
        return None

    def permits(self, routine: t.Routine, args: Sequence[t.Expr]) -> bool | None:
        """Whether these arguments meet a routine's `requires`."""
        verdicts = [self.holds(clause) for clause in instantiated(self.program, routine, routine.requires, args)]
        return reduce(_and, verdicts, cast(bool | None, True))

    def _compute(self, e: t.Expr) -> RealInterval:
        match e:
            case t.Literal("int" | "real", int() | Fraction() as value):
                return point(value)
            case t.Unary("-", operand):
                return -self.of(operand)
            case t.Convert(operand):
                return self.of(operand)
            case t.Conditional(_, then, otherwise):
                return self.of(then) | self.of(otherwise)
            case t.Binary("+" | "-" as op, left, right):
                return self.of(left) + (self.of(right) if op == "+" else -self.of(right))
            case t.Binary("*", left, right):
                return (self.of(left).squared() if left == right else self.of(left) * self.of(right)).rounded()
            case t.Binary("/", left, right) if left.type == REAL and self.of(right).positive:
                return (self.of(left) * self.of(right).reciprocal()).rounded()
            case t.FunctionCall(name, args) if name in self.program.routines:
                function = self.program.function(name)
                promised = instantiated(self.program, function, function.ensures, args, result=e)
                found = self._narrowed(e, RealInterval(), promised, promised)
                # Where the `requires` may fail, the writer puts zero for the call.
                return found if self.permits(function, args) else found | point(0)
        return RealInterval()

    def _narrowed(
        self, e: t.Expr, start: RealInterval, tests: Sequence[t.Expr], marks: Sequence[t.Expr]
    ) -> RealInterval:
        """Return the part of `start` in which `e` can lie if all the tests are to hold.

        It is cut at each constant in `marks`, and the pieces at either end on which some test is false are dropped. For
        `0.0 < e` the pieces are the negative reals, 0 and the positive reals, and only the last is kept.
        """
        parts = {n for mark in marks for n in walk(mark) if isinstance(n, t.Literal | t.Unary | t.Binary)}
        ends = [self.of(n).low for n in parts if not free_variables(n) and not mentions(n, e)]
        cuts = sorted({start.low, start.high, *(end for end in ends if start.low < end < start.high)})
        # The open stretches between the cuts, and then the cuts themselves.
        pieces = [RealInterval(a, b, low_open=True, high_open=True) for a, b in itertools.pairwise(cuts)]
        open_ends = [end for end, is_open in ((start.low, start.low_open), (start.high, start.high_open)) if is_open]
        pieces += [point(cut) for cut in cuts if isinstance(cut, Fraction) and cut not in open_ends]
        found: RealInterval | None = None
        for piece in pieces:
            trial = self.given({e: piece})
            if all(trial.holds(test) is not False for test in tests):
                found = piece if found is None else found | piece
        return found or start


def instantiated(
    program: Program,
    routine: t.Routine,
    clauses: Sequence[t.Clause],
    args: Sequence[t.Expr],
    result: t.Expr | None = None,
) -> list[t.Expr]:
    """Return a routine's clauses, unfolded and said of these arguments and this result."""
    given = {param.name: arg for param, arg in zip(routine.params, args, strict=True)}
    given |= {binder.name: result for binder in routine.results if result is not None}
    return [substitute(unfold_arithmetic(program, clause.condition), given) for clause in clauses]


def unfold_arithmetic(program: Program, e: t.Expr) -> t.Expr:
    """Write out an expression's variables, constants and plain functions, so that the planner sees through them."""
    return unfolded(program, e, budget=_UNFOLDING_BUDGET, with_binders=False)


# Three-valued logic, in which None is "unknown"


def _is_positive(interval: RealInterval) -> bool | None:
    if interval.positive:
        return True
    return False if interval.high <= 0 else None


def _not(a: bool | None) -> bool | None:
    return None if a is None else not a


def _or(a: bool | None, b: bool | None) -> bool | None:
    if a or b:
        return True
    return None if None in (a, b) else False


def _and(a: bool | None, b: bool | None) -> bool | None:
    return _not(_or(_not(a), _not(b)))


_CONNECTIVES: dict[str, Callable[[bool | None, bool | None], bool | None]] = {
    "||": _or,
    "&&": _and,
    "==>": lambda a, b: _or(_not(a), b),
    "<==>": lambda a, b: None if None in (a, b) else a == b,
}
