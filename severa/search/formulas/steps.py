"""Makes an expression total, and carries intervals through it in a form that Dafny can check.

Dafny is weak at non-linear arithmetic. So each product or quotient whose range matters becomes a call of a small
function of its own, whose contract is linear and whose proof is one lemma for each bound.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.source import NOWHERE
from severa.lang.types import REAL
from severa.lang.walk import children, join, variable, walk
from severa.search.formulas.expressions import Names, real
from severa.search.formulas.intervals import Interval, Ranges, instantiated


class Steps:
    """Rewrites expressions, and collects the functions that the rewritten ones call.

    Without `prove`, every divisor and argument is tested when the agent runs, which leaves Dafny nothing to show.
    """

    def __init__(self, ranges: Ranges, names: Names, *, prove: bool) -> None:
        self._ranges, self._names, self._prove = ranges, names, prove
        self._declared: dict[str, str] = {}
        self._a, self._b, self._r = (names.fresh(stem) for stem in "abr")

    @property
    def declarations(self) -> list[str]:
        return [f"function {name}{text}" for text, name in self._declared.items()]

    def total(self, e: t.Expr, *, bounded: bool) -> t.Expr:
        """`e`, but zero for any call or quotient that is undefined. If `bounded`, Dafny can also see its interval."""
        ranges = self._ranges
        match e:
            case t.Binary("/", left, right) if not (self._prove and ranges.of(right).positive):
                text = f"{self._head(2)}\n{{\n  if {self._b} == 0.0 then 0.0 else {self._a} / {self._b}\n}}"
                return self._call("QuotientOrZero", text, [self.total(part, bounded=False) for part in (left, right)])
            case t.Binary("*" | "/" as op, left, right) if bounded and not _is_linear(e):
                operands = [left] if op == "*" and left == right else [left, right]
                stem = "Quotient" if op == "/" else "Product" if len(operands) == 2 else "Square"
                text = self._step(op, [ranges.of(part).rounded(12) for part in operands], ranges.of(e))
                return self._call(stem, text, [self.total(part, bounded=True) for part in operands], numbered=True)
            case t.Binary(op, left, right):
                above, below = self.total(left, bounded=bounded), self.total(right, bounded=bounded or op == "/")
                return replace(e, left=above, right=below)
            case t.Unary(_, operand):
                return replace(e, operand=self.total(operand, bounded=bounded))
            case t.Conditional(condition, then, otherwise):
                parts = [self.total(part, bounded=bounded) for part in (condition, then, otherwise)]
                return t.Conditional(*parts, type=e.type)
            case t.Call(name, args):
                function = ranges.program.function(name)
                if not function.requires or (self._prove and ranges.permits(function, args)):
                    return replace(
                        e, args=tuple(self.total(a, bounded=bounded or bool(function.requires)) for a in args)
                    )
                safe = [self.total(arg, bounded=bounded) for arg in args]
                return self._call(f"{name}OrZero", self._protected(function), safe)
        return e

    def _call(self, stem: str, text: str, args: Sequence[t.Expr], *, numbered: bool = False) -> t.Expr:
        if text not in self._declared:
            self._declared[text] = self._names.fresh(stem, numbered=numbered)
        return t.Call(self._declared[text], tuple(args), type=REAL)

    def _head(self, arity: int, result: str = "real") -> str:
        return f"({', '.join(f'{name}: real' for name in (self._a, self._b)[:arity])}): {result}"

    def _protected(self, function: t.Function) -> str:
        args = [variable(t.Binder(name, REAL)) for name in (self._a, self._b)[: len(function.params)]]
        allowed = join("&&", instantiated(self._ranges.program, function, function.requires, args), NOWHERE)
        body = t.Conditional(allowed, t.Call(function.name, tuple(args)), real(0))
        return f"{self._head(len(args))}\n{{\n  {show(body)}\n}}"

    def _step(self, op: str, operands: Sequence[Interval], result: Interval) -> str:
        a, b, r = self._a, self._b if len(operands) == 2 else self._a, self._r
        first, second = operands[0], operands[-1]
        requires = [_within(name, interval) for name, interval in zip((a, b), operands, strict=False)]
        ensures, hints = [_within(r, result)], _hints(op, (a, first), (b, second), result)
        # With these linear envelopes, a bound that itself depends on the input can be proved too.
        if op == "*":
            ensures += [_envelope(r, b, first)] * (second.low >= 0) + [_envelope(r, a, second)] * (first.low >= 0)
        elif first.low >= 0:
            ensures.append(_envelope(a, r, second))
            hints += [f"RealQuotientValueScale({k}, {a}, {b}, {a} / {b}, {k} * ({a} / {b}));" for k in _ends(second)]
        clauses = [f"requires {c}" for c in requires if c] + [f"ensures {c}" for c in dict.fromkeys(ensures) if c]
        head = "\n  ".join([self._head(len(operands), f"({r}: real)"), *clauses])
        return head + "\n{\n  " + "\n  ".join([*hints, f"{a} {op} {b}"]) + "\n}"


def arithmetic_hints(ranges: Ranges, e: t.Expr) -> list[str]:
    """Lemma calls that bound each product and quotient of an expression that cannot be rewritten: one of the spec's."""
    hints = [hint for part in children(e) if isinstance(part, t.Expr) for hint in arithmetic_hints(ranges, part)]
    if isinstance(e, t.Binary) and e.op in ("*", "/") and e.type == REAL and not _is_linear(e) and _defined(ranges, e):
        a, b = ((f"({show(x)})" if children(x) else show(x), ranges.of(x).rounded(12)) for x in (e.left, e.right))
        hints += _hints(e.op, a, b, ranges.of(e))
    return hints


