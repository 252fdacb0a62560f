"""An evaluation: its figures, what each rule rejected, and its runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from severa.report.page import guarantee, runs
from severa.report.page.blocks import Bar, Block, Cell, Charts, Code, Note, Part, Table
from severa.report.page.charts import Axis, Series, chart
from severa.report.page.rates import FALSE_TRUST, headline_tiles
from severa.report.page.words import Json, count, line, number, percent, sentence

_UNGUARDED = (
    "These runs had the guards switched off, so nothing is guaranteed of them. They were held to this contract."
)


def part(place: str, head: Json, rows: Iterable[Json]) -> Part:
    figures = head["figures"]
    bare, broken = figures["unguarded"], figures["violations"]
    promise = (
        guarantee.of_record({**head["program"], "proof": None}, _UNGUARDED)
        if bare
        else guarantee.of_record(head["program"])
    )
    size = count(figures["episodes"], "episode") if "episodes" in figures else count(figures["examples"], "example")
    headline = f"{line(figures['agent'], 80)}{' without guards' * bare}: {count(broken, 'violation')} in {size}"
    headline += f", and {count(figures['errors'], 'error')}" * bool(figures["errors"])
    found = Part("evaluation", place, headline, "bad" if broken else "warn" if figures["errors"] else "good", promise)
    if broken and not bare:
        found.notices.append(FALSE_TRUST)
    if figures["stopped"]:
        found.notices.append(
            Note(f"It stopped early ({line(figures['stopped'])}), so these are the runs that were finished.", "warn")
        )
    with found.section("Figures") as blocks:
        found.tiles += headline_tiles(figures)
        blocks += _figures(figures)
    with found.section("Runs") as blocks:
        blocks += runs.listing(rows)
    return found


def of_trace(place: str, rows: Iterable[Json]) -> Part:
    """The runs alone, as `--trace` writes them."""
    broken = [bool(row.get("violated")) for row in rows]
    headline = f"{count(sum(broken), 'violation')} in {count(len(broken), 'run')}"
    found = Part("evaluation", place, headline, "bad" if any(broken) else "plain", guarantee.UNKNOWN)
    with found.section("Runs") as blocks:
        blocks += runs.listing(rows)
    return found


def first_errors(figures: Json) -> Table:
    counts = figures.get("first_errors", {}).get("counts", {})
    rows: list[list[Cell]] = [
        [line(kind), Bar(number(runs), runs / sum(counts.values()), "warn")] for kind, runs in counts.items()
    ]
    return Table("First errors", ["Kind", "Runs"], rows)


def _figures(figures: Json) -> Iterator[Block]:
    tokens = figures["tokens"]
    reasoning = f", {number(figures['reasoning_tokens'])} of them reasoning" * bool(figures["reasoning_tokens"])
    used = f", with {number(tokens['input'])} tokens in and {number(tokens['output'])} out{reasoning}" * any(
        tokens.values()
    )
    yield Note(f"{count(figures['guard_calls'], 'guard call')} drew {count(figures['samples'], 'sample')}{used}.")
    yield from (Note(sentence(line(note, 400))) for note in figures.get("notes", ()))
    if "pass_k" in figures:
        parts = {"All": figures, "A write is needed": figures["with_writes"], "None is": figures["without_writes"]}
        ks = list(figures["pass_k"])[:8]
        scores = [
            [name, *map(number, [own["tasks"], own["score"], *map(own["pass_k"].get, ks), own["baseline"]])]
            for name, own in parts.items()
            if own and own["tasks"]
        ]
        yield Table("Tasks", ["", "Tasks", "Score", *(f"pass^{k}" for k in ks), "Doing nothing"], scores)
    rejected: list[list[Cell]] = [
        [
            *(line(guard["site"]), Code(line(one["clause"])), line(one["reason"], 240), number(one["rejections"])),
            *(Bar(percent(one[key]), one[key] or 0, "warn") for key in ("first_try_rejection_rate", "fallback_rate")),
        ]
        for guard in figures["guards"]
        for one in guard["clauses"]
    ]
    head = ["Call site", "Rule", "Reason", "Rejections", "Stopped the first try", "Led to the fallback"]
    yield Table("What the guards rejected", head, rejected, words=3)
    yield Table(
        "Broken rules", ["Rule", "Runs"], [[Code(line(rule)), number(n)] for rule, n in figures["violated"].items()]
    )
    yield first_errors(figures)
    if (confidence := figures.get("confidence")) and confidence.get("risk_coverage"):
        curve = [Series("Risk", [(one["coverage"], one["risk"]) for one in confidence["risk_coverage"]], "marked")]
        across, up = Axis("Answered, most confident first", kind="percent"), Axis("Wrong", kind="percent")
        caption = f"Out of sample. AUROC {number(confidence['auroc'])}, ECE {number(confidence['ece'])}."
        yield Charts([chart("Risk against coverage", across, up, curve, caption)])
