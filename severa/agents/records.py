"""A record: what a command did, and with which program, kept for `severa report`. docs/report.md gives the format."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from severa.agents.files import PROGRAM
from severa.agents.transcripts import Entry
from severa.errors import UsageError
from severa.lang.printer import show_program
from severa.lang.program import Program
from severa.models.chat import Call
from severa.outputs import check_not_used, check_output, replacing_file, writing
from severa.runtime.public import dumps
from severa.store import digest
from severa.version import __version__

RECORD_FORMAT = 1
EVALUATION, REPLAY = "evaluation.jsonl", "replay.jsonl"
_OPENING = b'{"record": "'


@dataclass(frozen=True)
class RecordFile:
    """JSON Lines: a head, and then a row for each run or candidate."""

    path: Path
    kind: str

    def check(self, *used: Path | None) -> None:
        """Refuse, before any work is done, a place where a record could not go or would displace something else.

        `used` are the command's inputs and its other outputs.
        """
        check_output(self.path)
        check_not_used([self.path], used)
        with writing(self.path):
            if os.path.lexists(self.path) and not self._is_record():
                raise UsageError(f"{self.path} is not a record of severa's\n  help: name another `--out`")

    def write(self, program: Mapping[str, Any], figures: Mapping[str, Any], rows: Iterable[Any] = ()) -> None:
        """`program` is from `program_json`."""
        self.check()
        now = datetime.now(UTC).isoformat(timespec="seconds")
        head = {"record": self.kind, "format": RECORD_FORMAT, "severa": __version__, "written": now}
        with replacing_file(self.path) as file:
            file.write(f"{dumps({**head, 'program': dict(program), 'figures': dict(figures)}, plain=True)}\n")
            file.writelines(f"{dumps(row, plain=True)}\n" for row in rows)

    def remove(self) -> None:
        with suppress(OSError):
            if self._is_record():
                self.path.unlink()

    def _is_record(self) -> bool:
        if not self.path.is_file():
            return False
        with self.path.open("rb") as file:
            return file.read(len(_OPENING)) == _OPENING


def program_json(program: Program, dafny: str = "", place: Path | None = None) -> dict[str, Any]:
    """`dafny` is the version that proved it, if one did. `place` is the file or the folder that it was read from."""
    text, file = show_program(program.written), place / PROGRAM if place and place.is_dir() else place
    origin = str(file.absolute()) if file and file.is_file() else None
    return {"text": text, "proof": {"sha256": digest(text), "dafny": dafny} if dafny else None, "origin": origin}


def turns_json(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """What each side said or did, in the order of the messages. `turn` is a message's position."""
    turns: list[dict[str, Any]] = []
    for entry in entries:
        move, answered = entry.move, entry.position if entry.reply_position is None else entry.reply_position
        if isinstance(move, Call):
            turns.append({"turn": entry.position, "role": "agent", "tool": move.name, "text": move.arguments})
        elif move is not None:
            turns.append({"turn": entry.position, "role": "agent", "text": move})
        if entry.reply is not None and isinstance(move, Call):
            failed = not entry.carried_out
            turns.append({"turn": answered, "role": "tool", "tool": move.name, "text": entry.reply, "failed": failed})
        elif entry.reply is not None:
            turns.append({"turn": answered, "role": "user", "text": entry.reply})
    return sorted(turns, key=lambda turn: turn["turn"])
