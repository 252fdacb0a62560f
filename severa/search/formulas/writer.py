"""The text of a candidate: guarded constants, formulas or a network, and what makes them meet the contract.

A clamped candidate for `ensures 0.0 <= y` has this body:

    var c1 := Between(0.27, 4.5);       // a guard round the spec's parameter model
    y := Confine(x, c1 * Sqrt(x));      // a method with the agent's contract, which clamps its last argument
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce

from severa.analysis.terms import (
    NameSupply,
    arithmetic,
    compare,
    conditions,
    display,
    floor,
    negated,
    number,
    opposite,
    promoted,
    real,
    result_type,
    seq_of,
    types_of,
    unique,
    variables,
)
from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.program import Program
from severa.lang.source import NOWHERE
from severa.lang.types import INT, NAT, REAL, Type
from severa.lang.walk import join
from severa.models.numeric import Weights
from severa.search.formulas.bounds import ResultBound, opposite_pairs
from severa.search.formulas.fitting import magnitude
from severa.search.formulas.formula import RAMP, Factor, MathCall, Sum, Term, constants, with_constants
from severa.search.formulas.intervals import IntervalAnalysis, RealInterval
from severa.search.formulas.proofs import TotalRewriter, arithmetic_hints, lemma_calls, order_hints
from severa.search.formulas.task import RegressionTask

_LITERAL_DIGITS = 12
# A strict bound is cleared by a margin this many orders of magnitude below the size of the results in the data.
_MARGIN_DIGITS = 6
# A candidate that calls one of these lemmas must include the file that has them.
_ARITHMETIC_LEMMA = re.compile(r"\bReal(ProductValue|QuotientValue|QuotientSign)")


@dataclass(frozen=True)
class GuardedConstant:
    """A fitted constant's absolute value, and the range that its guard keeps it in."""

    name: t.Name
    value: float
    allowed: RealInterval


@dataclass(frozen=True)
class ClampStyle:
    """How to confine a guess to the contract."""

    hints: bool = True
    """Whether to reason about products and quotients. Some bounds need that; without it there is less to go wrong."""
    spare: t.Expr | None = None
    """What is clamped instead of the guess, where a clause that is no bound still fails."""


