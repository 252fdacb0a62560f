"""A replay: how each rule fared in a log, and the conversations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from severa.report.page import guarantee, runs
from severa.report.page.blocks import Badge, Cell, Code, Note, Part, Table, Tile, Tone
from severa.report.page.evaluations import first_errors
from severa.report.page.words import Json, count, line, number

_CHECKED_ONLY = (
    "These conversations were held to this contract afterwards. Nothing is guaranteed of the agent that had them."
)


def part(place: str, head: Json, rows: Iterable[Json]) -> Part:
    figures, flagged = head["figures"], Counter(bool(row.get("breaches")) for row in rows)
    headline = f"{flagged[True]:,} of {count(flagged.total(), 'conversation')} broke the contract"
    tone: Tone = "bad" if flagged[True] else "good" if figures["ok"] else "warn"
    found = Part("replay", place, headline, tone, guarantee.of_record(head["program"], _CHECKED_ONLY))
    with found.section("Rules") as blocks:
        breaches, notes = (sum(figures["counts"][kind].values()) for kind in ("breaches", "notes"))
        found.tiles += [
            Tile("Conversations", number(flagged.total())),
            Tile("Breaches", number(breaches), "of a rule, by a move", "bad" if breaches else "good"),
            Tile("Notes", number(notes), "which break nothing"),
            Tile("Rules never applied", number(len(figures["never_applied"])), "the log says nothing of them"),
        ]
        if figures["interrupted"]:
            found.notices.append(Note("The replay was interrupted, so the rest of the log was not checked.", "warn"))
        if unreadable := [[number(row["line"]), line(row["cause"], 300)] for row in figures["unreadable"]]:
            found.notices.append(Note(f"{count(len(unreadable), 'row')} of the log could not be checked.", "warn"))
        rules = sorted(figures["rules"], key=lambda rule: (rule["note"], -rule["broken"]))
        table: list[list[Cell]] = [
            [
                Code(line(rule["rule"])),
                line(rule["error"], 240),
                _standing(rule),
                number(rule["applied"]),
                number(rule["broken"]),
            ]
            for rule in rules
        ]
        blocks += [Table("", ["Rule", "Says", "", "Applied", "Broken"], table, words=3), first_errors(figures)]
        blocks.append(Table("Rows that were not checked", ["Line", "Cause"], unreadable, words=2))
    with found.section("Conversations") as blocks:
        blocks += runs.listing(rows)
    return found


def _standing(rule: Json) -> Badge:
    if rule["broken"]:
        return Badge("noted", "warn") if rule["note"] else Badge("broken", "bad")
    if rule["undecided"]:
        return Badge("undecided", "warn")
    return Badge("kept", "good") if rule["applied"] else Badge("never applied")
