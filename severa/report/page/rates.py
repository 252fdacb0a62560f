"""The figures that always stand together: an agent that only falls back breaks no contract either."""

from __future__ import annotations

from severa.report.page.blocks import Note, Tile, Tone
from severa.report.page.words import NONE, Json, line, number, percent

FALSE_TRUST = Note("A guarded run broke a contract, so something trusted is false. Run `severa audit`.", "bad")


def has_degrees(figures: Json) -> bool:
    """Whether the score is only a loss with its sign changed."""
    return (figures.get("score") or 0) < 0 and "loss" in figures


def headline_tiles(figures: Json, about: str = "") -> list[Tile]:
    key, label = ("loss", f"Loss ({line(figures['loss_name'], 30)})") if has_degrees(figures) else ("score", "Score")
    broken: Tone = "bad" if figures["violations"] else "good"
    tiles = [
        Tile(label, number(figures.get(key)), _interval(figures, key, about)),
        Tile("Violations", number(figures["violations"]), "runs that broke a contract", broken),
    ]
    if figures.get("guard_calls") == 0:
        return [*tiles, *(Tile(label, NONE, "no guard was called") for label in ("First try", "Fallback"))]
    meant = {name: share for name in ("repair", "abstention") if (share := figures.get(f"{name}_rate"))}
    note = ", ".join(f"{percent(share)} were {name}s" for name, share in meant.items())
    often: Tone = "warn" if figures["fallback_rate"] - sum(meant.values()) > 0.5 else "plain"
    return [
        *tiles,
        Tile("First try", percent(figures["first_try_rate"]), _interval(figures, "first_try_rate")),
        Tile("Fallback", percent(figures["fallback_rate"]), note or _interval(figures, "fallback_rate"), often),
    ]


def _interval(figures: Json, key: str, otherwise: str = "of guard calls") -> str:
    if not (ends := figures.get("intervals", {}).get(key)):
        return otherwise
    return "95%: " + " to ".join(map(percent if key.endswith("_rate") else number, ends))
