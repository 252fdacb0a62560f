"""Dafny's values as compiled code holds them, and the operations in which Python's meaning differs.

Equal values are equal and hash alike in Python, in generic code too, because each has one form:

| Dafny            | Python                                                                                        |
| ---------------- | --------------------------------------------------------------------------------------------- |
| bool, int, real  | bool, int, Fraction                                                                           |
| char             | `Char`                                                                                        |
| seq              | `()` if empty, else a str of characters or a tuple of anything else; or a `View`              |
| set              | frozenset                                                                                     |
| map, multiset    | `FrozenMap`; a multiset, or bag, maps each member to its count, which is above zero           |
| tuple, datatype  | tuple; a datatype's starts with its constructor's name, and is a `RecursiveValue` if it nests |

An operation raises `Undefined` wherever Dafny would have asked for a proof that it is defined.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

MAX_LENGTH = 50_000_000
"""The most elements that a sequence may have."""
_SHORTEST_VIEW = 64
"""A shorter slice is copied, which costs less than going through a `View`."""
_SURROGATES = range(0xD800, 0xE000)


class Undefined(Exception):
    """An operation was applied outside its domain. Dafny proves that this cannot happen in a program."""


class Undecided(Exception):
    """A value could not be worked out: not within the limits, or not at all."""


class Char(int):
    """A code point. The class tells generic code that a sequence of these is a string."""

    __slots__ = ()


class AppendLog(list[Any]):
    """The elements of a sequence that is only ever added to. Compiled code sees it through a `View`."""

    __slots__ = ("memo", "public")

    def __init__(self, elements: Iterable[Any] = ()) -> None:
        super().__init__(elements)
        self.memo: dict[Any, Any] = {}
        """What functions gave for its slices: see `history`."""
        self.public: list[Any] = []
        """The public form of each element, if it belongs to a `History`."""

    def view(self) -> Any:
        """The sequence as it is now. Later additions do not show in it."""
        return View(self, 0, len(self)) if self else ()


class View:
    """A long slice that shares its sequence's memory, so that recursion on `s[1..]` is not quadratic."""

    __slots__ = ("base", "start", "stop")

    def __init__(self, base: str | tuple[Any, ...] | AppendLog, start: int, stop: int) -> None:
        self.base = base
        self.start = start
        self.stop = stop

    def __len__(self) -> int:
        return self.stop - self.start

    def __eq__(self, other: Any) -> bool:
        return len(self) == len(other) and bool(materialize(self) == materialize(other))

    def __hash__(self) -> int:
        return hash(materialize(self))


