"""Takes a contract apart into facts: small statements, each of which suggests a way to meet it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from severa.lang import tree as t
from severa.lang.program import callees
from severa.lang.types import BOOL, INT, NAT
from severa.lang.walk import children, map_children, split, variable, walk
from severa.search.fallbacks.folds import Folds
from severa.search.fallbacks.terms import (
    TRUE,
    all_of,
    binder_of,
    bound_by,
    compare,
    conjuncts,
    element,
    for_all,
    free,
    implies,
    is_number,
    length,
    mentions,
    negated,
    number,
    put,
    size,
    unique,
    uses,
    within,
)
from severa.search.fallbacks.workspace import Workspace

_LARGEST_INLINED = 3000


@dataclass(frozen=True)
class Fact:
    """For all `binders`, the `claim` holds where the `guards` do."""

    claim: t.Expr
    guards: tuple[t.Expr, ...] = ()
    binders: tuple[t.Binder, ...] = ()

    @property
    def expr(self) -> t.Expr:
        return for_all(self.binders, implies(all_of(self.guards), self.claim))

    @property
    def bound(self) -> list[str]:
        return [binder.name for binder in self.binders]

    @property
    def is_plain(self) -> bool:
        return not self.guards and not self.binders

    def given(self, claim: t.Expr, *more: t.Expr) -> Fact:
        return replace(self, claim=claim, guards=tuple(conjuncts(all_of([*self.guards, *more]))))


class Reader:
    def __init__(self, space: Workspace) -> None:
        self.space, self.folds = space, Folds(space)

    def unfold(self, e: t.Expr, names: Collection[str], keep: Collection[str] | None = None) -> t.Expr:
        """Put in the bodies of the functions that are applied to these variables.

        With no `keep`, recursive functions are replaced by their meaning. With it they stay, and so do those it names.
        """

        def visit(n: t.Node, names: set[str]) -> t.Node:
            inner = names | {binder.name for binder in bound_by(n)}
            n = map_children(n, lambda child: visit(child, inner))
            if isinstance(n, t.Call) and not self.space.is_library(n.name) and n.name not in (keep or ()):
                body = self.space.program.function(n.name).body
                if self.space.is_recursive(n.name):
                    body = fold.meaning if keep is None and (fold := self.folds.of(n.name)) else None
                small_constant = n.constant and isinstance(body, t.Display)
                if body and (small_constant or uses(n, names)) and size(body) + size(n) < _LARGEST_INLINED:
                    inlined = self.space.instantiate(n, body)
                    return inlined if self.space.is_recursive(n.name) else visit(inlined, names)
            return n

        result = visit(self.space.simplify(e), set(names))
        assert isinstance(result, t.Expr)
        return self.space.simplify(result)

    @cached_property
    def triggers(self) -> set[str]:
        """The functions that Dafny may need to see in order to use one of the contract's quantifiers over numbers."""
        program, clauses = self.space.program, [*self.space.agent.requires, *self.space.agent.ensures]
        reached = {name for e in clauses for callee in callees(e) for name in (callee, *program.reached(callee))}
        found: set[str] = set()
        for root in [*clauses, *(program.routines[name] for name in sorted(reached))]:
            for n in walk(root):
                if isinstance(n, t.Comprehension) and any(b.type in (INT, NAT) for b in n.binders):
                    names = [variable(binder) for binder in n.binders]
                    if not any(isinstance(m, t.Index) and m.index in names for m in walk(n)):
                        found |= {m.name for m in walk(n) if isinstance(m, t.Call) and uses(m, (v.name for v in names))}
        return found

    def facts(self, e: t.Expr, names: Collection[str]) -> list[Fact]:
        return unique(self._split(Fact(e), names))

    def _split(self, fact: Fact, names: Collection[str]) -> Iterator[Fact]:
        parts: list[Fact]
        match claim := fact.claim:
            case _ if claim == TRUE:
                parts = []
            case t.Binary("&&", left, right):
                parts = [fact.given(left), fact.given(right)]
            case t.Binary("==>", left, right):
                parts = [fact.given(right, left)]
            case t.Binary("<==>" | "==", left, right) if left.type == BOOL:
                parts = [fact.given(right, left), fact.given(left, right)]
            case t.Conditional(condition, then, otherwise):
                parts = [fact.given(then, condition), fact.given(otherwise, negated(condition))]
            case t.Unary("!", t.Comprehension() as quantifier):
                parts = [fact.given(negated(quantifier))]
            case t.Unary("!", t.Conditional(condition, then, otherwise)):
                parts = [fact.given(negated(then), condition), fact.given(negated(otherwise), negated(condition))]
            case t.Comprehension("forall", binders, _, body):
                fresh = [self.space.variable(binder.name, binder.type) for binder in binders]
                body = put(body, dict(zip(map(variable, binders), fresh, strict=True)))
                parts = [Fact(body, fact.guards, (*fact.binders, *map(binder_of, fresh)))]
            case _ if (indexed := self._by_position(fact)) != fact:
                parts = [indexed]
            case t.Binary(op) if op != "||" and (fork := _fork(claim, names)):
                parts = [
                    fact.given(self.space.simplify(put(claim, {fork: branch})), condition)
                    for branch, condition in ((fork.then, fork.condition), (fork.otherwise, negated(fork.condition)))
                ]
            case _:
                yield fact
                return
        for part in parts:
            yield from self._split(part, names)

    def _by_position(self, fact: Fact) -> Fact:
        """A fact about each `x in seq(n, f)` as one about each `f(i)`."""
        for guard in fact.guards:
            match guard:
                case t.Binary("in", t.Name(name) as member, t.Tabulate(size) as items) if name in fact.bound:
                    index = self.space.variable("i", INT)
                    each: dict[t.Expr, t.Expr] = {member: element(items, index)}
                    guards = all_of(within(number(0), index, size) if g == guard else put(g, each) for g in fact.guards)
                    binders = tuple(binder_of(index) if b.name == name else b for b in fact.binders)
                    simplify = self.space.simplify
                    return Fact(simplify(put(fact.claim, each)), tuple(conjuncts(simplify(guards))), binders)
        return fact

    def readings(self, facts: Iterable[Fact], target: t.Expr) -> list[Fact]:
        """The facts as demands on `target`: each way for it to make one true, where nothing else does."""
        found: list[Fact] = []
        for fact in facts:
            found += self._readings(fact, target)
            for guard in fact.guards:
                if mentions(guard, target) and (not fact.binders or is_number(target.type)):
                    others = Fact(TRUE, tuple(g for g in fact.guards if g != guard), fact.binders)
                    found += self._readings(others.given(negated(guard), negated(fact.claim)), target)
        return unique(found)

    def _readings(self, fact: Fact, target: t.Expr) -> Iterator[Fact]:
        for part in self._split(fact, free(target)) if mentions(fact.expr, target) else ():
            options = split("||", part.claim)
            if len(options) == 1:
                yield part
            for option in options if len(options) > 1 else ():
                if mentions(option, target):
                    others = (negated(other) for other in options if other != option)
                    yield from self._readings(part.given(option, *others), target)

    def of_elements(self, facts: Iterable[Fact], collection: t.Expr, key: t.Name) -> list[Fact]:
        """What the facts say of each element of a sequence or a map, as facts about the one at `key`.

        For a set, `key` is the member itself.
        """
        found = []
        for fact in facts:
            entries = unique(n for n in walk(fact.claim) if isinstance(n, t.Index) and n.target == collection)
            if len(entries) == 1 and not fact.binders:
                found.append(
                    fact.given(
                        put(fact.claim, {entries[0]: element(collection, key)}), compare(key, "==", entries[0].index)
                    )
                )
            for binder in fact.binders:
                name, guards = variable(binder), list(fact.guards)
                holders = [collection, t.Field(collection, "Keys")]
                member = next((g for g in guards if any(g == compare(name, "in", h) for h in holders)), None)
                valued = compare(name, "in", t.Field(collection, "Values"))
                if valued in guards or (member and collection.type.name == "seq"):
                    value, member = element(collection, key), member or valued
                elif member or mentions(fact.expr, t.Index(collection, name)):
                    value = key
                else:
                    continue
                obvious = (member, compare(number(0), "<=", name), compare(name, "<", length(collection)))
                kept = tuple(put(g, {name: value}) for g in guards if g not in obvious)
                found.append(Fact(put(fact.claim, {name: value}), kept, tuple(b for b in fact.binders if b != binder)))
                break
        return found


def _fork(e: t.Node, names: Collection[str]) -> t.Conditional | None:
    """The first `if` inside a comparison that involves these variables."""
    if isinstance(e, t.Conditional) and (uses(e.then, names) or uses(e.otherwise, names)):
        return e
    return None if bound_by(e) else next((found for child in children(e) if (found := _fork(child, names))), None)
