"""Shows that no values meet some claims: by Z3, or else by running the claims on every value that might."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product
from typing import Any

from severa.diagnose.audit.bench import Bench
from severa.diagnose.audit.lemmas import each_in, size
from severa.diagnose.audit.terms import all_of, negation, quantified, types_of
from severa.lang import tree as t
from severa.lang.bounds import stocks
from severa.lang.source import NOWHERE
from severa.lang.types import Type
from severa.lang.walk import free_variables, number, relation, variable
from severa.logic.cores import Core

_MOST_LISTED = 400


def refuted(
    bench: Bench,
    claims: Sequence[t.Expr],
    binders: Sequence[t.Binder],
    given: Sequence[t.Expr] = (),
    beside: Sequence[tuple[Any, Type]] = (),
) -> Core:
    """The positions of the claims that clash. A collection may prove to be made of the values `beside` it."""
    core = bench.clash(claims, types_of(binders), given)
    if isinstance(core, list) or not _none_meets(bench, [*given, *claims], binders, beside):
        return core
    needed = list(range(len(claims)))
    for spare in reversed(range(len(claims))):
        rest = [i for i in needed if i != spare]
        if _none_meets(bench, [*given, *(claims[i] for i in rest)], binders, beside):
            needed = rest
    return needed


def _none_meets(
    bench: Bench, claims: Sequence[t.Expr], binders: Sequence[t.Binder], beside: Sequence[tuple[Any, Type]]
) -> bool:
    used = free_variables(all_of(claims))
    binders = [binder for binder in binders if binder.name in used]
    question = quantified("exists", binders, all_of(claims))
    if not binders or (isinstance(question, t.Comprehension) and stocks(bench.program, question)):
        return bench.test([question])({}) is False
    listings = [_listing(bench, binder, beside) for binder in binders]
    rows = list(islice(product(*(values for values, _ in listings)), _MOST_LISTED + 1))
    holds, types = bench.test(claims), types_of(binders)
    if not 0 < len(rows) <= _MOST_LISTED:
        return False
    if not all(holds(dict(zip(types, row, strict=True))) is False for row in rows):
        return False
    limits = [limit for _, its in listings for limit in its]
    return all(isinstance(bench.clash([negation(limit)], types, claims), list) for limit in limits)


def _listing(bench: Bench, binder: t.Binder, beside: Sequence[tuple[Any, Type]]) -> tuple[list[Any], list[t.Expr]]:
    """Values for a variable, and the conditions under which they are all that it can have."""
    values, type, itself = bench.values, binder.type, variable(binder)
    if type.name not in ("seq", "set"):
        return values.choices(type) or [], []
    [element] = type.args
    members = Counter(v for part in beside for v, of in values.inside(*part) if of.widened() == element.widened())
    pool = [member for member in values.choices(element) or members if values.fits(member, element)]
    holder = values.literal(frozenset(pool), Type("set", type.args))
    if type.name == "set":
        limits, most = [relation("<=", itself, holder)], len(pool)
    else:
        most = max(n for n in range(9) if len(pool) ** n <= _MOST_LISTED / 2)
        limits = [relation("<=", size(itself), number(most, NOWHERE)), each_in(itself, holder)]

    def made() -> Iterator[tuple[Any, ...]]:
        for length in range(most + 1):
            yield from combinations(pool, length) if type.name == "set" else product(pool, repeat=length)

    return [values.assembled([*parts], type) for parts in islice(made(), _MOST_LISTED + 1)], limits
