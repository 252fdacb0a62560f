"""A training run: what it gained, and its metrics step by step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from severa.report.page.blocks import Block, Charts, Code, Guarantee, Note, Part, Table
from severa.report.page.charts import Axis, Chart, Series, chart
from severa.report.page.rates import headline_tiles
from severa.report.page.words import Json, clip, count, line, number, percent, sentence

_INFORMATION = "collapse/mi"


def part(place: str, promise: Guarantee, settings: Json, metrics: Sequence[Json]) -> Part:
    """A run's own folder, which it has whether or not it has ended."""
    steps, method = metrics[-1]["step"] if metrics else 0, settings.get("method")
    headline = f"{count(steps, 'step')} of training" + (f" with {line(method, 30)}" if method else "")
    found = Part("training", place, headline, "plain", promise)
    with found.section("Training") as blocks:
        if last := next((row for row in reversed(metrics) if "validation/score" in row), None):
            figures = {key.removeprefix("validation/"): value for key, value in last.items() if "validation/" in key}
            found.tiles += headline_tiles(figures, f"on validation, at step {last['step']}")
        blocks.append(curves(metrics))
    return found


def outcome(run: Json) -> Iterator[Block]:
    """Of an entry in a bundle's history."""
    kept = f"Step {run['best_step']:,} was kept." if run["best_step"] else "The start was kept."
    yield Note(f"{count(run['steps'], 'step')} of `{line(run['method'])}`, with seed {line(run['seed'])}. {kept}")
    yield from (
        Note(sentence(line(note, 400)), "warn") for note in dict.fromkeys([run["stopped"], *run["notes"]]) if note
    )
    moments = [
        ("before", run["before"]),
        *((stage["name"], stage) for stage in run.get("stages", ())),
        ("kept", run["after"]),
    ]
    cells = [(name, moment, found[name]) for name in run["before"] for moment, found in moments if name in found]
    thinks = any("reasoning_tokens" in own for *_, own in cells)
    rows = [
        [
            *(name, line(moment), number(own["runs"]), number(own["score"]), number(own["violations"])),
            *(percent(own["first_try_rate"]), percent(own["fallback_rate"])),
            *[number(own.get("reasoning_tokens"))] * thinks,
        ]
        for name, moment, own in cells
    ]
    head = ["Part", "", "Runs", "Score", "Violations", "First try", "Fallback", *["Reasoning tokens"] * thinks]
    yield Table("", head, rows, words=2)
    yield from (
        Code(clip(text, 20_000), f"Playbook of {line(site)}") for site, text in run.get("playbooks", {}).items()
    )


def curves(metrics: Sequence[Json], best: int = 0) -> Charts:
    def of(key: str) -> list[tuple[object, object]]:
        return [(row["step"], row.get(key)) for row in metrics]

    starts = [
        (now["step"] - 0.5, line(now["phase"], 12).replace("_", " "))
        for before, now in pairwise(metrics)
        if before["phase"] != now["phase"]
    ]
    steps = Axis("Step", [0, metrics[-1]["step"]] if metrics else [], "whole", starts * (len(starts) > 1))
    scores = [
        Series("Reward", of("reward"), "line", "orange"),
        Series("Score of rollouts", of("rollouts/score")),
        Series("Score on validation", of("validation/score"), "marked", "green"),
        Series("Kept", [point for point in of("validation/score") if best and point[0] == best], "ring", "green"),
    ]
    rates = [
        Series("First try", of("rollouts/first_try_rate")),
        Series("Fallback", of("rollouts/fallback_rate"), "line", "orange"),
        Series("First try on validation", of("validation/first_try_rate"), "dots"),
        Series("Fallback on validation", of("validation/fallback_rate"), "dots", "orange"),
    ]
    groups = [
        Series("Kept", of("snr/kept_share"), "bars"),
        Series("Rewards all equal", of("snr/zero_variance_share"), "line", "orange"),
    ]
    thoughts = [
        Series("Rollouts", of("rollouts/reasoning_tokens")),
        Series("Validation", of("validation/reasoning_tokens"), "marked", "green"),
    ]
    sites = dict.fromkeys(
        key.removeprefix(_INFORMATION) for row in metrics for key in row if f"{key}/".startswith(f"{_INFORMATION}/")
    )
    return Charts(
        [
            chart("Reward and score", steps, Axis("Mean"), scores),
            chart("First-try and fallback rates", steps, Axis("Of guard calls", kind="percent"), rates),
            chart(
                "Groups that the SNR filter kept",
                steps,
                Axis("Of groups", kind="percent"),
                groups,
                "A group whose rewards are all equal teaches nothing.",
            ),
            *(_collapse(metrics, site) for site in sites),
            chart("Reasoning", steps, Axis("Tokens a run", [0]), thoughts),
            chart("Playbook", steps, Axis("Tokens", [0]), [Series("Size", of("playbook/tokens"), "steps")]),
        ]
    )


def _collapse(metrics: Sequence[Json], site: str) -> Chart | None:
    """`site` is how its keys end."""
    watched = [row for row in metrics if f"{_INFORMATION}{site}" in row]
    points = [(row[f"collapse/conditional_entropy{site}"], row[f"{_INFORMATION}{site}"]) for row in watched]
    series = [
        Series("Check", points, "marked"),
        Series(f"First, step {watched[0]['step']}", points[:1], "ring", "grey"),
        Series(f"Last, step {watched[-1]['step']}", points[-1:], "ring", "orange"),
    ]
    caption = (
        f"The last check found: {line(watched[-1].get(f'collapse/regime{site}', ''))}. "
        "Entropy that stays while information falls means that replies have stopped depending on their prompts."
    )
    title = "Mutual information against entropy" + f" at {line(site[1:], 60)}" * bool(site)
    return chart(
        title,
        Axis("Entropy given the prompt, nats a token", [0]),
        Axis("Information, nats a token", [0]),
        series,
        caption,
    )
