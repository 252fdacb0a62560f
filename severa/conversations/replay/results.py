"""What a replay found, as text and as JSON.

The records' fields are the JSON's keys, which docs/guide/replay.md lists.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from severa.conversations.formats.logs import UnreadableRow
from severa.runtime.public import dumps
from severa.text import truncate

REPLAY_FORMAT = 1

# What stands in place of a rule's id, for what replay itself looks at.
UNKNOWN_TOOL = "(unknown tool)"
BAD_ARGUMENTS = "(bad arguments)"
BAD_REPLY = "(reply not decoded)"
NO_REPLY = "(no reply)"
SEVERAL_CALLS = "(several calls)"
TEXT_WITH_CALL = "(text with a call)"
UNDECIDED = "(undecided)"

_MAX_ERROR_CHARS = 500
_MAX_VALUE_CHARS = 200

FindingKind = Literal["breaches", "notes"]


@dataclass(frozen=True)
class ReplayFinding:
    """A breach of the contract by one move, or a note about one."""

    turn: int
    """The position of the message in the log's list, from 0."""
    rule: str
    """A clause's id, or a name in brackets for what replay itself looks at."""
    error: str
    condition: str = ""
    """The demand inside the rule that was not met."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """The action, and the sub-expressions that decided the rule, by their text."""
    carried_out: bool | None = None
    """Whether the tool did it. None for speech, and where the log has no reply."""

    def lines(self) -> Iterator[str]:
        """Describe it in indented lines."""
        refused = " (the tool refused it)" if self.carried_out is False else ""
        yield f"  turn {self.turn}: {self.rule}: {_in_one_line(self.error, _MAX_ERROR_CHARS)}{refused}"
        if self.condition:
            yield f"    false: {_in_one_line(self.condition, _MAX_VALUE_CHARS)}"
        for name, value in self.values.items():
            yield f"    {name} = {_in_one_line(dumps(value), _MAX_VALUE_CHARS)}"


@dataclass
class CheckedConversation:
    """What was found in one conversation."""

    id: str | int
    line: int
    labels: Mapping[str, Any]
    """The log's `task_id` and `trial`, where it has them."""
    moves: int = 0
    breaches: list[ReplayFinding] = field(default_factory=list)
    notes: list[ReplayFinding] = field(default_factory=list)

    def findings(self, kind: FindingKind) -> list[ReplayFinding]:
        """Return its breaches, or its notes."""
        return self.breaches if kind == "breaches" else self.notes

    def to_json(self) -> dict[str, Any]:
        """Return it as an item of `conversations`."""
        return {
            "id": self.id,
            "line": self.line,
            **self.labels,
            "moves": self.moves,
            "breaches": [vars(breach) for breach in self.breaches],
            "notes": [vars(note) for note in self.notes],
        }

    def text(self, *, notes: bool) -> str:
        """List its breaches, and with `notes` its notes too. Empty if there are none."""
        lines = [line for breach in self.breaches for line in breach.lines()]
        if notes and self.notes:
            lines.append("  notes:")
            lines += [f"  {line}" for note in self.notes for line in note.lines()]
        if not lines:
            return ""
        return "\n".join([f"conversation {json.dumps(self.id, ensure_ascii=False)} (line {self.line})", *lines])


@dataclass
class RuleCount:
    """How one `ensures` fared over a whole log."""

    rule: str
    error: str
    note: bool
    """Whether it is marked `{:note}`, so that breaking it is no breach."""
    applied: int = 0
    """The moves of which it demanded something."""
    broken: int = 0
    undecided: int = 0


@dataclass
class ReplayResult:
    """What was found in a whole log."""

    rules: list[RuleCount]
    conversations: list[CheckedConversation] = field(default_factory=list)
    unreadable: list[UnreadableRow] = field(default_factory=list)
    interrupted: bool = False

    @property
    def never_applied(self) -> list[str]:
        """The rules of which this log says nothing."""
        return [rule.rule for rule in self.rules if not (rule.applied or rule.undecided)]

    @property
    def in_doubt(self) -> list[str]:
        """The rules that may have been broken unnoticed."""
        return [rule.rule for rule in self.rules if rule.undecided and not rule.note]

    @property
    def exit_status(self) -> int:
        """1 for a breach; else 2 if something could not be read or checked; else 0."""
        if any(conversation.breaches for conversation in self.conversations):
            return 1
        return 2 if self.unreadable or self.in_doubt else 0

    @property
    def ok(self) -> bool:
        """Whether the whole log was read and checked, and holds no breach."""
        return not (self.exit_status or self.interrupted)

    def counts(self, kind: FindingKind) -> dict[str, int]:
        """Count the `breaches`, or the `notes`, of each rule, the commonest first."""
        rules = (finding.rule for conversation in self.conversations for finding in conversation.findings(kind))
        return dict(Counter(rules).most_common())

    def to_json(self) -> dict[str, Any]:
        """Return what `severa replay --json` prints."""
        return {
            "format": REPLAY_FORMAT,
            "ok": self.ok,
            "conversations": [conversation.to_json() for conversation in self.conversations],
            "unreadable": [vars(row) for row in self.unreadable],
            "counts": {"breaches": self.counts("breaches"), "notes": self.counts("notes")},
            "rules": [vars(rule) for rule in self.rules],
            "never_applied": self.never_applied,
            "interrupted": self.interrupted,
        }

    def text(self, *, notes: bool = False) -> str:
        """Return what `severa replay` prints. With `notes`, each note is shown and not only counted."""
        paragraphs = [*self._paragraphs(notes), self._total()]
        return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)

    def __str__(self) -> str:
        return self.text()

    def _paragraphs(self, notes: bool) -> Iterator[str]:
        """All that comes before the total. Empty paragraphs are left out later. A subclass may add its own."""
        for conversation in self.conversations:
            yield conversation.text(notes=notes)
        yield "\n".join(f"line {row.line} was not checked: {row.cause}" for row in self.unreadable)
        yield self._table("breaches")
        yield self._table("notes")
        if self.never_applied and self.conversations:
            yield "Never applied, so this log says nothing of them:\n  " + "\n  ".join(self.never_applied)

    def _table(self, kind: FindingKind) -> str:
        """For each rule, how often it was broken and applied, and in how many conversations it was broken."""
        counts = self.counts(kind)
        if not counts:
            return ""
        applied = Counter[str]()  # several clauses may have one id
        for rule in self.rules:
            applied[rule.rule] += rule.applied
        conversations = Counter[str]()
        for conversation in self.conversations:
            conversations.update({finding.rule for finding in conversation.findings(kind)})
        lines = [f"{kind:>8}  applied  conversations  rule"]
        for name, count in counts.items():
            lines.append(f"{count:>8,}  {applied[name] or '':>7}  {conversations[name]:>13,}  {name}")
        return "\n".join(lines)

    def _total(self) -> str:
        flagged = sum(1 for conversation in self.conversations if conversation.breaches)
        parts = [f"{flagged:,} of {len(self.conversations):,} conversations break the contract"]
        if self.unreadable:
            parts.append(f"rows that could not be read: {len(self.unreadable):,}")
        if self.in_doubt:
            parts.append(f"rules that could not always be checked: {', '.join(self.in_doubt)} (see --notes)")
        if self.interrupted:
            parts.append("the rest were not checked")
        total = "; ".join(parts) + "."
        return f"{total} A turn is a message's position, from 0." if flagged else total


def _in_one_line(text: str, limit: int) -> str:
    return truncate(text, limit).replace("\n", "\\n")
