"""The part of a page for an evaluation or a replay: its metrics, how each rule fared, and its runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from severa.report.page import guarantee
from severa.report.page.blocks import Badge, Bar, Block, Cell, Charts, Code, Note, ReportPart, TableBlock, Tile, Tone
from severa.report.page.charts import Axis, Series, chart
from severa.report.page.formatting import NONE, Json, count, line, number, percent, sentence
from severa.report.page.runs import list_runs

FALSE_TRUST = Note("A guarded run broke a contract, so something trusted is false. Run `severa audit`.", "bad")

_UNGUARDED = (
    "These runs had the guards switched off, so nothing is guaranteed of them. They were held to this contract."
)
_CHECKED_ONLY = (
    "These conversations were held to this contract afterwards. Nothing is guaranteed of the agent that had them."
)
_MAX_PASS_COLUMNS = 8
_WORRYING_FALLBACK_RATE = 0.5


# The headline metrics, which bundles and training runs show too


def is_scored_by_loss(metrics: Json) -> bool:
    """Whether the score is only a loss with its sign changed, so that the loss is the better one to show."""
    return (metrics.get("score") or 0) < 0 and "loss" in metrics


def headline_tiles(metrics: Json, about: str = "") -> list[Tile]:
    """Make the four tiles that always stand together: an agent that only falls back breaks no contract either.

    `about` stands under the score if that has no interval.
    """
    if is_scored_by_loss(metrics):
        label = f"Loss ({line(metrics['loss_name'], 30)})"
        score = Tile(label, number(metrics["loss"]), _interval(metrics, "loss", about))
    else:
        score = Tile("Score", number(metrics.get("score")), _interval(metrics, "score", about))
    violations = metrics["violations"]
    tiles = [
        score,
        Tile("Violations", number(violations), "runs that broke a contract", "bad" if violations else "good"),
    ]
    if metrics.get("guard_calls") == 0:
        return [*tiles, Tile("First try", NONE, "no guard was called"), Tile("Fallback", NONE, "no guard was called")]

    # Repairs and abstentions are fallbacks that the program means, so they are no cause for a warning.
    intended = {name: metrics[f"{name}_rate"] for name in ("repair", "abstention") if metrics.get(f"{name}_rate")}
    note = ", ".join(f"{percent(share)} were {name}s" for name, share in intended.items())
    unintended = metrics["fallback_rate"] - sum(intended.values())
    tone: Tone = "warn" if unintended > _WORRYING_FALLBACK_RATE else "plain"
    return [
        *tiles,
        Tile("First try", percent(metrics["first_try_rate"]), _interval(metrics, "first_try_rate")),
        Tile("Fallback", percent(metrics["fallback_rate"]), note or _interval(metrics, "fallback_rate"), tone),
    ]


def _interval(metrics: Json, key: str, otherwise: str = "of guard calls") -> str:
    """The note under a tile: the metric's confidence interval, if it has one."""
    ends = metrics.get("intervals", {}).get(key)
    if not ends:
        return otherwise
    show = percent if key.endswith("_rate") else number
    return "95%: " + " to ".join(map(show, ends))


# Evaluations


def evaluation_part(place: str, head: Json, rows: Iterable[Json]) -> ReportPart:
    """Report on the record of `severa eval --out`: its first line, and a row for each run."""
    metrics = head["figures"]
    unguarded = metrics["unguarded"]
    violations = metrics["violations"]
    if unguarded:
        promise = guarantee.of_record({**head["program"], "proof": None}, _UNGUARDED)
    else:
        promise = guarantee.of_record(head["program"])

    size = count(metrics["episodes"], "episode") if "episodes" in metrics else count(metrics["examples"], "example")
    agent = line(metrics["agent"], 80) + (" without guards" if unguarded else "")
    headline = f"{agent}: {count(violations, 'violation')} in {size}"
    tone: Tone = "good"
    if metrics["errors"]:
        headline += f", and {count(metrics['errors'], 'error')}"
        tone = "warn"
    part = ReportPart("evaluation", place, headline, "bad" if violations else tone, promise)

    if violations and not unguarded:
        part.notices.append(FALSE_TRUST)
    if metrics["stopped"]:
        notice = f"It stopped early ({line(metrics['stopped'])}), so these are the runs that were finished."
        part.notices.append(Note(notice, "warn"))
    with part.section("Figures") as blocks:
        part.tiles += headline_tiles(metrics)
        blocks += _metric_blocks(metrics)
    with part.section("Runs") as blocks:
        blocks += list_runs(rows)
    return part


def trace_part(place: str, rows: Iterable[Json]) -> ReportPart:
    """Report on the runs alone, as `severa eval --trace` writes them."""
    violated = [bool(row.get("violated")) for row in rows]
    headline = f"{count(sum(violated), 'violation')} in {count(len(violated), 'run')}"
    part = ReportPart("evaluation", place, headline, "bad" if any(violated) else "plain", guarantee.UNKNOWN)
    with part.section("Runs") as blocks:
        blocks += list_runs(rows)
    return part


def _metric_blocks(metrics: Json) -> Iterator[Block]:
    yield _usage_note(metrics)
    for note in metrics.get("notes", ()):
        yield Note(sentence(line(note, 400)))
    if "pass_k" in metrics:
        yield _tasks_table(metrics)
    yield _rejections_table(metrics)
    broken: list[list[Cell]] = [[Code(line(rule)), number(runs)] for rule, runs in metrics["violated"].items()]
    yield TableBlock("Broken rules", ["Rule", "Runs"], broken)
    yield _first_errors_table(metrics)
    confidence = metrics.get("confidence")
    if confidence and confidence.get("risk_coverage"):
        yield _risk_coverage_chart(confidence)


