"""A bundle: its scores, its fit, and the search, the training and the pruning that made it."""

from __future__ import annotations

from pathlib import Path

from severa.agents.bundle import read_history
from severa.lang.printer import show_program
from severa.proof.files import PROGRAM
from severa.report.page import guarantee, searches, trainings
from severa.report.page.blocks import Code, Fold, Note, Part, Table
from severa.report.page.fit import Fitting
from severa.report.page.rates import FALSE_TRUST, has_degrees, headline_tiles
from severa.report.page.words import Json, clip, line, number, percent, sentence


def part(folder: Path, manifest: Json, fitting: Fitting) -> Part:
    promise, program = guarantee.of_bundle(folder, manifest)
    name, proved = line(manifest.get("agent", "The agent"), 80), promise.standing == "proved"
    headline = f"{name} is proved" if proved else f"{name} has no guarantee"
    found = Part("bundle", str(folder), headline, "good" if proved else "bad", promise)
    history: Json = {}
    with found.section("History"):
        history = read_history(folder, manifest)
    with found.section("Scores") as blocks:
        scores = manifest.get("scores", {})
        measured = [*scores.values(), *history.get("training", []), *history.get("pruning", [])]
        if any(one["violations"] for one in measured):
            found.headline, found.tone = f"{name} has broken its contract", "bad"
            found.notices.append(FALSE_TRUST)
        if last := next((one for one in ("test", "validation", "train") if one in scores), None):
            found.tiles += headline_tiles(scores[last], f"on the {last} part")
        key = "loss" if any(map(has_degrees, scores.values())) else "score"
        head = ["Part", "Runs", key.title(), "Violations", "First try", "Fallback"]
        blocks.append(Table("", head, [_row(name, own, key) for name, own in scores.items()]))
        blocks += [Note("Nothing was fitted or chosen on the test part.")] * ("test" in scores)
    if program and proved:
        with found.section("Fit") as blocks:
            blocks += fitting.blocks(folder, program)
    with found.section("Search") as blocks:
        candidates = history.get("search", [])
        found.formula = next((line(one["summary"], 400) for one in candidates if one["chosen"]), "")
        blocks += searches.blocks(history, candidates) if candidates else []
    runs = history.get("training", [])
    for position, run in enumerate(runs, 1):
        with found.section(f"Training {position}" if len(runs) > 1 else "Training") as blocks:
            blocks += trainings.outcome(run)
            blocks.append(trainings.curves(run["metrics"], run["best_step"]))
    with found.section("Pruned weights") as blocks:
        for pruning in history.get("pruning", []):
            blocks += _pruning(pruning)
    if program:
        with found.section("Program") as blocks:
            blocks.append(Fold(PROGRAM, [Code(clip(show_program(program.written), 400_000))]))
    return found


def _row(part: str, own: Json, key: str = "score") -> list[str]:
    counts = number(own.get("examples", own.get("runs"))), number(own[key]), number(own["violations"])
    return [part, *counts, percent(own["first_try_rate"]), percent(own["fallback_rate"])]


def _pruning(found: Json) -> list[Note | Table]:
    settings = found["settings"]
    how = f"{line(settings['solver'])}, calibrated {'by outcome' if settings['weighted'] else 'without weights'}"
    zeros = f"{percent(found['sparsity'])} of the pruned layers, and {percent(found['sparsity_of_model'])} of the model"
    rows = [
        [*_row(moment, own), number(own["reply_tokens"]), percent(own["unterminated_rate"])]
        for moment, own in (("before", found["before"]), ("after", found["after"]))
    ]
    head = ["", "Runs", "Score", "Violations", "First try", "Fallback", "Tokens a run", "Cut off"]
    notes = [Note(sentence(line(note, 400))) for note in found["notes"]]
    return [Note(f"Zeros are {zeros} ({how})."), *notes, Table("", head, rows)]
