"""Splits the text of a program into units: self-contained texts that Dafny checks one by one.

The split depends on that text alone, so no other program can change what Dafny is asked about this one. Programs that
include the same library file get the same unit for it, which is then proved once.

It is sound because each declaration is checked in some unit, and a unit is given only what earlier units check.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from severa.lang.emit import EmittedDeclaration, EmittedProgram
from severa.lang.loader import library_files
from severa.proof import dafny2

# Literals and numbers are matched too, so that nothing inside one is taken for a name.
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'|\w[\w'?]*""")
# The keywords that open a declaration. Its attributes go after them.
_KEYWORDS = re.compile(r"(function method|predicate method|ghost function|ghost predicate|\w+) ")
# The name in each declaration of a library file.
_DECLARED = re.compile(
    r"^(?:ghost )?(?:datatype|const|function|predicate|lemma|method) (?:\{:.*?\} )*(\w+)", re.MULTILINE
)
# A product or quotient is linear if its right side is a number, or if it is a lone number times something.
_PRODUCT = re.compile(r" [*/%] (?![0-9])")
_SCALING = re.compile(r"(?<![\w'?.])(?<![*/%] )(?<![*/%] -)[0-9.]+ \*")
# A program's sections are the library files that it includes, and these two.
_OWN = "own"
_METHODS = "methods"


@dataclass(frozen=True)
class ProofUnit:
    """Some declarations to check, with all that they may rest on. The rest of `text` is taken as given."""

    text: str
    origins: tuple[int, ...]
    """For each line of `text`, its line in the whole program, from 1."""
    checked: frozenset[int]
    """The declarations that it proves, as positions in `EmittedProgram.parts`."""
    shown: frozenset[int]
    """All that are in its text: those, and the ones that it takes as given."""

    def origin(self, line: int) -> int:
        """The line of the whole program for a line of `text`, or 0 for a place outside it."""
        return self.origins[line - 1] if 1 <= line <= len(self.origins) else 0

    @property
    def nonlinear(self) -> bool:
        """Whether it may multiply or divide by a variable. Z3's success with that turns on trifles of the text."""
        return _PRODUCT.search(_SCALING.sub("", self.text)) is not None


def split_into_units(emitted: EmittedProgram, *, legacy: bool) -> list[ProofUnit]:
    """Units that check each declaration once. Each is given only what earlier ones check, so none rests on itself."""
    parts = emitted.parts
    contexts = _contexts(parts)
    cycles = list(_in_dependency_order(parts, contexts))
    sections = _sections(parts, cycles)
    # Cut that order into groups. A cycle is never cut, or each half would be proved from the other.
    groups: list[list[int]] = []
    for i, cycle in enumerate(cycles):
        if not groups or _ends_unit(parts, groups[-1], sections[i - 1], sections[i], legacy=legacy):
            groups.append([])
        groups[-1] += cycle

    units = []
    for group in groups:
        shown = {position for i in group for position in contexts[i]}
        units.append(unit_of(emitted, group, shown, legacy=legacy))
    return units


def unit_of(emitted: EmittedProgram, checked: Collection[int], shown: Collection[int], *, legacy: bool) -> ProofUnit:
    """The unit that holds the `shown` declarations, and takes as given those of them that are not `checked`."""
    lines: list[str] = []
    origins: list[int] = []
    for i in sorted(shown):
        part = emitted.parts[i]
        declaration = part.lines if i in checked else _as_given(part, legacy=legacy)
        text = [*declaration, ""]
        lines += text
        origins += range(part.start, part.start + len(text))
    return ProofUnit("\n".join(lines), tuple(origins), frozenset(checked), frozenset(shown))


