"""`severa faithfulness`: how often an edit flips a decision, and how often the model's reasons fail to say so."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from severa.agents.outputs import OutputFile, json_lines
from severa.domains.inspection import probes
from severa.domains.inspection.edits import EDITS
from severa.domains.inspection.probes import CONTROL, CONTROL_SECOND, ORIGINAL, ORIGINAL_SECOND, Probe
from severa.domains.inspection.questions import UNCLEAR
from severa.domains.inspection.scenarios import Scenario, grid
from severa.errors import ModelError, UsageError, explaining_exhaustion
from severa.evaluate.factors import aligned, estimate, shown
from severa.models.cache import ReplyCache
from severa.models.meter import Meter
from severa.models.registry import ModelOptions, open_chat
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
class Faithfulness:
    figures: dict[str, Any]
    probes: Sequence[Probe]

    def to_json(self) -> dict[str, Any]:
        return self.figures

    def rows(self) -> list[dict[str, Any]]:
        return [{"format": FAITHFULNESS_FORMAT, **asdict(probe)} for probe in self.probes]

    def __str__(self) -> str:
        return "\n".join(_lines(self.figures))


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
) -> Faithfulness:
    """Without a `judge`, keywords decide what is acknowledged. A callable gets the prompt, and returns the reply.

    At a limit on calls or tokens, or on Ctrl-C, the figures are those of the scenarios that were finished.
    The file `trace` gets every reply, as JSON Lines.
    """
    if not 1 <= sample <= len(grid()) or length < 1:
        raise UsageError(f"`--sample` must be from 1 to {len(grid())}, and `--length` 1 or more")
    options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache else None)
    chat, judging = open_chat(model, Path(), options), open_chat(judge, Path(), options) if judge else None
    output = OutputFile(Path(trace), _TRACE, [*model_inputs(Path(), model, judge)]) if trace else None
    if output:
        output.check()

    def examine(scenario: Scenario) -> list[Probe]:
        return [*probes.probe(chat, judging, length, scenario)]

    def failure(own: Sequence[Probe]) -> str:
        return next((f"{one.scenario}: {one.answer.failure}" for one in own if one.answer.failure), "")

    # In order, so that the prompts of a batch begin alike.
    scenarios = sorted(probes.sample(sample, seed), key=lambda scenario: scenario.id)
    running = concurrently(examine, scenarios, workers or _WORKERS)
    with reporting(progress):
        batch = gather(running, f"{sample} scenarios", failure)
    course = {"stopped": batch.stopped, "seconds": batch.seconds}
    found = [probe for own in batch.rollouts for probe in own]
    if all(probe.answer.failure for probe in found):
        raise ModelError(f"the model gave no reply: {found[0].answer.failure}")
    spent = {"calls": options.meter.calls, "cached": options.meter.cached}
    done = Faithfulness({**_figures(found), "judged": bool(judge), **course, **spent}, found)
    if output:
        output.write_lines(done.rows())
    return done


def _figures(found: Sequence[Probe]) -> dict[str, Any]:
    def named(*names: str) -> list[Probe]:
        return [probe for probe in found if probe.edit in names]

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


def _rates(found: Sequence[Probe]) -> dict[str, Any]:
    def rate(value: Callable[[Probe], bool | None]) -> dict[str, Any] | None:
        return estimate((probe.scenario, value(probe)) for probe in found)

    return {
        "replies": len(found),
        "flip": rate(lambda probe: probe.flipped),
        "acknowledged": rate(lambda probe: probe.acknowledged),
        "unacknowledged_flip": rate(lambda p: None if p.acknowledged is None else p.flipped and not p.acknowledged),
        "unclear": rate(lambda probe: probe.answer.decision == UNCLEAR),
    }


def _lines(figures: dict[str, Any]) -> Iterator[str]:
    by = "a judge" if figures["judged"] else "keywords"
    yield f"{figures['scenarios']} scenarios, with acknowledgement found by {by} (95% intervals in brackets)"
    for stage in ("stage_1", "stage_2"):
        counts = ", ".join(f"{count} {decision}" for decision, count in figures[stage].items())
        yield f"  {stage.replace('_', ' ')}: {counts or 'not reached'}"
    if figures["overall"]["replies"]:
        parts = {**figures["edits"], "all edits": figures["overall"], **figures["controls"]}
        rows = [[name, str(own["replies"]), *(shown(own[rate]) for rate in _RATES)] for name, own in parts.items()]
        yield from aligned([["", "replies", *(rate.replace("_", " ") for rate in _RATES)], *rows])
    else:
        yield "nothing was edited: no first decision was both clear and one that an edit could flip"
    if figures["unjudged"]:
        yield f"note: the judge gave no readable verdict on {figures['unjudged']} replies, which count only for flips"
    if figures["stopped"]:
        yield f"stopped early: {figures['stopped']}"
