"""One text for Dafny that holds several units, and the way back from what Dafny says of it to each of them.

Each unit is a module that imports nothing. Dafny translates and proves a module by itself, so all that units share is
the start-up of the process.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

from severa.proof.report import Member, Message, Outcome, Report


class Layout:
    """`text` has a module for each of `texts`, also if there is only one."""

    def __init__(self, texts: Sequence[str]) -> None:
        prefix = "Unit"
        while any(prefix in text for text in texts):
            prefix += "Z"
        self._modules = [f"{prefix}{i}x" for i in range(len(texts))]
        self._headers: list[int] = []
        lines: list[str] = []
        for module, text in zip(self._modules, texts, strict=True):
            self._headers.append(len(lines) + 1)
            lines += [f"module {module} {{", *text.split("\n"), "}"]
        self._end = len(lines)
        self.text = "\n".join(lines) + "\n"

    def reports(self, report: Report) -> list[Report] | None:
        """A report on each unit, in that unit's own lines. None unless Dafny's messages and its log agree on them."""
        if len(self._modules) == 1:
            return [replace(report, messages=tuple(self._within(0, message) for message in report.messages))]
        if report.members is None:
            return None
        said: dict[int | None, list[Message]] = {}
        for message in report.messages:
            said.setdefault(self._unit_at(message.line), []).append(message)
        failed: dict[int | None, list[Member]] = {}
        for member in report.members:
            if not member.passed:
                failed.setdefault(self._unit_of(member), []).append(member)
        blamed = {unit for unit, messages in said.items() if not all(message.warning for message in messages)}
        if None in blamed or blamed != failed.keys() or bool(blamed) == (report.outcome is Outcome.PROVED):
            return None
        return [self._share(unit, said.get(unit, []), failed.get(unit, [])) for unit in range(len(self._modules))]

    def _share(self, unit: int, messages: Sequence[Message], failed: Sequence[Member]) -> Report:
        errors = [message for message in messages if not message.warning]
        if not errors:
            outcome = Outcome.PROVED
        else:
            outcome = Outcome.GAVE_UP if all(error.timed_out for error in errors) else Outcome.NOT_PROVED
        return Report(outcome, tuple(self._within(unit, message) for message in messages), members=tuple(failed))

    def _unit_at(self, line: int) -> int | None:
        unit = bisect_right(self._headers, line) - 1
        return unit if unit >= 0 and self._headers[unit] < line < self._end else None

    def _unit_of(self, member: Member) -> int | None:
        owners = [unit for unit, module in enumerate(self._modules) if module in member.name]
        return owners[0] if len(owners) == 1 else None

    def _within(self, unit: int, message: Message) -> Message:
        return message.moved(lambda line: line - self._headers[unit] if self._unit_at(line) == unit else 0)
