"""Proposes terms for a contract, by the type of the unknown. Nothing here is trusted: tests weed and Dafny decides."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from severa.lang import tree as t
from severa.lang.types import BOOL, CHAR, STRING, TUPLE
from severa.lang.walk import walk
from severa.models.prompting.turns import APOLOGY
from severa.search.fallbacks.choices import choice_options, is_chosen
from severa.search.fallbacks.defined import fits, self_testing
from severa.search.fallbacks.facts import Fact, Reader
from severa.search.fallbacks.goal import Goal
from severa.search.fallbacks.keyed import bag_option, map_options, set_options
from severa.search.fallbacks.layouts import every_value, spelled_out
from severa.search.fallbacks.linear import isolate, project
from severa.search.fallbacks.needs import Need
from severa.search.fallbacks.numbers import number_options
from severa.search.fallbacks.pool import Pool
from severa.search.fallbacks.pruning import pruned
from severa.search.fallbacks.sequences import Sequences
from severa.search.fallbacks.terms import (
    FALSE,
    all_of,
    choice,
    conjuncts,
    free,
    is_number,
    let,
    mentions,
    parts_of,
    put,
    size,
    unique,
    uses,
)

_DEEPEST = 4
_COMBINATIONS = 24
_LAYOUTS = 8
_LARGEST = 1500
_MOST = 120


class Solver:
    def __init__(self, reader: Reader, goal: Goal, keep_time: Callable[[], None]) -> None:
        self.keep_time = keep_time
        self.reader, self.space, self.goal = reader, reader.space, goal
        self.pool = Pool(self.space, goal)

    def repairs(self, cautious: bool) -> list[t.Expr]:
        """Terms over the inputs and the sample."""
        goal = self.goal
        need = Need(self.reader, goal.answer, goal.sample, goal.contract, cautious=cautious)
        cleaned = self.pool.applications(goal.answer.type, [goal.sample, *self.pool.given])
        seeds = [goal.sample, *islice((e for e in cleaned if mentions(e, goal.sample)), 3)]
        found = (e for seed in seeds for e in [*self.options(replace(need, seed=seed)), seed])
        return [e for e in self._usable(found) if uses(e, free(goal.sample))]

    def resorts(self) -> list[t.Expr]:
        """Terms over the inputs alone, the plainest first."""
        goal, type = self.goal, self.goal.answer.type
        need = Need(self.reader, goal.answer, self.space.default(type), goal.contract)
        plain = [] if self.space.program.constructors(type) else [need.seed]
        found = self._usable([*plain, *self.options(need)])
        return sorted(self._with_apology(found), key=self._searches_blindly)

    def _with_apology(self, terms: list[t.Expr]) -> list[t.Expr]:
        """In a conversation, words are a better way out than a tool call with made-up arguments."""
        program, type = self.space.program, self.goal.answer.type
        speech = program.constructors(type).get("Say")
        if speech is None or [field.type for field in speech.fields] != [STRING]:
            return terms
        bare = [e for e in terms if isinstance(e, t.Construct) and not e.args]
        return unique([*bare, program.construct(type, "Say", (t.Literal("string", APOLOGY, type=STRING),)), *terms])

    def _searches_blindly(self, e: t.Expr) -> bool:
        """Whether it searches by arithmetic alone. With no trigger, Dafny seldom sees that it finds something."""
        searches = (n for n in walk(e) if isinstance(n, t.Call) and self.space.is_call(n, "FirstInRange"))
        return any(
            not any(isinstance(m, t.Index | t.Call | t.Comprehension) for m in walk(n.args[2])) for n in searches
        )

    def guesses(self) -> list[t.Expr]:
        """More terms over the inputs, which no clause has suggested."""
        return self._usable(self.pool.compounds(self.goal.answer.type))

    def _usable(self, terms: Iterable[t.Expr]) -> list[t.Expr]:
        found = []
        for e in islice((e for e in unique(terms) if size(e) <= _LARGEST), _MOST):
            self.keep_time()
            found.append(pruned(self.space, self_testing(self.space, e), self.goal.premises))
        return [e for e in unique(found) if self.space.can_run(e)]

    def options(self, need: Need) -> list[t.Expr]:
        """Values for the need, the likeliest first. There is always one."""
        self.keep_time()
        if (
            need.depth
            and self.space.program.is_recursive(need.target.type)
            and need.target.type.name in self.space.program.datatypes
        ):
            return self._leaves(need)
        if need.depth > _DEEPEST or (not need.demands and not self.space.program.constructors(need.target.type)):
            return [need.seed]
        if need.cautious and need.target.type != CHAR and is_chosen(need):
            return unique([*choice_options(need), need.seed])
        found = list(choice_options(need))
        if not (found and need.target.type == STRING and free(need.seed)):
            found += self._by_type(need)
        if need.demands and not need.cautious:
            others = self.pool.of(need.target.type)
            if free(need.seed):
                found += [need.first_fitting([found[0], e]) for e in others[:4] if need.depth and found]
            else:
                lists = others[:4] if need.target.type.name in ("seq", "set", "map") else []
                found += others
                found += [e for seed in lists if free(seed) for e in self._by_type(replace(need, seed=seed))]
                found += self.pool.compounds(need.target.type)[:8] if need.depth else []
        return unique(e for e in found if not uses(e, [need.target.name, *need.later])) or [need.seed]

    def _leaves(self, need: Need) -> list[t.Expr]:
        """A tree inside a larger value is kept whole, or replaced by a leaf."""
        program, type = self.space.program, need.target.type
        constructors = sorted(program.constructors(type).values(), key=lambda c: len(c.fields))
        flat = (c for c in constructors if not any(program.contains(f.type, type.name) for f in c.fields))
        leaves = [e for c in flat for e in self._built(need, c.name, None)[:2]]
        if not need.statements or not leaves:
            return [need.seed]
        return [need.first_fitting([need.seed, *leaves])] if free(need.seed) else leaves

    def _by_type(self, need: Need) -> Iterator[t.Expr]:
        type = need.target.type
        if layout := spelled_out(need):
            whole, seeds = layout
            contract = self.space.simplify(put(need.contract, {need.target: whole}))
            yield from self.filled(replace(need, contract=contract), whole, seeds)[:_LAYOUTS]
        if is_number(type):
            yield from number_options(need)
        elif type.name == "seq":
            yield from Sequences(need, self.options).options()
        elif type.name == "set":
            yield from set_options(need, self.options)
        elif type.name == "multiset":
            yield bag_option(need)
        elif type.name == "map":
            yield from map_options(need, self.options)
        else:
            if type != CHAR and (equations := list(need.equations())):
                yield need.after(equations)
            if type.name == TUPLE or self.space.program.constructors(type):
                yield from self._data(need)
            else:
                yield need.first_fitting(
                    [need.seed, *self._lookalikes(need), *([] if need.cautious else self.pool.of(type)[:12])]
                )

    def _lookalikes(self, need: Need) -> list[t.Expr]:
        if need.target.type != CHAR or not free(need.seed):
            return []
        gaps = (self.space.call("Respaced", need.seed, t.Literal("char", gap, type=CHAR)) for gap in " -_")
        return [self.space.call("Recased", need.seed), *gaps]

    def _data(self, need: Need) -> Iterator[t.Expr]:
        type, seed = need.target.type, need.seed
        constructors = self.space.program.constructors(type)
        if len(constructors) <= 1:
            yield from self._built(need, next(iter(constructors), TUPLE), seed)
            return
        # A constructor with no fields does nothing that could be wrong, and the last is usually the way out.
        order = sorted(constructors, key=lambda name: not constructors[name].fields)[::-1]
        nested = need.depth > 0
        fresh = [self._built(need, name, None) for name in order] if nested or not free(seed) else []
        mended = {name: self._built(replace(need, cautious=True), name, seed) for name in order if free(seed)}
        tests = {name: t.Field(seed, f"{name}?", type=BOOL) for name in order}
        kept = seed
        for name, options in mended.items():
            kept = choice(tests[name], options[0], kept) if options and constructors[name].fields else kept
        if nested:
            yield need.first_fitting([kept, *(options[0] for options in fresh if options)]) if need.demands else kept
        else:
            yield from [kept] if mended else []
        for name, options in mended.items():
            yield from (choice(tests[name], e, seed) for e in options if constructors[name].fields)
        yield from (options[0] for options in fresh if options)
        yield from chain.from_iterable(fresh)

    def _built(self, need: Need, name: str, seed: t.Expr | None) -> list[t.Expr]:
        """Values of one constructor, with fields that stay close to the seed's."""
        space, type = self.space, need.target.type
        if name == TUPLE:
            fields = tuple(t.Binder("part", part) for part in type.args)
            seeds = parts_of(need.seed)
        else:
            fields = space.program.constructors(type)[name].fields
            seeds = [
                space.simplify(t.Field(seed, f.name, type=f.type)) if seed else space.default(f.type) for f in fields
            ]
        holes = tuple(space.variable(field.name, field.type.widened()) for field in fields)
        whole = t.Display(TUPLE, holes, type=type) if name == TUPLE else space.program.construct(type, name, holes)
        names = [hole.name for hole in holes]
        stated = space.simplify(put(need.contract, {need.target: whole}))
        if self.reader.unfold(stated, names) == FALSE:
            return []
        typed = [fits(space, hole, field.type) for hole, field in zip(holes, fields, strict=True)]
        own = replace(need, contract=all_of([*typed, stated]))
        found = self.filled(own, whole, dict(zip(holes, seeds, strict=True)))
        if len(holes) > 1 and not free(need.seed) and (values := every_value(own, whole, holes)):
            found.insert(1, need.first_fitting(values))
        return found

    def filled(self, need: Need, whole: t.Expr, seeds: dict[t.Name, t.Expr]) -> list[t.Expr]:
        """`whole` with a value for each of its holes. Each is chosen in turn, knowing those before it."""
        found = [self._in_order(need, whole, order, seeds) for order in _orders(need, list(seeds))]
        turns = (e for rank in range(_COMBINATIONS) for options in found for e in options[rank : rank + 1])
        return unique(turns)[: 2 * _COMBINATIONS]

    def _in_order(
        self, need: Need, whole: t.Expr, order: Sequence[t.Name], seeds: dict[t.Name, t.Expr]
    ) -> list[t.Expr]:
        options: dict[t.Name, list[t.Expr]] = {}
        contract = need.contract
        for position, hole in reversed(list(enumerate(order))):
            later = (*need.later, *(other.name for other in order[position + 1 :]))
            own = Need(self.reader, hole, seeds[hole], contract, later, need.cautious, need.depth + 1)
            options[hole] = self.options(own)
            contract = all_of([contract, *_consequences(own)])
        found = []
        for ranks in islice(_by_sum([len(options[hole]) for hole in order]), _COMBINATIONS):
            value = whole
            for hole, rank in reversed(list(zip(order, ranks, strict=True))):
                value = let(hole, options[hole][rank], value)
            found.append(value)
        return found


