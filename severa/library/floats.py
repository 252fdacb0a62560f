"""Floating-point versions of `severa.library.math`, for fitting. They take numbers or arrays, and prove nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np

FLOAT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sqrt": np.sqrt,
    "pow": np.power,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "asin": np.arcsin,
    "atan": np.arctan,
}
