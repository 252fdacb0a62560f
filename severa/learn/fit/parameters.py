"""Fitting `parameter` sites. The program is a black box, and its guards' fallbacks act as projections."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy.optimize import least_squares

from severa.lang import tree as t
from severa.lang.program import Program
from severa.learn.fit.knobs import Knob, knobs
from severa.learn.fit.objective import Array, Objective, Trial
from severa.models.numeric.weights import Weights
from severa.runtime.public import to_json

_RESTARTS = 6
_AGREEMENTS = 2
"""Restarting ends when this many have made the same gain as the best."""
_SQUARED = ("mse", "nmse")
_FAILED = 1e6
"""The residual of a run that failed, in units of the targets' size."""


@dataclass(frozen=True)
class _Point:
    weights: Weights
    trial: Trial


class ParameterFit:
    """Least squares for the reals, then a pattern search on the loss itself where that can still gain."""

    def __init__(self, program: Program, objective: Objective, sites: Mapping[str, t.Method], seed: int) -> None:
        self._program, self._objective, self._sites = program, objective, sites
        self._rng = np.random.default_rng(seed)
        self._limit = 0
        self._met_plateau = False

    def improve(self, weights: Weights, effort: int) -> Weights:
        """Weights that cost no more than these, found in about `effort` runs."""
        self._limit = self._objective.effort + effort
        untrained = {site for site in self._sites if site not in weights}
        first = self._adopt(self._at(weights))
        best, agreed = self._descend(first), 0
        for attempt in range(_RESTARTS if untrained else 0):
            if agreed == _AGREEMENTS or self._limit - self._objective.effort < effort / 2:
                break
            other = self._descend(self._scattered(first, untrained, spread=3.0 ** (attempt // 2)))
            same = math.isclose(other.trial.loss, best.trial.loss, rel_tol=1e-2, abs_tol=1e-12 * first.trial.loss)
            agreed += same and best.trial.loss < 0.99 * first.trial.loss
            best = other if other.trial.loss < best.trial.loss else best
        # Weights that came with the program were put there by a search of their own.
        smooth = self._objective.loss.name in _SQUARED and not (untrained and self._met_plateau)
        if not smooth or best.trial.rejections.any() or any(k.whole or k.choices for k in self._knobs(best)):
            best = self._descend(self._search(best, 0.0))
            if best.trial.rejections.any():
                best = self._search(self._conform(best), best.trial.price)
        return best.weights

    def settle(self, weights: Weights) -> Weights:
        """The weights, with the fallback's value for each that its guard rejects, where that costs less."""
        return self._conform(self._at(weights)).weights

    def _at(self, weights: Weights) -> _Point:
        return _Point(weights, self._objective(weights))

    def _spent(self) -> bool:
        return self._objective.effort >= self._limit

    def _knobs(self, point: _Point) -> list[Knob]:
        known = [(site, model) for site, model in self._sites.items() if site in point.weights]
        return [knob for site, model in known for knob in knobs(self._program, site, model, point.weights[site])]

    def _adopt(self, point: _Point) -> _Point:
        """Give a site that has no weights the value its guard returned, which also fixes a sequence's length."""
        calls = {call.site: call for calls in reversed(point.trial.calls) for call in calls}
        new = {s: to_json(calls[s].output) for s in self._sites if s in calls and s not in point.weights}
        return self._at(point.weights | new) if new else point

    def _scattered(self, point: _Point, sites: set[str], spread: float) -> _Point:
        weights = point.weights
        for knob in self._knobs(point):
            if knob.path[0] in sites and knob.choices:
                weights = knob.turned(weights, knob.choices[self._rng.integers(len(knob.choices))])
            elif knob.path[0] in sites:
                weights = knob.turned(weights, knob.value(weights) + spread * self._rng.normal(0.5))
        return self._conform(self._adopt(self._at(weights)))

    def _conform(self, point: _Point) -> _Point:
        price = point.trial.price
        for site in self._sites:
            for value in _repairs(point.trial, site):
                other = self._at(point.weights | {site: value})
                if other.trial.cost(price) < point.trial.cost(price):
                    point = other
        return point

    def _descend(self, point: _Point) -> _Point:
        """Least squares through the fallbacks. A value that leaves its range has no slope, so it is put back."""
        for _ in range(8):
            found = self._least_squares(point)
            if not found.trial.loss < point.trial.loss:
                break
            settled = not found.trial.rejections.any() and found.trial.loss > 0.99 * point.trial.loss
            point = self._conform(self._adopt(found))
            if settled:
                break
        return self._conform(point)

    def _is_held(self, knob: Knob, point: _Point) -> bool:
        """Whether a real is at an end of its range, and the loss would rather have it beyond."""
        value = knob.value(point.weights)
        up, down = (self._objective(knob.turned(point.weights, value + s * (abs(value) or 1.0))) for s in (1e-7, -1e-7))
        outer, inner = sorted((up, down), key=lambda trial: -trial.rejections.sum())
        return bool(outer.rejections.sum() > inner.rejections.sum()) and inner.loss > point.trial.loss

    def _least_squares(self, point: _Point) -> _Point:
        objective = self._objective
        reals = [k for k in self._knobs(point) if not (k.whole or k.choices or self._is_held(k, point))]
        size = float(np.abs(objective.targets).max(initial=0.0)) or 1.0
        if not reals or not objective.targets.size or self._spent():
            return point
        start = np.array([knob.value(point.weights) for knob in reals])
        units = np.where(start == 0, 1.0, np.abs(start))
        origin = np.zeros(len(reals))
        recent = {origin.tobytes(): point}

        def placed(shares: Array) -> _Point:
            if shares.tobytes() not in recent:
                weights = point.weights
                for knob, value in zip(reals, start + shares * units, strict=True):
                    weights = knob.turned(weights, value)
                recent.clear()
                recent[shares.tobytes()] = self._at(weights)
            return recent[shares.tobytes()]

        def residuals(shares: Array) -> Array:
            errors = np.nan_to_num(objective.errors(placed(shares).trial).ravel() / size, nan=_FAILED)
            return np.clip(errors, -_FAILED, _FAILED)

        def jacobian(shares: Array) -> Array:
            here, rejected = residuals(shares), placed(shares).trial.rejections.sum()
            columns = []
            for step in np.diag(1e-7 * np.maximum(np.abs(shares), 1.0)):
                side = -1 if placed(shares + step).trial.rejections.sum() > rejected else 1
                columns.append((residuals(shares + side * step) - here) / (side * step.sum()))
            # A value inside its range that has no slope, such as a threshold, is beyond least squares.
            self._met_plateau |= not rejected and not all(column.any() for column in columns)
            return np.array(columns).T

        steps = (self._limit - objective.effort) // (len(objective.examples) * (len(reals) + 1))
        # A first step as long as the values themselves could land exactly on zero, where a product has no slope.
        found = least_squares(residuals, origin, jacobian, x_scale=0.6, ftol=1e-6, max_nfev=min(steps + 2, 10))
        return placed(found.x)

    def _search(self, point: _Point, price: float) -> _Point:
        """Move one knob at a time, by steps that grow while they gain and shrink while they do not."""
        turnable = self._knobs(point)
        steps = {knob: 0.0 if knob.choices else abs(knob.value(point.weights)) / 4 or 1.0 for knob in turnable}
        for sweep in range(60):
            gained = False
            for knob in turnable:
                for value in self._moves(knob, point.weights, steps[knob], far=sweep == 0):
                    if self._spent():
                        return point
                    other = self._at(knob.turned(point.weights, value))
                    if other.trial.cost(price) < point.trial.cost(price):
                        steps[knob] = 0.0 if knob.choices else 4 * abs(value - knob.value(point.weights))
                        point, gained = self._adopt(other), True
                steps[knob] /= 2
            if not gained and all(steps[knob] <= _resolution(knob, point.weights) for knob in turnable):
                break
        return point

    def _moves(self, knob: Knob, weights: Weights, step: float, *, far: bool) -> Sequence[object]:
        here = knob.value(weights)
        if knob.choices:
            return [choice for choice in knob.choices if choice != here]
        # A loss that counts mistakes is flat nearby, so the first sweep looks at every order of magnitude.
        sizes = [3.0**power for power in range(-3, 11)] if far else [step]
        sizes = sorted({math.ceil(size) or 1 for size in sizes}) if knob.whole else sizes
        return [here + sign * size for size in sizes for sign in (1, -1)]


def _resolution(knob: Knob, weights: Weights) -> float:
    return 0.5 if knob.whole or knob.choices else 1e-4 * (abs(knob.value(weights)) or 1.0)


def _repairs(trial: Trial, site: str) -> Iterator[object]:
    """What the site's fallback returned. Where that depends on the input: the least, the middle and the greatest."""
    outputs = list(
        {call.output: None for calls in trial.calls for call in calls if call.site == site and call.fell_back}
    )
    outputs.sort(key=lambda output: output if isinstance(output, int | float | Fraction) else 0)
    for index in sorted({0, len(outputs) // 2, len(outputs) - 1}) if outputs else ():
        yield to_json(outputs[index])
