"""`severa judge`: reads recorded runs, has a judge find their first errors, and scores it on those with labels."""

from __future__ import annotations

import json
import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.agents.outputs import STANDARD_INPUT, OutputFile, json_lines
from severa.conversations.formats.json_stream import END, DamagedRow, read_json_rows
from severa.conversations.formats.messages import read_messages
from severa.conversations.run_text import RunText, StepText, conversation_text
from severa.errors import DataError, InputError, UsageError, explaining_exhaustion
from severa.first_error.judges import MIN_ROOM, ROOM, JudgeSource, open_judge
from severa.first_error.metrics import JudgeMetrics, Prediction, StepLabels
from severa.first_error.mistakes import RunEvidence
from severa.first_error.reports import FirstErrors, ReviewedRun, find_first_errors
from severa.models.cache import ReplyCache
from severa.models.meter import Meter, ModelOptions
from severa.progress import Progress, log, reporting
from severa.rollouts.first_errors import FirstError
from severa.tasks.inputs import judge_inputs
from severa.text import one_line

MAX_STEPS = 5_000
_MAX_ERRORS = 10
_CONTAINERS = ("runs", "conversations", "simulations")
_FIRST_ERROR_KEYS = ("first_error", "decisive_error")
_KINDS_SURE_OF_STEP = ("breach", "wrong write", "fallback")

JUDGING_FORMAT = 1
_NO_SOURCE = "all"
_MAX_SOURCE_CHARS = 80
_EXAMPLES = json_lines("the `--examples` of `severa judge`", "task steps analysis wrong")


# Reading runs and their labels


@dataclass(frozen=True)
class RecordedRun:
    """One run of a file, with its labels if it has any."""

    id: str | int
    text: RunText
    truth: StepLabels | None
    """Its wrong steps, by their indices in `text.steps`. None if the run has no label."""
    only_first_labelled: bool
    """Whether nothing is known of the steps after the first wrong one."""
    analysis: str
    """Why the first wrong step is wrong, or why none is."""
    source: str
    """The data set that it comes from. Each is scored apart."""
    task: str | None

    def examples(self, room: int) -> Iterator[dict[str, Any]]:
        """Yield rows for programs/judge, each of at most `room` characters of the run."""
        if self.truth is None:
            return
        wrong = sorted(self.truth.wrong)
        start = 0
        for part in self.text.fitted(room):
            end = start + len(part.steps)
            wrong_here = [step - start for step in wrong if start <= step < end]
            # The analysis is of the first wrong step, so it goes only with the part that holds that.
            analysis_applies = not wrong or start <= wrong[0] < end
            yield part.to_json() | {"analysis": self.analysis if analysis_applies else "", "wrong": wrong_here}
            if wrong_here and self.only_first_labelled:
                return
            start = end


def read_runs(path: Path) -> list[RecordedRun]:
    """Read a JSON or JSON Lines file of runs. Raises `DataError`, which lists the first few rows that are wrong."""
    runs: list[RecordedRun] = []
    errors = []
    for line, value in read_json_rows(path, _CONTAINERS):
        if value is END:
            continue
        for row in value if isinstance(value, list) else [value]:
            try:
                runs.append(_read_run(row, default_id=len(runs)))
            except RecursionError:
                errors.append(f"{path}:{line}: it is nested too deep")
            except (ValueError, InputError) as error:
                errors.append(f"{path}:{line}: {error}")
            if len(errors) == _MAX_ERRORS:
                raise DataError("\n".join([*errors, "The rest was not read."]))
    if errors:
        raise DataError("\n".join(errors))
    if not runs:
        raise DataError(f"{path} holds no run")
    return runs


