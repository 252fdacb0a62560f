"""The text of a candidate: guarded constants, formulas or a network, and what makes them meet the contract."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.source import NOWHERE
from severa.lang.types import INT, REAL, Type
from severa.lang.walk import join, variable
from severa.models.numeric import Weights
from severa.search.formulas.clamps import clamp, nearest_whole
from severa.search.formulas.expressions import Names, real
from severa.search.formulas.facts import lemma_calls
from severa.search.formulas.intervals import Interval, Ranges
from severa.search.formulas.shapes import Sum, constants, with_constants
from severa.search.formulas.spelling import spell
from severa.search.formulas.steps import Steps, arithmetic_hints, order_hints
from severa.search.formulas.task import Task

_LITERAL_DIGITS = 12
_ARITHMETIC_LEMMA = re.compile(r"\bReal(ProductValue|QuotientValue|QuotientSign)")


@dataclass(frozen=True)
class Constant:
    """A fitted constant's size, and the range that its guard keeps it in."""

    name: t.Name
    value: float
    allowed: Interval


@dataclass(frozen=True)
class Recipe:
    """How to confine a guess."""

    hints: bool = True
    """Whether to reason about products and quotients. Some bounds need that; without it there is less to go wrong."""
    spare: t.Expr | None = None
    """What is clamped instead of the guess, where a clause that is no bound still fails."""


