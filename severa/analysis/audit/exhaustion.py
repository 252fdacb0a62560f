"""Shows that no values meet some claims: by Z3, or else by running the claims on every value that might."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product
from typing import Any

from severa.analysis.audit.bench import Bench
from severa.analysis.audit.cores import Core
from severa.analysis.audit.lemmas import each_in, size
from severa.analysis.audit.terms import all_of, negation, quantified, types_of
from severa.lang import tree as t
from severa.lang.bounds import stocks
from severa.lang.source import NOWHERE
from severa.lang.types import Type
from severa.lang.walk import free_variables, number, relation, variable

_MOST_LISTED = 400
_MOST_MEMBERS = 8


def refuted(
    bench: Bench,
    claims: Sequence[t.Expr],
    binders: Sequence[t.Binder],
    given: Sequence[t.Expr] = (),
    beside: Sequence[tuple[Any, Type]] = (),
) -> Core:
    """The positions of the claims that clash. A collection may prove to be made of the values `beside` it."""
    listed = _Listed(bench, [*given, *claims], binders, beside)
    if True in listed.outcomes:
        return "possible"
    core = bench.clash(claims, types_of(binders), given)
    if isinstance(core, list) or not listed.none_meets():
        return core
    needed = list(range(len(claims)))
    for spare in reversed(range(len(claims))):
        rest = [i for i in needed if i != spare]
        if _Listed(bench, [*given, *(claims[i] for i in rest)], binders, beside).none_meets():
            needed = rest
    return needed


class _Listed:
    """What became of the claims on a short list of likely values, up to the first that met them."""

    def __init__(
        self, bench: Bench, claims: Sequence[t.Expr], binders: Sequence[t.Binder], beside: Sequence[tuple[Any, Type]]
    ) -> None:
        used = free_variables(all_of(claims))
        self.bench, self.claims, self.binders = bench, claims, [binder for binder in binders if binder.name in used]
        listings = [_listing(bench, binder, beside) for binder in self.binders]
        self.limits = [limit for _, its in listings for limit in its]
        rows = list(islice(product(*(values for values, _ in listings)), _MOST_LISTED + 1))
        self.outcomes: set[bool | None] = {None} if len(rows) > _MOST_LISTED else set()
        holds, more = bench.test(claims), bench.timer(0.3)
        for row in rows:
            if self.outcomes - {False}:
                break
            self.outcomes.add(holds(dict(zip(types_of(self.binders), row, strict=True))) if more() else None)

    def none_meets(self) -> bool:
        bench, types = self.bench, types_of(self.binders)
        question = quantified("exists", self.binders, all_of(self.claims))
        if self.binders and isinstance(question, t.Comprehension) and stocks(bench.program, question):
            return bench.test([question])({}) is False
        proofs = (bench.clash([negation(limit)], types, self.claims) for limit in self.limits)
        return self.outcomes == {False} and all(isinstance(proof, list) for proof in proofs)


def _listing(bench: Bench, binder: t.Binder, beside: Sequence[tuple[Any, Type]]) -> tuple[list[Any], list[t.Expr]]:
    """Values for a variable, and the conditions under which they are all that it can have."""
    values, type, itself = bench.values, binder.type, variable(binder)
    if type.name not in ("seq", "set"):
        return values.choices(type) or [], []
    [element] = type.args
    members = Counter(v for part in beside for v, of in values.inside(*part) if of.widened() == element.widened())
    pool = [member for member in values.choices(element) or members if values.fits(member, element)]
    if len(pool) > _MOST_MEMBERS:
        return [], []
    holder = values.literal(frozenset(pool), Type("set", type.args))
    if type.name == "set":
        limits, most = [relation("<=", itself, holder)], len(pool)
    else:
        most = max(n for n in range(9) if len(pool) ** n <= _MOST_LISTED / 2)
        limits = [relation("<=", size(itself), number(most, NOWHERE)), each_in(itself, holder)]

    def made() -> Iterator[tuple[Any, ...]]:
        for length in range(most + 1):
            yield from combinations(pool, length) if type.name == "set" else product(pool, repeat=length)

    return [values.assembled([*parts], type) for parts in made()], limits
