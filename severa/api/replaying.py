"""`severa replay`: the breaches in a log, and the first error of each of its conversations."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from severa.agents.outputs import STANDARD_INPUT
from severa.agents.records import REPLAY, RecordFile, program_json, turns_json
from severa.conversations import replay as contract
from severa.conversations.replay.findings import Checked, Replay
from severa.conversations.run_text import conversation_text
from severa.conversations.transcripts import Entry
from severa.errors import UsageError, explaining_exhaustion
from severa.first_error.cases import Case, broke, checked_writes
from severa.first_error.findings import earliest
from severa.first_error.judges import JudgeSource, open_judge
from severa.first_error.reports import FirstErrors, Progress, Subject, decide
from severa.models.cache import ReplyCache
from severa.models.meter import Meter
from severa.models.registry import ModelOptions
from severa.rollouts.first_errors import FirstError
from severa.tasks.environments.interface import SPLITS, Environment
from severa.tasks.environments.registry import open_environment
from severa.tasks.inputs import environment_inputs, program_inputs

Place = str | os.PathLike[str]


@dataclass(kw_only=True)
class Replayed(Replay):
    first_errors: FirstErrors

    def to_json(self) -> dict[str, Any]:
        form = super().to_json()
        conversations = self.first_errors.added_to(form["conversations"])
        return form | {"conversations": conversations, "first_errors": self.first_errors.to_json()}

    def _further(self) -> str:
        return "\n".join(self.first_errors.lines(None))


@explaining_exhaustion()
def replay(
    agent: Place,
    log: Place | Iterable[object],
    *,
    progress: Progress | None = None,
    environment: str | None = None,
    data: Place | None = None,
    judge: JudgeSource | None = None,
    workers: int | None = None,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    cache: bool = True,
    out: Place | None = None,
) -> Replayed:
    """`agent` is a bundle, a program or a spec. `log` is a file, a list of messages, or an iterable of conversations.

    With an `environment`, whose files are at `data`, the writes of each conversation that has a `task_id` are checked.
    After Ctrl-C it returns what it has found, marked `interrupted`. The folder `out` gets a record for a report.
    """
    if data and not environment:
        raise UsageError("`--data` is where an environment's files are\n  help: name it with `--environment NAME`")
    folder = Path(agent) if os.path.isdir(agent) else Path(agent).parent  # noqa: PTH112 (never raises)
    options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache and judge else None)
    opened = open_judge(judge, folder, options) if judge else None
    world = open_environment(environment, folder, Path(data) if data else None) if environment else None
    record, say = None, progress or _say_nothing
    if out:
        spec = contract.open_contract(Path(agent)).program
        used = [_log_file(log), *program_inputs(Path(agent), spec)]
        used += environment_inputs(environment, Path(data) if data else None) if environment else []
        record, program = RecordFile(Path(out) / REPLAY, "replay", used), program_json(spec)
        record.check()
    with tempfile.TemporaryFile("w+") if record else nullcontext() as spool:
        watcher = _Watcher(world, bool(opened), spool)
        done = contract.replay(agent, log, progress=progress, watcher=watcher)
        subjects = watcher.subjects[: len(done.conversations)]
        found = decide("conversation", subjects, None if done.interrupted else opened, workers, say)
        done.interrupted |= isinstance(found.stop, KeyboardInterrupt)
        replayed = Replayed(**vars(done), first_errors=found)
        if record and spool:
            spool.seek(0)
            figures = replayed.to_json()
            rows = zip(figures.pop("conversations"), spool, strict=False)
            del figures["first_errors"]["runs"]  # each is in its row
            record.write(program, figures, ({**row, "turns": json.loads(turns)} for row, turns in rows))
    return replayed


def _log_file(log: Place | Iterable[object]) -> Path | None:
    if not isinstance(log, str | os.PathLike):
        return None
    return STANDARD_INPUT if str(log) == "-" else Path(log)


class _Watcher:
    """With `keeps`, a conversation stays in memory if a judge will have to read it. `spool` gets its turns."""

    def __init__(self, environment: Environment | None, keeps: bool, spool: IO[str] | None) -> None:
        self.subjects: list[Subject] = []
        self._environment, self._keeps, self._spool = environment, keeps, spool
        self._tasks = {task.id: task for split in SPLITS for task in environment.tasks(split)} if environment else {}

    def __call__(self, checked: Checked, entries: Sequence[Entry], whole: bool) -> None:
        task = str(checked.labels["task_id"]) if "task_id" in checked.labels else None
        writes, doubt = self._writes(task, entries, whole)
        breaches = [
            FirstError(found.turn, "breach", f"{broke([found.rule])}: {found.error}") for found in checked.breaches
        ]
        first = earliest([*breaches, *writes])
        kept = entries if self._keeps and not (first and first.settled) else ()
        if self._spool:
            self._spool.write(f"{json.dumps(turns_json(entries))}\n")
        self.subjects.append(Subject(checked.id, Case(first, partial(conversation_text, kept), doubt), task))

    def _writes(self, task: str | None, entries: Sequence[Entry], whole: bool) -> tuple[list[FirstError], str]:
        if not self._environment:
            return [], ""
        if task is None:
            return [], "they have no `task_id`"
        if task not in self._tasks:
            return [], f"`{self._environment.name}` has no task with their `task_id`"
        if not whole:
            return [], "they could not be read to the end"
        return checked_writes(self._environment, self._tasks[task], entries)


def _say_nothing(message: str) -> None:
    """For a caller that wants no progress."""