class Writer:
    """Writes one candidate."""

    def __init__(self, task: Task) -> None:
        self._task = task
        [self._agent] = [d for d in task.spec.written if isinstance(d, t.Method) and d.has("agent")]
        variables = [binder.name for binder in (*task.agent.params, *task.agent.results)]
        self._names = Names([*task.spec.global_names, *variables])
        self._between = self._names.fresh("Between")
        self._declarations: list[str] = []
        self._parameter = parameter_model(task)
        self.constants: list[Constant] = []

    @property
    def ranges(self) -> Ranges:
        return self._task.ranges.given({constant.name: constant.allowed for constant in self.constants})

    @property
    def weights(self) -> Weights:
        sites = (f"{self._agent.name}/{self._between}#{count}" for count in range(1, len(self.constants) + 1))
        return {site: constant.value for site, constant in zip(sites, self.constants, strict=True)}

    def fitted_sizes(self, weights: Weights) -> list[float]:
        """What each of the `constants` is when the agent runs with these weights, its guard included."""
        return [
            float(min(max(Fraction(str(weights.get(site, start))), constant.allowed.low), constant.allowed.high))
            for constant, (site, start) in zip(self.constants, self.weights.items(), strict=True)
        ]

    def fitted_shapes(self, shapes: Sequence[Sum], weights: Weights) -> list[Sum]:
        """The shapes that were given to `formula`, in that order, with the constants that run under these weights."""
        sizes = iter(self.fitted_sizes(weights))

        def fitted(value: float) -> float:
            return value if self._is_literal(value) else math.copysign(next(sizes), value)

        return [with_constants(shape, [fitted(value) for value in constants(shape)]) for shape in shapes]

    def formula(self, shape: Sum, slack: float) -> t.Expr:
        """Its constants are parameters that may grow or shrink by the factor `slack`, or literals if there are none."""
        sizes: list[t.Expr] = []
        for value in map(abs, constants(shape)):
            if self._is_literal(value):
                sizes.append(real(Fraction(f"{value:.{_LITERAL_DIGITS}g}")))
                continue
            allowed = Interval(Fraction(value / slack), Fraction(value * slack)).rounded(2 if slack >= 1.5 else 3)
            self.constants.append(Constant(t.Name(self._names.fresh("c", numbered=True), type=REAL), value, allowed))
            sizes.append(self.constants[-1].name)
        return spell(self._task, shape, sizes)

    def direct(self, formulas: Sequence[t.Expr]) -> str:
        """An agent that returns its formulas as they are, and proves the bounds of them."""
        limits = [bound.limit for bound in self._task.limits.bounds]
        values = self._total(formulas, bounded=bool(limits), prove=True)
        body = [f"{result.name} := {show(value)};" for result, value in zip(self._agent.results, values, strict=True)]
        return self._finish(body + (lemma_calls(self.ranges, values, limits) if limits else []))

    def clamped(self, formulas: Sequence[t.Expr], recipe: Recipe) -> str:
        """An agent that clamps its formulas."""
        values = self._total(formulas, bounded=False, prove=recipe.hints)
        return self._finish([self._confined([show(e) for e in values], recipe)])

    def network(self, model: t.Method, recipe: Recipe) -> str:
        """An agent that is itself the guard of a network, with the clamp as its fallback."""
        results = [result.name for result in self._agent.results]
        call = f"{', '.join(results)} := {model.name}({', '.join(map(show, self._arguments(model)))});"
        return self._finish([call, self._confined(results, recipe)], "guard")

    def _is_literal(self, value: float) -> bool:
        return self._parameter is None or not value

    def _total(self, formulas: Sequence[t.Expr], *, bounded: bool, prove: bool) -> list[t.Expr]:
        steps = Steps(self.ranges, self._names, prove=prove)
        values = [steps.total(formula, bounded=bounded) for formula in formulas]
        self._declarations += steps.declarations
        results = self._task.agent.results
        return [e if result.type == REAL else nearest_whole(e) for e, result in zip(values, results, strict=True)]

    def _confined(self, guesses: Sequence[str], recipe: Recipe) -> str:
        """Declare a method with the agent's contract, so that its proof never sees the formula, and call it."""
        task, names = self._task, self._names
        method = names.fresh("Confine")
        values = [t.Name(names.fresh("guess"), type=REAL if r.type == REAL else INT) for r in task.agent.results]
        body = lemma_calls(task.ranges, [], [bound.limit for bound in task.limits.bounds])
        body += self._hints() if recipe.hints else []
        body += self._clamps([value.name for value in values])
        if (spare := recipe.spare) is not None:
            spares = [show(spare if value.type == REAL else nearest_whole(spare)) for value in values]
            kept = show(join("&&", task.limits.unread, NOWHERE))
            body += [f"if !({kept}) {{", *(f"  {line}" for line in self._clamps(spares)), "}"]
        params = (*self._agent.params, *(t.Binder(value.name, value.type) for value in values))
        requires, ensures = (
            tuple(t.Clause(clause.condition) for clause in clauses)
            for clauses in (self._agent.requires, self._agent.ensures)
        )
        self._declarations.append(_with_body(t.Method(method, params, self._agent.results, requires, ensures), body))
        arguments = ", ".join([*(param.name for param in self._agent.params), *guesses])
        return f"{', '.join(result.name for result in self._agent.results)} := {method}({arguments});"

    def _hints(self) -> list[str]:
        """What shows that no lower bound exceeds an upper one."""
        ranges, hints = self._task.ranges, []
        for low, high in itertools.product(self._task.limits.bounds, repeat=2):
            if low.lower and not high.lower:
                hints += arithmetic_hints(ranges, low.limit) + arithmetic_hints(ranges, high.limit)
                hints += order_hints(ranges, low.limit, high.limit)
        return list(dict.fromkeys(hints))

    def _clamps(self, guesses: Sequence[str]) -> list[str]:
        lines: list[str] = []
        for result, guess in zip(map(variable, self._task.agent.results), guesses, strict=True):
            bounds = [bound for bound in self._task.limits.bounds if bound.result == result]
            size = float(np.abs(self._task.data[result]).max()) or 1.0
            margin = Fraction(10) ** (math.floor(math.log10(size)) - 6)
            if result.type in (REAL, INT):
                lines += [f"{result.name} := {guess};", *clamp(result, bounds, margin, self._names)]
            else:
                # A `nat` cannot hold the guess until it has been clamped.
                value = t.Name(self._names.fresh("whole"), type=INT)
                lines += [f"var {value.name}: int := {guess};", *clamp(value, bounds, margin, self._names)]
                lines.append(f"{result.name} := {value.name};")
        return lines

    def _arguments(self, model: t.Method) -> list[t.Expr]:
        """For each parameter: the input of that name, else the next unused one of that type, else a default."""
        unused = [*map(variable, self._task.agent.params), *self._task.features]
        unused = [e for e in dict.fromkeys(unused) if all(variable(p) != e or p.type != e.type for p in model.params)]
        named = {(param.name, param.type) for param in self._task.agent.params}
        arguments: list[t.Expr] = []
        for param in model.params:
            if (param.name, param.type) in named:
                arguments.append(variable(param))
            elif fitting := [e for e in unused if param.type in (e.type, e.type.widened())]:
                unused.remove(fitting[0])
                arguments.append(fitting[0])
            elif param.type == Type("seq", (REAL,)):
                arguments.append(t.Display("seq", self._task.features))
            else:
                arguments.append(self._default(param))
        return arguments

    def _default(self, param: t.Binder) -> t.Expr:
        value = self._task.spec.default(param.type)
        assert value is not None, "admission refuses a model that takes functions"
        return value

    def _finish(self, body: Sequence[str], *attributes: str) -> str:
        guarded = [
            f"var {c.name.name} := {self._between}({show(real(c.allowed.low))}, {show(real(c.allowed.high))});"
            for c in self.constants
        ]
        if self._parameter is not None and guarded:
            self._declarations.append(self._guard(self._parameter))
        marks = tuple(t.Attribute(name) for name in ("agent", *attributes))
        agent = replace(self._agent, attributes=marks, requires=(), ensures=(), doc="")
        text = "\n\n".join([*self._declarations, _with_body(agent, [*guarded, *body])]) + "\n"
        return 'include "contracts/arithmetic.dfy"\n\n' * bool(_ARITHMETIC_LEMMA.search(text)) + text

    def _guard(self, model: t.Method) -> str:
        low, high, value = (self._names.fresh(stem) for stem in ("lo", "hi", "p"))
        arguments = ", ".join(show(self._default(param)) for param in model.params)
        return (
            f"method {{:guard}} {self._between}({low}: real, {high}: real) returns ({value}: real)\n"
            f"  requires {low} <= {high}\n"
            f"  ensures {low} <= {value} <= {high}\n"
            f"{{\n  {value} := {model.name}({arguments});\n"
            f"  {value} := if {value} < {low} then {low} else if {value} > {high} then {high} else {value};\n}}"
        )


def parameter_model(task: Task) -> t.Method | None:
    """The spec's model that can stand for a real constant."""
    models = [m for m in task.spec.methods("model") if m.setting("model") == "parameter" and not m.requires]
    return next((model for model in models if [result.type for result in model.results] == [REAL]), None)


def _with_body(method: t.Method, lines: Sequence[str]) -> str:
    return show(replace(method, body=None)) + "\n{\n" + "".join(f"  {line}\n" for line in lines) + "}"
