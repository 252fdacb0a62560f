"""Symbolic values, and propositional reasoning about them.

A boolean is a tree of choices whose conditions are *atoms*: terms about which nothing is known. Equal terms are one
object (hash-consing), so two evaluations that did the same work give the same term, and can be compared with `is`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from severa.lang.types import TUPLE

_MAX_STEPS = 400_000
_CONSTANT = "constant"
_CHOICE = "if"


class TooComplex(Exception):
    """An analysis has used up its steps."""


class ConstructorTag(NamedTuple):
    """A datatype's constructor, or that of a tuple."""

    name: str
    siblings: tuple[str, ...]
    """All the constructors of its datatype."""


@dataclass(frozen=True, eq=False)
class SymbolicTerm:
    """An operation on other terms. If `op` is a `ConstructorTag`, it is a value with that constructor."""

    op: Hashable
    args: tuple[SymbolicTerm, ...] = ()
    values: frozenset[Any] | None = None
    """What it may be, as compiled code holds it, if that is known: for a constant, or what is made from a reply."""
    is_natural: bool = False
    """Whether it is a number that cannot be negative."""

    @property
    def is_choice(self) -> bool:
        """Whether it is an if-then-else, whose arguments are the condition and the two branches."""
        return self.op == _CHOICE

    @property
    def is_constant(self) -> bool:
        """Whether it is one known value."""
        return self.op == _CONSTANT

    @property
    def is_from_reply(self) -> bool:
        """Whether it is made from a tool's reply, and so is one of several known values."""
        return self.values is not None and not self.is_constant


TRUE = SymbolicTerm(_CONSTANT, values=frozenset([True]))
FALSE = SymbolicTerm(_CONSTANT, values=frozenset([False]))


class TermPair(NamedTuple):
    """An expression's value in two histories, which differ only in how some calls of one tool were recorded."""

    actual: SymbolicTerm
    baseline: SymbolicTerm

    @property
    def differs(self) -> bool:
        """Whether the two sides are not known to be the same."""
        return self.actual is not self.baseline


