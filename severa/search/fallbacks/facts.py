"""Takes a contract apart into facts: small statements, each of which suggests a way to meet it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from severa.analysis.simplify import instantiate
from severa.analysis.terms import (
    TRUE,
    all_of,
    bind,
    binder_of,
    bound_by,
    compare,
    conjuncts,
    definition,
    element,
    for_all,
    free_names,
    implies,
    in_range,
    is_number,
    is_recursive,
    length,
    mentions,
    negated,
    number,
    reachable_routines,
    replace_terms,
    size,
    types_of,
    unique,
    uses,
    variables,
)
from severa.lang import tree as t
from severa.lang.types import BOOL, INT, NAT
from severa.lang.walk import children, map_children, split, variable, walk
from severa.search.fallbacks.folds import FoldRecogniser
from severa.search.fallbacks.workspace import PlannerWorkspace

# A call stays as it is if it and its body have this many nodes: inlining can grow a term exponentially.
_LARGEST_INLINED = 3000


@dataclass(frozen=True)
class ContractFact:
    """For all `binders`, the `claim` holds where the `premises` do."""

    claim: t.Expr
    premises: tuple[t.Expr, ...] = ()
    binders: tuple[t.Binder, ...] = ()

    @property
    def expr(self) -> t.Expr:
        """The fact as one condition."""
        return for_all(self.binders, implies(all_of(self.premises), self.claim))

    @property
    def bound_names(self) -> list[str]:
        return [binder.name for binder in self.binders]

    @property
    def is_unconditional(self) -> bool:
        return not self.premises and not self.binders

    def with_claim(self, claim: t.Expr, *more_premises: t.Expr) -> ContractFact:
        """Return a fact with another claim, under this one's binders and premises, and any more."""
        return replace(self, claim=claim, premises=tuple(conjuncts(all_of([*self.premises, *more_premises]))))


class ContractReader:
    """Unfolds contracts and splits them into facts."""

    def __init__(self, space: PlannerWorkspace) -> None:
        self.space = space
        self.folds = FoldRecogniser(space)

    def unfold(self, e: t.Expr, names: Collection[str], keep: Collection[str] | None = None) -> t.Expr:
        """Inline the functions that are applied to these variables. Calls on known values stay in the spec's words.

        With no `keep`, recursive functions are replaced by their meaning. With it they stay, and so do those it names.
        """
        program = self.space.program

        def visit(n: t.Node, names: set[str]) -> t.Node:
            inner = names | {binder.name for binder in bound_by(n)}
            n = map_children(n, lambda child: visit(child, inner))
            if not isinstance(n, t.FunctionCall) or self.space.is_library(n.name) or n.name in (keep or ()):
                return n
            body = definition(program, n.name)
            if is_recursive(program, n.name) and keep is None and (fold := self.folds.recognise(n.name)):
                body = fold.meaning
            is_constant_display = n.constant and isinstance(body, t.Display)
            if not body or not (is_constant_display or uses(n, names)):
                return n
            if size(body) + size(n) >= _LARGEST_INLINED:
                return n
            result = instantiate(program, n, body)
            return result if is_recursive(program, n.name) else visit(result, names)

        return self.space.simplify(cast(t.Expr, visit(self.space.simplify(e), set(names))))

    @cached_property
    def triggers(self) -> set[str]:
        """The functions that Dafny may need to see in order to use one of the contract's quantifiers over numbers."""
        program = self.space.program
        clauses = [*self.space.agent.requires, *self.space.agent.ensures]
        roots = [*clauses, *(program.routines[name] for name in reachable_routines(program, clauses))]
        found: set[str] = set()
        for root in roots:
            for n in walk(root):
                if isinstance(n, t.Comprehension):
                    found |= _trigger_functions(n)
        return found

    def facts(self, e: t.Expr, names: Collection[str]) -> list[ContractFact]:
        """Split a condition into facts. An `if` inside a comparison is split too, where it involves these variables.

        `a ==> b && c` gives `a ==> b` and `a ==> c`. With the variable `r`, `(if r < 0 then -r else r) <= n` gives
        `r < 0 ==> -r <= n` and `r >= 0 ==> r <= n`.
        """
        return unique(self._split(ContractFact(e), names))

    def unfolded_facts(
        self, e: t.Expr, names: Collection[str], keep: Collection[str] | None = None
    ) -> list[ContractFact]:
        """Unfold a condition, and split it."""
        return self.facts(self.unfold(e, names, keep), names)

    def _split(self, fact: ContractFact, names: Collection[str]) -> Iterator[ContractFact]:
        """Yield facts that together say what this one does, and whose claims split no further."""
        parts: list[ContractFact]
        match claim := fact.claim:
            case _ if claim == TRUE:
                parts = []
            case t.Binary("&&", left, right):
                parts = [fact.with_claim(left), fact.with_claim(right)]
            case t.Binary("==>", left, right):
                parts = [fact.with_claim(right, left)]
            case t.Binary("<==>" | "==", left, right) if left.type == BOOL:
                parts = [fact.with_claim(right, left), fact.with_claim(left, right)]
            case t.Conditional(test, then, otherwise):
                parts = [fact.with_claim(then, test), fact.with_claim(otherwise, negated(test))]
            case t.Unary("!", t.Comprehension() as quantifier):
                parts = [fact.with_claim(negated(quantifier))]
            case t.Unary("!", t.Conditional(test, then, otherwise)):
                parts = [fact.with_claim(negated(then), test), fact.with_claim(negated(otherwise), negated(test))]
            case t.Comprehension("forall", binders, _, body):
                fresh = [self.space.variable(binder.name, binder.type) for binder in binders]
                all_binders = (*fact.binders, *map(binder_of, fresh))
                parts = [ContractFact(bind(body, binders, fresh), fact.premises, all_binders)]
            case _ if (indexed := self._by_position(fact)) != fact:
                parts = [indexed]
            case t.Binary(op) if op != "||" and (fork := _first_conditional(claim, names)):
                parts = [
                    fact.with_claim(self.space.substituted(claim, fork, fork.then), fork.condition),
                    fact.with_claim(self.space.substituted(claim, fork, fork.otherwise), negated(fork.condition)),
                ]
            case _:
                yield fact
                return
        for part in parts:
            yield from self._split(part, names)

    def _by_position(self, fact: ContractFact) -> ContractFact:
        """Restate a fact about each `x in seq(n, f)` as one about each `f(i)`."""
        for membership in fact.premises:
            match membership:
                case t.Binary("in", t.Name(name) as member, t.Tabulate(count) as items) if name in fact.bound_names:
                    index = self.space.variable("i", INT)
                    item = element(items, index)
                    premise = all_of(
                        in_range(number(0), index, count) if p == membership else replace_terms(p, {member: item})
                        for p in fact.premises
                    )
                    return ContractFact(
                        self.space.substituted(fact.claim, member, item),
                        tuple(conjuncts(self.space.simplify(premise))),
                        tuple(binder_of(index) if binder.name == name else binder for binder in fact.binders),
                    )
        return fact

    def demands(self, facts: Iterable[ContractFact], target: t.Expr) -> list[ContractFact]:
        """Restate facts as demands on `target`: each way for it to make one true, where nothing else does.

        On `r`, the fact `r <= n || vip` demands `!vip ==> r <= n`. The fact `r > n ==> vip` demands the same.
        """
        found: list[ContractFact] = []
        for fact in facts:
            found += self._demands(fact, target)
            for premise in fact.premises:
                # By contraposition, the target can also make a premise false.
                if mentions(premise, target) and (not fact.binders or is_number(target.type)):
                    rest = replace(fact, premises=tuple(other for other in fact.premises if other != premise))
                    found += self._demands(rest.with_claim(negated(premise), negated(fact.claim)), target)
        return unique(found)

    def _demands(self, fact: ContractFact, target: t.Expr) -> Iterator[ContractFact]:
        """Yield a demand for each disjunct that mentions the target, under the premise that the others fail."""
        if not mentions(fact.expr, target):
            return
        for part in self._split(fact, free_names(target)):
            disjuncts = split("||", part.claim)
            if len(disjuncts) == 1:
                yield part
                continue
            for disjunct in disjuncts:
                if mentions(disjunct, target):
                    others_fail = (negated(other) for other in disjuncts if other != disjunct)
                    yield from self._demands(part.with_claim(disjunct, *others_fail), target)


