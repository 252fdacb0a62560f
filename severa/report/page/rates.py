"""The figures that always stand together: an agent that only falls back breaks no contract either."""

from __future__ import annotations

from severa.report.page.blocks import Tile
from severa.report.page.words import Json, line, number, percent


def has_degrees(figures: Json) -> bool:
    """Whether the score is only a loss with its sign changed."""
    return (figures.get("score") or 0) < 0 and "loss" in figures


def headline_tiles(figures: Json, about: str = "") -> list[Tile]:
    key, label = ("loss", f"Loss ({line(figures['loss_name'], 30)})") if has_degrees(figures) else ("score", "Score")
    fallbacks, repairs = figures["fallback_rate"], figures.get("repair_rate")
    note = f"{percent(repairs)} were repairs" if repairs else _interval(figures, "fallback_rate", "of guard calls")
    return [
        Tile(label, number(figures.get(key)), _interval(figures, key, about)),
        Tile(
            "Violations",
            number(figures["violations"]),
            "runs that broke a contract",
            "bad" if figures["violations"] else "good",
        ),
        Tile("First try", percent(figures["first_try_rate"]), _interval(figures, "first_try_rate", "of guard calls")),
        Tile("Fallback", percent(fallbacks), note, "warn" if fallbacks - (repairs or 0) > 0.5 else "plain"),
    ]


def _interval(figures: Json, key: str, otherwise: str = "") -> str:
    if not (ends := figures.get("intervals", {}).get(key)):
        return otherwise
    return "95%: " + " to ".join(map(percent if key.endswith("_rate") else number, ends))