class FormulaWriter:
    """Writes one candidate: call `add_formula` for each result, and then `direct` or `clamped`; or only `network`."""

    def __init__(self, task: RegressionTask) -> None:
        self._task = task
        [self._agent] = [d for d in task.spec.written if isinstance(d, t.Method) and d.has("agent")]
        self._names = NameSupply([*task.spec.global_names, *types_of(task.agent.params), *types_of(task.agent.results)])
        self._guard_name = self._names.fresh("Between")
        self._declarations: list[str] = []
        self._parameter_model = _parameter_model(task.spec)
        self.constants: list[GuardedConstant] = []

    @property
    def ranges(self) -> IntervalAnalysis:
        """What is known of the inputs and the constants."""
        return self._task.ranges.given({constant.name: constant.allowed for constant in self.constants})

    @property
    def weights(self) -> Weights:
        """The constants' starting values, by the call site of each one's guard."""
        site = f"{self._agent.name}/{self._guard_name}"
        return {f"{site}#{n}": constant.value for n, constant in enumerate(self.constants, start=1)}

    def constant_values(self, weights: Weights) -> list[float]:
        """Return what each of the `constants` is when the agent runs with these weights, its guard included."""
        values = []
        for constant, site in zip(self.constants, self.weights, strict=True):
            value = Fraction(str(weights.get(site, constant.value)))
            values.append(float(min(max(value, constant.allowed.low), constant.allowed.high)))
        return values

    def fitted_formulas(self, formulas: Sequence[Sum], weights: Weights) -> list[Sum]:
        """Return the formulas that were added, in that order, with the constants that run under these weights."""
        values = iter(self.constant_values(weights))

        def fitted(value: float) -> float:
            return value if self._is_literal(value) else math.copysign(next(values), value)

        return [with_constants(formula, [fitted(value) for value in constants(formula)]) for formula in formulas]

    def add_formula(self, formula: Sum, slack: float) -> t.Expr:
        """Return a formula as an expression.

        Its constants are parameters that may grow or shrink by the factor `slack`, or literals if the spec has none.
        """
        sizes: list[t.Expr] = []
        for value in map(abs, constants(formula)):
            if self._is_literal(value):
                sizes.append(real(Fraction(f"{value:.{_LITERAL_DIGITS}g}")))
                continue
            digits = 2 if slack >= 1.5 else 3  # rounding must not widen a narrow range by much
            allowed = RealInterval(Fraction(value / slack), Fraction(value * slack)).rounded(digits)
            name = t.Name(self._names.fresh("c", numbered=True), type=REAL)
            self.constants.append(GuardedConstant(name, value, allowed))
            sizes.append(name)
        return _as_expression(self._task, formula, sizes)

    def direct(self, formulas: Sequence[t.Expr]) -> str:
        """Write an agent that returns its formulas as they are, and proves the bounds of them."""
        limits = [bound.limit for bound in self._task.limits.bounds]
        values = self._total(formulas, bounded=bool(limits), prove=True)
        body = [f"{result.name} := {show(value)};" for result, value in zip(self._agent.results, values, strict=True)]
        if limits:
            body += lemma_calls(self.ranges, values, limits)
        return self._program(body)

    def clamped(self, formulas: Sequence[t.Expr], style: ClampStyle) -> str:
        """Write an agent that clamps its formulas."""
        values = self._total(formulas, bounded=False, prove=style.hints)
        return self._program([self._confine([show(value) for value in values], style)])

    def network(self, model: t.Method, style: ClampStyle) -> str:
        """Write an agent that is itself the guard of a network, with the clamp as its fallback."""
        results = [result.name for result in self._agent.results]
        call = f"{', '.join(results)} := {model.name}({', '.join(map(show, self._network_arguments(model)))});"
        return self._program([call, self._confine(results, style)], "guard")

    def _is_literal(self, value: float) -> bool:
        """Whether a constant is written out: the spec has no parameters, or it is zero and so has no range."""
        return self._parameter_model is None or not value

    def _total(self, formulas: Sequence[t.Expr], *, bounded: bool, prove: bool) -> list[t.Expr]:
        """Return the formulas made total and rounded to their results' types, and declare what they call."""
        rewriter = TotalRewriter(self.ranges, self._names, prove=prove)
        values = [rewriter.total(formula, bounded=bounded) for formula in formulas]
        self._declarations += rewriter.declarations
        return [_rounded_for(result.type, e) for e, result in zip(values, self._task.agent.results, strict=True)]

    def _confine(self, guesses: Sequence[str], style: ClampStyle) -> str:
        """Declare a method with the agent's contract, so that its proof never sees the formula, and write its call."""
        task, agent = self._task, self._agent
        name = self._names.fresh("Confine")
        params = [t.Binder(self._names.fresh("guess"), result.type.widened()) for result in task.agent.results]
        body = lemma_calls(task.ranges, [], [bound.limit for bound in task.limits.bounds])
        if style.hints:
            body += self._ordering_hints()
        body += self._clamps([param.name for param in params])
        if style.spare is not None:
            spares = [show(_rounded_for(param.type, style.spare)) for param in params]
            meets_the_rest = show(join("&&", task.limits.unread, NOWHERE))
            body += [f"if !({meets_the_rest}) {{", *_indented(self._clamps(spares)), "}"]
        requires = tuple(map(t.Clause, conditions(agent.requires)))
        ensures = tuple(map(t.Clause, conditions(agent.ensures)))
        method = t.Method(name, (*agent.params, *params), agent.results, requires, ensures)
        self._declarations.append(_with_body(method, body))
        arguments = ", ".join([*(param.name for param in agent.params), *guesses])
        return f"{', '.join(result.name for result in agent.results)} := {name}({arguments});"

    def _ordering_hints(self) -> list[str]:
        """Write what shows that no lower bound exceeds an upper one."""
        ranges = self._task.ranges
        hints = []
        for low, high in opposite_pairs(self._task.limits.bounds):
            hints += arithmetic_hints(ranges, low.limit) + arithmetic_hints(ranges, high.limit)
            hints += order_hints(ranges, low.limit, high.limit)
        return unique(hints)

    def _clamps(self, guesses: Sequence[str]) -> list[str]:
        """Write the statements that set each result to its guess, moved within its bounds."""
        lines: list[str] = []
        for result, guess in zip(variables(self._task.agent.results), guesses, strict=True):
            bounds = [bound for bound in self._task.limits.bounds if bound.result == result]
            order_of_magnitude = math.floor(math.log10(magnitude(self._task.data[result])))
            margin = Fraction(10) ** (order_of_magnitude - _MARGIN_DIGITS)
            if result.type == NAT:
                # A `nat` cannot hold the guess until it has been clamped.
                value = t.Name(self._names.fresh("whole"), type=INT)
                lines += [f"var {value.name}: int := {guess};", *_clamp(value, bounds, margin, self._names)]
                lines.append(f"{result.name} := {value.name};")
            else:
                lines += [f"{result.name} := {guess};", *_clamp(result, bounds, margin, self._names)]
        return lines

    def _network_arguments(self, model: t.Method) -> list[t.Expr]:
        """Give each parameter the input of that name, else the next unused one of that type, else a default."""
        inputs = types_of(self._task.agent.params)
        by_name = [param for param in variables(model.params) if inputs.get(param.name) == param.type]
        unused = [e for e in unique([*variables(self._task.agent.params), *self._task.features]) if e not in by_name]
        arguments: list[t.Expr] = []
        for param in variables(model.params):
            if param in by_name:
                arguments.append(param)
            elif of_type := [e for e in unused if param.type in (e.type, e.type.widened())]:
                unused.remove(of_type[0])
                arguments.append(of_type[0])
            elif param.type == seq_of(REAL):
                arguments.append(display(param.type, *self._task.features))
            else:
                arguments.append(self._default(param.type))
        return arguments

    def _default(self, type: Type) -> t.Expr:
        value = self._task.spec.default(type)
        assert value is not None, "admission refuses a model that takes functions"
        return value

    def _program(self, body: Sequence[str], *attributes: str) -> str:
        """Write the whole candidate, whose agent gets its constants from their guard and then runs `body`."""
        guarded = []
        for constant in self.constants:
            low, high = show(real(constant.allowed.low)), show(real(constant.allowed.high))
            guarded.append(f"var {constant.name.name} := {self._guard_name}({low}, {high});")
        if self._parameter_model is not None and guarded:
            self._declarations.append(self._parameter_guard(self._parameter_model))
        marks = tuple(t.Attribute(name) for name in ("agent", *attributes))
        agent = replace(self._agent, attributes=marks, requires=(), ensures=(), doc="")
        program = "\n\n".join([*self._declarations, _with_body(agent, [*guarded, *body])]) + "\n"
        return f'include "contracts/arithmetic.dfy"\n\n{program}' if _ARITHMETIC_LEMMA.search(program) else program

    def _parameter_guard(self, model: t.Method) -> str:
        """Write the guard that keeps a parameter between two numbers."""
        low, high, value = (self._names.fresh(stem) for stem in ("lo", "hi", "p"))
        arguments = ", ".join(show(self._default(param.type)) for param in model.params)
        return (
            f"method {{:guard}} {self._guard_name}({low}: real, {high}: real) returns ({value}: real)\n"
            f"  requires {low} <= {high}\n"
            f"  ensures {low} <= {value} <= {high}\n"
            f"{{\n  {value} := {model.name}({arguments});\n"
            f"  {value} := if {value} < {low} then {low} else if {value} > {high} then {high} else {value};\n}}"
        )