class FrozenMap(dict[Any, Any]):
    """A map or a multiset: a dict that is never changed, and so can be hashed."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __missing__(self, key: Any) -> Any:
        raise Undefined("a key is not in its map")


class RecursiveValue(tuple[Any, ...]):
    """A value of a recursive datatype. A plain tuple would compare and hash by recursion on the C stack."""

    def __init__(self, parts: Iterable[Any]) -> None:
        # Its parts already have theirs, so this does not recurse.
        self._hash = tuple.__hash__(self)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        # A depth-first walk over both values, with an explicit stack. Unequal hashes settle most pairs at once.
        pairs: list[tuple[Any, Any]] = [(self, other)]
        while pairs:
            a, b = pairs.pop()
            if a is b:
                continue
            if not (isinstance(a, tuple) and isinstance(b, tuple)):
                if isinstance(a, RecursiveValue) or a != b:
                    return False
            elif len(a) != len(b) or (isinstance(a, RecursiveValue) and hash(a) != hash(b)):
                return False
            else:
                # Constructors' names are compared first: under different ones, fields differ in type.
                pairs += zip(reversed(a), reversed(b), strict=True)
        return True

    def __ne__(self, other: object) -> bool:
        return not self == other


# Numbers and characters


def remainder(a: int, b: int) -> int:
    """`a % b`, which is Euclidean.

    >>> remainder(7, -2), remainder(-7, 2)
    (1, 1)
    """
    if not b:
        raise Undefined("division by zero")
    return a % abs(b)  # Dafny's is never negative; Python's takes the sign of b


def quotient(a: int, b: int) -> int:
    """`a / b` on integers, which is Euclidean: `a == b * quotient + remainder`."""
    return (a - remainder(a, b)) // b


def ratio(a: Any, b: Any) -> Any:
    """`a / b` on reals."""
    if not b:
        raise Undefined("division by zero")
    return a / b


def to_int(number: Any) -> int:
    """`number as int`."""
    floor = math.floor(number)
    if floor != number:
        raise Undefined("a real that is not whole was converted to an integer")
    return int(floor)


def to_nat(number: Any) -> int:
    """`number as nat`."""
    if number < 0:
        raise Undefined("a negative number was converted to `nat`")
    return to_int(number)


def to_char(code: int) -> Char:
    """`code as char`. Surrogates are not characters."""
    if not 0 <= code <= 0x10FFFF or int(code) in _SURROGATES:
        raise Undefined("a number that is no character's was converted to `char`")
    return Char(code)


def characters(codes: range) -> Iterator[Char]:
    """The characters whose codes are in a range."""
    return (Char(code) for code in codes if code not in _SURROGATES)


# Sequences


def sequence(items: Sequence[Any]) -> Any:
    """The sequence of these items, in its one form."""
    if items and type(items[0]) is Char:
        return "".join(map(chr, items))
    return tuple(items)


def materialize(s: Any) -> Any:
    """A `View` as a plain str or tuple. Any other value is returned as it is."""
    if type(s) is not View:
        return s
    part = s.base[s.start : s.stop]
    return tuple(part) if isinstance(part, list) else part


def members(collection: Any) -> Iterable[Any]:
    """The elements of a sequence or a set, or the keys of a map or a multiset."""
    plain = materialize(collection)
    return map(Char, map(ord, plain)) if type(plain) is str else plain


def element_at(s: Any, i: int) -> Any:
    """`s[i]`."""
    if not 0 <= i < len(s):
        hint = " (the last element is `s[|s| - 1]`)" if i == -1 else ""
        raise Undefined(f"an index is out of range{hint}")
    if type(s) is View:
        i += s.start
        s = s.base
    return Char(ord(s[i])) if type(s) is str else s[i]


def subsequence(s: Any, low: int, high: int | None) -> Any:
    """`s[low..high]`, or `s[low..]` if `high` is None."""
    if high is None:
        high = len(s)
    if not 0 <= low <= high <= len(s):
        raise Undefined("a slice is out of range")
    if type(s) is View:
        low += s.start
        high += s.start
        s = s.base
    if low == high:
        return ()
    # A slice of a log is a view however short it is, so that what is memoised for it can be found.
    if type(s) is AppendLog or high - low >= _SHORTEST_VIEW:
        return View(s, low, high)
    return s[low:high]


def concatenate(a: Any, b: Any) -> Any:
    """`a + b`."""
    if len(a) + len(b) > MAX_LENGTH:
        raise Undecided(f"a sequence grew past {MAX_LENGTH:,} elements")
    if a and b:
        return materialize(a) + materialize(b)
    return a or b  # The empty sequence is a tuple, which could not be added to a str.


def replace_at(s: Any, i: int, value: Any) -> Any:
    """`s[i := value]`."""
    element_at(s, i)  # for its check of the index
    s = materialize(s)
    return s[:i] + sequence([value]) + s[i + 1 :]


def occurs(value: Any, s: Any) -> bool:
    """`value in s`."""
    s = materialize(s)
    return (chr(value) if type(s) is str else value) in s


def is_prefix(a: Any, b: Any) -> bool:
    """`a <= b`."""
    return len(a) <= len(b) and bool(a == subsequence(b, 0, len(a)))


def is_proper_prefix(a: Any, b: Any) -> bool:
    """`a < b`."""
    return len(a) < len(b) and is_prefix(a, b)


# Maps and multisets


def frozen_map(items: Sequence[Any]) -> FrozenMap:
    """A map from key, value, key, value... The last of equal keys wins."""
    return FrozenMap(zip(items[::2], items[1::2], strict=True))


def store(m: FrozenMap, key: Any, value: Any) -> FrozenMap:
    """`m[key := value]`."""
    return FrozenMap({**m, key: value})


def merge(a: FrozenMap, b: FrozenMap) -> FrozenMap:
    """`a + b` on maps: `b` wins where both have a key."""
    return FrozenMap({**a, **b})


def without(m: FrozenMap, keys: frozenset[Any]) -> FrozenMap:
    """`m - keys`."""
    return FrozenMap({key: value for key, value in m.items() if key not in keys})


def values_of(m: FrozenMap) -> frozenset[Any]:
    """`m.Values`."""
    return frozenset(m.values())


def items_of(m: FrozenMap) -> frozenset[Any]:
    """`m.Items`."""
    return frozenset(m.items())


def are_disjoint(a: Any, b: Any) -> bool:
    """`a !! b`, on sets or multisets."""
    return not any(member in b for member in a)


def bag(collection: Any) -> FrozenMap:
    """`multiset(collection)`, of a sequence or a set."""
    return FrozenMap(Counter(members(collection)))


def bag_size(m: FrozenMap) -> int:
    """`|m|` of a multiset."""
    return sum(m.values())


def count(m: FrozenMap, member: Any) -> Any:
    """`m[member]` of a multiset, which is defined for any value."""
    return m.get(member, 0)


def recount(m: FrozenMap, member: Any, number: int) -> FrozenMap:
    """`m[member := number]` of a multiset."""
    if to_nat(number) == 0:  # A count of zero is never stored, so that equal multisets are equal dicts.
        return without(m, frozenset([member]))
    return store(m, member, number)


def bag_union(a: FrozenMap, b: FrozenMap) -> FrozenMap:
    """`a + b` on multisets: the counts are added."""
    return FrozenMap(Counter(a) + Counter(b))


def bag_difference(a: FrozenMap, b: FrozenMap) -> FrozenMap:
    """`a - b` on multisets: the counts are subtracted, down to zero."""
    return FrozenMap(Counter(a) - Counter(b))


def bag_intersection(a: FrozenMap, b: FrozenMap) -> FrozenMap:
    """`a * b` on multisets: the lesser of the counts."""
    return FrozenMap(Counter(a) & Counter(b))


def is_subbag(a: FrozenMap, b: FrozenMap) -> bool:
    """`a <= b` on multisets."""
    return Counter(a) <= Counter(b)


def is_proper_subbag(a: FrozenMap, b: FrozenMap) -> bool:
    """`a < b` on multisets."""
    return a != b and is_subbag(a, b)


def is_superbag(a: FrozenMap, b: FrozenMap) -> bool:
    """`a >= b` on multisets."""
    return is_subbag(b, a)


def is_proper_superbag(a: FrozenMap, b: FrozenMap) -> bool:
    """`a > b` on multisets."""
    return is_proper_subbag(b, a)


# Datatypes


def field(value: tuple[Any, ...], positions: Mapping[str, int]) -> Any:
    """A field of a datatype value. `positions` says where each constructor that has the field keeps it."""
    if value[0] not in positions:
        raise Undefined(f"a field was read that `{value[0]}` does not have")
    return value[positions[value[0]]]