def _usage_note(metrics: Json) -> Note:
    tokens = metrics["tokens"]
    text = f"{count(metrics['guard_calls'], 'guard call')} drew {count(metrics['samples'], 'sample')}"
    if any(tokens.values()):
        text += f", with {number(tokens['input'])} tokens in and {number(tokens['output'])} out"
        if metrics["reasoning_tokens"]:
            text += f", {number(metrics['reasoning_tokens'])} of them reasoning"
    return Note(f"{text}.")


def _tasks_table(metrics: Json) -> TableBlock:
    """Scores and pass^k, for all tasks and by whether one needs a write, beside the score of doing nothing."""
    groups = {"All": metrics, "A write is needed": metrics["with_writes"], "None is": metrics["without_writes"]}
    ks = list(metrics["pass_k"])[:_MAX_PASS_COLUMNS]
    rows = []
    for name, group in groups.items():
        if group and group["tasks"]:
            pass_rates = [group["pass_k"].get(k) for k in ks]
            values = [group["tasks"], group["score"], *pass_rates, group["baseline"]]
            rows.append([name, *map(number, values)])
    head = ["", "Tasks", "Score", *(f"pass^{k}" for k in ks), "Doing nothing"]
    return TableBlock("Tasks", head, rows)


def _rejections_table(metrics: Json) -> TableBlock:
    def bar(share: float | None) -> Bar:
        return Bar(percent(share), share or 0, "warn")

    rows: list[list[Cell]] = [
        [
            line(guard["site"]),
            Code(line(clause["clause"])),
            line(clause["reason"], 240),
            number(clause["rejections"]),
            bar(clause["first_try_rejection_rate"]),
            bar(clause["fallback_rate"]),
        ]
        for guard in metrics["guards"]
        for clause in guard["clauses"]
    ]
    head = ["Call site", "Rule", "Reason", "Rejections", "Stopped the first try", "Led to the fallback"]
    return TableBlock("What the guards rejected", head, rows, text_columns=3)


def _first_errors_table(metrics: Json) -> TableBlock:
    counts = metrics.get("first_errors", {}).get("counts", {})
    total = sum(counts.values())
    rows: list[list[Cell]] = [[line(kind), Bar(number(runs), runs / total, "warn")] for kind, runs in counts.items()]
    return TableBlock("First errors", ["Kind", "Runs"], rows)


def _risk_coverage_chart(confidence: Json) -> Charts:
    points = [(point["coverage"], point["risk"]) for point in confidence["risk_coverage"]]
    drawn = chart(
        "Risk against coverage",
        x=Axis("Answered, most confident first", kind="percent"),
        y=Axis("Wrong", kind="percent"),
        series=[Series("Risk", points, "marked")],
        caption=f"Out of sample. AUROC {number(confidence['auroc'])}, ECE {number(confidence['ece'])}.",
    )
    return Charts([drawn])


# Replays


def replay_part(place: str, head: Json, rows: Iterable[Json]) -> ReportPart:
    """Report on the record of `severa replay --out`: its first line, and a row for each conversation."""
    metrics = head["figures"]
    has_breach = [bool(row.get("breaches")) for row in rows]
    flagged = sum(has_breach)
    headline = f"{flagged:,} of {count(len(has_breach), 'conversation')} broke the contract"
    tone: Tone = "bad"
    if not flagged:
        tone = "good" if metrics["ok"] else "warn"
    part = ReportPart("replay", place, headline, tone, guarantee.of_record(head["program"], _CHECKED_ONLY))

    with part.section("Rules") as blocks:
        breaches = sum(metrics["counts"]["breaches"].values())
        notes = sum(metrics["counts"]["notes"].values())
        part.tiles += [
            Tile("Conversations", number(len(has_breach))),
            Tile("Breaches", number(breaches), "of a rule, by a move", "bad" if breaches else "good"),
            Tile("Notes", number(notes), "which break nothing"),
            Tile("Rules never applied", number(len(metrics["never_applied"])), "the log says nothing of them"),
        ]
        if metrics["interrupted"]:
            part.notices.append(Note("The replay was interrupted, so the rest of the log was not checked.", "warn"))
        unreadable = [[number(row["line"]), line(row["cause"], 300)] for row in metrics["unreadable"]]
        if unreadable:
            part.notices.append(Note(f"{count(len(unreadable), 'row')} of the log could not be checked.", "warn"))
        blocks += [_rules_table(metrics), _first_errors_table(metrics)]
        blocks.append(TableBlock("Rows that were not checked", ["Line", "Cause"], unreadable, text_columns=2))
    with part.section("Conversations") as blocks:
        blocks += list_runs(rows)
    return part


def _rules_table(metrics: Json) -> TableBlock:
    """The rules, the most often broken first, and those that only make notes last."""
    rows: list[list[Cell]] = [
        [
            Code(line(rule["rule"])),
            line(rule["error"], 240),
            _rule_badge(rule),
            number(rule["applied"]),
            number(rule["broken"]),
        ]
        for rule in sorted(metrics["rules"], key=lambda rule: (rule["note"], -rule["broken"]))
    ]
    return TableBlock("", ["Rule", "Says", "", "Applied", "Broken"], rows, text_columns=3)


def _rule_badge(rule: Json) -> Badge:
    if rule["broken"]:
        return Badge("noted", "warn") if rule["note"] else Badge("broken", "bad")
    if rule["undecided"]:
        return Badge("undecided", "warn")
    return Badge("kept", "good") if rule["applied"] else Badge("never applied")