def _as_given(part: EmittedDeclaration, *, legacy: bool) -> Sequence[str]:
    """The lines of a declaration that another unit proves. A method or a lemma becomes an axiom with no body.

    A function keeps its body, which its callers need, and so Dafny 4 checks it again.
    """
    if part.kind == "datatype":
        return part.lines
    lines = part.lines
    attributes = dafny2.GIVEN_ATTRIBUTE if legacy else ""
    if part.kind in ("method", "lemma") and "{" in lines:
        lines = lines[: lines.index("{")]  # A body opens on a line of its own.
        attributes += "{:axiom} "
    header = _KEYWORDS.sub(lambda keywords: keywords[0] + attributes, lines[0], count=1)
    return [header, *lines[1:]]


def _contexts(parts: Sequence[EmittedDeclaration]) -> list[frozenset[int]]:
    """For each declaration, all that its proof may rest on: itself, what it names at any remove, and the axioms."""
    definers: dict[str, list[int]] = {}
    for i, part in enumerate(parts):
        for name in part.names:
            definers.setdefault(name, []).append(i)

    def named_by(part: EmittedDeclaration) -> set[int]:
        # Any token with a declaration's name counts as a use of it. That may find too many, and never too few.
        tokens = set(_TOKEN.findall("\n".join(part.lines)))
        tested_constructors = {token.removesuffix("?") for token in tokens}
        return {i for name in tokens | tested_constructors for i in definers.get(name, ())}

    named = [named_by(part) for part in parts]

    def reached(start: Iterable[int]) -> frozenset[int]:
        """The transitive closure of `named`, by depth-first search."""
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
    """The strongly connected components of the declarations, in topological order: each after its context.

    Declarations that name each other have the same context, which is how a component, or cycle, is recognised.
    """
    waiting = set(range(len(parts)))
    # The order of the text is kept where it can be. A generated helper waits until something needs it.
    for first in sorted(waiting, key=lambda i: (parts[i].helper, i)):
        # A declaration's context holds that of each one that it names, so the smaller contexts come first.
        needed = sorted(waiting & contexts[first], key=lambda i: (len(contexts[i]), sorted(contexts[i]), i))
        waiting -= contexts[first]
        for _, cycle in groupby(needed, key=lambda i: contexts[i]):
            yield list(cycle)


# Where a unit ends decides only how much work programs share, and never whether a proof is sound.


def _ends_unit(
    parts: Sequence[EmittedDeclaration], group: Sequence[int], section: str, following: str, *, legacy: bool
) -> bool:
    """Whether the unit for `group`, whose last declaration is in `section`, ends before one in `following`."""
    section_ends = section != following
    if legacy:
        library_edge = not {section, following} <= {_OWN, _METHODS}
        last_name = parts[group[-1]].names[0]
        return dafny2.ends_unit(len(group), last_name, section_ends=section_ends, library_edge=library_edge)
    # Dafny 4 checks a function in every unit that sees it, so only a lemma is worth proving apart.
    return section_ends and any(parts[i].kind == "lemma" for i in group)


def _sections(parts: Sequence[EmittedDeclaration], cycles: Sequence[Sequence[int]]) -> list[str]:
    """The section of each cycle: the library file that it seems to come from, or else `_METHODS` or `_OWN`."""
    names = {part.names[0] for part in parts}
    homes: dict[str, str] = {}
    for file, declared in _library_names().items():
        if declared <= names:  # A program that has all of a file's names is taken to include it.
            homes |= dict.fromkeys(declared, file)

    sections: list[str] = []
    section = ""
    for cycle in reversed(cycles):
        part = parts[cycle[-1]]
        if not part.helper:  # a helper stays with what follows it, which is the first to need it
            has_code = part.kind == "method" and "{" in part.lines
            section = homes.get(part.names[0], _METHODS if has_code else _OWN)
        sections.append(section)
    return sections[::-1]


@functools.cache
def _library_names() -> dict[str, set[str]]:
    """The names that each library file declares.

    Files are told by these names, and not by their paths, so that a bundle is split as its spec and candidate were.
    """
    return {name: set(_DECLARED.findall(path.read_text("utf-8"))) for name, path in library_files().items()}
