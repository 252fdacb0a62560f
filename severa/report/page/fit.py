"""Draws a numeric agent against its data, and what its contract forbids."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

from severa.agents.bundle import TEST_ROWS, read_bundle
from severa.errors import DataError, SeveraError
from severa.lang.program import Program
from severa.library.names import library_name
from severa.models.registry import with_weights
from severa.report.page.blocks import Block, Charts, Note
from severa.report.page.charts import MAX_POINTS, Axis, Chart, Series, chart, diagonal
from severa.report.page.formatting import as_float, count, number
from severa.runtime.machine import Machine
from severa.tasks.examples import Example, read_examples

SECONDS = 30.0
"""How long all of one bundle's charts may take."""
_NUMBERS = ("real", "int", "nat")
_MAX_SLICES = 6
_MAX_FIXED_SHOWN = 8
_COLUMNS = 80
"""A curve has this many segments."""
_LEVELS = 12
_HALVINGS = 7
"""The edge of what is forbidden is looked for in `_LEVELS` equal steps, and then by so many bisections."""
_SHADED = "Shading starts at the nearest value that the contract forbids."


class _DataPoint(NamedTuple):
    inputs: Mapping[str, Any]
    measured: Any


@dataclass(frozen=True)
class FitPlotter:
    """Draws the section "Fit" of bundles, against `data` or else each one's test rows."""

    data: Path | None
    run_externs: bool
    """Whether Python code that comes with a bundle may be run."""

    def blocks(self, folder: Path, program: Program) -> Iterator[Block]:
        """Yield the charts, or a note on why there are none. Nothing, unless the agent is numeric."""
        if not _is_numeric(program):
            return
        externs = [routine for routine in program.routines.values() if routine.has("extern")]
        own_externs = [routine.name for routine in externs if not library_name(routine)]
        if own_externs and not self.run_externs:
            name = own_externs[0]
            yield Note(f"Drawing the fit would run the Python code of `{name}`. To allow that, add `--run-externs`.")
            return
        if not (self.data or (folder / TEST_ROWS).exists()):
            yield Note("The bundle holds no test rows. To draw its fit, name examples with `--data`.")
            return
        examples = read_examples(self.data, program) if self.data else _test_rows(folder / TEST_ROWS, program)
        rows = [_DataPoint(example.inputs, *example.outputs.values()) for example in examples if example.outputs]
        if not rows:
            yield Note("The data has no column for the result, so there is nothing to draw the fit against.")
            return

        stride = math.ceil(len(rows) / MAX_POINTS)
        shown = rows[::stride]
        plot = _Plot(folder, program, shown)
        yield Charts(list(plot.charts()))
        source = "the data" if self.data else "the test part, on which nothing was fitted or chosen"
        yield Note(f"The points are {count(len(shown), 'row')} of {source}.")
        if plot.problem:
            yield Note(f"Some of the fit or the bounds is left out: {plot.problem}", "warn")


def _is_numeric(program: Program) -> bool:
    """Whether the agent gives one number, and asks no language model."""
    results = program.agent.results if program.agent else ()
    if len(results) != 1 or results[0].type.name not in _NUMBERS:
        return False
    return not any(model.setting("model") == "llm" for model in program.methods("model"))


def _test_rows(path: Path, program: Program) -> list[Example]:
    try:
        return read_examples(path, program)
    except DataError as error:
        # They are part of the bundle, so this counts as a damaged record, and not as the user's mistake.
        raise ValueError(f"{TEST_ROWS} cannot be read ({str(error).splitlines()[0]})") from None


