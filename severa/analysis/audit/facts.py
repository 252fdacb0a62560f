"""The trusted list, taken apart into single claims."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from severa.analysis.audit.terms import conditions, implication, quantified, retyped, types_of, unfolded, with_routines
from severa.lang import tree as t
from severa.lang.bounds import stocks
from severa.lang.program import Program
from severa.lang.source import Span
from severa.lang.types import INT, Type
from severa.lang.walk import substitute, variable
from severa.proof.admission import is_trusted


@dataclass(frozen=True, eq=False)
class Fact:
    """That for all values of `binders` which meet the `premises`, the `claim` holds."""

    owner: t.Routine
    span: Span
    binders: tuple[t.Binder, ...]
    premises: tuple[t.Expr, ...]
    claim: t.Expr
    """Of an extern, it may also name the results."""

    @property
    def types(self) -> dict[str, Type]:
        return types_of(self.binders)

    @property
    def is_about_method(self) -> bool:
        return isinstance(self.owner, t.Method) and not self.owner.ghost

    @property
    def instance(self) -> t.Expr:
        """Over the `binders` alone: a function's result is its call, and a lemma's is some value that exists."""
        body, owner = implication(self.premises, self.claim), self.owner
        if not isinstance(owner, t.Function):
            return quantified("exists", owner.results, body)
        args, instance = tuple(map(variable, owner.params)), (INT,) * len(owner.type_params)
        call = t.Call(owner.name, args, instance=instance, type=owner.results[0].type)
        return substitute(body, {owner.results[0].name: call})

    @property
    def formula(self) -> t.Expr:
        return quantified("forall", self.binders, self.instance)


def trusted(program: Program) -> list[t.Routine]:
    """A generic one is taken at `int`: what is false there is false."""
    found = filter(is_trusted, program.routines.values())
    return [retyped(r, {param.name: INT for param in r.type_params}) for r in found]


def facts_of(program: Program, owner: t.Routine) -> list[Fact]:
    whole = Fact(owner, owner.span, owner.params, tuple(conditions(owner.requires)), t.Literal("bool", True))
    return [part for c in owner.ensures for part in _parts(program, replace(whole, span=c.span, claim=c.condition))]


def _parts(program: Program, fact: Fact) -> Iterator[Fact]:
    """Conjuncts stand alone, so that one which cannot be run hides no other. A `forall` gives more values to draw."""
    match fact.claim:
        case t.Binary("&&", left, right):
            parts = [replace(fact, claim=left), replace(fact, claim=right)]
        case t.Binary("==>", left, right):
            parts = [replace(fact, premises=(*fact.premises, left), claim=right)]
        case t.Comprehension("forall", binders, _, body) as claim if stocks(program, claim) is None:
            parts = [replace(fact, binders=(*fact.binders, *binders), claim=body)]
        case t.Call() if not isinstance(body := unfolded(program, fact.claim), t.Call):
            parts = [replace(fact, claim=body)]
        case _:
            yield fact
            return
    for part in parts:
        yield from _parts(program, part)


def without_promises(program: Program, doubted: Collection[str]) -> Program:
    """A copy in which nothing is assumed of these externs and axioms."""
    return with_routines(program, (replace(program.routines[name], ensures=()) for name in doubted))
