"""A training run's folder: its lock, its metrics, and its last checkpoint, from which only the same run resumes."""

from __future__ import annotations

import fcntl
import json
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from severa.agents.agent import Agent
from severa.agents.bundle import json_bytes
from severa.agents.destinations import REPLACE_HELP
from severa.agents.records import RecordFile, program_json
from severa.errors import BundleError, UsageError
from severa.files import atomic_folder, restrict

if TYPE_CHECKING:
    from severa.settings import SettingsModel

METRICS = "metrics.jsonl"
STATE = "severa.json"
"""The file of a checkpoint that says whose it is, and how far that run got."""
RECORD = "training.jsonl"
METRICS_FORMAT = 1
CHECKPOINT_FORMAT = 1

RunIdentity = Mapping[str, str]
"""All that must be the same for a checkpoint to be a run's own, under names that a user would know."""

_LOCK = ".severa-training"
_RESTART_HELP = "pass `--restart` to discard it, or use another `--out`"


class TrainingWorkspace:
    """The folder of one training run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoint = folder / "checkpoint"
        self.adapters = folder / "adapters"

    @contextmanager
    def claimed(self, sources: Sequence[Path] = ()) -> Iterator[None]:
        """Lock the folder against a second run, and close it to whoever cannot read the `sources`.

        The system releases the lock if the process is killed.
        """
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # The lock file stays after a run, and so marks the folder as one in which files may be deleted.
            if any(self.folder.iterdir()) and not (self.folder / _LOCK).exists():
                raise UsageError(
                    f"{self.folder} holds files that are not a training run's\n  help: use another `--out`"
                )
            with (self.folder / _LOCK).open("w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise UsageError(f"another run is training in {self.folder}") from None
                self._recover()
                restrict(self.folder, sources)
                try:
                    yield
                finally:
                    restrict(self.folder, sources)  # so that a file stays private when it is copied out
        except OSError as error:
            raise UsageError(f"cannot write {error.filename or self.folder}: {error.strerror or error}") from None

    def resumable(self, identity: RunIdentity, steps: int, trained: Path | None = None) -> dict[str, Any] | None:
        """Return the checkpoint's state if it is this run's, and None if this run may start afresh.

        Another run is never overwritten if it is unfinished, or if the bundle `trained` holds what it learnt.
        """
        would_be_lost = f"{trained} holds what another run learnt, which would be lost"
        if not self.checkpoint.exists():
            if trained:
                raise BundleError(f"{would_be_lost}\n  help: {REPLACE_HELP}")
            return None
        try:
            state: dict[str, Any] = json.loads((self.checkpoint / STATE).read_bytes())
            if state["format"] != CHECKPOINT_FORMAT:
                raise UsageError(f"{self.checkpoint} is from another version of severa\n  help: {_RESTART_HELP}")
            changed = [name for name, value in identity.items() if state["identity"].get(name) != value]
            if state["course"]["step"] > steps:
                changed.append("steps")
            finished = state["finished"]
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise UsageError(f"{self.checkpoint} is damaged\n  help: {_RESTART_HELP}") from None
        if not changed:
            return state

        # The checkpoint is another run's. It may be discarded only if nothing would be lost with it.
        names = ", ".join(f"`{name}`" for name in changed[:5])
        if not finished:
            raise UsageError(
                f"{self.folder} holds an unfinished run that differs in {names}"
                f"\n  help: to go on with it, repeat its command; otherwise {_RESTART_HELP}"
            )
        if trained:
            cause = f"this one differs in {names}" if state["identity"] else "that run cannot be repeated exactly"
            raise BundleError(f"{would_be_lost}: {cause}\n  help: {REPLACE_HELP}")
        return None

    @contextmanager
    def checkpointing(
        self, identity: RunIdentity, loop: Mapping[str, Any], *, finished: bool, **other_state: Any
    ) -> Iterator[Path]:
        """Yield a folder for a checkpoint's files, which replaces the last checkpoint in one step.

        `loop` is the training loop's state as JSON, with at least its `step`. It is stored under the key `course`.
        """
        with atomic_folder(self.checkpoint) as draft:
            yield draft
            state = {"format": CHECKPOINT_FORMAT, "identity": identity, "finished": finished, "course": loop}
            (draft / STATE).write_bytes(json_bytes(state | other_state))

    def begin(self, metrics: Sequence[Mapping[str, Any]]) -> None:
        """Rewind the folder to these lines of metrics. With none, the checkpoint goes too."""
        if not metrics:
            shutil.rmtree(self.checkpoint, ignore_errors=True)
        shutil.rmtree(self.adapters, ignore_errors=True)
        (self.folder / METRICS).write_bytes(b"".join(map(_metrics_line, metrics)))

    def describe(self, agent: Agent, settings: Mapping[str, Any]) -> None:
        """Record what is being trained, and how, so that a run that never ends can still be reported."""
        program = program_json(agent.bundle.proof, agent.folder if agent.manifest else None)
        RecordFile(self.folder / RECORD, "training").write(program, settings)

    def append(self, metrics: Mapping[str, Any]) -> None:
        """Add a step's line to the metrics file."""
        with (self.folder / METRICS).open("ab") as file:
            file.write(_metrics_line(metrics))

    def _recover(self) -> None:
        """Undo what a kill in the middle of a checkpoint leaves."""
        for old in self.folder.glob(f"{self.checkpoint.name}.old-*"):
            if not self.checkpoint.exists():
                old.rename(self.checkpoint)
        for draft in self.folder.glob(".severa-*/"):
            shutil.rmtree(draft, ignore_errors=True)


def recipe_identity(recipe: SettingsModel, free_keys: Collection[str]) -> dict[str, str]:
    """A recipe's part of a `RunIdentity`: every setting but the keys and tables that may change within a run."""
    identity: dict[str, str] = {}
    for name, value in recipe.model_dump().items():
        if name in free_keys:
            continue
        is_table = isinstance(value, dict)
        settings = {f"{name}.{key}": value[key] for key in value} if is_table else {name: value}
        identity |= {key: repr(setting) for key, setting in settings.items() if key not in free_keys}
    return identity


def _metrics_line(metrics: Mapping[str, Any]) -> bytes:
    return f"{json.dumps({'format': METRICS_FORMAT, **metrics})}\n".encode()
