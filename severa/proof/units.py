"""Cuts the text of a program into units: self-contained texts that Dafny checks one by one.

The cut depends on that text alone, so no other program can change what Dafny is asked about this one. Programs that
include the same library file get the same unit for it, which is then proved once.
"""

from __future__ import annotations

import functools
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from severa.lang.emit import EmittedDeclaration, EmittedProgram
from severa.lang.loader import library_files

# Literals and numbers are matched too, so that nothing inside one is taken for a name.
_WORD = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'|\w[\w'?]*""")
_KEYWORDS = re.compile(r"(function method|predicate method|ghost function|ghost predicate|\w+) ")
_DECLARED = re.compile(
    r"^(?:ghost )?(?:datatype|const|function|predicate|lemma|method) (?:\{:.*?\} )*(\w+)", re.MULTILINE
)
_PRODUCT = re.compile(r" [*/%] (?![0-9])")
_SCALING = re.compile(r"(?<![\w'?.])(?<![*/%] )(?<![*/%] -)[0-9.]+ \*")
_FEWEST_DECLARATIONS = 12
"""What is worth a unit of its own, unless it is a library file. A long file's units average twice this."""
_OWN, _METHODS = "own", "methods"


@dataclass(frozen=True)
class ProofUnit:
    """Some declarations to check, with all that they may rest on. The rest of `text` is taken as given."""

    text: str
    origins: tuple[int, ...]
    """For each line of `text`, its line in the whole program, from 1."""
    checked: frozenset[int]
    """Positions in `Emitted.parts`."""
    shown: frozenset[int]

    def origin(self, line: int) -> int:
        """The line of the whole program for a line of `text`, or 0 for a place outside it."""
        return self.origins[line - 1] if 1 <= line <= len(self.origins) else 0

    @property
    def nonlinear(self) -> bool:
        """Whether it may multiply or divide by a variable. Z3's success with that turns on trifles of the text."""
        return _PRODUCT.search(_SCALING.sub("", self.text)) is not None


def split_into_units(emitted: EmittedProgram, *, legacy: bool) -> list[ProofUnit]:
    """Units that check each declaration once. Each is given only what earlier ones check, so none rests on itself."""
    parts, contexts = emitted.parts, _contexts(emitted.parts)
    cycles = list(_in_dependency_order(parts, contexts))
    sections = _sections(parts, cycles)
    runs: list[list[int]] = []
    for i, cycle in enumerate(cycles):
        if not runs or _ends_unit(parts, runs[-1], sections[i - 1], sections[i], legacy=legacy):
            runs.append([])
        runs[-1] += cycle
    return [unit_of(emitted, run, set[int]().union(*(contexts[i] for i in run)), legacy=legacy) for run in runs]


def unit_of(emitted: EmittedProgram, checked: Collection[int], shown: Iterable[int], *, legacy: bool) -> ProofUnit:
    lines, origins = list[str](), list[int]()
    for i in (shown := sorted(shown)):
        part = emitted.parts[i]
        text = [*(part.lines if i in checked else _as_given(part, legacy=legacy)), ""]
        lines += text
        origins += range(part.start, part.start + len(text))
    return ProofUnit("\n".join(lines), tuple(origins), frozenset(checked), frozenset(shown))


def _as_given(part: EmittedDeclaration, *, legacy: bool) -> Sequence[str]:
    """A declaration that is proved elsewhere. Dafny 4 checks a function again, as its callers need the body."""
    if part.kind == "datatype":
        return part.lines
    lines, attributes = part.lines, "{:verify false} " if legacy else ""
    if part.kind in ("method", "lemma") and "{" in lines:
        lines, attributes = lines[: lines.index("{")], attributes + "{:axiom} "
    return [_KEYWORDS.sub(lambda keywords: keywords[0] + attributes, lines[0], count=1), *lines[1:]]


def _contexts(parts: Sequence[EmittedDeclaration]) -> list[frozenset[int]]:
    """For each declaration, all that its proof may rest on: itself, what it names at any remove, and the axioms."""
    definers: dict[str, list[int]] = {}
    for i, part in enumerate(parts):
        for name in part.names:
            definers.setdefault(name, []).append(i)
    words = [set(_WORD.findall("\n".join(part.lines))) for part in parts]
    named = [
        {i for word in each for name in (word, word.removesuffix("?")) for i in definers.get(name, ())}
        for each in words
    ]

    def reached(start: Iterable[int]) -> frozenset[int]:
        found = set(start)
        stack = list(found)
        while stack:
            fresh = named[stack.pop()] - found
            found |= fresh
            stack += fresh
        return frozenset(found)

    # Dafny may use what an axiom says even where it is not named.
    axioms = [i for i, part in enumerate(parts) if part.trusted]
    return [reached([i, *axioms]) for i in range(len(parts))]


def _in_dependency_order(
    parts: Sequence[EmittedDeclaration], contexts: Sequence[frozenset[int]]
) -> Iterator[list[int]]:
    """The declarations, each after its context. Those that name each other, and so have one context, go together."""
    waiting = set(range(len(parts)))
    for first in sorted(waiting, key=lambda i: (parts[i].helper, i)):
        needed = sorted(waiting & contexts[first], key=lambda i: (len(contexts[i]), sorted(contexts[i]), i))
        waiting -= contexts[first]
        yield from (list(cycle) for _, cycle in groupby(needed, contexts.__getitem__))


# Where a unit ends decides only how much work programs share, and never whether a proof is sound.


def _ends_unit(
    parts: Sequence[EmittedDeclaration], run: Sequence[int], section: str, following: str, *, legacy: bool
) -> bool:
    if not legacy:
        # Dafny 4 checks a function in every unit that sees it, so only a lemma is worth proving apart.
        return section != following and any(parts[i].kind == "lemma" for i in run)
    large = len(run) >= _FEWEST_DECLARATIONS
    if section != following:
        return large or {section, following} != {_OWN, _METHODS}
    # Dafny 2.3 gives Z3 all that is in sight again for each proof. A name decides, so that an edit moves few cuts.
    return large and zlib.crc32(parts[run[-1]].names[0].encode()) % _FEWEST_DECLARATIONS == 0


def _sections(parts: Sequence[EmittedDeclaration], cycles: Sequence[Sequence[int]]) -> list[str]:
    """For each cycle, the library file that it seems to come from, or else whether it is a method that runs."""
    names = {part.names[0] for part in parts}
    homes = {name: file for file, declared in _library_names().items() if declared <= names for name in declared}
    sections, section = list[str](), ""
    for cycle in reversed(cycles):
        part = parts[cycle[-1]]
        if not part.helper:  # a helper stays with what follows it, which is the first to need it
            section = homes.get(part.names[0], _METHODS if part.kind == "method" and "{" in part.lines else _OWN)
        sections.append(section)
    return sections[::-1]


@functools.cache
def _library_names() -> dict[str, set[str]]:
    """Files are told by these names, and not by their paths, so that a bundle is cut as its spec and candidate were."""
    return {name: set(_DECLARED.findall(path.read_text("utf-8"))) for name, path in library_files().items()}
