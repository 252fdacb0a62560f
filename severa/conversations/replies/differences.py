"""An abstract domain for how a value may differ between two histories.

A recursive function cannot be unfolded, so its result is summed up as a `Difference`. `DifferenceDomain.of` abstracts a
pair of terms to one, and `DifferenceDomain.instance` goes back to a pair of fresh terms of which nothing else is known.

For example, a function that counts successful calls gives at least as much in the actual history as in the baseline.
Its difference is `(SAME, MORE)`, from which it follows that `Count(history) < 3` can only become harder to meet.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from typing import Any

from severa.conversations.replies.terms import FALSE, TRUE, ConstructorTag, SymbolicTerm, TermFactory, TermPair
from severa.lang.program import Program
from severa.lang.types import BOOL, COLLECTIONS, NAT, STRING, TUPLE, Type

NUMBERS = ("int", "nat", "real")
HISTORY = "history"
"""The `op` of one side of a slice of the history. Its arguments are the events, and whether it is the baseline."""

_MAX_DEPTH = 5
_MAX_CASES = 8
_ENTRY = "map entry"
"""The name of a type for what a map has at some key: an option of its one argument."""
_PRESENT = ConstructorTag("present", ("present", "absent"))
_ABSENT = ConstructorTag("absent", ("present", "absent"))

Sketch = SymbolicTerm | frozenset[Any] | tuple[ConstructorTag, tuple["Sketch", ...]] | None
"""What is known of one side: a constant, the values that a reply may give it, its constructor, or nothing."""


class SimpleDifference(Enum):
    """A relation between the two sides that has no parts."""

    SAME = auto()
    MORE = auto()
    """A number whose actual value is at least its baseline."""
    LESS = auto()
    """A number whose actual value is at most its baseline."""
    HISTORY = auto()
    """The two sides are the two recordings of one slice of the history."""


@dataclass(frozen=True)
class Unrelated:
    """Nothing relates the two sides, though something may be known of each."""

    actual: Sketch = None
    baseline: Sketch = None


@dataclass(frozen=True)
class RecordDifference:
    """Both sides have this constructor, and their fields differ in these ways."""

    tag: ConstructorTag
    fields: tuple[Difference, ...]


@dataclass(frozen=True)
class CollectionDifference:
    """How a collection differs at any one member or key, and in its size."""

    members: Difference
    size: Difference


DifferenceCase = SimpleDifference | Unrelated | RecordDifference | CollectionDifference
Difference = tuple[DifferenceCase, ...]
"""The ways in which the sides may be related. It is no set, since its order must not depend on hashing."""
SAME: Difference = (SimpleDifference.SAME,)


@dataclass(frozen=True)
class _Collection:
    """The `op` of one side of a collection that is known only by its `CollectionDifference`."""

    contents: CollectionDifference
    type: Type
    side: int
    """Its index in a `TermPair`."""


def join(*differences: Difference) -> Difference:
    """Return the difference that allows whatever any of these does: their least upper bound."""
    return tuple(dict.fromkeys(way for difference in differences for way in difference))


def widen(difference: Difference) -> Difference:
    """Return a coarser difference, of which there are only finitely many for a type, so that a fixed point is met."""
    unrelated_count = sum(isinstance(way, Unrelated) for way in difference)
    if Unrelated() in difference or unrelated_count > _MAX_CASES:
        return (Unrelated(),)
    ways: list[DifferenceCase] = [way for way in difference if isinstance(way, SimpleDifference | Unrelated)]
    # Records with one constructor merge into one, which forgets how their fields' differences go together.
    records = [way for way in difference if isinstance(way, RecordDifference)]
    for tag in dict.fromkeys(record.tag for record in records):
        columns = zip(*(record.fields for record in records if record.tag == tag), strict=True)
        ways.append(RecordDifference(tag, tuple(widen(join(*column)) for column in columns)))
    # Collections merge likewise.
    contents = [way for way in difference if isinstance(way, CollectionDifference)]
    if contents:
        members = join(*(way.members for way in contents))
        size = join(*(way.size for way in contents))
        ways.append(CollectionDifference(widen(members), widen(size)))
    return tuple(ways)


class DifferenceDomain:
    """Goes between pairs of terms and differences, and reads the members and sizes of symbolic collections.

    The `op` of a collection is an operator and its kind, such as `("+", "set")`.
    """

    def __init__(self, program: Program, terms: TermFactory) -> None:
        self._program = program
        self._terms = terms

    def constructors(self, type: Type) -> dict[ConstructorTag, list[Type]]:
        """Return the types of each constructor's fields; none for a type that is no datatype or tuple."""
        if type.name == TUPLE:
            return {ConstructorTag(TUPLE, (TUPLE,)): list(type.args)}
        if type.name == _ENTRY:
            return {_PRESENT: list(type.args), _ABSENT: []}
        declared = self._program.constructors(type)
        return {
            ConstructorTag(name, tuple(declared)): [field.type for field in constructor.fields]
            for name, constructor in declared.items()
        }

    # Abstraction: from terms to a difference

    def of(self, pair: TermPair, type: Type, depth: int = 0) -> Difference:
        """Return the ways in which the sides of a pair of this type may differ."""
        return join(tuple(self._case_of(case, type, depth) for case in self._terms.cases(pair)))

    def _case_of(self, pair: TermPair, type: Type, depth: int) -> DifferenceCase:
        """How the sides differ, for a pair with no choice at its top."""
        if not pair.differs:
            return SimpleDifference.SAME
        if depth > _MAX_DEPTH:
            return Unrelated()
        if is_history(pair):
            return SimpleDifference.HISTORY
        if not any(side.is_from_reply for side in pair):
            if tag := self._common_tag(pair, type):
                return self._record_case(pair, type, tag, depth)
            if type.name in COLLECTIONS and type != STRING:
                return self._collection_case(pair, type, depth)
            if type.name in NUMBERS:
                return order(pair) or Unrelated()
        return Unrelated(_sketch(pair.actual), _sketch(pair.baseline))

    def _common_tag(self, pair: TermPair, type: Type) -> ConstructorTag | None:
        """The constructor that both sides are known to have."""
        constructors = self.constructors(type)
        if len(constructors) == 1:
            return next(iter(constructors))
        tag = pair.actual.op
        if isinstance(tag, ConstructorTag) and tag == pair.baseline.op and tag in constructors:
            return tag
        return None

    def _record_case(self, pair: TermPair, type: Type, tag: ConstructorTag, depth: int) -> DifferenceCase:
        """Compare two values with the constructor `tag`, field by field."""
        fields = []
        for position, field_type in enumerate(self.constructors(type)[tag]):
            is_natural = field_type == NAT
            actual = self._terms.part(pair.actual, tag, position, is_natural=is_natural)
            baseline = self._terms.part(pair.baseline, tag, position, is_natural=is_natural)
            fields.append(self.of(TermPair(actual, baseline), field_type, depth + 1))
        if all(field == SAME for field in fields):
            return SimpleDifference.SAME
        return RecordDifference(tag, tuple(fields))

    def _collection_case(self, pair: TermPair, type: Type, depth: int) -> DifferenceCase:
        """Compare two collections at one fresh key, which stands for every key, and in their sizes."""
        key = self._terms.make(("any member", depth))
        look_up = self._entry if type.name == "map" else self.has
        at_key = TermPair(look_up(pair.actual, key), look_up(pair.baseline, key))
        members = self.of(at_key, _member_type(type), depth + 1)
        return CollectionDifference(members, size=self.of(self.size(pair, type), NAT, depth + 1))

    # Concretisation: from a difference to terms

    def instance(self, difference: Difference, type: Type, source: SymbolicTerm) -> TermPair:
        """Make terms that differ in just that way. They are the same terms whenever `source` is."""
        make = self._terms.make
        cases = [self._instance(way, type, make(("way", i), source)) for i, way in enumerate(difference)]
        *others, found = cases
        # A fresh atom chooses among the cases, and chooses alike on both sides.
        for i, other in enumerate(others):
            condition = make(("is way", i), source)
            found = TermPair(
                self._terms.choice(condition, other.actual, found.actual),
                self._terms.choice(condition, other.baseline, found.baseline),
            )
        return found

    def _instance(self, way: DifferenceCase, type: Type, source: SymbolicTerm) -> TermPair:
        """`instance`, for one case of a difference."""
        make = self._terms.make
        base = make("value", source, is_natural=type == NAT)
        match way:
            case SimpleDifference.SAME:
                return TermPair(base, base)
            case SimpleDifference.MORE | SimpleDifference.LESS:
                more = make(("+", "number"), base, make("excess", source, is_natural=True))
                return TermPair(more, base) if way is SimpleDifference.MORE else TermPair(base, more)
            case SimpleDifference.HISTORY:
                return self.history(base)
            case Unrelated(actual, baseline):
                return TermPair(
                    self._from_sketch(actual, make("actual", source)),
                    self._from_sketch(baseline, make("baseline", source)),
                )
            case RecordDifference(tag, fields):
                field_types = self.constructors(type)[tag]
                parts = [
                    self.instance(field, field_types[i], make(("field", i), source)) for i, field in enumerate(fields)
                ]
                return TermPair(
                    make(tag, *[part.actual for part in parts]),
                    make(tag, *[part.baseline for part in parts]),
                )
            case CollectionDifference():
                # Its members and its size are made when they are asked for, by `_member` and `_length`.
                return TermPair(
                    make(_Collection(way, type, side=0), source),
                    make(_Collection(way, type, side=1), source),
                )

    def _from_sketch(self, sketch: Sketch, source: SymbolicTerm) -> SymbolicTerm:
        """A term of which only what the sketch says is known."""
        make = self._terms.make
        if isinstance(sketch, tuple):
            tag, fields = sketch
            parts = [self._from_sketch(field, make(("field", i), source)) for i, field in enumerate(fields)]
            return make(tag, *parts)
        if isinstance(sketch, frozenset):
            return self._terms.one_of(sketch, source)
        return sketch or source

    def history(self, events: SymbolicTerm) -> TermPair:
        """Make the two recordings of these events."""
        make = self._terms.make
        return TermPair(actual=make(HISTORY, events, FALSE), baseline=make(HISTORY, events, TRUE))

    # Collections

    def has(self, collection: SymbolicTerm, member: SymbolicTerm) -> SymbolicTerm:
        """Make `member in collection`."""
        terms = self._terms
        if collection.is_choice:
            condition, then, otherwise = collection.args
            return terms.choice(condition, self.has(then, member), self.has(otherwise, member))
        match collection.op, collection.args:
            case _Collection(type=Type("map")), _:
                return terms.has_tag(self._member(collection, member), _PRESENT)
            case _Collection(), _:
                return self._member(collection, member)
            case ("+", _), parts:
                return terms.disjunction(self.has(part, member) for part in parts)
            case ("*", "set"), parts:
                return terms.conjunction(self.has(part, member) for part in parts)
            case ("-", "set" | "map"), [whole, removed]:
                return terms.conjunction([self.has(whole, member), terms.negation(self.has(removed, member))])
            case ("update", "map"), [table, key, _]:
                return terms.disjunction([terms.equal(key, member), self.has(table, member)])
            case ("display", kind), items:
                members = items[::2] if kind == "map" else items  # a map's keys and values alternate
                return terms.disjunction(terms.equal(item, member) for item in members)
            case ("Keys", "map"), [table]:
                return self.has(table, member)
        return FALSE if is_empty(collection) else terms.make("in", member, collection)

    def at(self, table: SymbolicTerm, key: SymbolicTerm) -> SymbolicTerm:
        """Make `table[key]`, for a key that the map has."""
        terms = self._terms
        if table.is_choice:
            condition, then, otherwise = table.args
            return terms.choice(condition, self.at(then, key), self.at(otherwise, key))
        match table.op, table.args:
            case _Collection(), _:
                return terms.part(self._member(table, key), _PRESENT, 0)
            case ("+", "map"), [left, right]:  # where both have the key, the right one wins
                return terms.choice(self.has(right, key), self.at(right, key), self.at(left, key))
            case ("-", "map"), [whole, _]:
                return self.at(whole, key)
            case ("update", "map"), [before, written_key, value]:
                return terms.choice(terms.equal(written_key, key), value, self.at(before, key))
            case ("display", "map"), [_, only_value]:
                return only_value
        return terms.make("at", table, key)

    def size(self, pair: TermPair, type: Type) -> TermPair:
        """Make `|collection|` on both sides. Where one set or map holds all of the other, it is no smaller."""
        if type.name not in ("set", "map") or not pair.differs:
            return TermPair(self._length(pair.actual), self._length(pair.baseline))
        key = self._terms.make("any member")
        in_actual = self.has(pair.actual, key)
        in_baseline = self.has(pair.baseline, key)
        is_subset = self._terms.implies(in_actual, in_baseline)
        is_superset = self._terms.implies(in_baseline, in_actual)
        way: DifferenceCase
        if is_subset:
            way = SimpleDifference.SAME if is_superset else SimpleDifference.LESS
        else:
            way = SimpleDifference.MORE if is_superset else Unrelated()
        return self.instance((way,), NAT, self._terms.make("size", *pair))

    def _length(self, collection: SymbolicTerm) -> SymbolicTerm:
        """Make `|collection|` on one side."""
        terms = self._terms
        args = collection.args
        if collection.is_choice:
            condition, then, otherwise = args
            return terms.choice(condition, self._length(then), self._length(otherwise))
        match collection.op:
            case _Collection(contents, _, side):
                return self.instance(contents.size, NAT, terms.make("size", *args))[side]
            case ("+", "seq" | "multiset"):
                return self._sum(*map(self._length, args))
            case ("display", "seq" | "multiset"):
                return terms.constant(len(args))
        if is_empty(collection):
            return terms.constant(0)
        # The two recordings of a history are equally long, so both are measured by their events.
        measured = args[0] if collection.op == HISTORY else collection
        return terms.make("length", measured, is_natural=True)

    def _sum(self, left: SymbolicTerm, right: SymbolicTerm) -> SymbolicTerm:
        """Make `left + right` with its choices outermost, so that each case can be compared."""
        for one, other in (left, right), (right, left):
            if one.is_choice:
                condition, then, otherwise = one.args
                return self._terms.choice(condition, self._sum(then, other), self._sum(otherwise, other))
        return self._terms.make(("+", "number"), left, right, is_natural=True)

    def _entry(self, table: SymbolicTerm, key: SymbolicTerm) -> SymbolicTerm:
        """What a map has at a key: a present value, or none."""
        terms = self._terms
        return terms.choice(self.has(table, key), terms.make(_PRESENT, self.at(table, key)), terms.make(_ABSENT))

    def _member(self, collection: SymbolicTerm, key: SymbolicTerm) -> SymbolicTerm:
        """What a collection that is known only by its difference has at a key."""
        op = collection.op
        assert isinstance(op, _Collection)
        source = self._terms.make("member", *collection.args, key)
        return self.instance(op.contents.members, _member_type(op.type), source)[op.side]


