"""Fits `parameter` sites. The program is a black box, and its guards' fallbacks act as projections onto their ranges.

Real values are fitted by nonlinear least squares, from several starts. A pattern search then moves what has no
gradient: integers, booleans, enumerations and thresholds.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import TUPLE, Type
from severa.learn.fit.objective import Array, Objective, ObjectiveValue
from severa.models.numeric import Weights
from severa.runtime.public import to_json

JsonPath = tuple[str | int, ...]
"""The keys and indices that lead from the weights to one value. The first is the call site."""

_RESTARTS = 6
_AGREEMENTS = 2
"""Restarting ends when this many have made the same gain as the best."""
_MAX_DESCENTS = 8
"""Rounds of least squares and projection, from one start."""
_MAX_SOLVER_EVALUATIONS = 10
"""Evaluations of the residuals in one such round, without those for the Jacobian."""
_MAX_SWEEPS = 60
"""Passes of the pattern search over all coordinates."""
_CLEAR_GAIN = 0.99
"""A loss has clearly fallen if it is below this share of what it was."""
_SQUARED_LOSSES = ("mse", "nmse")
_FAILED_RESIDUAL = 1e6
"""The residual of a run that failed, in units of the targets' size."""
_DIFFERENCE_STEP = 1e-7
"""The relative step of a finite difference."""


@dataclass(frozen=True)
class Coordinate:
    """One scalar in the JSON form of a parameter's value: a number, or one of a few `choices`."""

    path: JsonPath
    is_integer: bool = False
    choices: tuple[object, ...] = ()

    @property
    def site(self) -> str | int:
        return self.path[0]

    @property
    def is_discrete(self) -> bool:
        return self.is_integer or bool(self.choices)

    def get(self, weights: Weights) -> Any:
        """Its value in these weights."""
        value: Any = weights
        for step in self.path:
            value = value[step]
        return value if self.is_discrete else float(Fraction(value))

    def updated(self, weights: Weights, value: Any) -> Weights:
        """A copy of the weights in which it has this value."""
        if self.is_integer:
            value = round(value)
        elif not self.choices:
            value = float(value)
        changed: Weights = _replaced(weights, self.path, value)
        return changed


@dataclass(frozen=True)
class _Point:
    """Weights, and the objective's value there."""

    weights: Weights
    value: ObjectiveValue


