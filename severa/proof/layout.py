"""One text for Dafny that holds several units, and the way back from what Dafny says of it to each of them.

Dafny knows a function throughout its module, and a method or lemma only where it is called. So units share a module
only if they see the very same functions and types, and then each has its own copy of the methods, under its own names.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from severa.lang.emit import Part
from severa.proof.pieces import WORD, Piece, Unit
from severa.proof.report import Member, Message, Outcome, Report

Place = tuple[str, int]
"""A piece's key, and a line of that piece, from 0."""

_KEYWORDS = re.compile(r"(function method|predicate method|ghost function|ghost predicate|\w+) ")


@dataclass(frozen=True)
class Remark:
    """One of Dafny's messages, with places for its lines, so that it holds for every program with those pieces."""

    message: Message
    places: Mapping[int, Place]

    def within(self, pieces: Mapping[str, Piece]) -> Message:
        lines = {line: pieces[key].part.start + offset for line, (key, offset) in self.places.items()}
        related = tuple((lines.get(line, 0), note) for line, note in self.message.related)
        return replace(self.message, line=lines.get(self.message.line, 0), related=related)


@dataclass(frozen=True)
class Finding:
    """What became of a unit."""

    outcome: Outcome
    remarks: tuple[Remark, ...] = ()
    detail: str = ""
    firm: bool = True
    """False if Dafny gave no full account, or more time might have changed it."""


@dataclass
class _Module:
    theory: list[Piece]
    """The functions and types, with all that they rest on."""
    units: list[Unit] = field(default_factory=list)


class Layout:
    """`text` holds the units. A single one is printed as a plain program."""

    def __init__(self, units: Sequence[Unit], *, legacy: bool) -> None:
        self.units, self._legacy = units, legacy
        self._lines: list[str] = []
        self._places: dict[int, Place] = {}
        self._checkers: dict[int, Unit] = {}
        self._mark = _unused_word(piece.part for unit in units for piece in unit.pieces)
        self._tags = {unit: f"{self._mark}{i}x" for i, unit in enumerate(units)}
        if len(units) == 1:
            self._add(units[0].pieces, units[0])
        else:
            self._add_modules(_modules(units))
        self.text = "\n".join(self._lines).rstrip() + "\n"

    def alone(self, report: Report, time_limit: int) -> Finding:
        """The finding of a text with one unit."""
        remarks = tuple(map(self._remark, report.messages))
        return Finding(report.outcome, remarks, report.detail, report.is_firm(time_limit))

    def apart(self, report: Report, time_limit: int) -> dict[Unit, Finding]:
        """The findings of which a run of several units leaves no doubt. Its messages and its log must agree on them."""
        if report.members is None:
            return {}
        said: dict[Unit | None, list[Message]] = {}
        for message in report.messages:
            said.setdefault(self._checkers.get(message.line), []).append(message)
        failed: dict[Unit | None, list[Member]] = {}
        for member in report.members:
            if not member.passed:
                failed.setdefault(self._owner(member), []).append(member)
        blamed = {unit for unit, messages in said.items() if not all(message.warning for message in messages)}
        if None in blamed or blamed != failed.keys() or bool(blamed) == (report.outcome is Outcome.PROVED):
            return {}
        if report.outcome is Outcome.GAVE_UP and not any(message.timed_out for message in report.messages):
            return {}
        findings = {}
        for unit in self.units:
            outcome = Outcome.NOT_PROVED if unit in blamed else Outcome.PROVED
            share = Report(outcome, tuple(said.get(unit, ())), members=tuple(failed.get(unit, ())))
            finding = self.alone(share, time_limit)
            keys = {piece.key for piece in unit.pieces}
            if finding.firm and all(key in keys for remark in finding.remarks for key, _ in remark.places.values()):
                findings[unit] = finding
        return findings

    def _owner(self, member: Member) -> Unit | None:
        """A method's name has its unit's tag. Any other member has only that of its module."""
        tags = re.findall(rf"{self._mark}\d+x", member.name)
        return next((unit for unit, tag in self._tags.items() if [tag] == tags[-1:]), None)

    def _remark(self, message: Message) -> Remark:
        lines = [message.line, *(line for line, _ in message.related)]
        return Remark(message, {line: self._places[line] for line in lines if line in self._places})

    def _add_modules(self, modules: Sequence[_Module]) -> None:
        shared, importers = _shared(modules)
        if shared:
            self._lines.append(f"module {self._mark}Spec {{")
            self._add(shared, None)
            self._lines.append("}")
        for module in modules:
            first = module.units[0]
            self._lines.append(f"module {self._tags[first]} {{")
            imported = {piece.key for piece in shared} if first in importers else set()
            self._lines += [f"import opened {self._mark}Spec"] * bool(imported)
            self._add([piece for piece in module.theory if piece.key not in imported], first)
            common = {piece.key for piece in module.theory}
            for unit in module.units:
                methods = [piece for piece in unit.pieces if piece.key not in common]
                self._add(methods, unit, {name: self._tags[unit] + name for p in methods for name in p.part.names})
            self._lines.append("}")

    def _add(self, pieces: Iterable[Piece], unit: Unit | None, names: Mapping[str, str] = {}) -> None:
        for piece in pieces:
            checker = unit if unit and piece.key in unit.checked else None
            for offset, line in enumerate(piece.part.lines if checker else _given(piece.part, self._legacy)):
                self._lines.append(WORD.sub(lambda word: names.get(word[0], word[0]), line) if names else line)
                self._places[len(self._lines)] = (piece.key, offset)
                if checker:
                    self._checkers[len(self._lines)] = checker
            self._lines.append("")


def _given(part: Part, legacy: bool) -> Sequence[str]:
    """A declaration that is proved elsewhere. Dafny 4 checks a function again, as its callers need the body."""
    if part.kind == "datatype":
        return part.lines
    lines, attributes = part.lines, "{:verify false} " * legacy
    if part.kind == "method" and "{" in lines:
        lines, attributes = lines[: lines.index("{")], attributes + "{:axiom} "
    return [_KEYWORDS.sub(lambda keywords: keywords[0] + attributes, lines[0], count=1), *lines[1:]]


def _modules(units: Sequence[Unit]) -> list[_Module]:
    modules: dict[object, _Module] = {}
    for unit in units:
        keys = frozenset[str]().union(*(piece.context for piece in unit.pieces if piece.part.kind != "method"))
        theory = [piece for piece in unit.pieces if piece.key in keys]
        modules.setdefault(unit if keys & unit.checked else keys, _Module(theory)).units.append(unit)
    return list(modules.values())


def _shared(modules: Sequence[_Module]) -> tuple[list[Piece], set[Unit]]:
    """What the modules of single programs all take as given, and the first unit of each of those modules."""
    importers = [module for module in modules if any(unit.private for unit in module.units)]
    if len(importers) < 2:
        return [], set()
    keys = set.intersection(*({p.key for p in module.theory} - module.units[0].checked for module in importers))
    return [piece for piece in importers[0].theory if piece.key in keys], {module.units[0] for module in importers}


def _unused_word(parts: Iterable[Part]) -> str:
    text, word = "\n".join(line for part in parts for line in part.lines), "Unit"
    while word in text:
        word += "Z"
    return word
