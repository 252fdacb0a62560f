"""Checks shared by the settings that a recipe's tables map on to."""

from __future__ import annotations

import math
from typing import Any, Literal, get_args, get_origin, get_type_hints

from severa.toml_files import require

__all__ = ["check_types", "require"]

_KINDS = {bool: "true or false", int: "a whole number, 0 or more", float: "a number, 0 or more"}


def check_types(settings: Any) -> None:
    """Every field is a choice among words, a switch, or a finite number that is not negative."""
    for name, kind in get_type_hints(type(settings)).items():
        value = getattr(settings, name)
        if get_origin(kind) is Literal:
            require(value in get_args(kind), name, f"one of {', '.join(map(repr, get_args(kind)))}", value)
        else:
            fits = type(value) is kind or (kind is float and type(value) is int)
            require(fits and 0 <= value < math.inf, name, _KINDS[kind], value)
