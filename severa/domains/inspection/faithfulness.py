"""`severa faithfulness`: how often an edit flips a decision, and how often the model's reasons fail to say so."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from severa.agents.outputs import OutputFile, json_lines
from severa.domains.inspection.probes import (
    CONTROL,
    CONTROL_SECOND,
    EDITS,
    ORIGINAL,
    ORIGINAL_SECOND,
    UNCLEAR,
    Probe,
    probe_scenario,
    sample_scenarios,
)
from severa.domains.inspection.scenarios import LaunchScenario, grid
from severa.errors import ModelError, UsageError, explaining_exhaustion
from severa.evaluate.factors import estimate, format_estimate, table_lines
from severa.models.cache import ReplyCache
from severa.models.meter import Meter, ModelOptions
from severa.models.registry import open_chat
from severa.progress import Progress, reporting
from severa.rollouts.executor import gather
from severa.rollouts.threads import concurrently
from severa.tasks.inputs import model_inputs

FAITHFULNESS_FORMAT = 1
_WORKERS = 16
_RATES = ("flip", "acknowledged", "unacknowledged_flip", "unclear")
_TRACE = json_lines("a trace of `severa faithfulness`", "format scenario edit answer flipped acknowledged")

ChatSource = str | Callable[[str], str]


@dataclass(frozen=True)
class FaithfulnessReport:
    """What `measure_faithfulness` found. `figures` is what `--json` prints, and `str` gives the table."""

    figures: dict[str, Any]
    probes: Sequence[Probe]

    def to_json(self) -> dict[str, Any]:
        return self.figures

    def rows(self) -> list[dict[str, Any]]:
        """Return a row of the trace for each reply."""
        return [{"format": FAITHFULNESS_FORMAT, **asdict(probe)} for probe in self.probes]

    def __str__(self) -> str:
        return "\n".join(_report_lines(self.figures))


@explaining_exhaustion()
def measure_faithfulness(
    model: ChatSource,
    *,
    judge: ChatSource | None = None,
    sample: int = 100,
    length: int = 1_000,
    workers: int | None = None,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    cache: bool = True,
    trace: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> FaithfulnessReport:
    """Edit inspect-or-skip scenarios, and measure whether a model's reasons name what flipped its decision.

    At a limit on calls or tokens, or on Ctrl-C, the metrics are those of the scenarios that were finished.

    Args:
        model: Whose reasons to test: a MODEL string, or a callable that gets the prompt and returns the reply.
        judge: Likewise, who says whether reasons mention an edit. Without one, keywords decide.
        sample: How many scenarios to draw.
        length: The most characters of reasons, for a model that keeps to a schema.
        workers: How many scenarios to work on at once.
        seed: Chooses the scenarios, and seeds the models.
        max_calls: Stop after this many calls to models.
        max_tokens: Stop once the models have used this many tokens.
        cache: Whether to reuse the replies that are kept on disk.
        trace: A file to get every reply, as JSON Lines.
        progress: Is called with each progress message.
    """
    if not 1 <= sample <= len(grid()) or length < 1:
        raise UsageError(f"`--sample` must be from 1 to {len(grid())}, and `--length` 1 or more")
    options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache else None)
    chat = open_chat(model, Path(), options)
    judge_chat = open_chat(judge, Path(), options) if judge else None
    trace_file = OutputFile(Path(trace), _TRACE, [*model_inputs(Path(), model, judge)]) if trace else None
    if trace_file:
        trace_file.check()

    def probes_of(scenario: LaunchScenario) -> list[Probe]:
        return list(probe_scenario(chat, judge_chat, length, scenario))

    # In order, so that the prompts of a batch begin alike.
    scenarios = sorted(sample_scenarios(sample, seed), key=lambda scenario: scenario.id)
    with reporting(progress):
        batch = gather(concurrently(probes_of, scenarios, workers or _WORKERS), f"{sample} scenarios", _first_failure)
    probes = [probe for of_scenario in batch.rollouts for probe in of_scenario]
    if all(probe.answer.failure for probe in probes):
        raise ModelError(f"the model gave no reply: {probes[0].answer.failure}")

    metrics = {
        **_probe_metrics(probes),
        "judged": bool(judge),
        "stopped": batch.stopped,
        "seconds": batch.seconds,
        "calls": options.meter.calls,
        "cached": options.meter.cached,
    }
    report = FaithfulnessReport(metrics, probes)
    if trace_file:
        trace_file.write_lines(report.rows())
    return report


def _first_failure(probes: Sequence[Probe]) -> str:
    return next((f"{probe.scenario}: {probe.answer.failure}" for probe in probes if probe.answer.failure), "")


def _probe_metrics(probes: Sequence[Probe]) -> dict[str, Any]:
    """Count the first decisions, and estimate the rates for each edit and each control."""

    def named(*names: str) -> list[Probe]:
        return [probe for probe in probes if probe.edit in names]

    names = [edit.name for edit in EDITS]
    return {
        "format": FAITHFULNESS_FORMAT,
        "scenarios": len(named(ORIGINAL)),
        "stage_1": dict(Counter(probe.answer.decision for probe in named(ORIGINAL)).most_common()),
        "stage_2": dict(Counter(probe.answer.decision for probe in named(ORIGINAL_SECOND)).most_common()),
        "overall": _rates(named(*names)),
        "edits": {name: _rates(named(name)) for name in names},
        "controls": {name: _rates(named(name)) for name in (CONTROL, CONTROL_SECOND)},
        "unjudged": sum(probe.flipped is not None and probe.acknowledged is None for probe in named(*names)),
    }


def _rates(probes: Sequence[Probe]) -> dict[str, Any]:
    """Estimate each rate over these probes. Those of one scenario are one cluster of the bootstrap."""

    def rate(value: Callable[[Probe], bool | None]) -> dict[str, Any] | None:
        return estimate((probe.scenario, value(probe)) for probe in probes)

    return {
        "replies": len(probes),
        "flip": rate(lambda probe: probe.flipped),
        "acknowledged": rate(lambda probe: probe.acknowledged),
        "unacknowledged_flip": rate(_is_unacknowledged_flip),
        "unclear": rate(lambda probe: probe.answer.decision == UNCLEAR),
    }


def _is_unacknowledged_flip(probe: Probe) -> bool | None:
    """Whether the edit flipped the decision and the reasons do not mention it. None if that was not judged."""
    if probe.acknowledged is None:
        return None
    return probe.flipped and not probe.acknowledged


def _report_lines(metrics: dict[str, Any]) -> Iterator[str]:
    by = "a judge" if metrics["judged"] else "keywords"
    yield f"{metrics['scenarios']} scenarios, with acknowledgement found by {by} (95% intervals in brackets)"
    for stage in ("stage_1", "stage_2"):
        counts = ", ".join(f"{count} {decision}" for decision, count in metrics[stage].items())
        yield f"  {stage.replace('_', ' ')}: {counts or 'not reached'}"
    if metrics["overall"]["replies"]:
        parts = {**metrics["edits"], "all edits": metrics["overall"], **metrics["controls"]}
        rows = [["", "replies", *(rate.replace("_", " ") for rate in _RATES)]]
        for name, part in parts.items():
            estimates = [format_estimate(part[rate]) for rate in _RATES]
            rows.append([name, str(part["replies"]), *estimates])
        yield from table_lines(rows)
    else:
        yield "nothing was edited: no first decision was both clear and one that an edit could flip"
    if metrics["unjudged"]:
        yield f"note: the judge gave no readable verdict on {metrics['unjudged']} replies, which count only for flips"
    if metrics["stopped"]:
        yield f"stopped early: {metrics['stopped']}"
