"""`severa.replay`: the breaches in a log, and the first error of each of its conversations."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from severa.agents.bundle import read_bundle
from severa.agents.outputs import STANDARD_INPUT
from severa.agents.records import REPLAY, RecordFile, program_json, turns_json
from severa.conversations.replay.checking import ContractChecker, LogSource, replay_log
from severa.conversations.replay.results import CheckedConversation
from severa.conversations.transcript import TranscriptEntry
from severa.errors import UsageError, explaining_exhaustion
from severa.first_error.judges import JudgeSource, open_judge
from severa.first_error.replays import ReplayEvidence, ReplayReport
from severa.models.cache import ReplyCache
from severa.models.meter import Meter, ModelOptions
from severa.progress import Progress, reporting
from severa.proof.files import MANIFEST, PROGRAM, SPEC
from severa.proof.gate import read_as_placed
from severa.runtime.machine import Machine
from severa.tasks.environments.registry import environment_inputs, open_environment
from severa.tasks.inputs import program_inputs


@explaining_exhaustion()
def replay(
    agent: str | os.PathLike[str],
    log: str | os.PathLike[str] | Iterable[object],
    *,
    progress: Progress | None = None,
    environment: str | None = None,
    data: str | os.PathLike[str] | None = None,
    judge: JudgeSource | None = None,
    workers: int | None = None,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    cache: bool = True,
    out: str | os.PathLike[str] | None = None,
) -> ReplayReport:
    """Check logged conversations against an agent's contract, and name each one's first error.

    `agent` is a bundle, a program or a spec. `log` is a file, a list of messages, or an iterable of conversations.
    With an `environment`, whose files are at `data`, the writes of each conversation that has a `task_id` are checked.
    A `judge` is asked where that and the contract leave the first error open; the arguments after it are for its model.
    The folder `out` gets a record for a report. After Ctrl-C this returns what it has found, marked `interrupted`.
    """
    if data and not environment:
        raise UsageError("`--data` is where an environment's files are\n  help: name it with `--environment NAME`")
    with reporting(progress):
        path = Path(agent)
        data_path = Path(data) if data else None
        folder = path if os.path.isdir(agent) else path.parent  # noqa: PTH112 (`Path.is_dir` may raise)
        options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache and judge else None)
        opened_judge = open_judge(judge, folder, options) if judge else None
        opened_environment = open_environment(environment, folder, data_path) if environment else None
        evidence = ReplayEvidence(opened_environment, opened_judge)
        machine = open_contract(path)
        if not out:
            return evidence.report(replay_log(ContractChecker(machine), log, evidence.add), workers)

        inputs = [_log_file(log), *program_inputs(path, machine.program)]
        if environment:
            inputs += environment_inputs(environment, data_path)
        record = RecordFile(Path(out) / REPLAY, "replay", inputs)
        record.check()
        return _replay_into(record, machine, log, evidence, workers)


def open_contract(place: Path) -> Machine:
    """Compile the contract of a bundle, a `.dfy` file, or a folder with a spec or a program. Nothing is proved."""
    try:
        names = {path.name for path in place.iterdir()} if place.is_dir() else None
    except OSError as error:
        raise UsageError(f"cannot read {place}: {error.strerror}") from None
    if names is None:
        return Machine(read_as_placed(place), place.parent)
    if MANIFEST in names:
        return Machine(read_bundle(place).program, place)
    if names.isdisjoint((SPEC, PROGRAM)):
        raise UsageError(f"{place} is not a bundle, and has no {SPEC} or {PROGRAM}")
    return Machine(read_as_placed(place / (SPEC if SPEC in names else PROGRAM)), place)


def _replay_into(
    record: RecordFile, machine: Machine, log: LogSource, evidence: ReplayEvidence, workers: int | None
) -> ReplayReport:
    """Replay the log, and write a record that has each conversation's turns."""
    program = program_json(machine.program)
    # A log may be larger than the memory, so the turns wait in a file until their first errors are known.
    with tempfile.TemporaryFile("w+") as spool:

        def observe(checked: CheckedConversation, entries: Sequence[TranscriptEntry], whole: bool) -> None:
            evidence.add(checked, entries, whole)
            spool.write(f"{json.dumps(turns_json(entries))}\n")

        report = evidence.report(replay_log(ContractChecker(machine), log, observe), workers)
        summary = report.to_json()
        conversations = summary.pop("conversations")
        del summary["first_errors"]["runs"]  # each is in its conversation's row
        spool.seek(0)
        rows = ({**row, "turns": json.loads(turns)} for row, turns in zip(conversations, spool, strict=False))
        record.write(program, summary, rows)
    return report


def _log_file(log: LogSource) -> Path | None:
    if not isinstance(log, str | os.PathLike):
        return None
    return STANDARD_INPUT if str(log) == "-" else Path(log)
