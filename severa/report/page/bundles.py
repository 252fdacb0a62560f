"""The part of a page for a bundle: its scores, its fit, and the search, the training and the pruning that made it.

A search that wrote no bundle is here too.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from severa.agents.bundle import read_history
from severa.lang.printer import show_program
from severa.proof.files import PROGRAM
from severa.report.page import guarantee
from severa.report.page.blocks import (
    ROOM,
    Badge,
    Block,
    Charts,
    Code,
    FoldBlock,
    Mark,
    Note,
    ReportPart,
    TableBlock,
    Tile,
)
from severa.report.page.charts import Axis, Chart, Series, chart
from severa.report.page.evaluations import FALSE_TRUST, headline_tiles, is_scored_by_loss
from severa.report.page.fit import FitPlotter
from severa.report.page.formatting import Json, clip, count, line, number, percent, sentence
from severa.report.page.trainings import training_curves, training_outcome

_AUTHORS = {
    "user": "The spec's own body, which is under “Program”.",
    "llm": "By the planner model.",
    "formulas": "By the built-in planner.",
    "fallbacks": "By the built-in planner.",
}
_MAX_DIAGNOSTICS = 20
_MAX_RELATED = 5
_MIN_CANDIDATE_CHARS = 500
_MAX_PROGRAM_CHARS = 400_000


def bundle_part(folder: Path, manifest: Json, plotter: FitPlotter) -> ReportPart:
    """Report on a bundle. Its program is run, to draw its fit, only if it is proved."""
    promise, program = guarantee.of_bundle(folder, manifest)
    name = line(manifest.get("agent", "The agent"), 80)
    proved = promise.standing == "proved"
    if proved:
        part = ReportPart("bundle", str(folder), f"{name} is proved", "good", promise)
    else:
        part = ReportPart("bundle", str(folder), f"{name} has no guarantee", "bad", promise)

    history: Json = {}
    with part.section("History"):  # it shows nothing, but a damaged history gets its notice
        history = read_history(folder, manifest)
    with part.section("Scores") as blocks:
        scores = manifest.get("scores", {})
        measured = [*scores.values(), *history.get("training", []), *history.get("pruning", [])]
        if any(metrics["violations"] for metrics in measured):
            part.headline = f"{name} has broken its contract"
            part.tone = "bad"
            part.notices.append(FALSE_TRUST)
        for split in ("test", "validation", "train"):  # the tiles show the most honest score that there is
            if split in scores:
                part.tiles += headline_tiles(scores[split], f"on the {split} part")
                break
        blocks += _score_blocks(scores)
    if program and proved:
        with part.section("Fit") as blocks:
            blocks += plotter.blocks(folder, program)
    with part.section("Search") as blocks:
        candidates = history.get("search", [])
        chosen = next((candidate for candidate in candidates if candidate["chosen"]), None)
        if chosen:
            part.formula = line(chosen["summary"], 400)
        if candidates:
            blocks += _search_blocks(history, candidates)
    trainings = history.get("training", [])
    for position, training in enumerate(trainings, 1):
        with part.section(f"Training {position}" if len(trainings) > 1 else "Training") as blocks:
            blocks += training_outcome(training)
            blocks.append(training_curves(training["metrics"], training["best_step"]))
    with part.section("Pruned weights") as blocks:
        for pruning in history.get("pruning", []):
            blocks += _pruning_blocks(pruning)
    if program:
        with part.section("Program") as blocks:
            text = clip(show_program(program.written), _MAX_PROGRAM_CHARS)
            blocks.append(FoldBlock(PROGRAM, [Code(text)]))
    return part


def _score_blocks(scores: Json) -> Iterator[Block]:
    key = "loss" if any(map(is_scored_by_loss, scores.values())) else "score"
    head = ["Part", "Runs", key.title(), "Violations", "First try", "Fallback"]
    yield TableBlock("", head, [_score_row(split, metrics, key) for split, metrics in scores.items()])
    if "test" in scores:
        yield Note("Nothing was fitted or chosen on the test part.")


def _score_row(label: str, metrics: Json, key: str = "score") -> list[str]:
    return [
        label,
        number(metrics.get("examples", metrics.get("runs"))),
        number(metrics[key]),
        number(metrics["violations"]),
        percent(metrics["first_try_rate"]),
        percent(metrics["fallback_rate"]),
    ]


def _pruning_blocks(pruning: Json) -> list[Block]:
    settings = pruning["settings"]
    calibration = "by outcome" if settings["weighted"] else "without weights"
    how = f"{line(settings['solver'])}, calibrated {calibration}"
    of_layers = percent(pruning["sparsity"])
    of_model = percent(pruning["sparsity_of_model"])
    rows = []
    for moment in ("before", "after"):
        metrics = pruning[moment]
        lengths = number(metrics["reply_tokens"]), percent(metrics["unterminated_rate"])
        rows.append([*_score_row(moment, metrics), *lengths])
    return [
        Note(f"Zeros are {of_layers} of the pruned layers, and {of_model} of the model ({how})."),
        *(Note(sentence(line(note, 400))) for note in pruning["notes"]),
        TableBlock("", ["", "Runs", "Score", "Violations", "First try", "Fallback", "Tokens a run", "Cut off"], rows),
    ]


# Searches


def failed_search_part(place: str, head: Json, rows: Iterable[Json]) -> ReportPart:
    """Report on the record of a search that wrote no bundle: its first line, and a row for each candidate."""
    summary = head["figures"]
    candidates = list(rows)
    promise = guarantee.of_record(head["program"], "No agent was written for this spec, so nothing is guaranteed.")
    part = ReportPart("search", place, "No agent was found", "bad", promise)
    with part.section("Search") as blocks:
        part.tiles += [
            Tile("Candidates", number(len(candidates))),
            Tile("Model calls", number(summary["cost"]["calls"])),
        ]
        blocks += [Code(clip(summary["error"], 4_000), "Why"), *_search_blocks(summary, candidates)]
    return part


def _search_blocks(summary: Json, candidates: Sequence[Json]) -> Iterator[Block]:
    """Every candidate with its verdict and errors, and the loss as it went."""
    proved = sum(1 for candidate in candidates if candidate["verdict"] == "proved")
    calls = f", with {count(summary['cost']['calls'], 'model call')}" if "cost" in summary else ""
    stopped = f" It stopped early: {line(summary['stopped'])}." if summary.get("stopped") else ""
    yield Note(f"{proved:,} of {count(len(candidates), 'candidate')} proved{calls}.{stopped}")
    yield Charts([_loss_curve(candidates)])
    room_for_each = max(ROOM // max(len(candidates), 1), _MIN_CANDIDATE_CHARS)
    for position, candidate in enumerate(candidates, 1):
        yield _candidate_fold(position, candidate, room_for_each)


def _loss_curve(candidates: Sequence[Json]) -> Chart | None:
    """Chart each scored candidate's loss by its place in the search, with the best so far."""
    scored = {position: candidate for position, candidate in enumerate(candidates, 1) if candidate["scores"]}
    if not scored:
        return None
    losses = {position: candidate["scores"]["loss"] for position, candidate in scored.items()}
    best_so_far = list(zip(losses, accumulate(losses.values(), min), strict=True))
    best_so_far.append((len(candidates), min(losses.values())))  # the line goes on to the last candidate
    chosen = [(position, losses[position]) for position, candidate in scored.items() if candidate["chosen"]]
    loss_name = next(iter(scored.values()))["scores"]["loss_name"]
    return chart(
        "Loss on the validation part",
        x=Axis("Candidate", [0.5, len(candidates) + 0.5], "whole"),
        y=Axis(f"Loss ({line(loss_name, 30)})", kind="log"),
        series=[
            Series("Best so far", best_so_far, "steps", "grey"),
            Series("Proved candidate", list(losses.items()), "dots"),
            Series("Chosen", chosen, "ring", "green"),
        ],
        caption="Only a proved candidate is run and scored.",
    )


