"""Formulas in a normal form: a sum of terms, each a coefficient times powers of features, sums and calls.

A `Sum` holds `Term`s, a `Term` holds `Factor`s, and a `Factor`'s base may be a `Sum` again. A formula's `key` is its
structure without its fitted constants, and the search keeps one fit for each key.

>>> formula = Sum((Term(3.0), Term(-2.0, (Factor(0, 0.5),))))
>>> describe(formula, ["x"])
'3 - 2*x^0.5'
>>> formula.key
'(?*+?*x0^0.5)'
>>> constants(formula)
[3.0, -2.0]
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

RAMP = "ramp"
"""max(0, x): the one function that needs no extern."""


@dataclass(frozen=True)
class Factor:
    """A power of a feature (given by its index), of a sum or of a call."""

    base: int | Sum | MathCall
    power: float = 1.0
    fitted: bool = False
    """Whether the power is a constant to fit."""

    @cached_property
    def key(self) -> str:
        """The structure, with `?` for each fitted constant."""
        base = f"x{self.base}" if isinstance(self.base, int) else self.base.key
        return f"{base}^{'?' if self.fitted else self.power}"

    @property
    def inner(self) -> Sum | None:
        """The sum inside this factor, if there is one."""
        if isinstance(self.base, int):
            return None
        return self.base.argument if isinstance(self.base, MathCall) else self.base

    def around(self, inner: Sum) -> Factor:
        """Return this factor with another sum inside."""
        return replace(self, base=MathCall(self.base.name, inner) if isinstance(self.base, MathCall) else inner)


@dataclass(frozen=True)
class Term:
    """A coefficient times some factors. During a search, a coefficient that is not fitted is 1 or -1."""

    coefficient: float
    factors: tuple[Factor, ...] = ()
    fitted: bool = True
    """Whether the coefficient is a constant to fit."""

    @cached_property
    def product_key(self) -> str:
        """The structure of the factors alone. Like terms share it."""
        return "*".join(factor.key for factor in self.factors)

    @property
    def key(self) -> str:
        return f"{'?' if self.fitted else self.coefficient}*{self.product_key}"


@dataclass(frozen=True)
class Sum:
    """A whole formula, or a bracket within one."""

    terms: tuple[Term, ...]

    @cached_property
    def key(self) -> str:
        return f"({'+'.join(term.key for term in self.terms)})"


@dataclass(frozen=True)
class MathCall:
    """A function of one argument, by its name in severa.library.math, or RAMP."""

    name: str
    argument: Sum

    @property
    def key(self) -> str:
        return self.name + self.argument.key


ONE = Term(1.0, fitted=False)


def constants(formula: Sum) -> list[float]:
    """Return the fitted constants.

    Everything that numbers them uses this order: coefficient, then inside, then power.
    """
    found: list[float] = []
    for term in formula.terms:
        if term.fitted:
            found.append(term.coefficient)
        for factor in term.factors:
            if factor.inner is not None:
                found += constants(factor.inner)
            if factor.fitted:
                found.append(factor.power)
    return found


def with_constants(formula: Sum, values: Sequence[float]) -> Sum:
    """Return the same structure with other fitted constants."""
    supply = iter(values)

    def fill_factor(factor: Factor) -> Factor:
        if "?" not in factor.key:
            return factor
        filled = factor if factor.inner is None else factor.around(fill(factor.inner))
        return Factor(filled.base, next(supply), fitted=True) if factor.fitted else filled

    def fill(part: Sum) -> Sum:
        terms = []
        for term in part.terms:
            coefficient = next(supply) if term.fitted else term.coefficient
            terms.append(Term(coefficient, tuple(map(fill_factor, term.factors)), term.fitted))
        return Sum(tuple(terms))

    return fill(formula)


def pinned(formula: Sum, index: int, value: float) -> Sum | None:
    """Fix one coefficient, numbered as by `constants`, at a value. At 0 its term is dropped.

    Returns None if that constant is a power, or if a sum would be left empty.

    >>> line = Sum((Term(0.01), Term(2.1, (Factor(0),))))
    >>> describe(pinned(line, 0, 0.0), ["x"])
    '2.1*x'
    """
    # The constant is marked with an infinity, so that its term can be found.
    marked = [math.inf if place == index else own for place, own in enumerate(constants(formula))]
    for part, rebuild in sums_within(with_constants(formula, marked)):
        for place, term in enumerate(part.terms):
            if term.coefficient == math.inf and (value or len(part.terms) > 1):
                replacement = [Term(value, term.factors, fitted=False)] if value else []
                return rebuild(with_term(part, place, *replacement))
    return None


def complexity(formula: Sum) -> float:
    """Measure a formula's description length, in units of one fitted constant."""
    return sum(map(_term_complexity, formula.terms))


def _term_complexity(term: Term) -> float:
    coefficient = 1.1 if term.fitted else 0.1
    return coefficient + sum(map(_factor_complexity, term.factors))


def _factor_complexity(factor: Factor) -> float:
    # A fixed power costs little, and more the further it is from 1 or from a whole number.
    fixed = 0.1 * min(abs(factor.power - 1), 3) + (0.0 if factor.power.is_integer() else 0.2)
    power = 1.3 if factor.fitted else fixed
    if isinstance(factor.base, MathCall):
        # A kink can imitate anything locally, so it has to earn more than a smooth function does.
        return power + (1.5 if factor.base.name == RAMP else 0.7) + complexity(factor.base.argument)
    return power + 0.3 + (0.0 if isinstance(factor.base, int) else complexity(factor.base))