def order_hints(ranges: Ranges, low: t.Expr, high: t.Expr) -> list[str]:
    """Lemma calls that order two bounds which end in the same factors or divisors, such as `a * x` and `b * x`."""
    if not (isinstance(low, t.Binary) and isinstance(high, t.Binary) and low.op in ("*", "/") and low.type == REAL):
        return []
    if (low.op, low.right) != (high.op, high.right) or not (_defined(ranges, low) and _defined(ranges, high)):
        return []
    lemma = "RealProductValueOrder" if low.op == "*" else "RealQuotientValueOrder"
    arguments = ", ".join(map(show, (low.left, high.left, low.right, low, high)))
    return [*order_hints(ranges, low.left, high.left), f"{lemma}({arguments});"]


def _defined(ranges: Ranges, e: t.Expr) -> bool:
    """Whether an expression is plain arithmetic whose divisors Dafny can see to be positive."""
    nodes = list(walk(e))
    divisors = [n.right for n in nodes if isinstance(n, t.Binary) and n.op in ("/", "%")]
    plain = all(isinstance(n, t.Name | t.Literal | t.Unary | t.Binary) or n in ranges for n in nodes)
    return plain and all(divisor.type == REAL and ranges.of(divisor).positive for divisor in divisors)


def _hints(op: str, left: tuple[str, Interval], right: tuple[str, Interval], result: Interval) -> list[str]:
    (a, first), (b, second) = left, right
    if op == "/":
        sides = [(side, k) for side, k in (("AtLeast", result.low), ("AtMost", result.high)) if isinstance(k, Fraction)]
        return [f"RealQuotientSign({a}, {b});", *(f"RealQuotient{s}({a}, {b}, {show(real(k))});" for s, k in sides)]
    hints = [f"RealProductValueSign({a}, {b}, {a} * {b});"]
    for x, y, interval in dict.fromkeys([(a, b, first), (b, a, second)]):
        hints += [f"RealProductValueOrder({k}, {x}, {y}, {k} * {y}, {x} * {y});" for k in _ends(interval)]
    return hints


def _is_linear(e: t.Binary) -> bool:
    return isinstance(e.right, t.Literal) or (e.op == "*" and isinstance(e.left, t.Literal))


def _ends(interval: Interval) -> list[str]:
    return [show(real(end)) for end in (interval.low, interval.high) if isinstance(end, Fraction) and end]


def _within(name: str, interval: Interval, unit: str = "") -> str:
    """A chain such as `0.0 < name <= 2.0`, or nothing if both ends are infinite."""
    low, high = interval.low, interval.high
    before = f"{show(real(low))}{unit} {'<' if interval.low_open else '<='} " if isinstance(low, Fraction) else ""
    after = f" {'<' if interval.high_open else '<='} {show(real(high))}{unit}" if isinstance(high, Fraction) else ""
    return before + name + after if before or after else ""


def _envelope(product: str, factor: str, other: Interval) -> str:
    return _within(product, Interval(other.low or -float("inf"), other.high or float("inf")), f" * {factor}")