def _parameter_model(spec: Program) -> t.Method | None:
    """Return the spec's model that can stand for a real constant."""
    models = (m for m in spec.methods("model") if m.setting("model") == "parameter" and not m.requires)
    return next((model for model in models if result_type(model) == REAL), None)


def _with_body(method: t.Method, lines: Sequence[str]) -> str:
    return "\n".join([show(replace(method, body=None)), "{", *_indented(lines), "}"])


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _rounded_for(type: Type, e: t.Expr) -> t.Expr:
    """Round a real to the nearest whole number, unless a real is wanted."""
    return e if type == REAL else floor(arithmetic(e, "+", real(0.5)))


# A formula in the spec's own words: its inputs, its externs, and the four operations


def _as_expression(task: RegressionTask, formula: Sum, sizes: Sequence[t.Expr]) -> t.Expr:
    """Write a formula out. `sizes` stand for the absolute values of its constants, whose signs become operators."""
    supply = iter(sizes)  # they are taken in the order of `constants`

    def call(name: str, *args: t.Expr) -> t.Expr:
        return t.FunctionCall(task.functions[name], args, type=REAL)

    def of_sum(part: Sum) -> t.Expr:
        signed = [(term.coefficient < 0, of_term(term)) for term in part.terms]
        # What is added comes before what is subtracted.
        (is_negative, first), *rest = sorted(signed, key=lambda pair: pair[0])
        result = opposite(first) if is_negative else first
        for is_negative, term in rest:
            result = arithmetic(result, "-" if is_negative else "+", term)
        return result

    def of_term(term: Term) -> t.Expr:
        above: list[t.Expr] = []
        below: list[t.Expr] = []
        if term.fitted:
            above.append(next(supply))
        elif abs(term.coefficient) != 1:
            above.append(real(abs(term.coefficient)))
        for factor in term.factors:
            (below if factor.power < 0 else above).append(of_factor(factor))
        return arithmetic(_product(above), "/", _product(below)) if below else _product(above)

    def of_factor(factor: Factor) -> t.Expr:
        base = of_base(factor.base)
        if factor.fitted:
            return call("pow", base, next(supply))
        # x^2.5 is written x * x * sqrt(x).
        whole, fraction = divmod(abs(factor.power), 1)
        parts = [_power(base, int(whole))] if whole else []
        if fraction == 0.5 and "sqrt" in task.functions:
            parts.append(call("sqrt", base))
        elif fraction:
            parts.append(call("pow", base, real(fraction)))
        return _product(parts)

    def of_base(base: int | Sum | MathCall) -> t.Expr:
        if isinstance(base, int):
            return task.features[base]
        if isinstance(base, Sum):
            return of_sum(base)
        argument = of_sum(base.argument)
        if base.name == RAMP:
            return t.Conditional(compare(argument, ">", real(0)), argument, real(0), type=REAL)
        return call(base.name, argument)

    return of_sum(formula)