def _read_run(given: object, default_id: int) -> RecordedRun:
    """Read one row, which has `messages` or `steps`. Raises ValueError with what is wrong with it."""
    if not isinstance(given, dict):
        raise ValueError(given.cause if isinstance(given, DamagedRow) else "a run must be an object")
    row = {key.strip().lower(): value for key, value in given.items()}
    if isinstance(row.get("messages"), list):
        length = len(row["messages"])
        text = conversation_text(read_messages(row["messages"]))
    elif isinstance(row.get("steps"), list):
        length = len(row["steps"])
        steps = [StepText(position, _step_text(step)) for position, step in enumerate(row["steps"])]
        text = RunText(_as_text(row.get("task")), steps)
    else:
        raise ValueError("a run must have an array `steps` or `messages`")
    if len(text.steps) > MAX_STEPS:
        raise ValueError(f"a run may have {MAX_STEPS:,} steps, and this has {len(text.steps):,}")
    return RecordedRun(
        id=row["id"] if isinstance(row.get("id"), str | int) else default_id,
        text=text,
        truth=_read_truth(row, text, length),
        only_first_labelled=row.get("wrong") is None,
        analysis=_as_text(row.get("analysis") or row.get("reason")),
        source=_as_text(row.get("source")),
        task=None if row.get("task_id") is None else _as_text(row["task_id"]),
    )


def _read_truth(row: Mapping[str, Any], text: RunText, length: int) -> StepLabels | None:
    """A row's labels. They count its `length` messages or steps, of which `text` may have joined several into one."""
    labels = _labels(row, length) if text.steps else None
    if labels is None:
        return None
    wrong = [_whole_number(label) for label in labels]
    positions = [step.position for step in text.steps]
    if not all(type(step) is int and positions[0] <= step < length for step in wrong):
        raise ValueError(f"a wrong step must be a whole number from {positions[0]} to {length - 1}")
    # A label on a reply counts against the move that it answers.
    return StepLabels(len(positions), {bisect_right(positions, step) - 1 for step in wrong})


def _labels(row: Mapping[str, Any], length: int) -> Sequence[Any] | None:
    """The wrong steps as the row gives them: none if it is labelled as right, and None if it has no label."""
    if row.get("wrong") is not None:
        if not isinstance(row["wrong"], list):
            raise ValueError("`wrong` must be an array of the wrong steps' numbers")
        return row["wrong"]
    first = next((row[key] for key in _FIRST_ERROR_KEYS if row.get(key) is not None), None)
    if isinstance(first, dict):  # from `severa eval --trace`, where only some first errors are sure of their step
        is_sure = first.get("kind") in _KINDS_SURE_OF_STEP and first.get("step", length) != length
        return [first["step"]] if is_sure else None
    if first is not None:
        return [first]
    # A key that is there, and null, says that no step is wrong.
    is_null = any(key in row for key in _FIRST_ERROR_KEYS)
    return [] if is_null else None


def _whole_number(label: object) -> Any:
    """A table with empty cells is exported with `3.0` or `"3"` for 3. Any other label is left as it is."""
    written = re.fullmatch(r"\s*([0-9]{1,9})(\.0*)?\s*", str(label))
    return int(written[1]) if written else label


def _step_text(step: object) -> str:
    """A step as text. One in the form of a chat message becomes `speaker: what was said`."""
    if not (isinstance(step, dict) and step.keys() & {"content", "tool_calls"}):
        return _as_text(step)
    speaker = _as_text(step.get("agent") or step.get("role"))
    said = "\n".join(_as_text(part) for part in (step.get("content"), step.get("tool_calls")) if part)
    return f"{speaker}: {said}" if speaker else said


