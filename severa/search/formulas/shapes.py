"""Formulas in a normal form: a sum of terms, each a coefficient times powers of features, sums and calls."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

RAMP = "ramp"
"""max(0, x): the one function that needs no extern."""


@dataclass(frozen=True)
class Factor:
    """A power of a feature (given by its index), of a sum or of a call."""

    base: int | Sum | Call
    power: float = 1.0
    fitted: bool = False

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
        return self.base.argument if isinstance(self.base, Call) else self.base

    def around(self, inner: Sum) -> Factor:
        """This factor with another sum inside."""
        return replace(self, base=Call(self.base.name, inner) if isinstance(self.base, Call) else inner)


@dataclass(frozen=True)
class Term:
    """A product. During a search, a coefficient that is not fitted is 1 or -1."""

    coefficient: float
    factors: tuple[Factor, ...] = ()
    fitted: bool = True

    @cached_property
    def product_key(self) -> str:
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
class Call:
    """A function of one argument, by its name in severa.library.math, or RAMP."""

    name: str
    argument: Sum

    @property
    def key(self) -> str:
        return self.name + self.argument.key


ONE = Term(1.0, fitted=False)


def constants(shape: Sum) -> list[float]:
    """The fitted constants. Everything that numbers them uses this order: coefficient, then inside, then power."""
    found: list[float] = []
    for term in shape.terms:
        if term.fitted:
            found.append(term.coefficient)
        for factor in term.factors:
            if factor.inner is not None:
                found += constants(factor.inner)
            if factor.fitted:
                found.append(factor.power)
    return found


def with_constants(shape: Sum, values: Sequence[float]) -> Sum:
    """The same structure with other fitted constants."""
    supply = iter(values)

    def fill_factor(factor: Factor) -> Factor:
        if "?" not in factor.key:
            return factor
        filled = factor if factor.inner is None else factor.around(fill(factor.inner))
        return Factor(filled.base, next(supply), True) if factor.fitted else filled

    def fill(part: Sum) -> Sum:
        return Sum(
            tuple(
                Term(next(supply) if t.fitted else t.coefficient, tuple(map(fill_factor, t.factors)), t.fitted)
                for t in part.terms
            )
        )

    return fill(shape)


def pinned(shape: Sum, index: int, value: float) -> Sum | None:
    """The formula with one coefficient, numbered as by `constants`, fixed at a value. At 0 its term is dropped.

    None if that constant is a power, or if a sum would be left empty.
    """
    marked = [math.inf if place == index else own for place, own in enumerate(constants(shape))]
    for part, rebuild in sums_within(with_constants(shape, marked)):
        for place, term in enumerate(part.terms):
            if term.coefficient == math.inf and (value or len(part.terms) > 1):
                return rebuild(with_term(part, place, *[Term(value, term.factors, fitted=False)] * bool(value)))
    return None


def complexity(shape: Sum) -> float:
    """How much a formula takes to say, in units of one fitted constant."""
    return sum(term.fitted + 0.1 + sum(map(_factor_complexity, term.factors)) for term in shape.terms)


def _factor_complexity(factor: Factor) -> float:
    fixed = 0.1 * min(abs(factor.power - 1), 3) + (0.0 if factor.power.is_integer() else 0.2)
    power = 1.3 if factor.fitted else fixed
    if isinstance(factor.base, Call):
        # A kink can imitate anything locally, so it has to earn more than a smooth function does.
        return power + (1.5 if factor.base.name == RAMP else 0.7) + complexity(factor.base.argument)
    return power + 0.3 + (0.0 if isinstance(factor.base, int) else complexity(factor.base))


def sums_within(shape: Sum) -> Iterator[tuple[Sum, Callable[[Sum], Sum]]]:
    """Each sum in a formula, itself first, with a function that gives the formula with that sum replaced."""
    yield shape, lambda new: new
    for t, term in enumerate(shape.terms):
        for f, factor in enumerate(term.factors):
            if factor.inner is None:
                continue
            for part, rebuild in sums_within(factor.inner):

                def whole(new: Sum, t: int = t, f: int = f, rebuild: Callable[[Sum], Sum] = rebuild) -> Sum:
                    old = shape.terms[t]
                    return with_term(shape, t, with_factor(old, f, old.factors[f].around(rebuild(new))))

                yield part, whole


def with_term(shape: Sum, index: int, *new: Term) -> Sum:
    """The sum with one term replaced by any number of others."""
    return Sum((*shape.terms[:index], *new, *shape.terms[index + 1 :]))


def with_factor(term: Term, index: int, *new: Factor) -> Term:
    """The term with one factor replaced by any number of others."""
    return Term(term.coefficient, (*term.factors[:index], *new, *term.factors[index + 1 :]), term.fitted)


def tidy(shape: Sum) -> Sum:
    """An equal formula in normal form, so that one structure has one key and no constant that does nothing."""
    terms: list[Term] = []
    for term in map(_tidy_term, shape.terms):
        only = term.factors[0] if len(term.factors) == 1 else None
        if only is not None and isinstance(only.base, Sum) and only.power == 1 and not only.fitted:
            terms += [
                Term(term.coefficient * t.coefficient, t.factors, term.fitted or t.fitted) for t in only.base.terms
            ]
        else:
            terms.append(term)
    merged: list[Term] = []
    for term in sorted(terms, key=lambda t: (len(t.product_key), t.product_key)):
        if merged and merged[-1].product_key == term.product_key and "?" not in term.product_key:
            merged[-1] = Term(merged[-1].coefficient + term.coefficient, term.factors)
        else:
            merged.append(term)
    return Sum(tuple(merged))


def _tidy_term(term: Term) -> Term:
    coefficient, fitted = term.coefficient, term.fitted
    powers: dict[int | Sum | Call, Factor] = {}
    pending = list(term.factors)
    # Two brackets cannot both set the scale.
    fitted |= sum(isinstance(f.base, Sum) and all(t.fitted for t in f.base.terms) for f in pending) > 1
    while pending:
        factor = pending.pop()
        if factor.inner is not None:
            factor = factor.around(tidy(factor.inner))
        base = factor.base
        if isinstance(base, Sum) and len(base.terms) == 1 and factor.power.is_integer() and not factor.fitted:
            [inside] = base.terms
            coefficient *= inside.coefficient**factor.power
            fitted |= inside.fitted
            pending += [Factor(f.base, f.power * factor.power, f.fitted) for f in inside.factors]
            continue
        if isinstance(base, Call) and base.name == "exp" and (factor.power != 1 or factor.fitted):
            exponent = Sum(tuple(Term(t.coefficient * factor.power, t.factors) for t in base.argument.terms))
            factor = Factor(Call("exp", exponent))
        if isinstance(base, Sum) and fitted and all(t.fitted for t in base.terms):
            # The outer coefficient already sets the scale of the bracket.
            scale = abs(base.terms[0].coefficient) or 1.0
            scaled = [Term(t.coefficient / scale, t.factors) for t in base.terms]
            first = Term(math.copysign(1.0, scaled[0].coefficient), scaled[0].factors, fitted=False)
            factor = factor.around(Sum((first, *scaled[1:])))
            coefficient *= scale**factor.power
        if (same := powers.get(factor.base)) is not None:
            factor = Factor(factor.base, factor.power + same.power, factor.fitted or same.fitted)
        powers[factor.base] = factor
    kept = sorted((f for f in powers.values() if f.fitted or f.power != 0), key=lambda f: (len(f.key) > 9, f.key))
    return Term(coefficient, tuple(kept), fitted)


def describe(shape: Sum, names: Sequence[str]) -> str:
    """The formula for people, such as `1.109*x^0.5`."""

    def factor_text(factor: Factor) -> str:
        if isinstance(factor.base, int):
            base = names[factor.base]
        elif isinstance(factor.base, Call):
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

    text = " ".join(map(term_text, shape.terms))
    return text[2:] if text.startswith("+") else f"-{text[2:]}"
