"""Lays charts out. The templates draw them as SVG, and the style sheet colours them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from severa.report.page.words import as_float, number, signed

WIDTH, HEIGHT = 480, 290
LEFT, RIGHT, TOP, BOTTOM = 76, 462, 18, 240
MOST_POINTS = 600

Point = tuple[float, float]
Style = Literal["line", "dashed", "steps", "dots", "marked", "ring", "bars", "area"]


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[tuple[object, object]]
    """Those that are not numbers are passed over. An `area` has its outline."""
    style: Style = "line"
    colour: Literal["blue", "orange", "green", "red", "grey"] = "blue"


@dataclass(frozen=True)
class Axis:
    label: str
    spans: Sequence[float] = ()
    """Values that it must reach, beside those of the series."""
    kind: Literal["linear", "whole", "percent", "log"] = "linear"
    """`log` is linear unless the values are positive and far apart."""
    rules: Sequence[tuple[float, str]] = ()
    """Lines across the chart, with their labels."""
    tight: bool = False
    """Whether it ends at its values, and not at the next tick."""


@dataclass(frozen=True)
class Scale:
    label: str
    ticks: Sequence[tuple[float, str]]
    rules: Sequence[tuple[float, str]]


@dataclass(frozen=True)
class Drawn:
    name: str
    style: str
    colour: str
    path: str
    marks: Sequence[tuple[float, float, str]]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: Scale
    y: Scale
    series: Sequence[Drawn]


def chart(title: str, x: Axis, y: Axis, series: Iterable[Series], caption: str = "") -> Chart | None:
    """None if there is nothing to draw."""
    filled = [(one, points) for one in series if (points := _numbers(one.points))]
    if not filled:
        return None
    if thinned := max((len(p) for one, p in filled if len(p) > MOST_POINTS and one.style != "area"), default=0):
        caption = f"{caption} {thinned:,} points are drawn as {MOST_POINTS}.".strip()
        filled = [(one, _thinned(points, one.style)) for one, points in filled]
    xs, ys = ([point[side] for _, points in filled for point in points] for side in (0, 1))
    if any(one.style == "bars" for one, _ in filled):
        x = replace(x, spans=[*x.spans, min(xs) - 0.5, max(xs) + 0.5])
    across, up = _Ruler(x, xs, LEFT, RIGHT), _Ruler(y, ys, BOTTOM, TOP)
    return Chart(title, caption, across.scale(), up.scale(), [_drawn(one, p, across, up) for one, p in filled])


def diagonal(name: str, points: Sequence[tuple[object, object]]) -> Series:
    """The line on which both coordinates are equal, as far as the points go."""
    values = [value for point in _numbers(points) for value in point]
    return Series(name, [(end, end) for end in (min(values), max(values))] if values else [], "dashed", "grey")


class _Ruler:
    """Places an axis's values."""

    def __init__(self, axis: Axis, values: Sequence[float], start: int, end: int) -> None:
        values = [*values, *axis.spans, *(0.0, 1.0) * (axis.kind == "percent")]
        self.axis, self.start, self.end = axis, start, end
        self.log = axis.kind == "log" and min(values) > 0 and max(values) > 30 * min(values)
        low, high = self._raw(min(values)), self._raw(max(values))
        if high - low <= 1e-9 * max(abs(low), abs(high)) + 1e-150:
            margin = 1.0 if axis.kind == "whole" else max(abs(high) / 10, 1e-150) if high else 1.0
            low, high = low - margin * bool(low), high + margin
        self.step = _step((high - low) / 5, whole=self.log or axis.kind == "whole")
        self.step = 0.25 if axis.kind == "percent" and high - low == 1 else self.step
        if not (axis.tight or (axis.kind == "whole" and start < end)):
            low = self.step * math.floor(round(low / self.step, 9))
            high = self.step * math.ceil(round(high / self.step, 9))
        self.low, self.high = low, high

    def place(self, value: float) -> float:
        return self._place(self._raw(value))

    def scale(self) -> Scale:
        first, last = math.ceil(round(self.low / self.step, 9)), math.floor(round(self.high / self.step, 9))
        ticks = [(self._place(n * self.step), self._tick(n * self.step)) for n in range(first, last + 1)]
        inside = [(self.place(at), text) for at, text in self.axis.rules[:8] if self.low <= self._raw(at) <= self.high]
        return Scale(self.axis.label + " (log scale)" * self.log, ticks, inside)

    def _tick(self, value: float) -> str:
        if self.log:
            return signed(f"{10**value:g}")
        if self.axis.kind == "percent":
            return signed(f"{100 * value:.4g}%")
        size = max(abs(self.low), abs(self.high))
        if self.step < 1e-4 or size >= 1e6:
            digits = min(math.ceil(math.log10(size / self.step)) + 1, 10)
            return signed(f"{value:.{digits}g}") if abs(value) < 1e-4 or size >= 1e6 else signed(f"{value:.10g}")
        return signed(f"{value:,.{max(0, -math.floor(math.log10(self.step) + 1e-9))}f}")

    def _raw(self, value: float) -> float:
        return math.log10(value) if self.log else value

    def _place(self, raw: float) -> float:
        return round(self.start + (raw - self.low) / (self.high - self.low) * (self.end - self.start), 1)


def _step(least: float, *, whole: bool) -> float:
    """
    >>> _step(0.3, whole=False), _step(0.3, whole=True), _step(120, whole=True)
    (0.5, 1.0, 200.0)
    """
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least * 0.85)
    return max(step, 1.0) if whole else step


def _numbers(points: Iterable[tuple[object, object]]) -> list[Point]:
    pairs = ((as_float(x), as_float(y)) for x, y in points)
    return [(x, y) for x, y in pairs if x is not None and y is not None]


def _thinned(points: list[Point], style: Style) -> list[Point]:
    """A line keeps the means of its neighbouring points, and anything else an even sample."""
    if len(points) <= MOST_POINTS or style == "area":
        return points
    runs = [points[len(points) * n // MOST_POINTS : len(points) * (n + 1) // MOST_POINTS] for n in range(MOST_POINTS)]
    if style in ("line", "bars"):
        return [(fmean(x for x, _ in run), fmean(y for _, y in run)) for run in runs]
    return [run[-1] for run in runs]


def _drawn(series: Series, points: Sequence[Point], across: _Ruler, up: _Ruler) -> Drawn:
    placed, style = [(across.place(x), up.place(y)) for x, y in points], series.style
    start = f"M{placed[0][0]} {placed[0][1]}"
    if style == "bars":
        half = max(min(0.4 * (RIGHT - LEFT) / max(across.high - across.low, len(points)), 14), 0.3)
        path = "".join(f"M{x - half:.1f} {BOTTOM}V{y}h{2 * half:.1f}V{BOTTOM}z" for x, y in placed)
    elif style == "steps":
        path = start + "".join(f"H{x}V{y}" for x, y in placed[1:])
    else:
        path = "" if style in ("dots", "ring") else start + "".join(f"L{x} {y}" for x, y in placed[1:])
    marks = []
    if style in ("dots", "marked", "ring") or (len(points) == 1 and style in ("line", "steps")):
        tips = (f"{across.axis.label}: {number(x)}; {series.name}: {number(y)}" for x, y in points)
        marks = [(x, y, tip * (len(points) <= 100)) for (x, y), tip in zip(placed, tips, strict=True)]
    return Drawn(series.name, style + " dense" * (len(points) > 40), series.colour, path, marks)
