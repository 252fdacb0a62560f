"""What the batch prover keeps in the cache."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

from severa.proof.cache import VerdictCache
from severa.proof.layout import Finding, Remark
from severa.proof.pieces import Piece, Unit
from severa.proof.report import Message, Outcome, Report
from severa.proof.toolchain import Dafny, solver_version


class Memory:
    """The cache's entries for one toolchain and time limit: reports on whole texts, and pieces that are proved."""

    def __init__(self, cache: VerdictCache | None, dafny: Dafny, time_limit: int) -> None:
        self.cache = cache
        self.setting = [dafny.version, solver_version(dafny.z3), time_limit] if cache else []

    def report(self, text: str) -> Report | None:
        entry = self.cache and self.cache.get("text", self.setting, text)
        return Report(Outcome(entry[0]), tuple(map(_message, entry[1]))) if entry else None

    def keep_report(self, text: str, report: Report) -> None:
        if self.cache:
            self.cache.put([report.outcome.value, list(map(astuple, report.messages))], "text", self.setting, text)

    def proofs(self, pieces: Mapping[str, Piece]) -> dict[str, list[Remark]]:
        """The pieces that were proved before with all that they rest on, and Dafny's warnings about each."""
        entries = {key: self.cache.get("piece", self.setting, key) for key in pieces} if self.cache else {}
        return {
            key: [Remark(message, {message.line: (key, message.line)}) for message in map(_message, entry)]
            for key, entry in entries.items()
            if entry is not None and all(entries[other] is not None for other in pieces[key].context)
        }

    def keep_proofs(self, unit: Unit, finding: Finding) -> None:
        warnings: dict[str, list[object]] = {key: [] for key in unit.checked}
        for remark in finding.remarks:
            key, offset = remark.places.get(remark.message.line, ("", 0))
            if key in warnings:
                warnings[key].append(astuple(replace(remark.message, line=offset, related=())))
        for key, entry in warnings.items():
            if self.cache:
                self.cache.put(entry, "piece", self.setting, key)


def _message(fields: Sequence[Any]) -> Message:
    line, text, related, warning, timed_out = fields
    return Message(line, text, tuple(map(tuple, related)), warning, timed_out)