class TermFactory:
    """Makes terms, and simplifies them as it does. Raises `TooComplex` after a fixed number of steps."""

    def __init__(self) -> None:
        self._made: dict[Hashable, SymbolicTerm] = {}
        self._assumed: dict[tuple[SymbolicTerm, SymbolicTerm, bool], SymbolicTerm] = {}
        self._parts: dict[tuple[SymbolicTerm, ConstructorTag, int | None], SymbolicTerm] = {}
        self._steps = 0

    def make(self, op: Hashable, *args: SymbolicTerm, is_natural: bool = False) -> SymbolicTerm:
        """Make an uninterpreted term: all that is known is that equal operations on equal arguments are equal."""
        return self._interned((op, args), SymbolicTerm(op, args, is_natural=is_natural))

    def constant(self, value: Any) -> SymbolicTerm:
        """Make the term for one of compiled code's values."""
        if isinstance(value, bool):
            return TRUE if value else FALSE
        term = SymbolicTerm(_CONSTANT, (), frozenset([value]), _are_natural([value]))
        return self._interned((_CONSTANT, type(value).__name__, value), term)

    def one_of(self, values: frozenset[Any], source: SymbolicTerm) -> SymbolicTerm:
        """Make a term whose value is among these. `source` tells it from others that are."""
        if values and all(isinstance(value, bool) for value in values):
            # A boolean that may be either is an atom like any other.
            return self.constant(*values) if len(values) == 1 else source
        return self._interned((values, source), SymbolicTerm("one of", (source,), values, _are_natural(values)))

    def _interned(self, key: Hashable, term: SymbolicTerm) -> SymbolicTerm:
        """The one term for this key: `term`, unless an equal one was made before."""
        self.step()
        return self._made.setdefault(key, term)

    def step(self) -> None:
        """Count one step of work against the budget."""
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise TooComplex

    # Booleans

    def choice(self, condition: SymbolicTerm, then: SymbolicTerm, otherwise: SymbolicTerm) -> SymbolicTerm:
        """Make `if condition then ... else ...`."""
        if condition is TRUE or then is otherwise:
            return then
        if condition is FALSE:
            return otherwise
        if then is TRUE and otherwise is FALSE:
            return condition
        return self.make(_CHOICE, condition, then, otherwise, is_natural=then.is_natural and otherwise.is_natural)

    def negation(self, term: SymbolicTerm) -> SymbolicTerm:
        """Make `!term`."""
        return self.choice(term, FALSE, TRUE)

    def conjunction(self, terms: Iterable[SymbolicTerm]) -> SymbolicTerm:
        """Make `a && b && ...`."""
        result = TRUE
        for term in reversed(list(terms)):
            result = self.choice(term, result, FALSE)
        return result

    def disjunction(self, terms: Iterable[SymbolicTerm]) -> SymbolicTerm:
        """Make `a || b || ...`."""
        result = FALSE
        for term in reversed(list(terms)):
            result = self.choice(term, TRUE, result)
        return result

    def assume(self, term: SymbolicTerm, atom: SymbolicTerm, holds: bool) -> SymbolicTerm:
        """Simplify a term, given whether the atom holds."""
        if term is atom:
            return self.constant(holds)
        if not (term.is_choice or isinstance(term.op, ConstructorTag)):
            return term
        key = term, atom, holds
        if key not in self._assumed:
            self.step()
            args = [self.assume(arg, atom, holds) for arg in term.args]
            self._assumed[key] = self.choice(*args) if term.is_choice else self.make(term.op, *args)
        return self._assumed[key]

    def assume_in_pair(self, pair: TermPair, atom: SymbolicTerm, holds: bool) -> TermPair:
        """Simplify both sides of a pair, given whether the atom holds."""
        return TermPair(self.assume(pair.actual, atom, holds), self.assume(pair.baseline, atom, holds))

    def cases(self, pair: TermPair) -> Iterator[TermPair]:
        """Yield each way that the pair's choices can go. One whose sides are the same is not split further."""
        seen: set[TermPair] = set()
        waiting = [pair]
        while waiting:
            case = waiting.pop()
            if case in seen:
                continue
            seen.add(case)
            if case.differs and (atom := first_atom(case)):
                waiting += [self.assume_in_pair(case, atom, holds) for holds in (False, True)]
            else:
                yield case

    def implies(self, premise: SymbolicTerm, conclusion: SymbolicTerm) -> bool:
        """Whether the conclusion holds wherever the premise does, whatever the atoms are."""
        # Split on one atom after another (Shannon expansion), and look for a case that refutes the implication.
        seen: set[TermPair] = set()
        waiting = [TermPair(premise, conclusion)]
        while waiting:
            case = waiting.pop()
            premise, conclusion = case
            if case in seen or premise is conclusion or premise is FALSE or conclusion is TRUE:
                continue
            seen.add(case)
            atom = first_atom(case)
            if atom is None:
                return False
            waiting += [self.assume_in_pair(case, atom, holds) for holds in (False, True)]
        return True

    # Datatypes and tuples

    def has_tag(self, term: SymbolicTerm, tag: ConstructorTag) -> SymbolicTerm:
        """Make the test of whether a value has this constructor."""
        return TRUE if len(tag.siblings) == 1 else self._observed(term, tag, None, is_natural=False)

    def part(self, term: SymbolicTerm, tag: ConstructorTag, position: int, *, is_natural: bool = False) -> SymbolicTerm:
        """Make the term for a field of a value that has this constructor."""
        return self._observed(term, tag, position, is_natural=is_natural)

    def _observed(
        self, term: SymbolicTerm, tag: ConstructorTag, position: int | None, *, is_natural: bool
    ) -> SymbolicTerm:
        """A field, or with no `position` the test of the constructor. Either is taken inside the term's choices."""
        key = term, tag, position
        if key not in self._parts:
            if term.is_choice:
                condition, then, otherwise = term.args
                if_true = self._observed(then, tag, position, is_natural=is_natural)
                if_false = self._observed(otherwise, tag, position, is_natural=is_natural)
                self._parts[key] = self.choice(condition, if_true, if_false)
            elif position is None:
                self._parts[key] = self._has_tag(term, tag)
            else:
                self._parts[key] = self._part(term, tag, position, is_natural=is_natural)
        return self._parts[key]

    def _has_tag(self, term: SymbolicTerm, tag: ConstructorTag) -> SymbolicTerm:
        """`has_tag`, for a term that is no choice."""
        if isinstance(term.op, ConstructorTag):
            return self.constant(term.op == tag)
        # Compiled code holds a datatype's value as a tuple of its constructor's name and its fields.
        answers = {value[0] == tag.name for value in term.values or ()}
        if len(answers) == 1:
            return self.constant(*answers)
        # Each constructor is tested once those before it are ruled out, so exactly one of the tests holds.
        atoms = [self.make(("is", name), term) for name in tag.siblings[:-1]] + [TRUE]
        place = tag.siblings.index(tag.name)
        return self.conjunction([*map(self.negation, atoms[:place]), atoms[place]])

    def _part(self, term: SymbolicTerm, tag: ConstructorTag, position: int, *, is_natural: bool) -> SymbolicTerm:
        """`part`, for a term that is no choice."""
        if term.op == tag:
            return term.args[position]
        unknown = self.make(("part", tag.name, position), term, is_natural=is_natural)
        if tag.name == TUPLE:
            values = frozenset(value[position] for value in term.values or ())
        else:
            values = frozenset(value[position + 1] for value in term.values or () if value[0] == tag.name)
        if not values:
            # A field of another constructor has no value, and no rule that reads it there is met.
            return self.make("undefined") if term.values or isinstance(term.op, ConstructorTag) else unknown
        return self.constant(*values) if term.is_constant else self.one_of(values, unknown)

    def equal(self, left: SymbolicTerm, right: SymbolicTerm) -> SymbolicTerm:
        """Make `left == right`."""
        if left is right:
            return TRUE
        # A choice on either side moves outside the comparison.
        for one, other in (left, right), (right, left):
            if one.is_choice:
                condition, then, otherwise = one.args
                return self.choice(condition, self.equal(then, other), self.equal(otherwise, other))
        # A boolean constant drops out, and a constructor is compared field by field.
        for one, other in (left, right), (right, left):
            if one is TRUE or one is FALSE:
                return other if one is TRUE else self.negation(other)
            tag = one.op
            if isinstance(tag, ConstructorTag):
                has_tag = self.has_tag(other, tag)
                if has_tag is FALSE:
                    return FALSE
                parts = (self.equal(arg, self.part(other, tag, i)) for i, arg in enumerate(one.args))
                return self.conjunction([has_tag, *parts])
        # What the sides may be can settle it.
        if left.values and right.values:
            if left.values.isdisjoint(right.values):
                return FALSE
            if len(left.values | right.values) == 1:
                return TRUE
        # The key is a set, so that `a == b` and `b == a` are one atom.
        return self._interned(frozenset([left, right]), SymbolicTerm("==", (left, right)))


def first_atom(terms: Iterable[SymbolicTerm]) -> SymbolicTerm | None:
    """Return the atom on which the first of the terms that is a choice depends first."""
    term = next((term for term in terms if term.is_choice), None)
    while term is not None and term.is_choice:
        term = term.args[0]
    return term


def _are_natural(values: Iterable[Any]) -> bool:
    return all(isinstance(value, int | Fraction) and value >= 0 for value in values)