def _as_text(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair, which is not a character


# Judging them


@dataclass(frozen=True)
class JudgeReport:
    """What `severa.judge_runs` returns. It prints as the command's text."""

    runs: Sequence[RecordedRun]
    first_errors: FirstErrors | None
    """None if no judge was named."""
    room: int

    def examples(self) -> list[dict[str, Any]]:
        """Return the labelled runs, as training data for programs/judge."""
        return [row for run in self.runs for row in run.examples(self.room)]

    def metrics(self) -> dict[str, JudgeMetrics]:
        """Return the metrics for each `source` of runs, on the labelled runs that the judge saw."""
        found = self.first_errors
        truths: dict[str, list[StepLabels]] = {}
        predictions: dict[str, list[Prediction]] = {}
        for position, run in enumerate(self.runs):
            if run.truth is None or (found and position in found.unjudged):
                continue
            source = run.source or _NO_SOURCE
            truths.setdefault(source, []).append(run.truth)
            if found:
                predictions.setdefault(source, []).append(_prediction(run, found.errors[position]))
        return {source: JudgeMetrics(own, predictions.get(source)) for source, own in truths.items()}

    def scores(self) -> dict[str, dict[str, Any]]:
        """Return the metrics as JSON."""
        return {source: metrics.to_json() for source, metrics in self.metrics().items()}

    def to_json(self) -> dict[str, Any]:
        """Return what `severa judge --json` prints."""
        found = self.first_errors.to_json() if self.first_errors else None
        return {"format": JUDGING_FORMAT, "runs": len(self.runs), "scores": self.scores(), "first_errors": found}

    def __str__(self) -> str:
        lines = []
        for source, metrics in self.metrics().items():
            name = one_line(source, _MAX_SOURCE_CHARS)
            lines.append(f"{name}: {len(metrics.truths)} labelled runs, {metrics.with_mistake} with a mistake")
            lines += metrics.lines()
        if self.first_errors:
            # With no labels there is no score, and the first errors themselves are what was asked for.
            lines += self.first_errors.lines() if lines else self.first_errors.lines(limit=None)
        return "\n".join(lines) or f"The judge found no wrong step in {len(self.runs)} runs."


@explaining_exhaustion()
def judge_runs(
    runs: str | os.PathLike[str],
    judge: JudgeSource | None = None,
    *,
    room: int = ROOM,
    examples: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    cache: bool = True,
    progress: Progress | None = None,
) -> JudgeReport:
    """Have a judge name the first wrong step of each run in the file `runs`, and score it on those with labels.

    `judge` is a MODEL, a callable that takes a prompt, or a trained judge's bundle. Without one, this gives only the
    baselines and the examples. One prompt holds `room` characters of a run. The file `examples` gets the labelled runs,
    as training data for a judge. At `max_calls` or `max_tokens`, the runs that are left stay unjudged.
    """
    if room < MIN_ROOM:
        raise UsageError(f"`--room` must be at least {MIN_ROOM} characters")
    with reporting(progress):
        path = Path(runs)
        recorded = read_runs(path)
        if not (judge or any(run.truth for run in recorded)):
            raise UsageError(f"no run in {runs} has a label\n  help: name a judge with `--judge MODEL`")
        options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache and judge else None)
        opened_judge = open_judge(judge, path.parent, options, room) if judge else None
        output = None
        if examples:
            inputs = [STANDARD_INPUT if str(path) == "-" else path, *judge_inputs(path.parent, judge)]
            output = OutputFile(Path(examples), _EXAMPLES, inputs)
            output.check()

        found = None
        if opened_judge:
            found = find_first_errors("run", [_without_evidence(run) for run in recorded], opened_judge, workers)
        report = JudgeReport(recorded, found, room)
        if output:
            rows = report.examples()
            output.write_lines(rows)
            log.info(f"wrote {len(rows)} examples to {examples}")
        return report


def _without_evidence(run: RecordedRun) -> ReviewedRun:
    return ReviewedRun(run.id, RunEvidence(exact=None, text=lambda: run.text), run.task)


def _prediction(run: RecordedRun, error: FirstError | None) -> Prediction:
    """The steps that the judge flagged, by their indices among the run's steps, as the labels give them."""
    if error is None:
        return []
    if error.step is None:
        return None
    return [index for index, step in enumerate(run.text.steps) if step.position in error.flagged]
