"""Symbolic values, and propositional reasoning about them.

A boolean is a tree of choices whose conditions are *atoms*: terms about which nothing is known. Equal terms are one
object, so two evaluations that did the same work give the same term, and can be compared with `is`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

from severa.lang.types import TUPLE

_MAX_STEPS = 400_000
_CONSTANT, _CHOICE = "constant", "if"


class TooComplex(Exception):
    """An analysis has used up its steps."""


class Tag(NamedTuple):
    """A datatype's constructor, or that of a tuple."""

    name: str
    siblings: tuple[str, ...]
    """All the constructors of its datatype."""


@dataclass(frozen=True, eq=False)
class Term:
    """An operation on other terms. If `op` is a `Tag`, it is a value with that constructor."""

    op: Hashable
    args: tuple[Term, ...] = ()
    values: frozenset[Any] | None = None
    """What it may be, as compiled code holds it, if that is known: for a constant, or what is made from a reply."""
    is_natural: bool = False
    """Whether it is a number that cannot be negative."""

    @property
    def is_choice(self) -> bool:
        return self.op == _CHOICE

    @property
    def is_constant(self) -> bool:
        return self.op == _CONSTANT

    @property
    def is_from_reply(self) -> bool:
        return self.values is not None and not self.is_constant


TRUE, FALSE = Term(_CONSTANT, values=frozenset([True])), Term(_CONSTANT, values=frozenset([False]))


class Pair(NamedTuple):
    """An expression's value in two histories, which differ only in how some calls of one tool were recorded."""

    actual: Term
    baseline: Term

    @property
    def differs(self) -> bool:
        return self.actual is not self.baseline


