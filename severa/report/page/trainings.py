"""The part of a page for a training run: what it gained, and its metrics step by step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from severa.report.page.blocks import Block, Charts, Code, Guarantee, Note, ReportPart, TableBlock
from severa.report.page.charts import Axis, Chart, Series, chart
from severa.report.page.evaluations import headline_tiles
from severa.report.page.formatting import Json, clip, count, line, number, percent, sentence

_MUTUAL_INFORMATION = "collapse/mi"
_MAX_PLAYBOOK_CHARS = 20_000


def training_part(place: str, promise: Guarantee, settings: Json, steps: Sequence[Json]) -> ReportPart:
    """Report on a run's own folder, which it has whether or not it has ended. `steps` are the rows of its metrics."""
    headline = f"{count(steps[-1]['step'] if steps else 0, 'step')} of training"
    if method := settings.get("method"):
        headline += f" with {line(method, 30)}"
    part = ReportPart("training", place, headline, "plain", promise)
    with part.section("Training") as blocks:
        validated = [row for row in steps if "validation/score" in row]
        if validated:
            last = validated[-1]
            metrics = {key.removeprefix("validation/"): value for key, value in last.items() if "validation/" in key}
            part.tiles += headline_tiles(metrics, f"on validation, at step {last['step']}")
        blocks.append(training_curves(steps))
    return part


def training_outcome(run: Json) -> Iterator[Block]:
    """Show what an entry of a bundle's history says of a training run: what was kept, and what it gained."""
    kept = f"Step {run['best_step']:,} was kept." if run["best_step"] else "The start was kept."
    yield Note(f"{count(run['steps'], 'step')} of `{line(run['method'])}`, with seed {line(run['seed'])}. {kept}")
    for note in dict.fromkeys([run["stopped"], *run["notes"]]):
        if note:
            yield Note(sentence(line(note, 400)), "warn")
    yield _gains_table(run)
    for site, text in run.get("playbooks", {}).items():
        yield Code(clip(text, _MAX_PLAYBOOK_CHARS), f"Playbook of {line(site)}")


def _gains_table(run: Json) -> TableBlock:
    """For each split, its metrics before training, after each stage, and at the step that was kept."""
    stages = [(stage["name"], stage) for stage in run.get("stages", ())]
    moments = [("before", run["before"]), *stages, ("kept", run["after"])]
    entries = []
    for split in run["before"]:
        for moment, by_split in moments:
            if split in by_split:
                entries.append((split, moment, by_split[split]))
    has_reasoning = any("reasoning_tokens" in metrics for _, _, metrics in entries)
    head = ["Part", "", "Runs", "Score", "Violations", "First try", "Fallback"]
    if has_reasoning:
        head.append("Reasoning tokens")
    rows = []
    for split, moment, metrics in entries:
        row = [split, line(moment)]
        row += [number(metrics[key]) for key in ("runs", "score", "violations")]
        row += [percent(metrics[key]) for key in ("first_try_rate", "fallback_rate")]
        if has_reasoning:
            row.append(number(metrics.get("reasoning_tokens")))
        rows.append(row)
    return TableBlock("", head, rows, text_columns=2)


def training_curves(steps: Sequence[Json], kept_step: int = 0) -> Charts:
    """Chart a run's metrics by step. A chart of metrics that its method does not have is left out."""

    def points(key: str) -> list[tuple[object, object]]:
        return [(row["step"], row.get(key)) for row in steps]

    x = _step_axis(steps)
    kept = [(step, score) for step, score in points("validation/score") if kept_step and step == kept_step]
    scores = [
        Series("Reward", points("reward"), "line", "orange"),
        Series("Score of rollouts", points("rollouts/score")),
        Series("Score on validation", points("validation/score"), "marked", "green"),
        Series("Kept", kept, "ring", "green"),
    ]
    rates = [
        Series("First try", points("rollouts/first_try_rate")),
        Series("Fallback", points("rollouts/fallback_rate"), "line", "orange"),
        Series("First try on validation", points("validation/first_try_rate"), "dots"),
        Series("Fallback on validation", points("validation/fallback_rate"), "dots", "orange"),
    ]
    groups = [
        Series("Kept", points("snr/kept_share"), "bars"),
        Series("Rewards all equal", points("snr/zero_variance_share"), "line", "orange"),
    ]
    about_groups = "A group whose rewards are all equal teaches nothing."
    reasoning = [
        Series("Rollouts", points("rollouts/reasoning_tokens")),
        Series("Validation", points("validation/reasoning_tokens"), "marked", "green"),
    ]
    charts = [
        chart("Reward and score", x, Axis("Mean"), scores),
        chart("First-try and fallback rates", x, Axis("Of guard calls", kind="percent"), rates),
        chart("Groups that the SNR filter kept", x, Axis("Of groups", kind="percent"), groups, about_groups),
        *(_collapse_chart(steps, suffix) for suffix in _collapse_suffixes(steps)),
        chart("Reasoning", x, Axis("Tokens a run", [0]), reasoning),
        chart("Playbook", x, Axis("Tokens", [0]), [Series("Size", points("playbook/tokens"), "steps")]),
    ]
    return Charts(charts)


def _step_axis(steps: Sequence[Json]) -> Axis:
    """The axis of steps, with a line where each phase starts."""
    phase_starts = [
        (row["step"] - 0.5, line(row["phase"], 12).replace("_", " "))
        for previous, row in pairwise(steps)
        if previous["phase"] != row["phase"]
    ]
    # The first change of phase is only that from the validation at step 0, which needs no line if it is the only one.
    rules = phase_starts if len(phase_starts) > 1 else []
    return Axis("Step", [0, steps[-1]["step"]] if steps else [], "whole", rules)


def _collapse_suffixes(steps: Sequence[Json]) -> list[str]:
    """How the keys of each check for collapse end: in nothing, or in `/` and a call site."""
    keys = dict.fromkeys(key for row in steps for key in row)
    matching = [key for key in keys if key == _MUTUAL_INFORMATION or key.startswith(f"{_MUTUAL_INFORMATION}/")]
    return [key.removeprefix(_MUTUAL_INFORMATION) for key in matching]


def _collapse_chart(steps: Sequence[Json], suffix: str) -> Chart | None:
    information = f"{_MUTUAL_INFORMATION}{suffix}"
    checks = [row for row in steps if information in row]
    points = [(row[f"collapse/conditional_entropy{suffix}"], row[information]) for row in checks]
    title = "Mutual information against entropy"
    if suffix:
        title += f" at {line(suffix[1:], 60)}"
    return chart(
        title,
        x=Axis("Entropy given the prompt, nats a token", [0]),
        y=Axis("Information, nats a token", [0]),
        series=[
            Series("Check", points, "marked"),
            Series(f"First, step {checks[0]['step']}", points[:1], "ring", "grey"),
            Series(f"Last, step {checks[-1]['step']}", points[-1:], "ring", "orange"),
        ],
        caption=(
            f"The last check found: {line(checks[-1].get(f'collapse/regime{suffix}', ''))}. "
            "Entropy that stays while information falls means that replies have stopped depending on their prompts."
        ),
    )
