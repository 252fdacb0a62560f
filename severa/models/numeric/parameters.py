"""`{:model "parameter"}`: one stored value for each call site."""

from __future__ import annotations

from severa.lang.types import STRING, TUPLE, Type
from severa.models.numeric.weights import Weights
from severa.runtime.model import Request

_ZEROS: dict[str, object] = {"bool": False, "int": 0, "nat": 0, "real": 0, "char": " ", "map": {}}


class Parameters:
    """Answers with the site's weights: the JSON form of the result, or a list of them for several results."""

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
    return [] if type.name in ("seq", "set", "multiset") else _ZEROS.get(type.name)
