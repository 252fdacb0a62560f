"""What learning changes. No proof depends on it."""

from typing import Any

Weights = dict[str, Any]
"""For each call site, such as `Curve/Between#1`, plain JSON: a parameter's value, or a network's layers."""
