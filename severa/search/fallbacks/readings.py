"""Ways to read a model's reply as the agent's results, when their types differ."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.types import BOOL, INT, REAL, STRING, TUPLE, Type
from severa.lang.walk import variable, walk
from severa.search.fallbacks.facts import Reader
from severa.search.fallbacks.goal import Goal
from severa.search.fallbacks.pool import parts
from severa.search.fallbacks.terms import (
    FALSE,
    TRUE,
    all_of,
    as_real,
    choice,
    combine,
    compare,
    element,
    lambda_,
    length,
    listed,
    members,
    mentions,
    number,
    parts_of,
    seq_of,
    tabulate,
    text,
    within,
)

_DEEPEST = 3


@dataclass(frozen=True)
class Reading:
    value: t.Expr
    holes: tuple[t.Name, ...] = ()
    """Parts of the value that the reply does not give."""
    advice: tuple[str, ...] = ()
    """What the model must be told for its reply to be read in this way."""
    cost: int = 0
    """How far-fetched it is."""


def spelling(name: str) -> str:
    return name.casefold().replace("_", "")


class Readings:
    def __init__(self, reader: Reader, goal: Goal) -> None:
        self.space = space = reader.space
        unknown = [goal.answer.name]
        claims = [fact.claim for fact in reader.facts(reader.unfold(goal.contract, unknown), unknown)]
        self.drawn_from = {source for claim in claims for n in walk(claim) for source in _sources(n, goal.answer)}
        given = (part for param in space.agent.params for part in parts(space, variable(param)))
        self.lists = [e for e in given if e.type.name == "seq" and e.type != STRING]

    def of(self, replies: Sequence[t.Binder], labels: Sequence[str]) -> list[Reading]:
        """Values for the agent's result, or for the tuple of its results, the most natural first."""
        results = self.space.agent.results
        sources: list[tuple[str, t.Expr]] = list(zip(labels, map(variable, replies), strict=True))
        opened = [pair for name, source in sources for pair in self._fields(source) or [(name, source)]]
        found: list[Reading] = []
        for given in (sources, opened):
            if len(results) > 1:
                found += self._assembled(Type(TUPLE, tuple(r.type for r in results)), TUPLE, results, given, 0)
                continue
            for name, source in given:
                waste = 4 * (len(given) - 1) + (spelling(name) != spelling(results[0].name))
                found += [replace(r, cost=r.cost + waste) for r in self._converted(source, results[0].type, 0)]
            found += self._constructed(results[0].type, given, 0)
        return sorted(found, key=lambda reading: reading.cost)

    def _fields(self, e: t.Expr, constructor: str = "") -> list[tuple[str, t.Expr]]:
        if e.type.name == TUPLE:
            return [("", part) for part in parts_of(e)]
        constructors = self.space.program.constructors(e.type)
        chosen = constructors.get(constructor) or (
            next(iter(constructors.values())) if len(constructors) == 1 else None
        )
        return [(f.name, t.Field(e, f.name, type=f.type)) for f in chosen.fields] if chosen else []

    def _converted(self, source: t.Expr, type: Type, depth: int) -> Iterator[Reading]:
        have, want = source.type.widened(), type.widened()
        if have == want:
            yield Reading(source)
        elif depth <= _DEEPEST:
            yield from self._scalar(source, want)
            yield from self._looked_up(source, want)
            yield from self._collected(source, want, depth + 1)
            yield from self._by_constructor(source, type, depth + 1)
            yield from self._constructed(type, self._fields(source) or [("", source)], depth + 1)

    def _scalar(self, source: t.Expr, type: Type) -> Iterator[Reading]:
        have = source.type.widened()
        if (have, type) == (INT, REAL):
            yield Reading(as_real(source), cost=1)
        elif (have, type) == (REAL, INT):
            yield Reading(t.Field(combine(source, "+", number(Fraction(1, 2), REAL)), "Floor", type=INT), cost=1)
        elif have == STRING and type in (INT, REAL):
            value = self.space.call("FirstNumber", source)
            yield Reading(
                value if type == REAL else t.Field(value, "Floor", type=INT), (), ("Answer with a number.",), 3
            )
        elif have == STRING and type == BOOL:
            yield self._named(source, {"yes": TRUE, "no": FALSE})
        elif constructors := self.space.program.constructors(type):
            plain = {n: self.space.program.construct(type, n, ()) for n, c in constructors.items() if not c.fields}
            if have == STRING and len(plain) == len(constructors):
                yield self._named(source, plain)
            elif have == BOOL and len(plain) == len(constructors) == 2:
                (first, yes), (second, no) = plain.items()
                yield Reading(choice(source, yes, no), (), (f"Answer true for {first} and false for {second}.",), 3)
            elif have == INT and len(plain) == len(constructors):
                advice = "Answer with " + ", ".join(f"{at} for {name}" for at, name in enumerate(plain)) + "."
                yield Reading(element(listed(seq_of(type), *plain.values()), source), (), (advice,), 3)

    def _named(self, source: t.Expr, values: Mapping[str, t.Expr]) -> Reading:
        names = listed(seq_of(STRING), *map(text, values))
        options = listed(seq_of(next(iter(values.values())).type), *values.values())
        advice = f"Answer with one of: {', '.join(values)}."
        return Reading(element(options, self.space.call("PositionOf", source, names)), (), (advice,), 2)

    def _looked_up(self, source: t.Expr, type: Type) -> Iterator[Reading]:
        """The reply points at an element of one of the agent's lists."""
        for items in self.lists:
            doubt = 0 if items in self.drawn_from else 6
            index, name = self.space.variable("i", INT), show(items)
            item = element(items, index)
            keys = [
                (key, part)
                for key, part in self._fields(item) or [("", item)]
                if part.type.widened() == source.type.widened()
            ]
            own_name = source.name if isinstance(source, t.Name | t.Field) else ""
            for key, part in keys if type in (item.type.widened(), INT) else ():
                matches = spelling(key) == spelling(own_name)
                if part.type == STRING:
                    at = self.space.call("PositionOf", source, tabulate(length(items), index, part))
                else:
                    fits = all_of([within(number(0), index, length(items)), compare(part, "==", source)])
                    at = self.space.call("FirstInRange", number(0), length(items), lambda_(index, fits))
                advice = f"Answer with {f'the {key} of ' * bool(key)}one of `{name}`."
                cost = doubt + (0 if matches else 2 if part.type == STRING else 4)
                yield Reading(at if type == INT else element(items, at), (), (advice,), cost)
            if source.type.widened() == INT and item.type.widened() == type:
                yield Reading(
                    element(items, source), (), (f"Name an element of `{name}` by its position, from 0.",), doubt + 1
                )

    def _collected(self, source: t.Expr, type: Type, depth: int) -> Iterator[Reading]:
        if (
            source.type.name not in ("seq", "set")
            or source.type == STRING
            or type.name not in (source.type.name, "set")
        ):
            return
        index, member = self.space.variable("i", INT), self.space.variable("member", source.type.args[0].widened())
        for each in self._converted(element(source, index) if type.name == "seq" else member, type.args[0], depth):
            if not each.holes and type.name == "seq":
                yield replace(each, value=tabulate(length(source), index, each.value))
            elif not each.holes:
                yield replace(each, value=members(member, compare(member, "in", source), each.value))

    def _by_constructor(self, source: t.Expr, type: Type, depth: int) -> Iterator[Reading]:
        """A reply that is one of several choices: each is read as its namesake, or else the one with content is."""
        given, wanted = (self.space.program.constructors(of) for of in (source.type, type))
        if len(given) < 2:
            return
        branches = {
            name: min(
                self._assembled(type, name, wanted[name].fields, self._fields(source, name), depth),
                key=lambda r: r.cost,
                default=None,
            )
            for name in given
            if name in wanted
        }
        if len(branches) == len(given) and len(found := {n: r for n, r in branches.items() if r}) == len(given):
            *tested, (_, whole) = found.items()
            for name, branch in reversed(tested):
                value = choice(t.Field(source, f"{name}?", type=BOOL), branch.value, whole.value)
                whole = Reading(
                    value, branch.holes + whole.holes, branch.advice + whole.advice, branch.cost + whole.cost
                )
            yield whole
        elif len(content := [pair for name in given for pair in self._fields(source, name)]) == 1:
            yield from (replace(r, cost=r.cost + 2) for r in self._converted(content[0][1], type, depth))

    def _constructed(self, type: Type, sources: list[tuple[str, t.Expr]], depth: int) -> Iterator[Reading]:
        if type.name == TUPLE:
            yield from self._assembled(type, TUPLE, [t.Binder("part", part) for part in type.args], sources, depth)
        for name, constructor in self.space.program.constructors(type).items():
            if constructor.fields:
                yield from (
                    replace(r, cost=r.cost + 1) for r in self._assembled(type, name, constructor.fields, sources, depth)
                )

    def _assembled(
        self, type: Type, name: str, fields: Sequence[t.Binder], sources: list[tuple[str, t.Expr]], depth: int
    ) -> Iterator[Reading]:
        """Give each source to the field that suits it best, by name and then by type."""
        offers = [
            (reading.cost + 3 * (spelling(label) != spelling(field.name)), place, at, reading)
            for place, field in enumerate(fields)
            for at, (label, source) in enumerate(sources)
            for reading in islice(self._converted(source, field.type, depth + 1), 4)
        ]
        chosen: dict[int, Reading] = {}
        used: set[int] = set()
        for _, place, at, reading in sorted(offers, key=lambda offer: offer[:3]):
            if place not in chosen and at not in used:
                chosen[place] = reading
                used.add(at)
        if sources and not chosen:
            return
        holes = {i: self.space.variable(f.name, f.type.widened()) for i, f in enumerate(fields) if i not in chosen}
        args = tuple(holes[i] if i in holes else chosen[i].value for i in range(len(fields)))
        yield Reading(
            t.Display(TUPLE, args, type=type) if name == TUPLE else self.space.program.construct(type, name, args),
            (*holes.values(), *(hole for reading in chosen.values() for hole in reading.holes)),
            tuple(line for reading in chosen.values() for line in reading.advice),
            sum(reading.cost for reading in chosen.values()) + 2 * len(holes) + 4 * (len(sources) - len(used)),
        )


def _sources(n: t.Node, answer: t.Name) -> Iterator[t.Expr]:
    """The lists from which this part of a clause takes the result, or in which the result is a position."""
    match n:
        case t.Binary("in", _, items) | t.Unary("multiset", items):
            yield items
        case t.Binary("==", left, right):
            yield from (side.target for side in (left, right) if isinstance(side, t.Index))
        case t.Index(items, index) if mentions(index, answer):
            yield items
