"""Lays charts out. The templates draw them as SVG, and the style sheet colours them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean
from typing import Literal

from severa.report.page.formatting import as_float, number, typeset_number

# The size of a chart, and the edges of its plot area, in SVG's units. The templates read these.
WIDTH = 480
HEIGHT = 290
LEFT = 76
RIGHT = 462
TOP = 18
BOTTOM = 240

MAX_POINTS = 600
_MAX_POINTS_WITH_TIPS = 100
_DENSE_POINTS = 40
_MAX_RULES = 8
_TICK_INTERVALS = 5
"""About how many an axis has."""
_LEAST_RATIO_FOR_LOG = 30
_TINY = 1e-150
"""The least extent of an axis. `as_float` passes nothing over its inverse, so no ratio of the two overflows."""

Point = tuple[float, float]
Style = Literal["line", "dashed", "steps", "dots", "marked", "ring", "bars", "area"]


@dataclass(frozen=True)
class Series:
    """Points to draw in one style."""

    name: str
    points: Sequence[tuple[object, object]]
    """Those that are not numbers are passed over. An `area` has its outline."""
    style: Style = "line"
    colour: Literal["blue", "orange", "green", "red", "grey"] = "blue"


@dataclass(frozen=True)
class Axis:
    """What is asked of an axis."""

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
class DrawnAxis:
    """An axis as it is drawn: its ticks and rules by their positions in SVG's units."""

    label: str
    ticks: Sequence[tuple[float, str]]
    rules: Sequence[tuple[float, str]]


@dataclass(frozen=True)
class DrawnSeries:
    """A series as it is drawn: an SVG path, and marks with their tooltips."""

    name: str
    style: str
    colour: str
    path: str
    marks: Sequence[tuple[float, float, str]]


@dataclass(frozen=True)
class Chart:
    """A chart that is ready for the template."""

    title: str
    caption: str
    x: DrawnAxis
    y: DrawnAxis
    series: Sequence[DrawnSeries]


def chart(title: str, x: Axis, y: Axis, series: Iterable[Series], caption: str = "") -> Chart | None:
    """Lay a chart out, or return None if there is nothing to draw."""
    # Each series with the points that can be drawn, and without those series that have none.
    filled = [(one, _numeric(one.points)) for one in series]
    filled = [(one, points) for one, points in filled if points]
    if not filled:
        return None
    most_points = max((len(points) for one, points in filled if one.style != "area"), default=0)
    if most_points > MAX_POINTS:
        caption = f"{caption} {most_points:,} points are drawn as {MAX_POINTS}.".strip()
        filled = [(one, _thinned(points, one.style)) for one, points in filled]

    all_points = [point for _, points in filled for point in points]
    xs, ys = zip(*all_points, strict=True)
    if any(one.style == "bars" for one, _ in filled):
        x = replace(x, spans=[*x.spans, min(xs) - 0.5, max(xs) + 0.5])  # room for the outer halves of the end bars
    x_scale = _Scale(x, xs, start=LEFT, end=RIGHT)
    y_scale = _Scale(y, ys, start=BOTTOM, end=TOP)
    drawn = [_draw_series(one, points, x_scale, y_scale) for one, points in filled]
    return Chart(title, caption, x_scale.drawn(), y_scale.drawn(), drawn)


def diagonal(name: str, points: Sequence[tuple[object, object]]) -> Series:
    """Make the line on which both coordinates are equal, as far as the points go."""
    values = [value for point in _numeric(points) for value in point]
    ends = (min(values), max(values)) if values else ()
    return Series(name, [(end, end) for end in ends], "dashed", "grey")