class _Plot:
    """Runs one bundle's agent, and tests its contract, wherever the charts need a point."""

    def __init__(self, folder: Path, program: Program, rows: Sequence[_DataPoint]) -> None:
        self.problem = ""
        """Why some points are missing, if they are."""
        self._machine = Machine(program, folder)
        self._models = with_weights(program, {}, read_bundle(folder).weights)
        self._rows = rows
        agent = self._machine.method()
        self._result = agent.results[0]
        self._numeric_params = [param for param in agent.params if param.type.name in _NUMBERS]
        self._has_one_input = len(self._numeric_params) == len(agent.params) == 1
        self._deadline = time.monotonic() + SECONDS

    def charts(self) -> Iterator[Chart | None]:
        """With one input, the curve among the data. With more, the agent against the data, and a slice along each."""
        if not self._has_one_input:
            points = [(row.measured, self._value(row.inputs)) for row in self._rows]
            series = [diagonal("Exact", points), Series("Row", points, "dots")]
            x = Axis(f"{self._result.name} in the data")
            yield chart("The agent against the data", x, Axis("The agent's"), series)
        typical = dict(self._rows[0].inputs)
        for param in self._numeric_params:
            typical[param.name] = median_low(row.inputs[param.name] for row in self._rows)
        for param in self._numeric_params[:_MAX_SLICES]:
            yield self._slice(param.name, param.type.name, typical)

    def _slice(self, name: str, type: str, typical: Mapping[str, Any]) -> Chart | None:
        """The result along one input, with the others at their typical values."""
        low = min(row.inputs[name] for row in self._rows)
        high = max(row.inputs[name] for row in self._rows)
        grid = [_typed(low + (high - low) * Fraction(step, _COLUMNS), type) for step in range(_COLUMNS + 1)]
        curve = []
        for x in dict.fromkeys(grid):  # the points of an integer input may repeat
            y = self._value({**typical, name: x})
            if y is not None:
                curve.append((x, y))
        # With more inputs, the rows do not lie in this slice.
        measured = [(row.inputs[name], row.measured) for row in self._rows] if self._has_one_input else []

        # The view has a fifth of its height to spare, above and below. A flat curve needs some height too.
        placeable = [as_float(y) for _, y in curve + measured]
        heights = [height for height in placeable if height is not None]
        if not heights:
            return None
        margin = (max(heights) - min(heights)) / 5 or abs(heights[0]) / 5 or 1.0
        edges = min(heights) - margin, max(heights) + margin

        # Shade from the first forbidden value below the curve to the bottom edge, and likewise above.
        forbidden = []
        for edge in edges:
            limits = [(x, self._limit({**typical, name: x}, float(y), edge)) for x, y in curve]
            if any(limit != edge for _, limit in limits):
                first_x, last_x = curve[0][0], curve[-1][0]
                outline = [*limits, (last_x, edge), (first_x, edge)]
                forbidden.append(Series("Forbidden", outline, "area", "red"))
        caption = _SHADED if forbidden else "The contract forbids nothing in this view."
        if not self._has_one_input:
            caption = f"At {_describe_others(typical, name)}. {caption}"
        return chart(
            "The fit, the data and the bounds" if self._has_one_input else f"Along {name}",
            x=Axis(name, tight=True),
            y=Axis(self._result.name, edges, tight=True),
            series=[*forbidden, Series("Data", measured, "dots", "grey"), Series("Agent", curve)],
            caption=caption,
        )

    def _in_time(self) -> bool:
        if time.monotonic() <= self._deadline:
            return True
        self.problem = f"drawing all of it would take over {SECONDS:g} seconds."
        return False

    def _value(self, inputs: Mapping[str, Any]) -> Any:
        """The agent's result, or None if it has none here."""
        if self._in_time() and self._machine.admits(inputs):
            try:
                return self._machine.run(inputs, self._models, seconds=SECONDS).output
            except SeveraError as error:
                self.problem = str(error).partition("\n")[0]
        return None

    def _limit(self, inputs: Mapping[str, Any], start: float, edge: float) -> float:
        """The first result that is forbidden on the way from `start` to `edge`, or else `edge`."""

        def forbidden(value: float) -> bool:
            result = _typed(Fraction(value), self._result.type.name)
            try:
                return self._in_time() and bool(self._machine.breaches(inputs, {self._result.name: result}))
            except SeveraError:  # a negative `nat`, say
                return True

        levels = [start + (edge - start) * step / _LEVELS for step in range(_LEVELS + 1)]
        first = next((step for step in range(1, len(levels)) if forbidden(levels[step])), None)
        if first is None:
            return edge
        allowed, beyond = levels[first - 1], levels[first]
        for _ in range(_HALVINGS):
            between = (allowed + beyond) / 2
            if forbidden(between):
                beyond = between
            else:
                allowed = between
        return beyond


def _describe_others(inputs: Mapping[str, Any], varied: str) -> str:
    """The numeric inputs that a slice holds fixed."""
    fixed = {name: as_float(value) for name, value in inputs.items() if name != varied}
    texts = [f"{name} = {number(value)}" for name, value in fixed.items() if value is not None]
    return ", ".join(texts[:_MAX_FIXED_SHOWN]) or "the first row"


def _typed(value: Fraction, type: str) -> Fraction | int:
    return value if type == "real" else round(value)