def _orders(need: Need, holes: list[t.Name]) -> list[tuple[t.Name, ...]]:
    """The orders in which to choose values. A hole that a clause defines by the others comes after them."""
    stated = conjuncts(need.contract)
    facts = replace(need, later=tuple(hole.name for hole in holes)).facts
    if not any(sum(mentions(fact.expr, hole) for hole in holes) > 1 for fact in facts):
        return [tuple(holes)]
    equations = (
        e for e in [*stated, *(f.claim for f in facts if not f.binders)] if isinstance(e, t.Binary) and e.op == "=="
    )
    sides = [(a, b) for e in equations for a, b in ((e.left, e.right), (e.right, e.left))]
    derived = [
        h
        for h in holes
        if any(a == h and b not in holes and any(mentions(b, other) for other in holes) for a, b in sides)
    ]
    others = [hole for hole in holes if hole not in derived]
    rotated = ([*(other for other in others if other != hole), hole] for hole in others[:4])
    return unique((*order, *derived) for order in (others, others[::-1], *rotated))


def _consequences(need: Need) -> Iterator[t.Expr]:
    """What earlier unknowns must meet for this one to have a value."""
    facts = [fact for fact in need.demands if not fact.binders and not mentions(all_of(fact.guards), need.target)]
    for fact in facts:
        if isinstance(claim := fact.claim, t.Binary) and claim.op == "==" and fact.is_plain:
            bound = isolate(claim, need.target)
            value = bound.value if bound else claim.right if claim.left == need.target else None
            if value and not mentions(value, need.target):
                yield from (
                    need.space.simplify(put(f.expr, {need.target: value}))
                    for f in need.facts
                    if mentions(f.expr, need.target)
                )
                return
    for guards in unique(fact.guards for fact in facts) if is_number(need.target.type) else ():
        claims = [fact.claim for fact in facts if fact.guards in ((), guards)]
        yield from (Fact(claim, guards).expr for claim in islice(project(claims, need.target), 12))


def _by_sum(sizes: list[int]) -> Iterator[tuple[int, ...]]:
    """Every choice of one position below each size, those with the least total first."""

    def adding_to(total: int, rest: list[int]) -> Iterator[tuple[int, ...]]:
        if not rest:
            yield from [()] if total == 0 else []
        for first in range(min(total + 1, rest[0])) if rest else ():
            yield from ((first, *others) for others in adding_to(total - first, rest[1:]))

    return chain.from_iterable(adding_to(total, sizes) for total in range(sum(sizes) - len(sizes) + 1))
