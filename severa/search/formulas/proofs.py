"""What Dafny needs in order to prove a formula defined and within its bounds.

Dafny is weak at non-linear arithmetic. So each product or quotient whose range matters becomes a call of a small
function of its own, whose contract is linear and whose proof is one lemma for each bound. Nor does Dafny ever call a
lemma by itself, so the spec's lemmas and axioms are called here on the terms that the proof has in it.

With `c` in [1, 2] and `x` in [0, 3], the product `c * x` becomes `Product1(c, x)`:

    function Product1(a: real, b: real): (r: real)
      requires 1.0 <= a <= 2.0
      requires 0.0 <= b <= 3.0
      ensures 0.0 <= r <= 6.0
      ensures 1.0 * b <= r <= 2.0 * b
      ensures r <= 3.0 * a
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from severa.analysis.terms import NameSupply, real, unique
from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.source import NOWHERE
from severa.lang.types import REAL
from severa.lang.walk import children, free_variables, join, substitute, walk
from severa.search.formulas.intervals import IntervalAnalysis, RealInterval, instantiated, unfold_arithmetic

_OPERAND_DIGITS = 12
_MOST_LEMMA_CALLS = 16
# A lemma may bring in a term, as `Sqrt(x) == Pow(x, 0.5)` does, that another one has something to say about.
_LEMMA_ROUNDS = 2

_Binding = dict[str, t.Expr]


class _Operand(NamedTuple):
    """An operand as Dafny text, and the interval that it lies in."""

    text: str
    interval: RealInterval


class TotalRewriter:
    """Makes expressions total, and collects the functions that the rewritten ones call.

    Without `prove`, every divisor and argument is tested when the agent runs, which leaves Dafny nothing to show.
    """

    def __init__(self, ranges: IntervalAnalysis, names: NameSupply, *, prove: bool) -> None:
        self._ranges = ranges
        self._names = names
        self._prove = prove
        self._functions: dict[str, str] = {}
        """The name of each function, by the rest of its text."""
        self._a, self._b, self._r = (names.fresh(stem) for stem in "abr")

    @property
    def declarations(self) -> list[str]:
        """The text of each function that the rewritten expressions call."""
        return [f"function {name}{text}" for text, name in self._functions.items()]

    def total(self, e: t.Expr, *, bounded: bool) -> t.Expr:
        """Return `e`, but zero for any call or quotient that is undefined. If `bounded`, Dafny can see its interval."""
        ranges = self._ranges
        match e:
            case t.Binary("/", left, right) if not (self._prove and ranges.of(right).positive):
                text = f"{self._signature(2)}\n{{\n  if {self._b} == 0.0 then 0.0 else {self._a} / {self._b}\n}}"
                return self._call("QuotientOrZero", text, [self.total(part, bounded=False) for part in (left, right)])
            case t.Binary("*" | "/" as op, left, right) if bounded and not _is_linear(e):
                if op == "/":
                    stem, operands = "Quotient", [left, right]
                else:
                    stem, operands = ("Square", [left]) if left == right else ("Product", [left, right])
                intervals = [ranges.of(operand).rounded(_OPERAND_DIGITS) for operand in operands]
                text = self._bounded_operation(op, intervals, ranges.of(e))
                return self._call(stem, text, [self.total(part, bounded=True) for part in operands], numbered=True)
            case t.Binary(op, left, right):
                # Dafny must see that a divisor is positive.
                left = self.total(left, bounded=bounded)
                return replace(e, left=left, right=self.total(right, bounded=bounded or op == "/"))
            case t.Unary(_, operand):
                return replace(e, operand=self.total(operand, bounded=bounded))
            case t.Conditional(condition, then, otherwise):
                parts = [self.total(part, bounded=bounded) for part in (condition, then, otherwise)]
                return t.Conditional(*parts, type=e.type)
            case t.FunctionCall(name, args):
                function = ranges.program.function(name)
                if function.requires and not (self._prove and ranges.permits(function, args)):
                    total_args = [self.total(arg, bounded=bounded) for arg in args]
                    return self._call(f"{name}OrZero", self._or_zero(function), total_args)
                bounded = bounded or bool(function.requires)
                return replace(e, args=tuple(self.total(arg, bounded=bounded) for arg in args))
        return e  # a formula's other nodes are its leaves: constants and features

    def _call(self, stem: str, text: str, args: Sequence[t.Expr], *, numbered: bool = False) -> t.Expr:
        """Build a call of the function with this text, which is given a name when it is first used."""
        if text not in self._functions:
            self._functions[text] = self._names.fresh(stem, numbered=numbered)
        return t.FunctionCall(self._functions[text], tuple(args), type=REAL)

    def _signature(self, arity: int, result: str = "real") -> str:
        params = ", ".join(f"{name}: real" for name in (self._a, self._b)[:arity])
        return f"({params}): {result}"

    def _or_zero(self, function: t.Function) -> str:
        """Write a function that calls this one where its `requires` holds, and is zero elsewhere."""
        args = [t.Name(name, type=REAL) for name in (self._a, self._b)[: len(function.params)]]
        is_allowed = join("&&", instantiated(self._ranges.program, function, function.requires, args), NOWHERE)
        body = t.Conditional(is_allowed, t.FunctionCall(function.name, tuple(args)), real(0))
        return f"{self._signature(len(args))}\n{{\n  {show(body)}\n}}"

    def _bounded_operation(self, op: str, operands: Sequence[RealInterval], result: RealInterval) -> str:
        """Write a function that multiplies or divides, and whose contract gives the intervals.

        A square has one operand.
        """
        a, r = self._a, self._r
        b = self._b if len(operands) == 2 else a
        first, second = operands[0], operands[-1]
        requires = [_chain(name, interval) for name, interval in zip((a, b), operands, strict=False)]
        ensures = [_chain(r, result)]
        hints = _operation_hints(op, _Operand(a, first), _Operand(b, second), result)
        # With these linear (McCormick) envelopes, a bound that itself depends on the input can be proved too.
        if op == "*" and second.low >= 0:
            ensures.append(_envelope(r, b, first))
        if op == "*" and first.low >= 0:
            ensures.append(_envelope(r, a, second))
        if op == "/" and first.low >= 0:
            ensures.append(_envelope(a, r, second))
            hints += [f"RealQuotientValueScale({k}, {a}, {b}, {a} / {b}, {k} * ({a} / {b}));" for k in _ends(second)]
        clauses = [f"requires {chain}" for chain in requires if chain]
        clauses += [f"ensures {chain}" for chain in unique(ensures) if chain]
        head = "\n  ".join([self._signature(len(operands), f"({r}: real)"), *clauses])
        return head + "\n{\n  " + "\n  ".join([*hints, f"{a} {op} {b}"]) + "\n}"


def _is_linear(e: t.Binary) -> bool:
    return isinstance(e.right, t.Literal) or (e.op == "*" and isinstance(e.left, t.Literal))


def _ends(interval: RealInterval) -> list[str]:
    """Write the ends that are finite and not zero."""
    return [show(real(end)) for end in (interval.low, interval.high) if isinstance(end, Fraction) and end]


def _chain(name: str, interval: RealInterval, unit: str = "") -> str:
    """Write a chain such as `0.0 < name <= 2.0`, or nothing if both ends are infinite."""
    chain = name
    if isinstance(interval.low, Fraction):
        chain = f"{show(real(interval.low))}{unit} {'<' if interval.low_open else '<='} {chain}"
    if isinstance(interval.high, Fraction):
        chain = f"{chain} {'<' if interval.high_open else '<='} {show(real(interval.high))}{unit}"
    return "" if chain == name else chain


def _envelope(product: str, factor: str, other: RealInterval) -> str:
    """Write `low * factor <= product <= high * factor`, without an end that is zero."""
    return _chain(product, RealInterval(other.low or -math.inf, other.high or math.inf), f" * {factor}")


# Calls of the library's lemmas on arithmetic


def arithmetic_hints(ranges: IntervalAnalysis, e: t.Expr) -> list[str]:
    """Write lemma calls that bound each product and quotient in one of the spec's expressions.

    Unlike a formula, such an expression cannot be rewritten.
    """

    def operand(part: t.Expr) -> _Operand:
        return _Operand(f"({show(part)})" if children(part) else show(part), ranges.of(part).rounded(_OPERAND_DIGITS))

    hints = [hint for part in children(e) if isinstance(part, t.Expr) for hint in arithmetic_hints(ranges, part)]
    match e:
        case t.Binary("*" | "/" as op, left, right) if e.type == REAL and not _is_linear(e) and _is_defined(ranges, e):
            hints += _operation_hints(op, operand(left), operand(right), ranges.of(e))
    return hints


def order_hints(ranges: IntervalAnalysis, low: t.Expr, high: t.Expr) -> list[str]:
    """Write lemma calls that order two bounds with the same factors or divisors, such as `a * x` and `b * x`."""
    if not (isinstance(low, t.Binary) and isinstance(high, t.Binary) and low.op in ("*", "/") and low.type == REAL):
        return []
    if (low.op, low.right) != (high.op, high.right) or not (_is_defined(ranges, low) and _is_defined(ranges, high)):
        return []
    lemma = "RealProductValueOrder" if low.op == "*" else "RealQuotientValueOrder"
    arguments = ", ".join(map(show, (low.left, high.left, low.right, low, high)))
    return [*order_hints(ranges, low.left, high.left), f"{lemma}({arguments});"]


def _is_defined(ranges: IntervalAnalysis, e: t.Expr) -> bool:
    """Whether an expression is plain arithmetic whose divisors Dafny can see to be positive."""
    nodes = list(walk(e))
    divisors = [n.right for n in nodes if isinstance(n, t.Binary) and n.op in ("/", "%")]
    is_plain = all(isinstance(n, t.Name | t.Literal | t.Unary | t.Binary) or n in ranges for n in nodes)
    return is_plain and all(divisor.type == REAL and ranges.of(divisor).positive for divisor in divisors)


def _operation_hints(op: str, left: _Operand, right: _Operand, result: RealInterval) -> list[str]:
    """Write the lemma calls that give the sign and the bounds of one product or quotient."""
    a, b = left.text, right.text
    if op == "/":
        hints = [f"RealQuotientSign({a}, {b});"]
        for side, end in (("AtLeast", result.low), ("AtMost", result.high)):
            if isinstance(end, Fraction):
                hints.append(f"RealQuotient{side}({a}, {b}, {show(real(end))});")
        return hints
    hints = [f"RealProductValueSign({a}, {b}, {a} * {b});"]
    for x, y, interval in unique([(a, b, left.interval), (b, a, right.interval)]):
        hints += [f"RealProductValueOrder({k}, {x}, {y}, {k} * {y}, {x} * {y});" for k in _ends(interval)]
    return hints


# Calls of the spec's own lemmas and axioms


def lemma_calls(ranges: IntervalAnalysis, defined: Sequence[t.Expr], others: Sequence[t.Expr]) -> list[str]:
    """Write the lemma calls whose `ensures` match calls in these expressions, much as E-matching would.

    If a lemma ensures `Sqrt(a) >= 0.0`, the expression `c * Sqrt(x + 1.0)` gets a call of it on `x + 1.0`. The `others`
    may be undefined, so only their calls on total arguments count.
    """
    program = ranges.program
    calls = [n for e in defined for n in walk(e) if isinstance(n, t.FunctionCall)]
    calls += [n for e in others for n in walk(e) if isinstance(n, t.FunctionCall) and all(map(_is_total, n.args))]
    lemmas = [r for r in program.routines.values() if isinstance(r, t.Method) and r.ghost and not r.results]
    lemmas = [lemma for lemma in lemmas if lemma.params and all(param.type == REAL for param in lemma.params)]
    statements: dict[str, None] = {}  # an ordered set
    for lemma in lemmas * _LEMMA_ROUNDS:
        promises = [unfold_arithmetic(program, clause.condition) for clause in lemma.ensures]
        patterns = unique(n for e in promises for n in walk(e) if isinstance(n, t.FunctionCall))
        for binding in list(_matches(patterns, unique(calls), {})):
            args = unique(binding[param.name] for param in lemma.params if param.name in binding)
            # Each parameter needs an argument, and a different one.
            if len(args) < len(lemma.params) or len(statements) >= _MOST_LEMMA_CALLS:
                continue
            if statement := _lemma_call(ranges, lemma, args):
                statements[statement] = None
                instances = (substitute(pattern, binding) for pattern in patterns)
                calls += [call for call in instances if all(arg in args or _is_total(arg) for arg in call.args)]
    return list(statements)


def _lemma_call(ranges: IntervalAnalysis, lemma: t.Method, args: Sequence[t.Expr]) -> str | None:
    """Write a lemma's call, under a test of those of its `requires` that are in doubt; or None if one is false."""
    requires = instantiated(ranges.program, lemma, lemma.requires, args)
    if any(ranges.holds(condition) is False for condition in requires):
        return None
    call = f"{lemma.name}({', '.join(map(show, args))});"
    doubtful = [condition for condition in requires if not (_is_total(condition) and ranges.holds(condition))]
    return f"if {show(join('&&', doubtful, NOWHERE))} {{ {call} }}" if doubtful else call


