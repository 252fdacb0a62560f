"""A record: what a command did, and with which program, kept for `severa report`.

docs/guide/evaluation.md gives the format.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

from severa.agents.outputs import OutputFile, check_not_used, opening_with
from severa.conversations.transcript import TranscriptEntry
from severa.lang.printer import show_program
from severa.lang.program import Program
from severa.models.chat import Call
from severa.proof.files import PROGRAM
from severa.proof.verdicts import Proved
from severa.version import __version__

RECORD_FORMAT = 1
EVALUATION = "evaluation.jsonl"
REPLAY = "replay.jsonl"
_RECORD = opening_with("a record of severa's", r'\{"record": "\w+", "format": \d+, "severa": ')


@dataclass(frozen=True)
class RecordFile:
    """The file of a record, which is JSON Lines: a header, and then a row for each run or candidate.

    `kind` names what was recorded, such as "search". `inputs` are as for an `OutputFile`.
    """

    path: Path
    kind: str
    inputs: Sequence[Path | None] = ()

    def check(self) -> None:
        """Refuse, before any work is done, a place where a record could not go or would displace something else."""
        OutputFile(self.path, _RECORD).check()  # it may lie in a folder that the command reads
        check_not_used([self.path], self.inputs)

    def write(self, program: Mapping[str, Any], metrics: Mapping[str, Any], rows: Iterable[Any] = ()) -> None:
        """Write the record. `program` is from `program_json`, and `metrics` are those of the whole."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        header = {
            "record": self.kind,  # `_RECORD` knows a record by its first three keys
            "format": RECORD_FORMAT,
            "severa": __version__,
            "written": now,
            "program": dict(program),
            "figures": dict(metrics),
        }
        OutputFile(self.path, _RECORD, self.inputs).write_lines(chain([header], rows))

    def remove(self) -> None:
        """Delete the file, if it is a record."""
        with suppress(OSError):
            if self.path.is_file() and _RECORD.recognises(self.path):
                self.path.unlink()


def program_json(program: Program | Proved, place: Path | None = None) -> dict[str, Any]:
    """Return a program's text, and its proof record if it has one. `place` is where it was read from."""
    record = None
    if isinstance(program, Proved):
        text, record = program.stored()
    else:
        text = show_program(program.written)
    file = place / PROGRAM if place and place.is_dir() else place
    origin = str(file.absolute()) if file and file.is_file() else None
    return {"text": text, "proof": record, "origin": origin}


def turns_json(entries: Sequence[TranscriptEntry]) -> list[dict[str, Any]]:
    """Return what each side said or did, in the order of the messages. `turn` is a message's position."""
    turns: list[dict[str, Any]] = []
    for entry in entries:
        move = entry.move
        answered = entry.position if entry.reply_position is None else entry.reply_position
        if isinstance(move, Call):
            turns.append({"turn": entry.position, "role": "agent", "tool": move.name, "text": move.arguments})
        elif move is not None:
            turns.append({"turn": entry.position, "role": "agent", "text": move})
        if entry.reply is not None and isinstance(move, Call):
            failed = not entry.carried_out
            turns.append({"turn": answered, "role": "tool", "tool": move.name, "text": entry.reply, "failed": failed})
        elif entry.reply is not None:
            turns.append({"turn": answered, "role": "user", "text": entry.reply})
    # With parallel calls, a reply may come after a later move.
    return sorted(turns, key=lambda turn: turn["turn"])
