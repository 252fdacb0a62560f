"""What a replay found, as text and as JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from severa.conversations.replay.logs import Unreadable
from severa.runtime.public import dumps

REPLAY_FORMAT = 1

UNKNOWN_TOOL = "(unknown tool)"
BAD_ARGUMENTS = "(bad arguments)"
BAD_REPLY = "(reply not decoded)"
NO_REPLY = "(no reply)"
SEVERAL_CALLS = "(several calls)"
TEXT_WITH_CALL = "(text with a call)"
UNDECIDED = "(undecided)"

_LONGEST_VALUE = 200


@dataclass(frozen=True)
class Finding:
    turn: int
    """The position of the message in the log's list, from 0."""
    rule: str
    """A clause's id, or a name in brackets for what replay itself looks at."""
    error: str
    condition: str = ""
    """The demand inside the rule that was not met."""
    values: Mapping[str, Any] = field(default_factory=dict)
    carried_out: bool | None = None
    """Whether the tool did it. None for speech, and where the log has no reply."""

    def lines(self) -> Iterator[str]:
        refused = " (the tool refused it)" * (self.carried_out is False)
        yield f"  turn {self.turn}: {self.rule}: {_brief(self.error, 500)}{refused}"
        if self.condition:
            yield f"    false: {_brief(self.condition, _LONGEST_VALUE)}"
        yield from (f"    {name} = {_brief(dumps(value), _LONGEST_VALUE)}" for name, value in self.values.items())


@dataclass
class Checked:
    """One conversation."""

    id: str | int
    line: int
    labels: Mapping[str, Any]
    moves: int = 0
    breaches: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        found = {"breaches": [vars(f) for f in self.breaches], "notes": [vars(f) for f in self.notes]}
        return {"id": self.id, "line": self.line, **self.labels, "moves": self.moves, **found}


@dataclass
class RuleCount:
    rule: str
    error: str
    note: bool
    applied: int = 0
    """The moves of which it demanded something."""
    broken: int = 0
    undecided: int = 0


@dataclass
class Replay:
    rules: list[RuleCount]
    conversations: list[Checked] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)
    interrupted: bool = False

    @property
    def never_applied(self) -> list[str]:
        return [rule.rule for rule in self.rules if not (rule.applied or rule.undecided)]

    @property
    def in_doubt(self) -> list[str]:
        """The rules that may have been broken unnoticed."""
        return [rule.rule for rule in self.rules if rule.undecided and not rule.note]

    @property
    def exit_status(self) -> int:
        return 1 if any(c.breaches for c in self.conversations) else 2 if self.unreadable or self.in_doubt else 0

    @property
    def ok(self) -> bool:
        """Whether the whole log was read and checked, and holds no breach."""
        return not (self.exit_status or self.interrupted)

    def counts(self, kind: str) -> dict[str, int]:
        """How many `breaches`, or `notes`, each rule has."""
        return dict(Counter(f.rule for c in self.conversations for f in getattr(c, kind)).most_common())

    def to_json(self) -> dict[str, Any]:
        return {
            "format": REPLAY_FORMAT,
            "ok": self.ok,
            "conversations": [c.to_json() for c in self.conversations],
            "unreadable": [vars(row) for row in self.unreadable],
            "counts": {kind: self.counts(kind) for kind in ("breaches", "notes")},
            "rules": [vars(rule) for rule in self.rules],
            "never_applied": self.never_applied,
            "interrupted": self.interrupted,
        }

    def text(self, *, notes: bool = False) -> str:
        """With `notes`, each note is shown and not only counted."""
        blocks = [block for c in self.conversations if (block := _conversation(c, notes))]
        blocks += ["\n".join(f"line {row.line} was not checked: {row.cause}" for row in self.unreadable)]
        blocks += [self._table("breaches"), self._table("notes")]
        if self.never_applied and self.conversations:
            blocks.append("Never applied, so this log says nothing of them:\n  " + "\n  ".join(self.never_applied))
        return "\n\n".join([*filter(None, [*blocks, self._further()]), self._total()])

    def __str__(self) -> str:
        return self.text()

    def _further(self) -> str:
        """What a higher layer adds to the text."""
        return ""

    def _table(self, kind: str) -> str:
        counts, applied = self.counts(kind), Counter[str]()
        for rule in self.rules:
            applied[rule.rule] += rule.applied
        spread = Counter(rule for c in self.conversations for rule in {f.rule for f in getattr(c, kind)})
        rows = [f"{n:>8,}  {applied[rule] or '':>7}  {spread[rule]:>13,}  {rule}" for rule, n in counts.items()]
        return "\n".join([f"{kind:>8}  applied  conversations  rule", *rows]) if rows else ""

    def _total(self) -> str:
        flagged = sum(bool(c.breaches) for c in self.conversations)
        parts = [f"{flagged:,} of {len(self.conversations):,} conversations break the contract"]
        if self.unreadable:
            parts.append(f"rows that could not be read: {len(self.unreadable):,}")
        if self.in_doubt:
            parts.append(f"rules that could not always be checked: {', '.join(self.in_doubt)} (see --notes)")
        if self.interrupted:
            parts.append("the rest were not checked")
        return "; ".join(parts) + "." + " A turn is a message's position, from 0." * bool(flagged)


def _conversation(checked: Checked, notes: bool) -> str:
    lines = [line for finding in checked.breaches for line in finding.lines()]
    if notes and checked.notes:
        lines += ["  notes:", *(f"  {line}" for finding in checked.notes for line in finding.lines())]
    name = json.dumps(checked.id, ensure_ascii=False)
    return "\n".join([f"conversation {name} (line {checked.line})", *lines]) if lines else ""


def _brief(text: str, length: int) -> str:
    return text[:length].replace("\n", "\\n") + "..." * (len(text) > length)
