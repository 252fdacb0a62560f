"""Models that are plain numbers, and answer from a bundle's weights: fitted parameters and small networks.

Both run in plain Python, so that a bundle needs no numpy. `severa.learn.fit` finds the weights, and no proof depends on
them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from severa.errors import ModelError
from severa.lang import tree as t
from severa.lang.types import STRING, TUPLE, Type
from severa.runtime.model import Request
from severa.runtime.public import Data

Weights = dict[str, Any]
"""For each call site, such as `Curve/Between#1`, plain JSON: a parameter's value, or a network's layers."""

_ZEROS: dict[str, object] = {"bool": False, "int": 0, "nat": 0, "real": 0, "char": " ", "map": {}}
_NETWORK_RESULT_TYPES = ("real", "int", "nat", "bool")


class ParameterModel:
    """`{:model "parameter"}`: one stored value for each call site.

    A site's weights are the JSON form of the result, or a list of them for several results.
    """

    deterministic = True

    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    def sample(self, request: Request) -> object:
        results = request.model.results
        if request.site in self._weights:
            value = self._weights[request.site]
            return tuple(value) if len(results) > 1 else value
        zeros = tuple(_zero(result.type) for result in results)
        return zeros if len(results) > 1 else zeros[0]


def _zero(type: Type) -> object:
    """The JSON form of a type's default. A datatype gets null; where that does not decode, its guard falls back."""
    if type == STRING:
        return ""
    if type.name == TUPLE:
        return [_zero(part) for part in type.args]
    if type.name in ("seq", "set", "multiset"):
        return []
    return _ZEROS.get(type.name)


class NetworkModel:
    """`{:model "network"}`: a small perceptron for each call site, from the method's arguments to its results.

    A site's weights are `{"inputs": names, "hidden": rows, "output": rows}`. Each row starts with its bias. A hidden
    row weighs the inputs and goes through tanh; an output row weighs the inputs and then the hidden units. An untrained
    site gives zeros.
    """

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
        given = features(request)
        inputs = [1.0, *(given.get(name, 0.0) for name in network["inputs"])]  # the 1 is for the bias
        hidden = [math.tanh(_dot(row, inputs)) for row in network["hidden"]]
        units = inputs + hidden
        return [_dot(row, units) for row in network["output"]]


def features(request: Request) -> dict[str, float]:
    """A network's inputs: every number in the arguments by its path, such as `patient.age`.

    Each constructor gives a 1, and text gives nothing.
    """
    found: dict[str, float] = {}
    for param, value in zip(request.model.params, request.args, strict=True):
        found.update(_numbers(param.name, value))
    return found


def as_results(model: t.Method, activations: Sequence[float]) -> object:
    """Read a network's output layer as the method's results.

    A whole number is the nearest one, and a boolean is true above zero.
    """
    values: list[object] = []
    for result, activation in zip(model.results, activations, strict=True):
        match result.type.name:
            case "real":
                values.append(activation)
            case "int":
                values.append(round(activation))
            case "nat":
                values.append(round(max(activation, 0)))
            case "bool":
                values.append(activation > 0)
            case _:
                raise ModelError(
                    f"the network `{model.name}` cannot return `{result.name}: {result.type}`; "
                    f"give it results of type {', '.join(_NETWORK_RESULT_TYPES)}"
                )
    return tuple(values) if len(values) > 1 else values[0]


def _numbers(path: str, value: object) -> Iterator[tuple[str, float]]:
    """Flatten a value into named features. Constructors are one-hot encoded.

    >>> list(_numbers("point", [2, "label", True]))
    [('point[0]', 2.0), ('point[2]', 1.0)]
    """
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
