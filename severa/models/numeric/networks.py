"""`{:model "network"}`: a small perceptron for each call site, run in plain Python.

A site's weights are `{"inputs": names, "hidden": rows, "output": rows}`. Each row starts with its bias. A hidden row
weighs the inputs and goes through tanh; an output row weighs the inputs and then the hidden units.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from severa.errors import ModelError
from severa.lang import tree as t
from severa.models.numeric.weights import Weights
from severa.runtime.model import Request
from severa.runtime.public import Data

_RESULT_TYPES = ("real", "int", "nat", "bool")


class Networks:
    """Maps a model method's arguments to its results. An untrained site gives zeros."""

    deterministic = True

    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    def sample(self, request: Request) -> object:
        return as_results(request.model, self.activations(request))

    def activations(self, request: Request) -> list[float]:
        """The output layer, with one number for each result."""
        network = self._weights.get(request.site)
        if network is None:
            return [0.0] * len(request.model.results)
        named = features(request)
        seen = [1.0, *(named.get(name, 0.0) for name in network["inputs"])]
        seen += [math.tanh(_dot(row, seen)) for row in network["hidden"]]
        return [_dot(row, seen) for row in network["output"]]


def features(request: Request) -> dict[str, float]:
    """Every number in the arguments by its path, such as `patient.age`, and a 1 for each constructor. Text has none."""
    pairs = zip(request.model.params, request.args, strict=True)
    return {name: number for param, value in pairs for name, number in _numbers(param.name, value)}


def as_results(model: t.Method, activations: Sequence[float]) -> object:
    """A whole number is the nearest one, and a boolean is true above zero."""
    values: list[object] = []
    for result, activation in zip(model.results, activations, strict=True):
        kind = result.type.name
        if kind not in _RESULT_TYPES:
            raise ModelError(
                f"the network `{model.name}` cannot return `{result.name}: {result.type}`; "
                f"give it results of type {', '.join(_RESULT_TYPES)}"
            )
        if kind in ("int", "nat"):
            values.append(round(max(activation, 0) if kind == "nat" else activation))
        else:
            values.append(activation > 0 if kind == "bool" else activation)
    return tuple(values) if len(values) > 1 else values[0]


def _numbers(path: str, value: object) -> Iterator[tuple[str, float]]:
    if isinstance(value, int | float | Fraction):
        yield path, float(value)
    elif isinstance(value, Data):
        yield f"{path}.{value.constructor}?", 1.0
        for name, field in value.fields.items():
            yield from _numbers(f"{path}.{name}", field)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _numbers(f"{path}[{index}]", item)


def _dot(row: Sequence[float], values: Sequence[float]) -> float:
    return math.fsum(weight * value for weight, value in zip(row, values, strict=True))
