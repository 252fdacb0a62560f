"""What `severa.verify` returns. Making one from the cache needs no parser, so this imports none."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.lang.source import Diagnostic, one_line, render

# Any other verdict is a "no", and gives 1.
_EXIT_STATUS = {"proved": 0, "spec only": 0, "unreadable": 2, "tool failure": 3}


@dataclass(frozen=True)
class TrustedDeclaration:
    """An item of the trusted list: something that a proof takes on faith."""

    name: str
    kind: str
    """One of: extern, axiom, abstract (a ghost function that only externs and axioms describe)."""
    declaration: str
    """Its text."""

    def to_json(self) -> dict[str, str]:
        return dict(vars(self))


@dataclass(frozen=True)
class Examination:
    """What came of running a program after the attempt at its proof."""

    diagnostics: tuple[Diagnostic, ...] = ()
    counterexample: dict[str, Any] | None = None
    refutes: bool = False
    """Whether it shows the program to be wrong."""


@dataclass(frozen=True)
class FileResult:
    """The verdict on one file, with its reasons."""

    path: Path
    verdict: str
    """One of: proved, spec only, not proved, gave up, refuted (proved, but it failed when it was run), refused,
    unreadable, tool failure."""
    diagnostics: tuple[Diagnostic, ...] = ()
    trusted: tuple[TrustedDeclaration, ...] = ()
    dafny: str | None = None
    """Dafny's version, if the file got as far as that."""
    counterexample: dict[str, Any] | None = None

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS.get(self.verdict, 1)

    def to_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "verdict": self.verdict,
            "diagnostics": [d.to_json() for d in self.diagnostics],
            "trusted": [item.to_json() for item in self.trusted],
            "dafny": self.dafny,
            "counterexample": self.counterexample,
        }

    def __str__(self) -> str:
        heading = f"{one_line(self.path)}: {self.verdict}"
        if self.verdict == "spec only":
            heading += ": its agent has no body yet"
        details = []
        if self.dafny:
            heading += f" by Dafny {self.dafny}" if self.verdict == "proved" else f" (Dafny {self.dafny})"
            trusted = ", ".join(item.name for item in self.trusted)
            details.append(f"  trusted: {trusted or 'nothing'}")
        if self.diagnostics:
            details.append(render(self.diagnostics))
        return "\n".join([heading, *details])


@dataclass(frozen=True)
class Verification:
    """The results for all the files. It is true if something was proved and nothing failed.

    Specs alone prove nothing.
    """

    results: tuple[FileResult, ...]

    @property
    def exit_status(self) -> int:
        worst = max(result.exit_status for result in self.results)
        if worst:
            return worst
        return 1 if all(result.verdict == "spec only" for result in self.results) else 0

    @property
    def proved(self) -> bool:
        return self.exit_status == 0

    def __bool__(self) -> bool:
        return self.proved

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(d for result in self.results for d in result.diagnostics)

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.proved, "results": [result.to_json() for result in self.results]}

    def __str__(self) -> str:
        return "\n".join(map(str, self.results))