def _is_total(e: t.Expr) -> bool:
    """Whether an expression's form shows that it is defined everywhere."""
    return all(
        isinstance(n, t.Name | t.Literal | t.Unary) or (isinstance(n, t.Binary) and n.op not in ("/", "%"))
        for n in walk(e)
    )


def _matches(
    patterns: Sequence[t.FunctionCall], calls: Sequence[t.FunctionCall], binding: _Binding
) -> Iterator[_Binding]:
    """Yield each way to match some of the patterns, whose variables are a lemma's parameters, with calls."""
    if not patterns:
        yield binding
        return
    first, *rest = patterns
    # Either leave the first pattern out, or match it with some call, if that would bind another parameter.
    yield from _matches(rest, calls, binding)
    if free_variables(first).keys() - binding.keys():
        for call in calls:
            if (extended := _match(first, call, binding)) is not None:
                yield from _matches(rest, calls, extended)


def _match(pattern: t.FunctionCall, call: t.FunctionCall, binding: _Binding) -> _Binding | None:
    """Extend the binding so that the pattern equals the call, or return None if it cannot."""
    if call.name != pattern.name:
        return None
    extended = dict(binding)
    for slot, arg in zip(pattern.args, call.args, strict=True):
        expected = extended.setdefault(slot.name, arg) if isinstance(slot, t.Name) else slot
        if expected != arg:
            return None
    return extended