def sums_within(formula: Sum) -> Iterator[tuple[Sum, Callable[[Sum], Sum]]]:
    """Yield each sum in a formula, itself first, with a function that gives the formula with that sum replaced."""
    yield formula, lambda new: new

    def rebuild_whole(i: int, j: int, rebuild_inner: Callable[[Sum], Sum], new: Sum) -> Sum:
        term = formula.terms[i]
        return with_term(formula, i, with_factor(term, j, term.factors[j].around(rebuild_inner(new))))

    for i, term in enumerate(formula.terms):
        for j, factor in enumerate(term.factors):
            if factor.inner is not None:
                for part, rebuild in sums_within(factor.inner):
                    yield part, partial(rebuild_whole, i, j, rebuild)


def with_term(formula: Sum, index: int, *new: Term) -> Sum:
    """Return the sum with one term replaced by any number of others."""
    return Sum((*formula.terms[:index], *new, *formula.terms[index + 1 :]))


def with_factor(term: Term, index: int, *new: Factor) -> Term:
    """Return the term with one factor replaced by any number of others."""
    return Term(term.coefficient, (*term.factors[:index], *new, *term.factors[index + 1 :]), term.fitted)


def normal_form(formula: Sum) -> Sum:
    """Return an equal formula in normal form, so that one structure has one key and no constant that does nothing.

    >>> x = Factor(0)
    >>> describe(normal_form(Sum((Term(2.0, (x, x)), Term(1.0), Term(3.0, (Factor(0, 2.0),))))), ["x"])
    '1 + 5*x^2'
    """
    terms: list[Term] = []
    for term in map(_normal_term, formula.terms):
        only = term.factors[0] if len(term.factors) == 1 else None
        if only is not None and isinstance(only.base, Sum) and only.power == 1 and not only.fitted:
            # A constant times a bracket is multiplied out.
            terms += [
                Term(term.coefficient * t.coefficient, t.factors, term.fitted or t.fitted) for t in only.base.terms
            ]
        else:
            terms.append(term)
    # Sorting brings like terms together. They are added up, unless their factors have constants of their own.
    merged: list[Term] = []
    for term in sorted(terms, key=lambda t: (len(t.product_key), t.product_key)):
        if merged and merged[-1].product_key == term.product_key and "?" not in term.product_key:
            merged[-1] = Term(merged[-1].coefficient + term.coefficient, term.factors)
        else:
            merged.append(term)
    return Sum(tuple(merged))


def _normal_term(term: Term) -> Term:
    """Flatten brackets of one term, fold powers into exponents, and combine the powers of each base."""
    coefficient = term.coefficient
    fitted = term.fitted
    powers: dict[int | Sum | MathCall, Factor] = {}
    pending = list(term.factors)
    # Two brackets cannot both set the scale.
    fitted |= sum(isinstance(f.base, Sum) and all(t.fitted for t in f.base.terms) for f in pending) > 1
    while pending:
        factor = pending.pop()
        if factor.inner is not None:
            factor = factor.around(normal_form(factor.inner))
        base = factor.base
        if isinstance(base, Sum) and len(base.terms) == 1 and factor.power.is_integer() and not factor.fitted:
            # (c * x)^n is c^n * x^n.
            [inside] = base.terms
            coefficient *= inside.coefficient**factor.power
            fitted |= inside.fitted
            pending += [Factor(f.base, f.power * factor.power, f.fitted) for f in inside.factors]
            continue
        if isinstance(base, MathCall) and base.name == "exp" and (factor.power != 1 or factor.fitted):
            # exp(u)^p is exp(p * u).
            exponent = Sum(tuple(Term(t.coefficient * factor.power, t.factors) for t in base.argument.terms))
            factor = Factor(MathCall("exp", exponent))
        if isinstance(base, Sum) and fitted and all(t.fitted for t in base.terms):
            # The outer coefficient already sets the scale, so c * (a + b*x) becomes c' * (1 + b'*x).
            scale = abs(base.terms[0].coefficient) or 1.0
            scaled = [Term(t.coefficient / scale, t.factors) for t in base.terms]
            first = Term(math.copysign(1.0, scaled[0].coefficient), scaled[0].factors, fitted=False)
            factor = factor.around(Sum((first, *scaled[1:])))
            coefficient *= scale**factor.power
        # x^p * x^q is x^(p + q).
        if (same := powers.get(factor.base)) is not None:
            factor = Factor(factor.base, factor.power + same.power, factor.fitted or same.fitted)
        powers[factor.base] = factor
    kept = [factor for factor in powers.values() if factor.fitted or factor.power != 0]
    # Plain powers of features, whose keys are short, come before brackets and calls.
    kept.sort(key=lambda factor: (len(factor.key) > 9, factor.key))
    return Term(coefficient, tuple(kept), fitted)


def describe(formula: Sum, names: Sequence[str]) -> str:
    """Write the formula for people, such as `1.109*x^0.5`."""

    def factor_text(factor: Factor) -> str:
        if isinstance(factor.base, int):
            base = names[factor.base]
        elif isinstance(factor.base, MathCall):
            base = f"{factor.base.name}({describe(factor.base.argument, names)})"
        else:
            base = f"({describe(factor.base, names)})"
        return base if abs(factor.power) == 1 else f"{base}^{abs(factor.power):.6g}"

    def term_text(term: Term) -> str:
        above = [factor_text(f) for f in term.factors if f.power >= 0]
        if term.fitted or not above or abs(term.coefficient) != 1:
            above.insert(0, f"{abs(term.coefficient):.6g}")
        below = "".join(f"/{factor_text(f)}" for f in term.factors if f.power < 0)
        return f"{'-' if term.coefficient < 0 else '+'} {'*'.join(above)}{below}"

    text = " ".join(map(term_text, formula.terms))
    return text[2:] if text.startswith("+") else f"-{text[2:]}"
