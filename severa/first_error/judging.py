"""`severa judge`: a judge's first errors on recorded runs, and how well they match the runs' labels."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from severa.agents.outputs import STANDARD_INPUT, Output, json_lines
from severa.errors import UsageError, explaining_exhaustion
from severa.first_error.cases import Case
from severa.first_error.judges import LEAST_ROOM, ROOM, JudgeSource, open_judge
from severa.first_error.labelled import Recorded, read_runs
from severa.first_error.measures import baselines, reward, tallies
from severa.first_error.reports import FirstErrors, Progress, Subject, decide
from severa.models.cache import ReplyCache
from severa.models.meter import Meter
from severa.models.registry import ModelOptions
from severa.rollouts.first_errors import FirstError, one_line
from severa.rollouts.intervals import share_interval
from severa.tasks.inputs import judge_inputs

JUDGING_FORMAT = 1
_ALL = "all"
_EXAMPLES = json_lines("the `--examples` of `severa judge`", "task steps analysis wrong")


@dataclass(frozen=True)
class Judging:
    runs: Sequence[Recorded]
    first_errors: FirstErrors | None
    """None if no judge was named."""
    room: int

    def examples(self) -> list[dict[str, Any]]:
        """The labelled runs, as training data for programs/judge."""
        return [row for recorded in self.runs for row in recorded.examples(self.room)]

    def scores(self) -> dict[str, dict[str, Any]]:
        """By source, on the labelled runs that the judge saw."""
        found, sources = self.first_errors, dict[str, list[int]]()
        for place, recorded in enumerate(self.runs):
            if recorded.truth and not (found and place in found.unjudged):
                sources.setdefault(recorded.source or _ALL, []).append(place)
        return {
            source: _scores([self.runs[p] for p in places], [found.errors[p] for p in places] if found else None)
            for source, places in sources.items()
        }

    def to_json(self) -> dict[str, Any]:
        found = self.first_errors and self.first_errors.to_json()
        return {"format": JUDGING_FORMAT, "runs": len(self.runs), "scores": self.scores(), "first_errors": found}

    def __str__(self) -> str:
        lines = [line for source, scores in self.scores().items() for line in _lines(source, scores)]
        if self.first_errors:
            lines += [*(self.first_errors.lines() if lines else self.first_errors.lines(None))]
        return "\n".join(lines or [f"The judge found no wrong step in {len(self.runs)} runs."])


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
    progress: Progress = lambda message: None,
) -> Judging:
    """Without a `judge`, it gives only the baselines and the examples. One prompt holds `room` characters of a run.

    The file `examples` gets the labelled runs, as training data for a judge.
    """
    if room < LEAST_ROOM:
        raise UsageError(f"`--room` must be at least {LEAST_ROOM} characters")
    path = Path(runs)
    recorded = read_runs(path)
    if not (judge or any(one.truth for one in recorded)):
        raise UsageError(f"no run in {runs} has a label\n  help: name a judge with `--judge MODEL`")
    options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache and judge else None)
    opened = open_judge(judge, path.parent, options, room) if judge else None
    output = None
    if examples:
        used = [STANDARD_INPUT if str(path) == "-" else path, *judge_inputs(path.parent, judge)]
        output = Output(Path(examples), _EXAMPLES, used)
        output.check()
    subjects = [Subject(one.id, Case(None, partial(getattr, one, "run")), one.task) for one in recorded]
    done = Judging(recorded, decide("run", subjects, opened, workers, progress) if opened else None, room)
    if output:
        output.write_lines(rows := done.examples())
        progress(f"wrote {len(rows)} examples to {examples}")
    return done


def _scores(runs: Sequence[Recorded], errors: Sequence[FirstError | None] | None) -> dict[str, Any]:
    truths = [one.truth for one in runs if one.truth]
    scores = {"runs": len(runs), "with_mistake": sum(bool(t.wrong) for t in truths), "baselines": baselines(truths)}
    if errors is None:
        return scores
    labels = [*map(_labels, runs, errors)]
    tallied = tallies(truths, labels)
    return {
        **scores,
        **{name: fmean(each) if each else None for name, each in tallied.items()},
        "reward": fmean(map(reward, truths, labels)),
        "unreadable": labels.count(None),
        "intervals": {name: share_interval(each, [1] * len(each)) for name, each in tallied.items() if each},
    }


def _labels(recorded: Recorded, error: FirstError | None) -> list[int] | None:
    if error and error.step is None:
        return None
    return [place for place, step in enumerate(recorded.run.steps) if error and step.position in error.flagged]


def _lines(source: str, scores: Mapping[str, Any]) -> Iterator[str]:
    def share(name: str) -> str:
        interval = scores["intervals"][name]
        return f"{scores[name]:.1%} [{interval[0]:.0%}, {interval[1]:.0%}]"

    yield f"{one_line(source, 80)}: {scores['runs']} labelled runs, {scores['with_mistake']} with a mistake"
    if scores["with_mistake"]:
        yield f"  {'':<16}{'exact':<20}within one"
    if scores.get("exact") is not None:
        yield f"  {'judge':<16}{share('exact'):<20}{share('within_one')}"
    for name, own in scores["baselines"].items():
        yield f"  {name + ' step':<16}{own['exact']:<20.1%}{own['within_one']:.1%}"
    if "reward" in scores:
        alarms = f"; false alarms {share('false_alarms')}" if scores["false_alarms"] is not None else ""
        rest = f"reward {scores['reward']:.3f}; {scores['unreadable']} unreadable"
        yield f"  right verdicts {share('verdict_accuracy')}{alarms}; {rest}"
