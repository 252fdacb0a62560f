"""Cuts emitted programs into declarations, and gathers those that can be proved once for several programs."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

from severa.lang.emit import Emitted, Part
from severa.lang.source import Source
from severa.store import digest

# Literals and numbers are matched too, so that nothing inside one is taken for a name.
WORD = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'|\w[\w'?]*""")
_PRODUCT = re.compile(r" [*/%] (?![0-9])")
_SCALING = re.compile(r"(?<![\w'?.])(?<![*/%] )(?<![*/%] -)[0-9.]+ \*")


@dataclass(frozen=True, eq=False)
class Piece:
    """A declaration of one program. Two pieces with the same key have the same proof."""

    part: Part
    key: str
    context: frozenset[str]
    """The keys of all that its proof may rest on: itself, what it names at any remove, and the program's axioms."""
    own: bool
    """Whether it rests on the program's main file, and not only on the spec and included files."""


@dataclass(frozen=True, eq=False)
class Unit:
    """Pieces that are checked together. Each of its holders, the programs that wait for it, has all that it sees."""

    pieces: tuple[Piece, ...]
    """All that Dafny is shown."""
    checked: frozenset[str]
    """The keys of the pieces to prove. The others are taken as given, and proved elsewhere."""
    holders: tuple[int, ...]
    private: bool = False
    """Whether these are one program's own pieces, whose proof is of no use to another."""

    @property
    def size(self) -> int:
        return sum(len(piece.part.lines) for piece in self.pieces if piece.key in self.checked)

    @property
    def nonlinear(self) -> bool:
        """Whether it may multiply or divide by a variable. Z3's success with that turns on trifles of the text."""
        return any(_PRODUCT.search(_SCALING.sub("", line)) for piece in self.pieces for line in piece.part.lines)


def cut(emitted: Emitted, main: Source | None) -> dict[str, Piece]:
    """The pieces of a program by key, in their order."""
    parts = emitted.parts
    definers: dict[str, list[int]] = {}
    for i, part in enumerate(parts):
        for name in part.names:
            definers.setdefault(name, []).append(i)
    named = [{i for word in _words(part) for i in definers.get(word, ())} for part in parts]
    # Dafny may use what an axiom says even where it is not named, so every proof rests on all of them.
    axioms = _reached(named, (i for i, part in enumerate(parts) if part.trusted))
    contexts = [_reached(named, [i]) | axioms for i in range(len(parts))]
    texts = [digest("\n".join(part.lines)) for part in parts]

    def summary(members: set[int]) -> str:
        return "".join(sorted(texts[i] for i in members))

    keys = [digest(f"{texts[i]} {summary(context)} {summary(axioms)}") for i, context in enumerate(contexts)]
    mine = {i for i, part in enumerate(parts) if emitted.origin(part.start).span.source is main} - axioms
    return {
        key: Piece(part, key, frozenset(keys[i] for i in context), bool(context & mine))
        for part, key, context in zip(parts, keys, contexts, strict=True)
    }


def gather(programs: Mapping[int, Mapping[str, Piece]], proved: Container[str]) -> list[Unit]:
    """Put each piece that is not yet `proved` in one unit, with those that the same programs hold.

    A program's own pieces are kept apart from its library, so that the library's proof stands if they fail.
    """
    holders: dict[str, list[int]] = {}
    for position, pieces in programs.items():
        for key in pieces:
            if key not in proved:
                holders.setdefault(key, []).append(position)
    groups: dict[tuple[tuple[int, ...], bool], list[Piece]] = {}
    for key, positions in holders.items():
        piece = programs[positions[0]][key]
        groups.setdefault((tuple(positions), piece.own), []).append(piece)
    units = []
    for (held_by, own), group in groups.items():
        seen = frozenset[str]().union(*(piece.context for piece in group))
        shown = tuple(piece for key, piece in programs[held_by[0]].items() if key in seen)
        units.append(Unit(shown, frozenset(piece.key for piece in group), held_by, own and len(held_by) == 1))
    return units


def _words(part: Part) -> set[str]:
    words = set(WORD.findall("\n".join(part.lines)))
    return words | {word.removesuffix("?") for word in words}


def _reached(named: Sequence[set[int]], start: Iterable[int]) -> set[int]:
    found = set(start)
    stack = list(found)
    while stack:
        fresh = named[stack.pop()] - found
        found |= fresh
        stack += fresh
    return found
