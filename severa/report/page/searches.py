"""A search: every candidate with its verdict and errors, and the loss as it went."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from severa.report.page import guarantee
from severa.report.page.blocks import ROOM, Badge, Block, Charts, Code, Fold, Mark, Note, Part, Tile
from severa.report.page.charts import Axis, Chart, Series, chart
from severa.report.page.words import Json, clip, count, line, number, percent, sentence

_AUTHORS = {
    "user": "The spec's own body, which is under “Program”.",
    "llm": "By the planner model.",
    **dict.fromkeys(("formulas", "fallbacks"), "By the built-in planner."),
}


def failed(place: str, head: Json, rows: Iterable[Json]) -> Part:
    """A search that wrote no bundle."""
    figures, candidates = head["figures"], list(rows)
    promise = guarantee.of_record(head["program"], "No agent was written for this spec, so nothing is guaranteed.")
    part = Part("search", place, "No agent was found", "bad", promise)
    with part.section("Search") as own:
        part.tiles += [
            Tile("Candidates", number(len(candidates))),
            Tile("Model calls", number(figures["cost"]["calls"])),
        ]
        own += [Code(clip(figures["error"], 4_000), "Why"), *blocks(figures, candidates)]
    return part


def blocks(history: Json, candidates: Sequence[Json]) -> Iterator[Block]:
    proved = sum(one["verdict"] == "proved" for one in candidates)
    calls = f", with {count(history['cost']['calls'], 'model call')}" if "cost" in history else ""
    stopped = f" It stopped early: {line(history['stopped'])}." if history.get("stopped") else ""
    yield Note(f"{proved:,} of {count(len(candidates), 'candidate')} proved{calls}.{stopped}")
    yield Charts([_loss_curve(candidates)])
    room = max(ROOM // max(len(candidates), 1), 500)
    yield from (_candidate(position, one, room) for position, one in enumerate(candidates, 1))


def _loss_curve(candidates: Sequence[Json]) -> Chart | None:
    scored = [(position, one) for position, one in enumerate(candidates, 1) if one["scores"]]
    if not scored:
        return None
    losses = [(position, one["scores"]["loss"]) for position, one in scored]
    best = list(zip([position for position, _ in losses], accumulate((loss for _, loss in losses), min), strict=True))
    series = [
        Series("Best so far", [*best, (len(candidates), best[-1][1])], "steps", "grey"),
        Series("Proved candidate", losses, "dots"),
        Series(
            "Chosen", [point for point, (_, one) in zip(losses, scored, strict=True) if one["chosen"]], "ring", "green"
        ),
    ]
    across = Axis("Candidate", [0.5, len(candidates) + 0.5], "whole")
    up = Axis(f"Loss ({line(scored[0][1]['scores']['loss_name'], 30)})", kind="log")
    return chart("Loss on the validation part", across, up, series, "Only a proved candidate is run and scored.")


def _candidate(position: int, one: Json, room: int) -> Fold:
    badges = [Badge(line(one["verdict"], 30), "good" if one["verdict"] == "proved" else "bad")]
    badges += [Badge("chosen", "good")] * bool(one["chosen"])
    inside: list[Block] = [Note(_AUTHORS.get(one["planner"]) or f"By `{line(one['planner'])}`.")]
    if scores := one["scores"]:
        badges.append(Badge(f"loss {number(scores['loss'])}"))
        inside.append(
            Note(f"First try {percent(scores['first_try_rate'])}, fallback {percent(scores['fallback_rate'])}.")
        )
    inside += map(_diagnostic, one["diagnostics"][:20])
    if text := one["text"] or one.get("reply"):
        inside.append(Code(clip(text, room), "Program" if one["text"] else "Reply"))
    gist = one["summary"] or next((fault["message"] for fault in one["diagnostics"]), "")
    return Fold(f"Candidate {position}", inside, badges, line(gist))


def _diagnostic(fault: Json) -> Mark:
    places = [Code(clip(fault["text"], 200), f"Line {fault['line']}")] * bool(fault["text"])
    places += [Code(clip(other["text"], 200), line(other["message"])) for other in fault["related"][:5]]
    text = " ".join(sentence(clip(words, 2_000)) for words in (fault["message"], fault["help"]) if words)
    return Mark(
        line(fault["severity"]).capitalize(),
        "bad" if fault["severity"] == "error" else "warn",
        line(fault["code"]),
        text,
        places,
    )