class _Scale:
    """Maps an axis's values to positions. On a `log` scale, `low`, `high` and `step` are logarithms."""

    def __init__(self, axis: Axis, values: Sequence[float], *, start: int, end: int) -> None:
        self.axis = axis
        self.start = start
        self.end = end
        values = [*values, *axis.spans]
        if axis.kind == "percent":
            values += [0.0, 1.0]
        least, most = min(values), max(values)
        self.log = axis.kind == "log" and least > 0 and most > _LEAST_RATIO_FOR_LOG * least
        low, high = self._with_extent(self._transform(least), self._transform(most))
        if axis.kind == "percent" and high - low == 1:
            self.step = 0.25
        else:
            self.step = _tick_step((high - low) / _TICK_INTERVALS, whole=self.log or axis.kind == "whole")

        # Widen the range to whole ticks, unless it counts steps or candidates, which end where they end.
        is_horizontal = start < end
        if not (axis.tight or (axis.kind == "whole" and is_horizontal)):
            low = self.step * math.floor(self._in_steps(low))
            high = self.step * math.ceil(self._in_steps(high))
        self.low = low
        self.high = high

    def position(self, value: float) -> float:
        return self._position_of(self._transform(value))

    def drawn(self) -> DrawnAxis:
        first = math.ceil(self._in_steps(self.low))
        last = math.floor(self._in_steps(self.high))
        tick_values = [n * self.step for n in range(first, last + 1)]
        ticks = [(self._position_of(value), self._tick_label(value)) for value in tick_values]
        rules = [
            (self.position(value), text)
            for value, text in self.axis.rules[:_MAX_RULES]
            if self.low <= self._transform(value) <= self.high
        ]
        label = f"{self.axis.label} (log scale)" if self.log else self.axis.label
        return DrawnAxis(label, ticks, rules)

    def _in_steps(self, value: float) -> float:
        """A value as a multiple of `step`. It is rounded, or a float's error could add a tick or lose one."""
        return round(value / self.step, 9)

    def _with_extent(self, low: float, high: float) -> tuple[float, float]:
        """The range, widened if it is all but one point. One at zero still starts there."""
        if high - low > 1e-9 * max(abs(low), abs(high)) + _TINY:
            return low, high
        margin = 1.0 if self.axis.kind == "whole" or high == 0 else max(abs(high) / 10, _TINY)
        if low != 0:
            low -= margin
        return low, high + margin

    def _tick_label(self, value: float) -> str:
        """Write a tick's value: with an exponent if it is huge or tiny, and otherwise to the decimals of `step`."""
        if self.log:
            return typeset_number(f"{10**value:g}")
        if self.axis.kind == "percent":
            return typeset_number(f"{100 * value:.4g}%")
        size = max(abs(self.low), abs(self.high))
        if size >= 1e6 or (self.step < 1e-4 and abs(value) < 1e-4):
            digits = min(math.ceil(math.log10(size / self.step)) + 1, 10)  # enough to tell the ticks apart
            return typeset_number(f"{value:.{digits}g}")
        if self.step < 1e-4:
            return typeset_number(f"{value:.10g}")
        decimals = max(0, -math.floor(math.log10(self.step) + 1e-9))
        return typeset_number(f"{value:,.{decimals}f}")

    def _transform(self, value: float) -> float:
        return math.log10(value) if self.log else value

    def _position_of(self, transformed: float) -> float:
        share = (transformed - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)


def _tick_step(least: float, *, whole: bool) -> float:
    """The distance between ticks: 1, 2 or 5 times a power of ten, and not much under `least`.

    >>> _tick_step(0.3, whole=False), _tick_step(0.3, whole=True), _tick_step(120, whole=True)
    (0.5, 1.0, 200.0)
    """
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least * 0.85)
    return max(step, 1.0) if whole else step


def _numeric(points: Iterable[tuple[object, object]]) -> list[Point]:
    pairs = ((as_float(x), as_float(y)) for x, y in points)
    return [(x, y) for x, y in pairs if x is not None and y is not None]


def _thinned(points: list[Point], style: Style) -> list[Point]:
    """At most `MAX_POINTS` points: for a line, the means of neighbouring ones; for anything else, an even sample."""
    if len(points) <= MAX_POINTS or style == "area":
        return points
    cuts = [len(points) * n // MAX_POINTS for n in range(MAX_POINTS + 1)]
    buckets = [points[start:stop] for start, stop in pairwise(cuts)]
    if style in ("line", "bars"):
        return [(fmean(x for x, _ in bucket), fmean(y for _, y in bucket)) for bucket in buckets]
    return [bucket[-1] for bucket in buckets]


def _draw_series(series: Series, points: Sequence[Point], x_scale: _Scale, y_scale: _Scale) -> DrawnSeries:
    placed = [(x_scale.position(x), y_scale.position(y)) for x, y in points]
    is_lone_point = len(points) == 1 and series.style in ("line", "steps")  # which a path would not show
    marks = []
    if series.style in ("dots", "marked", "ring") or is_lone_point:
        has_tips = len(points) <= _MAX_POINTS_WITH_TIPS
        for (x, y), position in zip(points, placed, strict=True):
            tip = f"{x_scale.axis.label}: {number(x)}; {series.name}: {number(y)}" if has_tips else ""
            marks.append((*position, tip))
    css_class = f"{series.style} dense" if len(points) > _DENSE_POINTS else series.style
    return DrawnSeries(series.name, css_class, series.colour, _svg_path(series.style, placed, x_scale), marks)


def _svg_path(style: Style, placed: Sequence[Point], x_scale: _Scale) -> str:
    """The `d` of a series' path. M moves, L draws a line, H and V draw across and up, and z closes a shape."""
    if style in ("dots", "ring"):
        return ""
    if style == "bars":
        # A bar fills 80% of its slot, but is never a hairline or a slab.
        slots = max(x_scale.high - x_scale.low, len(placed))
        half_width = max(min(0.4 * (RIGHT - LEFT) / slots, 14), 0.3)
        return "".join(f"M{x - half_width:.1f} {BOTTOM}V{y}h{2 * half_width:.1f}V{BOTTOM}z" for x, y in placed)
    (first_x, first_y), *rest = placed
    segments = [f"H{x}V{y}" if style == "steps" else f"L{x} {y}" for x, y in rest]
    return f"M{first_x} {first_y}" + "".join(segments)
