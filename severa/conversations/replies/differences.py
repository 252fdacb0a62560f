"""An abstract domain for how a value may differ between two histories.

A recursive function cannot be unfolded, so its result is summed up as a `Difference`. `Differences.of` goes from a pair
of terms to one, and `Differences.instance` back to a pair of fresh terms of which nothing else is known.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from typing import Any

from severa.conversations.replies.terms import FALSE, TRUE, Pair, Tag, Term, Terms
from severa.lang.program import Program
from severa.lang.types import BOOL, COLLECTIONS, NAT, STRING, TUPLE, Type

NUMBERS = ("int", "nat", "real")
HISTORY = "history"
"""The `op` of one side of a slice of the history. Its arguments are the events, and whether it is the baseline."""

_DEEPEST = 5
_MOST_WAYS = 8
_ENTRY = "map entry"
"""The name of a type for what a map has at some key: an option of its one argument."""
_PRESENT, _ABSENT = (Tag(name, ("present", "absent")) for name in ("present", "absent"))

Sketch = Term | frozenset[Any] | tuple[Tag, tuple["Sketch", ...]] | None
"""What is known of one side: a constant, the values that a reply may give it, its constructor, or nothing."""


class Plain(Enum):
    SAME = auto()
    MORE = auto()
    """A number whose actual value is at least its baseline."""
    LESS = auto()
    HISTORY = auto()


@dataclass(frozen=True)
class Unrelated:
    actual: Sketch = None
    baseline: Sketch = None


@dataclass(frozen=True)
class Record:
    """Both sides have this constructor."""

    tag: Tag
    fields: tuple[Difference, ...]


@dataclass(frozen=True)
class Contents:
    """Of a collection: how it differs at any one member or key, and in its size."""

    members: Difference
    size: Difference


Way = Plain | Unrelated | Record | Contents
Difference = tuple[Way, ...]
"""The ways in which the sides may be related. It is no set, since its order must not depend on hashing."""
SAME: Difference = (Plain.SAME,)


@dataclass(frozen=True)
class _Collection:
    """The `op` of one side of a collection that is known only by its `Contents`."""

    contents: Contents
    type: Type
    side: int


def joined(*differences: Difference) -> Difference:
    return tuple(dict.fromkeys(way for difference in differences for way in difference))


def widened(difference: Difference) -> Difference:
    """A coarser difference, of which there are only finitely many for a type."""
    if Unrelated() in difference or sum(isinstance(way, Unrelated) for way in difference) > _MOST_WAYS:
        return (Unrelated(),)
    ways: list[Way] = [way for way in difference if isinstance(way, Plain | Unrelated)]
    records = [way for way in difference if isinstance(way, Record)]
    for tag in dict.fromkeys(record.tag for record in records):
        columns = zip(*(record.fields for record in records if record.tag == tag), strict=True)
        ways.append(Record(tag, tuple(widened(joined(*column)) for column in columns)))
    if contents := [way for way in difference if isinstance(way, Contents)]:
        members, size = joined(*(way.members for way in contents)), joined(*(way.size for way in contents))
        ways.append(Contents(widened(members), widened(size)))
    return tuple(ways)


class Differences:
    """Also reads collections, whose `op` is an operator and their kind, such as `("+", "set")`."""

    def __init__(self, program: Program, terms: Terms) -> None:
        self._program, self._terms = program, terms

    def constructors(self, type: Type) -> dict[Tag, list[Type]]:
        """The types of each constructor's fields; none for a type that is no datatype or tuple."""
        if type.name == TUPLE:
            return {Tag(TUPLE, (TUPLE,)): list(type.args)}
        if type.name == _ENTRY:
            return {_PRESENT: list(type.args), _ABSENT: []}
        found = self._program.constructors(type)
        return {Tag(name, tuple(found)): [field.type for field in c.fields] for name, c in found.items()}

    # From terms

    def of(self, pair: Pair, type: Type, depth: int = 0) -> Difference:
        return joined(*(tuple(self._ways(case, type, depth)) for case in self._terms.cases(pair)))

    def _ways(self, pair: Pair, type: Type, depth: int) -> Iterator[Way]:
        constructors = self.constructors(type)
        tags = [side.op for side in pair] if len(constructors) != 1 else [*constructors] * 2
        if not pair.differs:
            yield Plain.SAME
        elif depth > _DEEPEST:
            yield Unrelated()
        elif is_history(pair):
            yield Plain.HISTORY
        elif any(side.is_from_reply for side in pair):
            yield Unrelated(*map(_sketch, pair))
        elif isinstance(tag := tags[0], Tag) and tag == tags[1] and tag in constructors:
            fields = (
                self.of(Pair(*(self._terms.part(side, tag, i, is_natural=of == NAT) for side in pair)), of, depth + 1)
                for i, of in enumerate(constructors[tag])
            )
            record = Record(tag, tuple(fields))
            yield Plain.SAME if all(field == SAME for field in record.fields) else record
        elif type.name in COLLECTIONS and type != STRING:
            key = self._terms.make(("any member", depth))
            member = self._entry if type.name == "map" else self.has
            members = self.of(Pair(*(member(side, key) for side in pair)), _member_type(type), depth + 1)
            yield Contents(members, self.of(self.size(pair, type), NAT, depth + 1))
        elif type.name in NUMBERS:
            yield order(pair) or Unrelated()
        else:
            yield Unrelated(*map(_sketch, pair))

    # To terms

    def instance(self, difference: Difference, type: Type, source: Term) -> Pair:
        """Terms that differ in just that way. They are the same terms whenever `source` is."""
        make = self._terms.make
        *others, found = [self._instance(way, type, make(("way", i), source)) for i, way in enumerate(difference)]
        for i, other in enumerate(others):
            condition = make(("is way", i), source)
            found = Pair(*(self._terms.choice(condition, *sides) for sides in zip(other, found, strict=True)))
        return found

    def _instance(self, way: Way, type: Type, source: Term) -> Pair:
        make = self._terms.make
        base = make("value", source, is_natural=type == NAT)
        match way:
            case Plain.SAME:
                return Pair(base, base)
            case Plain.MORE | Plain.LESS:
                more = make(("+", "number"), base, make("excess", source, is_natural=True))
                return Pair(more, base) if way is Plain.MORE else Pair(base, more)
            case Plain.HISTORY:
                return self.history(base)
            case Unrelated(actual, baseline):
                return Pair(
                    self._drawn(actual, make("actual", source)), self._drawn(baseline, make("baseline", source))
                )
            case Record(tag, fields):
                typed = enumerate(zip(fields, self.constructors(type)[tag], strict=True))
                parts = [self.instance(field, of, make(("field", i), source)) for i, (field, of) in typed]
                return Pair(*(make(tag, *(part[side] for part in parts)) for side in (0, 1)))
            case Contents():
                return Pair(*(make(_Collection(way, type, side), source) for side in (0, 1)))

    def _drawn(self, sketch: Sketch, source: Term) -> Term:
        if isinstance(sketch, tuple):
            parts = (self._drawn(part, self._terms.make(("field", i), source)) for i, part in enumerate(sketch[1]))
            return self._terms.make(sketch[0], *parts)
        return self._terms.one_of(sketch, source) if isinstance(sketch, frozenset) else sketch or source

    def history(self, events: Term) -> Pair:
        return Pair(*(self._terms.make(HISTORY, events, side) for side in (FALSE, TRUE)))

    # Collections

    def has(self, collection: Term, member: Term) -> Term:
        terms, args = self._terms, collection.args
        if collection.is_choice:
            return terms.choice(args[0], self.has(args[1], member), self.has(args[2], member))
        match collection.op:
            case _Collection(type=Type("map")):
                return terms.has_tag(self._member(collection, member), _PRESENT)
            case _Collection():
                return self._member(collection, member)
            case ("+", _):
                return terms.disjunction(self.has(arg, member) for arg in args)
            case ("*", "set"):
                return terms.conjunction(self.has(arg, member) for arg in args)
            case ("-", "set" | "map"):
                return terms.conjunction([self.has(args[0], member), terms.negation(self.has(args[1], member))])
            case ("update", "map"):
                return terms.disjunction([terms.equal(args[1], member), self.has(args[0], member)])
            case ("display", kind):
                return terms.disjunction(terms.equal(item, member) for item in (args[::2] if kind == "map" else args))
            case ("Keys", "map"):
                return self.has(args[0], member)
        return FALSE if is_empty(collection) else terms.make("in", member, collection)

    def at(self, table: Term, key: Term) -> Term:
        """A map's value at a key that it has."""
        terms, args = self._terms, table.args
        if table.is_choice:
            return terms.choice(args[0], self.at(args[1], key), self.at(args[2], key))
        match table.op:
            case _Collection():
                return terms.part(self._member(table, key), _PRESENT, 0)
            case ("+", "map"):
                return terms.choice(self.has(args[1], key), self.at(args[1], key), self.at(args[0], key))
            case ("-", "map"):
                return self.at(args[0], key)
            case ("update", "map"):
                return terms.choice(terms.equal(args[1], key), args[2], self.at(args[0], key))
            case ("display", "map") if len(args) == 2:
                return args[1]
        return terms.make("at", table, key)

    def size(self, pair: Pair, type: Type) -> Pair:
        if type.name not in ("set", "map") or not pair.differs:
            return Pair(*map(self._length, pair))
        key = self._terms.make("any member")
        actual, baseline = (self.has(side, key) for side in pair)
        if self._terms.implies(actual, baseline):
            way: Way = Plain.SAME if self._terms.implies(baseline, actual) else Plain.LESS
        else:
            way = Plain.MORE if self._terms.implies(baseline, actual) else Unrelated()
        return self.instance((way,), NAT, self._terms.make("size", *pair))

    def _length(self, collection: Term) -> Term:
        terms, args = self._terms, collection.args
        if collection.is_choice:
            return terms.choice(args[0], self._length(args[1]), self._length(args[2]))
        match collection.op:
            case _Collection(contents, _, side):
                return self.instance(contents.size, NAT, terms.make("size", *args))[side]
            case ("+", "seq" | "multiset"):
                return self._sum(*map(self._length, args))
            case ("display", "seq" | "multiset"):
                return terms.constant(len(args))
        if is_empty(collection):
            return terms.constant(0)
        return terms.make("length", args[0] if collection.op == HISTORY else collection, is_natural=True)

    def _sum(self, left: Term, right: Term) -> Term:
        """Its choices are outermost, so that each case can be compared."""
        for one, other in (left, right), (right, left):
            if one.is_choice:
                return self._terms.choice(one.args[0], *(self._sum(branch, other) for branch in one.args[1:]))
        return self._terms.make(("+", "number"), left, right, is_natural=True)

    def _entry(self, table: Term, key: Term) -> Term:
        terms = self._terms
        return terms.choice(self.has(table, key), terms.make(_PRESENT, self.at(table, key)), terms.make(_ABSENT))

    def _member(self, collection: Term, key: Term) -> Term:
        op = collection.op
        assert isinstance(op, _Collection)
        source = self._terms.make("member", *collection.args, key)
        return self.instance(op.contents.members, _member_type(op.type), source)[op.side]


