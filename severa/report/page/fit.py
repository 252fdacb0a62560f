"""Draws a numeric agent against its data, and what its contract forbids."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from statistics import median_low
from typing import Any

from severa.agents.bundle import TEST_ROWS, read_bundle
from severa.errors import DataError, SeveraError
from severa.lang.program import Program
from severa.library.names import library_name
from severa.models.registry import with_weights
from severa.report.page.blocks import Block, Charts, Note
from severa.report.page.charts import MOST_POINTS, Axis, Chart, Series, chart, diagonal
from severa.report.page.words import as_float, count, number
from severa.runtime.machine import Machine
from severa.tasks.examples import read_examples

SECONDS = 30.0
_NUMBERS = ("real", "int", "nat")
_MOST_SLICES, _COLUMNS, _LEVELS, _HALVINGS = 6, 80, 12, 7
_SHADED = "Shading starts at the nearest value that the contract forbids."


@dataclass(frozen=True)
class Fitting:
    data: Path | None
    run_externs: bool

    def blocks(self, folder: Path, program: Program) -> Iterator[Block]:
        """Nothing, unless the agent gives one number and asks no language model."""
        agent, data = program.agent, self.data or folder / TEST_ROWS
        if not agent or [result.type.name in _NUMBERS for result in agent.results] != [True]:
            return
        if any(model.setting("model") == "llm" for model in program.methods("model")):
            return
        own = [name for name, one in program.routines.items() if one.has("extern") and not library_name(one)]
        if own and not self.run_externs:
            yield Note(f"Drawing the fit would run the Python code of `{own[0]}`. To allow that, add `--run-externs`.")
        elif not (self.data or data.exists()):
            yield Note("The bundle holds no test rows. To draw its fit, name examples with `--data`.")
        else:
            examples = read_examples(data, program) if self.data else _test_rows(data, program)
            rows = [(example.inputs, *example.outputs.values()) for example in examples if example.outputs]
            if not rows:
                yield Note("The data has no column for the result, so there is nothing to draw the fit against.")
                return
            shown = rows[:: -(-len(rows) // MOST_POINTS)]
            plot = _Plot(folder, program, shown)
            yield Charts(list(plot.charts()))
            source = "the data" if self.data else "the test part, on which nothing was fitted or chosen"
            yield Note(f"The points are {count(len(shown), 'row')} of {source}.")
            if plot.trouble:
                yield Note(f"Some of the fit or the bounds is left out: {plot.trouble}", "warn")


def _test_rows(path: Path, program: Program) -> list[Any]:
    try:
        return read_examples(path, program)
    except DataError as error:
        raise ValueError(f"{TEST_ROWS} cannot be read ({str(error).splitlines()[0]})") from None


class _Plot:
    def __init__(self, folder: Path, program: Program, rows: Sequence[tuple[Any, ...]]) -> None:
        self.machine, self.models = Machine(program, folder), with_weights(program, {}, read_bundle(folder).weights)
        self.agent, self.rows, self.trouble = self.machine.method(), rows, ""
        self.result, self.deadline = self.agent.results[0], time.monotonic() + SECONDS

    def charts(self) -> Iterator[Chart | None]:
        inputs = [param for param in self.agent.params if param.type.name in _NUMBERS]
        alone = len(inputs) == len(self.agent.params) == 1
        if not alone:
            points = [(measured, self._value(given)) for given, measured in self.rows]
            series = [diagonal("Exact", points), Series("Row", points, "dots")]
            yield chart(
                "The agent against the data", Axis(f"{self.result.name} in the data"), Axis("The agent's"), series
            )
        middle = {**self.rows[0][0], **{p.name: median_low(row[0][p.name] for row in self.rows) for p in inputs}}
        for param in inputs[:_MOST_SLICES]:
            yield self._slice(param.name, param.type.name, middle, alone)

    def _slice(self, name: str, type: str, middle: Mapping[str, Any], alone: bool) -> Chart | None:
        low, high = (end(given[name] for given, _ in self.rows) for end in (min, max))
        grid = dict.fromkeys(
            _typed(low + (high - low) * Fraction(step, _COLUMNS), type) for step in range(_COLUMNS + 1)
        )
        curve = [(x, y) for x in grid if (y := self._value({**middle, name: x})) is not None]
        measured = [(given[name], y) for given, y in self.rows] if alone else []
        if not (heights := [found for _, y in (*curve, *measured) if (found := as_float(y)) is not None]):
            return None
        margin = (max(heights) - min(heights)) / 5 or abs(heights[0]) / 5 or 1.0
        edges, series = (min(heights) - margin, max(heights) + margin), []
        for edge in edges:
            limits = [(x, self._limit({**middle, name: x}, float(y), edge)) for x, y in curve]
            if any(limit != edge for _, limit in limits):
                outline = [*limits, (limits[-1][0], edge), (limits[0][0], edge)]
                series.append(Series("Forbidden", outline, "area", "red"))
        caption = _SHADED if series else "The contract forbids nothing in this view."
        series += [Series("Data", measured, "dots", "grey"), Series("Agent", curve)]
        if not alone:
            others = [
                f"{key} = {number(as_float(at))}"
                for key, at in middle.items()
                if key != name and as_float(at) is not None
            ]
            caption = f"At {', '.join(others[:8]) or 'the first row'}. {caption}"
        title = "The fit, the data and the bounds" if alone else f"Along {name}"
        return chart(title, Axis(name, tight=True), Axis(self.result.name, edges, tight=True), series, caption)

    def _in_time(self) -> bool:
        if late := time.monotonic() > self.deadline:
            self.trouble = f"drawing all of it would take over {SECONDS:g} seconds."
        return not late

    def _value(self, inputs: Mapping[str, Any]) -> Any:
        if self._in_time() and self.machine.admits(inputs):
            try:
                return self.machine.run(inputs, self.models, seconds=SECONDS).output
            except SeveraError as error:
                self.trouble = str(error).partition("\n")[0]
        return None

    def _limit(self, inputs: Mapping[str, Any], start: float, edge: float) -> float:
        """The first result that is forbidden on the way from `start` to `edge`, or else `edge`."""

        def forbidden(value: float) -> bool:
            result = _typed(Fraction(value), self.result.type.name)
            try:
                return self._in_time() and bool(self.machine.breaches(inputs, {self.result.name: result}))
            except SeveraError:  # a negative `nat`, say
                return True

        levels = [start + (edge - start) * step / _LEVELS for step in range(_LEVELS + 1)]
        first = next((step for step in range(1, len(levels)) if forbidden(levels[step])), None)
        if first is None:
            return edge
        allowed, beyond = levels[first - 1], levels[first]
        for _ in range(_HALVINGS):
            between = (allowed + beyond) / 2
            allowed, beyond = (allowed, between) if forbidden(between) else (between, beyond)
        return beyond


def _typed(value: Fraction, type: str) -> Fraction | int:
    return value if type == "real" else round(value)
