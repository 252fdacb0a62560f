"""Ways to read a model's reply as the agent's results, when their types differ.

    The reply    The result               A reading
    n: int       real                     n as real
    s: string    Low | High               [Low, High][PositionOf(s, ["Low", "High"])]
    i: int       one of the input items   items[i]
    n: int       Refund(amount, note)     Refund(n, ?), where the solver fills the hole

Each reading has a cost, which grows with each conversion, mismatched name, hole and unused part of the reply.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice, product

from severa.analysis.terms import (
    FALSE,
    TRUE,
    all_of,
    as_real,
    combine,
    compare,
    components,
    construct,
    display,
    element,
    fields_of,
    floor,
    if_then_else,
    in_range,
    is_constructor,
    joint_type,
    lambda_,
    length,
    mentions,
    number,
    seq_of,
    set_comprehension,
    tabulate,
    text,
    variables,
)
from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.types import BOOL, INT, REAL, STRING, TUPLE, Type
from severa.lang.walk import walk
from severa.search.fallbacks.facts import ContractReader
from severa.search.fallbacks.workspace import FallbackGoal

_DEEPEST = 3

# What a reading costs for each thing that is unnatural about it. A conversion costs from 1 to 4.
_HOLE_COST = 2
_OTHER_FIELD_NAME_COST = 3
_UNUSED_PART_COST = 4
_UNRELATED_LIST_COST = 6

_Source = tuple[str, t.Expr]
"""A part of the reply, with the name that it goes by, if any."""


@dataclass(frozen=True)
class ReplyReading:
    """One way to compute a value from a reply."""

    value: t.Expr
    holes: tuple[t.Name, ...] = ()
    """Parts of the value that the reply does not give."""
    advice: tuple[str, ...] = ()
    """What the model must be told for its reply to be read in this way."""
    cost: int = 0
    """How far-fetched it is."""

    def costlier(self, extra: int) -> ReplyReading:
        return replace(self, cost=self.cost + extra)


def normalised(name: str) -> str:
    """Return a name without its case and underscores, so that `orderId` matches `order_id`."""
    return name.casefold().replace("_", "")


class ReplyReader:
    """Finds the readings of a reply, for one goal."""

    def __init__(self, reader: ContractReader, goal: FallbackGoal) -> None:
        self._space = reader.space
        self._program = reader.space.program
        facts = reader.unfolded_facts(goal.contract, [goal.answer.name])
        self._drawn_from: set[t.Expr] = set()
        for fact in facts:
            for n in walk(fact.claim):
                self._drawn_from.update(_lists_drawn_from(n, goal.answer))
        inputs = self._space.input_parts(self._space.agent.params)
        self._lists = [e for e in inputs if e.type.name == "seq" and e.type != STRING]

    def readings(self, replies: Sequence[t.Binder], labels: Sequence[str]) -> list[ReplyReading]:
        """Return values for the agent's result, or for the tuple of its results, the most natural first."""
        results = self._space.agent.results
        wholes: list[_Source] = list(zip(labels, variables(replies), strict=True))
        # A reply that is a record may be used whole, or field by field.
        opened: list[_Source] = []
        for label, reply in wholes:
            opened += self._fields(reply) or [(label, reply)]
        found: list[ReplyReading] = []
        for sources in (wholes, opened):
            if len(results) > 1:
                found += self._assembled(joint_type(results), TUPLE, results, sources, depth=0)
                continue
            [result] = results
            for label, source in sources:
                # It costs to ignore the rest of the reply, and a little to go by another name.
                waste = _UNUSED_PART_COST * (len(sources) - 1)
                if normalised(label) != normalised(result.name):
                    waste += 1
                found += [reading.costlier(waste) for reading in self._converted(source, result.type, depth=0)]
            found += self._constructed(result.type, sources, depth=0)
        return sorted(found, key=lambda reading: reading.cost)

    def _fields(self, e: t.Expr, constructor: str = "") -> list[_Source]:
        """Return the parts of a tuple, of a record, or of a value that has this constructor."""
        if e.type.name == TUPLE:
            return [("", part) for part in components(e)]
        constructors = self._program.constructors(e.type)
        if len(constructors) == 1:
            [constructor] = constructors
        if constructor not in constructors:
            return []
        return [(field.name, field) for field in fields_of(e, constructors[constructor])]

    def _converted(self, source: t.Expr, type: Type, depth: int) -> Iterator[ReplyReading]:
        """Yield the ways to read one part of the reply as a value of this type."""
        wanted = type.widened()
        if source.type.widened() == wanted:
            yield ReplyReading(source)
        elif depth <= _DEEPEST:
            if scalar := self._as_scalar(source, wanted) or self._as_enumeration(source, wanted):
                yield scalar
            yield from self._looked_up(source, wanted)
            yield from self._elementwise(source, wanted, depth + 1)
            yield from self._by_constructor(source, type, depth + 1)
            yield from self._constructed(type, self._fields(source) or [("", source)], depth + 1)

    def _as_scalar(self, source: t.Expr, wanted: Type) -> ReplyReading | None:
        """Read a number as the other kind of number, or a text as a number or as yes or no."""
        given = source.type.widened()
        if given == INT and wanted == REAL:
            return ReplyReading(as_real(source), cost=1)
        if given == REAL and wanted == INT:
            return ReplyReading(floor(combine(source, "+", number(Fraction(1, 2), REAL))), cost=1)
        if given == STRING and wanted in (INT, REAL):
            value = self._space.call("FirstNumber", source)
            return ReplyReading(value if wanted == REAL else floor(value), advice=("Answer with a number.",), cost=3)
        if given == STRING and wanted == BOOL:
            return self._by_name(source, {"yes": TRUE, "no": FALSE})
        return None

    def _as_enumeration(self, source: t.Expr, wanted: Type) -> ReplyReading | None:
        """Read a text, a truth value or a number as one of some constructors, none of which has fields."""
        constructors = self._program.constructors(wanted)
        if not constructors or any(constructor.fields for constructor in constructors.values()):
            return None
        values = {name: self._program.construct(wanted, name, ()) for name in constructors}
        given = source.type.widened()
        if given == STRING:
            return self._by_name(source, values)
        if given == BOOL and len(values) == 2:
            first, second = values
            advice = f"Answer true for {first} and false for {second}."
            return ReplyReading(if_then_else(source, values[first], values[second]), advice=(advice,), cost=3)
        if given == INT:
            advice = "Answer with " + ", ".join(f"{i} for {name}" for i, name in enumerate(values)) + "."
            return ReplyReading(element(display(seq_of(wanted), *values.values()), source), advice=(advice,), cost=3)
        return None

    def _by_name(self, source: t.Expr, values: Mapping[str, t.Expr]) -> ReplyReading:
        """Read a text as the value that it names."""
        names = display(seq_of(STRING), *map(text, values))
        options = display(seq_of(next(iter(values.values())).type), *values.values())
        advice = f"Answer with one of: {', '.join(values)}."
        return ReplyReading(element(options, self._space.call("PositionOf", source, names)), advice=(advice,), cost=2)

    def _looked_up(self, source: t.Expr, wanted: Type) -> Iterator[ReplyReading]:
        """Read the reply as pointing at an element of one of the agent's lists: by a key, or by its position."""
        source_name = source.name if isinstance(source, t.Name | t.Field) else ""
        for items in self._lists:
            doubt = 0 if items in self._drawn_from else _UNRELATED_LIST_COST
            index = self._space.variable("i", INT)
            item = element(items, index)
            for label, key in self._fields(item) or [("", item)]:
                if key.type.widened() != source.type.widened() or wanted not in (item.type.widened(), INT):
                    continue
                if key.type == STRING:
                    position = self._space.call("PositionOf", source, tabulate(length(items), index, key))
                    mismatch = 2
                else:
                    matches = all_of([in_range(number(0), index, length(items)), compare(key, "==", source)])
                    position = self._space.call("FirstInRange", number(0), length(items), lambda_(index, matches))
                    mismatch = 4
                what = f"the {label} of one" if label else "one"
                yield ReplyReading(
                    position if wanted == INT else element(items, position),
                    advice=(f"Answer with {what} of `{show(items)}`.",),
                    cost=doubt if normalised(label) == normalised(source_name) else doubt + mismatch,
                )
            if source.type.widened() == INT and item.type.widened() == wanted:
                advice = f"Name an element of `{show(items)}` by its position, from 0."
                yield ReplyReading(element(items, source), advice=(advice,), cost=doubt + 1)

    def _elementwise(self, source: t.Expr, wanted: Type, depth: int) -> Iterator[ReplyReading]:
        """Read a list as a list or a set, or a set as a set, by reading each element."""
        if source.type == STRING or source.type.name not in ("seq", "set"):
            return
        if wanted.name not in (source.type.name, "set"):
            return
        index = self._space.variable("i", INT)
        member = self._space.variable("member", source.type.args[0].widened())
        for each in self._converted(element(source, index) if wanted.name == "seq" else member, wanted.args[0], depth):
            if each.holes:
                continue
            if wanted.name == "seq":
                yield replace(each, value=tabulate(length(source), index, each.value))
            else:
                yield replace(each, value=set_comprehension(member, compare(member, "in", source), each.value))

    def _by_constructor(self, source: t.Expr, type: Type, depth: int) -> Iterator[ReplyReading]:
        """Read a reply that is one of several choices: each as its namesake, or else the one that has content."""
        given = self._program.constructors(source.type)
        wanted = self._program.constructors(type)
        if len(given) < 2:
            return
        branches: dict[str, ReplyReading] = {}
        for name in (name for name in given if name in wanted):
            for reading in self._assembled(type, name, wanted[name].fields, self._fields(source, name), depth):
                branches[name] = reading
        if len(branches) == len(given):
            # Build `if source.A? then ... else if source.B? then ... else ...`, from the last branch outwards.
            *tested, (_, whole) = branches.items()
            for name, branch in reversed(tested):
                whole = ReplyReading(
                    if_then_else(is_constructor(source, name), branch.value, whole.value),
                    branch.holes + whole.holes,
                    branch.advice + whole.advice,
                    branch.cost + whole.cost,
                )
            yield whole
            return
        contents = [part for name in given for _, part in self._fields(source, name)]
        if len(contents) == 1:
            yield from (reading.costlier(2) for reading in self._converted(contents[0], type, depth))

    def _constructed(self, type: Type, sources: list[_Source], depth: int) -> Iterator[ReplyReading]:
        """Yield a reading for each constructor of the type that can take some of the sources as its fields."""
        if type.name == TUPLE:
            yield from self._assembled(type, TUPLE, [t.Binder("part", part) for part in type.args], sources, depth)
        for name, constructor in self._program.constructors(type).items():
            if constructor.fields:
                yield from (r.costlier(1) for r in self._assembled(type, name, constructor.fields, sources, depth))

    def _assembled(
        self, type: Type, constructor: str, fields: Sequence[t.Binder], sources: list[_Source], depth: int
    ) -> Iterator[ReplyReading]:
        """Yield at most one reading, which gives each source to the field that suits it best, by name and by type."""
        offers = []
        for (place, field), (origin, (label, source)) in product(enumerate(fields), enumerate(sources)):
            mismatch = 0 if normalised(label) == normalised(field.name) else _OTHER_FIELD_NAME_COST
            for reading in islice(self._converted(source, field.type, depth + 1), 4):
                offers.append((reading.cost + mismatch, place, origin, reading))
        # A greedy matching, cheapest offer first. A field that gets no source is a hole.
        chosen: dict[int, ReplyReading] = {}
        used: set[int] = set()
        for _, place, origin, reading in sorted(offers, key=lambda offer: offer[:3]):
            if place not in chosen and origin not in used:
                chosen[place] = reading
                used.add(origin)
        if sources and not chosen:
            return
        holes = {i: self._space.variable(f.name, f.type.widened()) for i, f in enumerate(fields) if i not in chosen}
        args = tuple(holes[i] if i in holes else chosen[i].value for i in range(len(fields)))
        cost = sum(reading.cost for reading in chosen.values())
        cost += _HOLE_COST * len(holes) + _UNUSED_PART_COST * (len(sources) - len(used))
        yield ReplyReading(
            construct(self._program, type, constructor, args),
            holes=(*holes.values(), *(hole for reading in chosen.values() for hole in reading.holes)),
            advice=tuple(line for reading in chosen.values() for line in reading.advice),
            cost=cost,
        )


def _lists_drawn_from(n: t.Node, answer: t.Name) -> Iterator[t.Expr]:
    """Yield the lists from which this part of a clause takes the result, or in which the result is a position."""
    match n:
        case t.Binary("in", _, items) | t.Unary("multiset", items):
            yield items
        case t.Binary("==", left, right):
            yield from (side.target for side in (left, right) if isinstance(side, t.Index))
        case t.Index(items, index) if mentions(index, answer):
            yield items