def is_history(pair: TermPair) -> bool:
    """Whether the sides are the two recordings of one slice of the history."""
    actual, baseline = pair
    if actual.op != HISTORY or baseline.op != HISTORY:
        return False
    events, _ = actual.args
    return actual.args == (events, FALSE) and baseline.args == (events, TRUE)


def is_empty(collection: SymbolicTerm) -> bool:
    """Whether a collection is known to be empty."""
    return collection.is_constant and not any(collection.values or ())


def order(number: TermPair) -> SimpleDifference | None:
    """Return how the sides of a number compare, if that shows in their sums."""
    # Write `actual - baseline` as `offset` plus a multiple of each term that is no sum.
    coefficients = Counter[SymbolicTerm]()
    offset = Fraction(0)
    waiting = [(number.actual, 1), (number.baseline, -1)]
    while waiting:
        term, sign = waiting.pop()
        if term.op == ("+", "number"):
            left, right = term.args
            waiting += [(left, sign), (right, sign)]
        elif term.op == ("-", "number"):
            left, right = term.args
            waiting += [(left, sign), (right, -sign)]
        elif term.is_constant:
            offset += sign * sum(term.values or ())
        else:
            coefficients[term] += sign
    # The sign of the whole follows from those of the coefficients only if no term that is left can be negative.
    if any(coefficient and not term.is_natural for term, coefficient in coefficients.items()):
        return None
    amounts: list[Fraction | int] = [offset, *coefficients.values()]
    may_be_more = any(amount > 0 for amount in amounts)
    may_be_less = any(amount < 0 for amount in amounts)
    if may_be_more:
        return None if may_be_less else SimpleDifference.MORE
    return SimpleDifference.LESS if may_be_less else SimpleDifference.SAME


def _member_type(collection: Type) -> Type:
    """The type of what a collection has at a key: a map's optional value, or else whether the key is a member."""
    return Type(_ENTRY, collection.args[1:]) if collection.name == "map" else BOOL


def _sketch(term: SymbolicTerm, depth: int = 0) -> Sketch:
    """Keep a term's constructors and known values, and forget the rest."""
    if isinstance(term.op, ConstructorTag) and depth < _MAX_DEPTH:
        return term.op, tuple(_sketch(arg, depth + 1) for arg in term.args)
    return term if term.is_constant else term.values