def _candidate_fold(position: int, candidate: Json, room: int) -> FoldBlock:
    badges = [Badge(line(candidate["verdict"], 30), "good" if candidate["verdict"] == "proved" else "bad")]
    if candidate["chosen"]:
        badges.append(Badge("chosen", "good"))
    blocks: list[Block] = [Note(_AUTHORS.get(candidate["planner"]) or f"By `{line(candidate['planner'])}`.")]
    if scores := candidate["scores"]:
        badges.append(Badge(f"loss {number(scores['loss'])}"))
        rates = f"First try {percent(scores['first_try_rate'])}, fallback {percent(scores['fallback_rate'])}."
        blocks.append(Note(rates))
    diagnostics = candidate["diagnostics"]
    blocks += map(_diagnostic_mark, diagnostics[:_MAX_DIAGNOSTICS])
    if candidate["text"]:
        blocks.append(Code(clip(candidate["text"], room), "Program"))
    elif candidate.get("reply"):
        blocks.append(Code(clip(candidate["reply"], room), "Reply"))
    gist = candidate["summary"] or (diagnostics[0]["message"] if diagnostics else "")
    return FoldBlock(f"Candidate {position}", blocks, badges, line(gist))


def _diagnostic_mark(diagnostic: Json) -> Mark:
    places = []
    if diagnostic["text"]:
        places.append(Code(clip(diagnostic["text"], 200), f"Line {diagnostic['line']}"))
    for related in diagnostic["related"][:_MAX_RELATED]:
        places.append(Code(clip(related["text"], 200), line(related["message"])))
    sentences = [sentence(clip(text, 2_000)) for text in (diagnostic["message"], diagnostic["help"]) if text]
    return Mark(
        label=line(diagnostic["severity"]).capitalize(),
        tone="bad" if diagnostic["severity"] == "error" else "warn",
        rule=line(diagnostic["code"]),
        text=" ".join(sentences),
        details=places,
    )
