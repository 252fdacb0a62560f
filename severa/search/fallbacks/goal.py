"""A contract that a fallback must meet, stated about one unknown."""

from __future__ import annotations

from dataclasses import dataclass

from severa.lang import tree as t
from severa.lang.types import TUPLE, Type
from severa.lang.walk import variable
from severa.search.fallbacks.defined import fits
from severa.search.fallbacks.terms import all_of, bind, parts_of
from severa.search.fallbacks.workspace import Workspace


@dataclass(frozen=True)
class Goal:
    """`contract` is the clauses, and what the results' `nat`s demand, said of `answer`.

    With several results the answer is a tuple. Its type has `int` for `nat`, so that a step may pass through any value.
    """

    inputs: tuple[t.Binder, ...]
    premises: tuple[t.Expr, ...]
    results: tuple[t.Binder, ...]
    clauses: tuple[t.Clause, ...]
    answer: t.Name
    contract: t.Expr

    @classmethod
    def of(
        cls,
        space: Workspace,
        inputs: tuple[t.Binder, ...],
        premises: tuple[t.Expr, ...],
        results: tuple[t.Binder, ...],
        clauses: tuple[t.Clause, ...],
    ) -> Goal:
        answer = t.Name(space.reserve("mended#"), type=joint_type(results).widened())
        values = [answer] if len(results) == 1 else parts_of(answer)
        typed = [fits(space, value, result.type) for value, result in zip(values, results, strict=True)]
        stated = [bind(clause.condition, results, values) for clause in clauses]
        return cls(inputs, premises, results, clauses, answer, space.simplify(all_of([*typed, *stated])))

    @property
    def sample(self) -> t.Expr:
        """The results as one value."""
        values = tuple(map(variable, self.results))
        return values[0] if len(values) == 1 else t.Display(TUPLE, values, type=joint_type(self.results))

    def spread(self, answer: t.Expr) -> list[t.Expr]:
        """One value for each result."""
        return [answer] if len(self.results) == 1 else parts_of(answer)


def joint_type(results: tuple[t.Binder, ...]) -> Type:
    return results[0].type if len(results) == 1 else Type(TUPLE, tuple(result.type for result in results))