def is_history(pair: Pair) -> bool:
    actual, baseline = pair
    if actual.op != HISTORY or baseline.op != HISTORY:
        return False
    return actual.args[0] is baseline.args[0] and (actual.args[1], baseline.args[1]) == (FALSE, TRUE)


def is_empty(collection: Term) -> bool:
    return collection.is_constant and not any(collection.values or ())


def order(number: Pair) -> Plain | None:
    """How the sides of a number compare, if that shows in their sums."""
    factors, offset = Counter[Term](), Fraction(0)
    waiting = [(number.actual, 1), (number.baseline, -1)]
    while waiting:
        term, sign = waiting.pop()
        if term.op in (("+", "number"), ("-", "number")):
            waiting += [(term.args[0], sign), (term.args[1], sign if term.op == ("+", "number") else -sign)]
        elif term.is_constant:
            offset += sign * sum(term.values or ())
        else:
            factors[term] += sign
    if any(factor and not term.is_natural for term, factor in factors.items()):
        return None
    amounts: list[Fraction | int] = [offset, *factors.values()]
    signs = {amount > 0 for amount in amounts if amount}
    return None if len(signs) > 1 else Plain.MORE if True in signs else Plain.LESS if signs else Plain.SAME


def _member_type(collection: Type) -> Type:
    return Type(_ENTRY, collection.args[1:]) if collection.name == "map" else BOOL


def _sketch(term: Term, depth: int = 0) -> Sketch:
    if isinstance(term.op, Tag) and depth < _DEEPEST:
        return term.op, tuple(_sketch(arg, depth + 1) for arg in term.args)
    return term if term.is_constant else term.values