def _product(factors: Sequence[t.Expr]) -> t.Expr:
    return reduce(lambda a, b: arithmetic(a, "*", b), factors) if factors else real(1)


def _power(e: t.Expr, power: int) -> t.Expr:
    """Raise to a power by squaring, so that an even power is plainly not negative."""
    if power == 1:
        return e
    half = _power(e, power // 2)
    return _product([half, half, e] if power % 2 else [half, half])


# Clamps, which move any guess to the nearest value within its bounds. Their proof is linear, whatever the guess.


def _clamp(result: t.Name, bounds: Sequence[ResultBound], margin: Fraction, names: NameSupply) -> list[str]:
    """Raise `result` to its lower bounds, then lower it to its upper ones. A strict bound is cleared by `margin`."""
    bounds = [replace(b, limit=promoted(b.limit)) if result.type == REAL else _on_integer(b) for b in bounds]
    lower = [bound for bound in bounds if bound.is_lower]
    upper = [bound for bound in bounds if not bound.is_lower]
    raising = [_enforce(result, bound, margin) for bound in lower]
    lowering = [_enforce(result, bound, margin) for bound in upper]
    if not (lower and upper and any(bound.is_strict for bound in bounds)):
        return raising + lowering
    # The bounds may be closer together than the margin. Then the middle of the gap is the one safe place.
    low = t.Name(names.fresh("low"), type=REAL)
    high = t.Name(names.fresh("high"), type=REAL)
    to_middle = [
        f"var {low.name} := {result.name};",
        *(_enforce(low, replace(bound, op=">="), margin) for bound in lower),
        *(_enforce(high, replace(bound, op="<="), margin) for bound in upper),
        f"{result.name} := ({low.name} + {high.name}) / 2.0;",
    ]
    is_squeezed = join("||", [_is_broken(result, bound) for bound in lower], NOWHERE)
    keep_raised = f"var {high.name} := {result.name};"
    return [*raising, keep_raised, *lowering, f"if {show(is_squeezed)} {{", *_indented(to_middle), "}"]


def _is_broken(value: t.Name, bound: ResultBound) -> t.Expr:
    """Build the test that a bound applies, and that the value is on its wrong side."""
    return join("&&", [*bound.conditions, negated(compare(value, bound.op, bound.limit))], NOWHERE)


def _enforce(value: t.Name, bound: ResultBound, margin: Fraction) -> str:
    """Write the statement that moves a value to within one bound, such as `if y < 0.0 { y := 0.0; }`."""
    inside = bound.limit
    if bound.is_strict:
        inside = arithmetic(inside, "+" if bound.is_lower else "-", real(margin))
    return f"if {show(_is_broken(value, bound))} {{ {value.name} := {show(inside)}; }}"


def _on_integer(bound: ResultBound) -> ResultBound:
    """Restate a bound on an integer as a weak one with a whole limit: `n < 2.5` becomes `n <= ceiling(2.5) - 1`."""
    limit = bound.limit
    if limit.type == REAL:
        rounds_down = bound.op in (">", "<=")
        limit = floor(limit) if rounds_down else opposite(floor(opposite(limit)))
    if bound.is_strict:
        limit = arithmetic(limit, "+" if bound.is_lower else "-", number(1))
    return replace(bound, op=">=" if bound.is_lower else "<=", limit=limit)