class Terms:
    """Makes terms, and simplifies them as it does. Raises `TooComplex` after a fixed number of steps."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Term] = {}
        self._assumed: dict[tuple[Term, Term, bool], Term] = {}
        self._parts: dict[tuple[Term, Tag, int | None], Term] = {}
        self._steps = 0

    def make(self, op: Hashable, *args: Term, is_natural: bool = False) -> Term:
        """A term of which nothing is known but that the same operation on the same arguments gives the same."""
        return self._interned((op, args), Term(op, args, is_natural=is_natural))

    def constant(self, value: Any) -> Term:
        if isinstance(value, bool):
            return TRUE if value else FALSE
        term = Term(_CONSTANT, (), frozenset([value]), _are_natural([value]))
        return self._interned((_CONSTANT, type(value).__name__, value), term)

    def one_of(self, values: frozenset[Any], source: Term) -> Term:
        """A value that is among these. `source` tells it from others that are."""
        if values and all(isinstance(value, bool) for value in values):
            return self.constant(*values) if len(values) == 1 else source
        return self._interned((values, source), Term("one of", (source,), values, _are_natural(values)))

    def _interned(self, key: Hashable, term: Term) -> Term:
        self.step()
        return self._made.setdefault(key, term)

    def step(self) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise TooComplex

    # Booleans

    def choice(self, condition: Term, then: Term, otherwise: Term) -> Term:
        if condition is TRUE or then is otherwise:
            return then
        if condition is FALSE:
            return otherwise
        if then is TRUE and otherwise is FALSE:
            return condition
        return self.make(_CHOICE, condition, then, otherwise, is_natural=then.is_natural and otherwise.is_natural)

    def negation(self, term: Term) -> Term:
        return self.choice(term, FALSE, TRUE)

    def conjunction(self, terms: Iterable[Term]) -> Term:
        return reduce(lambda rest, term: self.choice(term, rest, FALSE), reversed(list(terms)), TRUE)

    def disjunction(self, terms: Iterable[Term]) -> Term:
        return reduce(lambda rest, term: self.choice(term, TRUE, rest), reversed(list(terms)), FALSE)

    def assume(self, term: Term, atom: Term, holds: bool) -> Term:
        """The term, given whether the atom holds."""
        if term is atom:
            return self.constant(holds)
        if not (term.is_choice or isinstance(term.op, Tag)):
            return term
        if (key := (term, atom, holds)) not in self._assumed:
            self.step()
            args = [self.assume(arg, atom, holds) for arg in term.args]
            self._assumed[key] = self.choice(*args) if term.is_choice else self.make(term.op, *args)
        return self._assumed[key]

    def cases(self, pair: Pair) -> Iterator[Pair]:
        """Each way that the pair's choices can go. One whose sides are the same is not split further."""
        seen, waiting = set[Pair](), [pair]
        while waiting:
            if (pair := waiting.pop()) in seen:
                continue
            seen.add(pair)
            if pair.differs and (atom := first_atom(pair)):
                waiting += [Pair(*(self.assume(side, atom, holds) for side in pair)) for holds in (False, True)]
            else:
                yield pair

    def implies(self, premise: Term, conclusion: Term) -> bool:
        """Whether the conclusion holds wherever the premise does, whatever the atoms are."""
        seen, waiting = set[Pair](), [Pair(premise, conclusion)]
        while waiting:
            pair = waiting.pop()
            if pair in seen or not pair.differs or pair.actual is FALSE or pair.baseline is TRUE:
                continue
            seen.add(pair)
            if (atom := first_atom(pair)) is None:
                return False
            waiting += [Pair(*(self.assume(side, atom, holds) for side in pair)) for holds in (False, True)]
        return True

    # Datatypes and tuples

    def has_tag(self, term: Term, tag: Tag) -> Term:
        return TRUE if len(tag.siblings) == 1 else self._observed(term, tag, None, is_natural=False)

    def part(self, term: Term, tag: Tag, position: int, *, is_natural: bool = False) -> Term:
        """A field of a value that has this constructor."""
        return self._observed(term, tag, position, is_natural=is_natural)

    def _observed(self, term: Term, tag: Tag, position: int | None, *, is_natural: bool) -> Term:
        if (key := (term, tag, position)) not in self._parts:
            if term.is_choice:
                branches = (self._observed(arg, tag, position, is_natural=is_natural) for arg in term.args[1:])
                self._parts[key] = self.choice(term.args[0], *branches)
            elif position is None:
                self._parts[key] = self._has_tag(term, tag)
            else:
                self._parts[key] = self._part(term, tag, position, is_natural=is_natural)
        return self._parts[key]

    def _has_tag(self, term: Term, tag: Tag) -> Term:
        if isinstance(term.op, Tag):
            return self.constant(term.op == tag)
        if term.values and len(answers := {value[0] == tag.name for value in term.values}) == 1:
            return self.constant(*answers)
        # Each constructor is tested once those before it are ruled out, so exactly one of the tests holds.
        atoms = [self.make(("is", name), term) for name in tag.siblings[:-1]] + [TRUE]
        place = tag.siblings.index(tag.name)
        return self.conjunction([*map(self.negation, atoms[:place]), atoms[place]])

    def _part(self, term: Term, tag: Tag, position: int, *, is_natural: bool) -> Term:
        if term.op == tag:
            return term.args[position]
        unknown = self.make(("part", tag.name, position), term, is_natural=is_natural)
        if tag.name == TUPLE:
            values = frozenset(value[position] for value in term.values or ())
        else:
            values = frozenset(value[position + 1] for value in term.values or () if value[0] == tag.name)
        if not values:
            # A field of another constructor has no value, and no rule that reads it there is met.
            return self.make("undefined") if term.values or isinstance(term.op, Tag) else unknown
        return self.constant(*values) if term.is_constant else self.one_of(values, unknown)

    def equal(self, left: Term, right: Term) -> Term:
        if left is right:
            return TRUE
        for one, other in (left, right), (right, left):
            if one.is_choice:
                return self.choice(one.args[0], *(self.equal(branch, other) for branch in one.args[1:]))
        for one, other in (left, right), (right, left):
            if one is TRUE or one is FALSE:
                return other if one is TRUE else self.negation(other)
            if isinstance(tag := one.op, Tag):
                if (has_tag := self.has_tag(other, tag)) is FALSE:
                    return FALSE
                parts = (self.equal(arg, self.part(other, tag, i)) for i, arg in enumerate(one.args))
                return self.conjunction([has_tag, *parts])
        if left.values and right.values:
            if left.values.isdisjoint(right.values):
                return FALSE
            if len(left.values | right.values) == 1:
                return TRUE
        return self._interned(frozenset([left, right]), Term("==", (left, right)))


def first_atom(terms: Iterable[Term]) -> Term | None:
    """The atom on which the first of the terms that is a choice depends first."""
    term = next((term for term in terms if term.is_choice), None)
    while term is not None and term.is_choice:
        term = term.args[0]
    return term


def _are_natural(values: Iterable[Any]) -> bool:
    return all(isinstance(value, int | Fraction) and value >= 0 for value in values)
