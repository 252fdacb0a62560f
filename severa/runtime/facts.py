"""What one run knows of abstract functions: the ghost functions with no body, such as `Retrieved(question, passage)`.

Only the `ensures` of externs say anything of these, so a run remembers what each call established. A proved clause
holds whatever the values are that nobody established. If some choice of them makes it false, the proof was wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from severa.runtime.values import Undecided

_MAX_CHOICES = 2_000
"""The most assignments that `Facts.imply` tries for one claim. Each unknown fact can double their number."""
_ALL = (object(),)
"""The arguments of a made-up atom, which says that nothing more is true of its function than is known."""

Atom = tuple[str, tuple[Any, ...]]
"""The name of an abstract function, and arguments for it."""


class UnknownFact(Undecided):
    """No extern has established the value of `atom`."""

    def __init__(self, atom: Atom, options: Sequence[Any]) -> None:
        super().__init__(f"nothing in this run says what `{atom[0]}` is there")
        self.atom = atom
        self.options = options
        """The values that it may be taken to have: both truth values, one of many, or none."""


@dataclass(frozen=True)
class FactConstraint:
    """Part of an extern's `ensures`, on one call's values, that is more than plain facts, such as `P(a) || P(b)`."""

    functions: frozenset[str]
    """The abstract functions that it is about."""
    holds: Callable[[], bool]


class Facts:
    """The values of abstract functions that are established in one run."""

    def __init__(self) -> None:
        self.constraints: list[FactConstraint] = []
        self._established: dict[Atom, Any] = {}
        self._members: dict[Atom, dict[Any, None]] = {}
        """The members that each collection is known to have, as an ordered set."""
        self._chosen: dict[Atom, Any] = {}
        """The values that the search in `imply` is trying at the moment."""

    def establish(self, atom: Atom, value: Any) -> bool:
        """Record a fact. False if it contradicts an earlier one."""
        return bool(self._established.setdefault(atom, value) == value)

    def include(self, atom: Atom, member: Any) -> bool:
        """Record that a collection has this member. False if it is known not to."""
        self._members.setdefault(atom, {})[member] = None
        return atom not in self._established or member in self._established[atom]

    def least(self, atom: Atom, make: Callable[[list[Any]], Any]) -> Any:
        """A collection as it was established, or else made of the members that were. Raises `UnknownFact`."""
        if atom in self._established:
            return self._established[atom]
        self._close(atom[0])
        return make(list(self._members.get(atom, ())))

    def true_of(self, predicate: str) -> list[tuple[Any, ...]]:
        """The arguments for which a predicate holds, if it holds for no others than are known. Raises `UnknownFact`."""
        self._close(predicate)
        known = self._chosen | self._established
        return [args for (name, args), value in known.items() if name == predicate and args is not _ALL and value]

    def _close(self, function: str) -> None:
        """Make the closed-world assumption: nothing is true of a function but what is known.

        That is one choice among many, so it is asked for as an unknown fact with one option.
        """
        self.value((function, _ALL), [True])

    def value(self, atom: Atom, options: Sequence[Any]) -> Any:
        """The value that is established or chosen. Raises `UnknownFact`, with the `options` to choose from."""
        for known in (self._established, self._chosen):
            if atom in known:
                return known[atom]
        raise UnknownFact(atom, options)

    def imply(self, claim: Callable[[], bool], functions: frozenset[str]) -> bool:
        """Whether a claim about these functions holds for all values of them that meet the constraints so far.

        It is a depth-first search for values that refute the claim: each unknown fact that the claim reads splits the
        search into that fact's options. Raises `Undecided`.
        """
        pending: list[dict[Atom, Any]] = [{}]
        doubt: Undecided | None = None
        for _ in range(_MAX_CHOICES):
            chosen = pending.pop()
            known_before = self._count()
            try:
                with self.choosing(chosen):
                    refuted = not claim() and all(constraint.holds() for constraint in self._bearing_on(functions))
                # The claim may have called an extern, which established more, or the opposite of what was chosen.
                if refuted and self._count() > known_before:
                    pending.append(chosen)
                elif refuted and all(self._established.get(atom, value) == value for atom, value in chosen.items()):
                    return False
            except UnknownFact as unknown:
                pending += [{**chosen, unknown.atom: option} for option in unknown.options]
                # Only two truth values cover every case. Fewer options can refute the claim, but not prove it.
                if len(unknown.options) < 2:
                    doubt = unknown
            # Every case has been tried, and none refutes the claim.
            if not pending:
                if doubt:
                    raise doubt
                return True
        raise Undecided("too many of its facts are not known")

    def _count(self) -> int:
        """How much is known. It only grows, so a change shows that something was established."""
        return len(self._established) + sum(map(len, self._members.values()))

    @contextmanager
    def choosing(self, chosen: dict[Atom, Any]) -> Iterator[None]:
        """Inside, take these values for atoms that are not established, in place of any others that were chosen."""
        outer = self._chosen
        self._chosen = chosen
        try:
            yield
        finally:
            self._chosen = outer

    def _bearing_on(self, functions: frozenset[str]) -> list[FactConstraint]:
        """The constraints that are about these functions, directly or through other constraints."""
        bearing = [constraint for constraint in self.constraints if constraint.functions & functions]
        wider = functions.union(*(constraint.functions for constraint in bearing))
        return bearing if wider == functions else self._bearing_on(wider)