def _trigger_functions(quantifier: t.Comprehension) -> set[str]:
    """Return the functions that a quantifier over numbers calls on its variables, if it has no other trigger."""
    if not any(binder.type in (INT, NAT) for binder in quantifier.binders):
        return set()
    # An index by the variable is trigger enough.
    bound = variables(quantifier.binders)
    if any(isinstance(n, t.Index) and n.index in bound for n in walk(quantifier)):
        return set()
    names = types_of(quantifier.binders)
    return {n.name for n in walk(quantifier) if isinstance(n, t.FunctionCall) and uses(n, names)}


def element_facts(facts: Iterable[ContractFact], collection: t.Expr, key: t.Name) -> list[ContractFact]:
    """Restate what the facts say of each element of a sequence or a map, as facts about the one at `key`.

    `forall x :: x in r ==> x > 0` gives `r[key] > 0`, and `r[0] == 1` gives `key == 0 ==> r[key] == 1`. For a set,
    `key` is the member itself.
    """
    found = []
    for fact in facts:
        entries = unique(n for n in walk(fact.claim) if isinstance(n, t.Index) and n.target == collection)
        if len(entries) == 1 and not fact.binders:
            claim = replace_terms(fact.claim, {entries[0]: element(collection, key)})
            found.append(fact.with_claim(claim, compare(key, "==", entries[0].index)))
        for binder in fact.binders:
            if instance := _instance_at(fact, binder, collection, key):
                found.append(instance)
                break
    return found


def _instance_at(fact: ContractFact, binder: t.Binder, collection: t.Expr, key: t.Name) -> ContractFact | None:
    """Instantiate a variable of the fact at `key`, if it ranges over the collection's positions or elements."""
    name = variable(binder)
    in_keys = [compare(name, "in", collection), compare(name, "in", t.Field(collection, "Keys"))]
    in_values = compare(name, "in", t.Field(collection, "Values"))
    membership = next((premise for premise in fact.premises if premise in in_keys), None)
    value: t.Expr
    # The variable stands for an element, or else for a key or a position.
    if in_values in fact.premises or (membership and collection.type.name == "seq"):
        value = element(collection, key)
        membership = membership or in_values
    elif membership or mentions(fact.expr, t.Index(collection, name)):
        value = key
    else:
        return None
    always_true = (membership, compare(number(0), "<=", name), compare(name, "<", length(collection)))
    return ContractFact(
        replace_terms(fact.claim, {name: value}),
        tuple(replace_terms(premise, {name: value}) for premise in fact.premises if premise not in always_true),
        tuple(other for other in fact.binders if other != binder),
    )


def _first_conditional(e: t.Node, names: Collection[str]) -> t.Conditional | None:
    """Return the first `if` whose branches involve these variables, and that is under no binder."""
    if isinstance(e, t.Conditional) and (uses(e.then, names) or uses(e.otherwise, names)):
        return e
    if bound_by(e):
        return None
    for child in children(e):
        if found := _first_conditional(child, names):
            return found
    return None
