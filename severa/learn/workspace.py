"""A training run's folder: its metrics, and its last checkpoint."""

from __future__ import annotations

import fcntl
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent
from severa.agents.destinations import REPLACE_HELP
from severa.agents.records import RecordFile, program_json
from severa.errors import BundleError, UsageError
from severa.files import restrict

METRICS, STATE, RECORD = "metrics.jsonl", "severa.json", "training.jsonl"
METRICS_FORMAT = CHECKPOINT_FORMAT = 1
_MARK = ".severa-training"


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder, self.checkpoint, self.adapters = folder, folder / "checkpoint", folder / "adapters"

    @contextmanager
    def claimed(self, sources: Sequence[Path] = ()) -> Iterator[None]:
        """Keeps out a second run, and whoever cannot read the `sources`. A kill gives the lock back."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if any(self.folder.iterdir()) and not (self.folder / _MARK).exists():
                raise UsageError(
                    f"{self.folder} holds files that are not a training run's\n  help: use another `--out`"
                )
            with (self.folder / _MARK).open("w") as mark:
                try:
                    fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise UsageError(f"another run is training in {self.folder}") from None
                self._tidy()
                restrict(self.folder, sources)
                try:
                    yield
                finally:
                    restrict(self.folder, sources)  # so that a file stays private when it is copied out
        except OSError as error:
            raise UsageError(f"cannot write {error.filename or self.folder}: {error.strerror or error}") from None

    def resumable(self, identity: Mapping[str, Any], steps: int, trained: Path | None = None) -> dict[str, Any] | None:
        """The checkpoint's state, if it is this run's.

        Another run is never overwritten if it is unfinished, or if the bundle `trained` holds what it learnt.
        """
        loss = f"{trained} holds what another run learnt, which would be lost"
        if not self.checkpoint.exists():
            if trained:
                raise BundleError(f"{loss}\n  help: {REPLACE_HELP}")
            return None
        help = "pass `--restart` to discard it, or use another `--out`"
        try:
            state: dict[str, Any] = json.loads((self.checkpoint / STATE).read_bytes())
            if state["format"] != CHECKPOINT_FORMAT:
                raise UsageError(f"{self.checkpoint} is from another version of severa\n  help: {help}")
            changed = [name for name, value in identity.items() if state["identity"].get(name) != value]
            changed += ["steps"] * (state["course"]["step"] > steps)
            finished = state["finished"]
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise UsageError(f"{self.checkpoint} is damaged\n  help: {help}") from None
        names = ", ".join(f"`{name}`" for name in changed[:5])
        if changed and not finished:
            raise UsageError(
                f"{self.folder} holds an unfinished run that differs in {names}"
                f"\n  help: to go on with it, repeat its command; otherwise {help}"
            )
        if changed and trained:
            cause = f"this one differs in {names}" if state["identity"] else "that run cannot be repeated exactly"
            raise BundleError(f"{loss}: {cause}\n  help: {REPLACE_HELP}")
        return None if changed else state

    def begin(self, records: Sequence[Mapping[str, Any]]) -> None:
        """Forget whatever came after these metrics."""
        if not records:
            shutil.rmtree(self.checkpoint, ignore_errors=True)
        shutil.rmtree(self.adapters, ignore_errors=True)
        (self.folder / METRICS).write_bytes(as_lines(records))

    def describe(self, agent: Agent, settings: Mapping[str, Any]) -> None:
        """Say what is being trained, and how, so that a run that never ends can still be reported."""
        program = program_json(agent.bundle.proof, agent.folder if agent.manifest else None)
        RecordFile(self.folder / RECORD, "training").write(program, settings)

    def append(self, record: Mapping[str, Any]) -> None:
        with (self.folder / METRICS).open("ab") as file:
            file.write(as_lines([record]))

    def _tidy(self) -> None:
        """Undo what a kill in the middle of a checkpoint leaves."""
        for old in self.folder.glob(f"{self.checkpoint.name}.old-*"):
            if not self.checkpoint.exists():
                old.rename(self.checkpoint)
        for draft in self.folder.glob(".severa-*/"):
            shutil.rmtree(draft, ignore_errors=True)


def as_lines(records: Sequence[Mapping[str, Any]]) -> bytes:
    return "".join(f"{json.dumps({'format': METRICS_FORMAT, **record})}\n" for record in records).encode()