class ParameterOptimizer:
    """Optimises the weights of some `parameter` sites, with all other weights held."""

    def __init__(self, program: Program, objective: Objective, sites: Mapping[str, t.Method], seed: int) -> None:
        self._program = program
        self._objective = objective
        self._sites = sites
        self._rng = np.random.default_rng(seed)
        self._effort_limit = 0
        self._met_plateau = False

    def improve(self, weights: Weights, effort: int) -> Weights:
        """Weights that cost no more than these, found in about `effort` runs."""
        self._effort_limit = self._objective.effort + effort
        untrained = {site for site in self._sites if site not in weights}

        # Least squares: from the given weights, and from random starts for the sites that have none.
        start = self._initialize_new_sites(self._evaluate(weights))
        best = self._descend(start)
        if untrained:
            best = self._best_of_restarts(start, best, untrained, effort)

        # A plateau counts only for untrained sites: weights that came with the program had a search of their own.
        is_smooth = self._objective.loss.name in _SQUARED_LOSSES and not (untrained and self._met_plateau)
        has_discrete = any(coordinate.is_discrete for coordinate in self._coordinates(best))
        if not is_smooth or best.value.rejections.any() or has_discrete:
            # Least squares cannot have finished the job. Search on the task loss alone, and then on conformance too.
            best = self._descend(self._pattern_search(best, penalty_weight=0.0))
            if best.value.rejections.any():
                best = self._pattern_search(self._project(best), best.value.penalty_weight)
        return best.weights

    def project(self, weights: Weights) -> Weights:
        """The weights, with the fallback's value for each that its guard rejects, where that costs less."""
        return self._project(self._evaluate(weights)).weights

    def _evaluate(self, weights: Weights) -> _Point:
        return _Point(weights, self._objective(weights))

    def _effort_left(self) -> int:
        return self._effort_limit - self._objective.effort

    def _coordinates(self, point: _Point) -> list[Coordinate]:
        """The scalars that can be moved, at the sites that have weights so far."""
        coordinates = []
        for site, model in self._sites.items():
            if site in point.weights:
                coordinates += coordinates_of(self._program, site, model, point.weights[site])
        return coordinates

    def _initialize_new_sites(self, point: _Point) -> _Point:
        """Give a site that has no weights the value its guard returned, which also fixes a sequence's length."""
        # From the last example back, so that a site's call is that of the first example to reach it.
        calls = {call.site: call for calls in reversed(point.value.calls) for call in calls}
        new_sites = [site for site in self._sites if site in calls and site not in point.weights]
        if not new_sites:
            return point
        return self._evaluate(point.weights | {site: to_json(calls[site].output) for site in new_sites})

    def _best_of_restarts(self, start: _Point, best: _Point, untrained: set[str], effort: int) -> _Point:
        """Descend from random points ever further from `start`, using at most about half of the `effort`."""
        agreements = 0
        for restart in range(_RESTARTS):
            if agreements == _AGREEMENTS or self._effort_left() < effort / 2:
                break
            spread = 3.0 ** (restart // 2)  # 1, 1, 3, 3, 9, 9
            other = self._descend(self._perturb(start, untrained, spread))
            same_loss = math.isclose(other.value.loss, best.value.loss, rel_tol=1e-2, abs_tol=1e-12 * start.value.loss)
            if same_loss and best.value.loss < _CLEAR_GAIN * start.value.loss:
                agreements += 1
            if other.value.loss < best.value.loss:
                best = other
        return best

    def _perturb(self, point: _Point, sites: set[str], spread: float) -> _Point:
        """A random start: add Gaussian noise to these sites' numbers, draw their choices afresh, and project."""
        weights = point.weights
        for coordinate in self._coordinates(point):
            if coordinate.site not in sites:
                continue
            if coordinate.choices:
                value = coordinate.choices[self._rng.integers(len(coordinate.choices))]
            else:
                value = coordinate.get(weights) + spread * self._rng.normal(0.5)
            weights = coordinate.updated(weights, value)
        return self._project(self._initialize_new_sites(self._evaluate(weights)))

    def _project(self, point: _Point) -> _Point:
        """Bring each site back into its guard's range, by taking a value that its fallback gave, if that costs less."""
        penalty_weight = point.value.penalty_weight
        for site in self._sites:
            for fallback_output in _fallback_outputs(point.value, site):
                other = self._evaluate(point.weights | {site: fallback_output})
                if other.value.cost(penalty_weight) < point.value.cost(penalty_weight):
                    point = other
        return point

    def _descend(self, point: _Point) -> _Point:
        """Projected least squares. A value that leaves its range has no gradient, so it is put back each time."""
        for _ in range(_MAX_DESCENTS):
            found = self._least_squares(point)
            if not found.value.loss < point.value.loss:
                break
            converged = not found.value.rejections.any() and found.value.loss > _CLEAR_GAIN * point.value.loss
            point = self._project(self._initialize_new_sites(found))
            if converged:
                break
        return self._project(point)

    def _is_at_active_bound(self, coordinate: Coordinate, point: _Point) -> bool:
        """Whether a real is at an end of its range, and the loss would rather have it beyond."""
        here = coordinate.get(point.weights)
        step = _DIFFERENCE_STEP * (abs(here) or 1.0)
        above = self._objective(coordinate.updated(point.weights, here + step))
        below = self._objective(coordinate.updated(point.weights, here - step))
        # The side with more rejections is the one beyond the range.
        outside, inside = sorted((above, below), key=lambda value: -value.rejections.sum())
        return bool(outside.rejections.sum() > inside.rejections.sum()) and inside.loss > point.value.loss

    def _least_squares(self, point: _Point) -> _Point:
        """A few trust-region steps on the reals that are free to move, with a Jacobian by finite differences."""
        objective = self._objective
        reals = [coordinate for coordinate in self._coordinates(point) if not coordinate.is_discrete]
        free = [coordinate for coordinate in reals if not self._is_at_active_bound(coordinate, point)]
        target_size = float(np.abs(objective.targets).max(initial=0.0)) or 1.0
        if not free or not objective.targets.size or self._effort_left() <= 0:
            return point

        # The solver's variables are offsets from the start, each relative to the size of its own value.
        start = np.array([coordinate.get(point.weights) for coordinate in free])
        units = np.where(start == 0, 1.0, np.abs(start))
        origin = np.zeros(len(free))
        # The solver asks for the residuals and then the Jacobian at one point, so the last evaluation is cached.
        last_evaluated = {origin.tobytes(): point}

        def point_at(offsets: Array) -> _Point:
            key = offsets.tobytes()
            if key not in last_evaluated:
                weights = point.weights
                for coordinate, value in zip(free, start + offsets * units, strict=True):
                    weights = coordinate.updated(weights, value)
                last_evaluated.clear()
                last_evaluated[key] = self._evaluate(weights)
            return last_evaluated[key]

        def residuals(offsets: Array) -> Array:
            scaled = objective.residuals(point_at(offsets).value).ravel() / target_size
            return np.clip(np.nan_to_num(scaled, nan=_FAILED_RESIDUAL), -_FAILED_RESIDUAL, _FAILED_RESIDUAL)

        def jacobian(offsets: Array) -> Array:
            here = residuals(offsets)
            rejected = point_at(offsets).value.rejections.sum()
            columns = []
            for step in np.diag(_DIFFERENCE_STEP * np.maximum(np.abs(offsets), 1.0)):
                # At the upper end of a range, only a backward difference sees the gradient.
                side = -1 if point_at(offsets + step).value.rejections.sum() > rejected else 1
                columns.append((residuals(offsets + side * step) - here) / (side * step.sum()))
            # A value inside its range that has no gradient, such as a threshold, is beyond least squares.
            if not rejected and not all(column.any() for column in columns):
                self._met_plateau = True
            return np.array(columns).T  # (residuals, free coordinates)

        runs_per_step = len(objective.examples) * (len(free) + 1)
        max_evaluations = min(self._effort_left() // runs_per_step + 2, _MAX_SOLVER_EVALUATIONS)
        # A first step as long as the values themselves could land exactly on zero, where a product has no gradient.
        solution = least_squares(residuals, origin, jacobian, x_scale=0.6, ftol=1e-6, max_nfev=max_evaluations)
        return point_at(solution.x)

    def _pattern_search(self, point: _Point, penalty_weight: float) -> _Point:
        """Move one coordinate at a time, by steps that grow while they gain and shrink while they do not."""
        coordinates = self._coordinates(point)
        steps = {coordinate: _initial_step(coordinate, point.weights) for coordinate in coordinates}
        for sweep in range(_MAX_SWEEPS):
            gained = False
            for coordinate in coordinates:
                for value in _neighbours(coordinate, point.weights, steps[coordinate], every_scale=sweep == 0):
                    if self._effort_left() <= 0:
                        return point
                    other = self._evaluate(coordinate.updated(point.weights, value))
                    if other.value.cost(penalty_weight) < point.value.cost(penalty_weight):
                        if not coordinate.choices:
                            # Twice the move that gained, once it has been halved below.
                            steps[coordinate] = 4 * abs(value - coordinate.get(point.weights))
                        point = self._initialize_new_sites(other)
                        gained = True
                steps[coordinate] /= 2
            if gained:
                continue
            if all(steps[coordinate] <= _resolution(coordinate, point.weights) for coordinate in coordinates):
                break
        return point


def coordinates_of(program: Program, site: str, model: t.Method, value: object) -> list[Coordinate]:
    """The reals, integers, booleans and enumerations in a site's value, at any depth of tuples, lists and datatypes."""
    result_types = tuple(result.type for result in model.results)
    value_type = Type(TUPLE, result_types) if len(result_types) > 1 else result_types[0]
    return list(_coordinates_within(program, value_type, value, (site,)))


def _coordinates_within(program: Program, type: Type, value: object, path: JsonPath) -> Iterator[Coordinate]:
    """Walk the JSON `value` at `path` together with its type."""
    constructors = {_json_name(constructor): constructor for constructor in program.constructors(type).values()}
    constants = tuple(name for name, constructor in constructors.items() if not constructor.fields)
    if type.name in ("real", "int", "nat"):
        yield Coordinate(path, is_integer=type.name != "real")
    elif type.name == "bool":
        yield Coordinate(path, choices=(False, True))
    elif type.name in ("seq", TUPLE) and isinstance(value, list):
        for index, item in enumerate(value):
            item_type = type.args[index] if type.name == TUPLE else type.args[0]
            yield from _coordinates_within(program, item_type, item, (*path, index))
    elif len(constructors) > 1 and value in constants:
        yield Coordinate(path, choices=constants)
    elif constructors and isinstance(value, dict):
        # The JSON form of a datatype with only one constructor has no `kind`.
        first = next(iter(constructors.values()))
        for field in constructors.get(str(value.get("kind")), first).fields:
            name = _json_name(field)
            if name in value:
                yield from _coordinates_within(program, field.type, value[name], (*path, name))


def _json_name(node: t.Constructor | t.Binder) -> str:
    return node.setting("json") or node.name


def _replaced(container: Any, path: JsonPath, value: object) -> Any:
    """A copy of nested lists and dicts, with `value` at `path`. What lies off the path is shared."""
    if not path:
        return value
    copy = container.copy()
    copy[path[0]] = _replaced(container[path[0]], path[1:], value)
    return copy


def _initial_step(coordinate: Coordinate, weights: Weights) -> float:
    if coordinate.choices:
        return 0.0
    return abs(coordinate.get(weights)) / 4 or 1.0


def _resolution(coordinate: Coordinate, weights: Weights) -> float:
    """The step below which the pattern search is done with a coordinate."""
    if coordinate.is_discrete:
        return 0.5
    return 1e-4 * (abs(coordinate.get(weights)) or 1.0)


def _neighbours(coordinate: Coordinate, weights: Weights, step: float, *, every_scale: bool) -> Sequence[object]:
    """The values that the pattern search tries next."""
    here = coordinate.get(weights)
    if coordinate.choices:
        return [choice for choice in coordinate.choices if choice != here]
    # A loss that counts mistakes is flat nearby, so the first sweep looks at every order of magnitude.
    sizes = [3.0**power for power in range(-3, 11)] if every_scale else [step]
    if coordinate.is_integer:
        sizes = sorted({math.ceil(size) or 1 for size in sizes})
    return [here + sign * size for size in sizes for sign in (1, -1)]


def _fallback_outputs(value: ObjectiveValue, site: str) -> Iterator[object]:
    """What the site's fallback returned. Where that depends on the input: the least, the middle and the greatest."""
    fallbacks = (call for calls in value.calls for call in calls if call.site == site and call.fell_back)
    outputs = list(dict.fromkeys(call.output for call in fallbacks))
    if not outputs:
        return
    outputs.sort(key=lambda output: output if isinstance(output, int | float | Fraction) else 0)
    for index in sorted({0, len(outputs) // 2, len(outputs) - 1}):
        yield to_json(outputs[index])
