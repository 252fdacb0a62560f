"""The three figures that always stand together: an agent that only falls back breaks no contract either."""

from __future__ import annotations

from severa.report.page.blocks import Tile
from severa.report.page.words import Json, number, percent


def rate_tiles(figures: Json) -> list[Tile]:
    fallbacks, repairs = figures["fallback_rate"], figures.get("repair_rate")
    note = f"{percent(repairs)} were repairs" if repairs else interval(figures, "fallback_rate", "of guard calls")
    return [
        Tile(
            "Violations",
            number(figures["violations"]),
            "runs that broke a contract",
            "bad" if figures["violations"] else "good",
        ),
        Tile("First try", percent(figures["first_try_rate"]), interval(figures, "first_try_rate", "of guard calls")),
        Tile("Fallback", percent(fallbacks), note, "warn" if fallbacks - (repairs or 0) > 0.5 else "plain"),
    ]


def interval(figures: Json, key: str, otherwise: str = "") -> str:
    if not (ends := figures.get("intervals", {}).get(key)):
        return otherwise
    return "95%: " + " to ".join(map(percent if key.endswith("_rate") else number, ends))
