"""Tells severa's own mathematics from other externs. It may be run without a user's leave."""

from severa.lang import tree as t

MODULE = "severa.library.math"
"""The module that a spec names in `{:extern}` to get the exact functions."""
_FUNCTIONS = ("sqrt", "pow", "exp", "log", "sin", "cos", "tanh", "asin", "atan")


def library_name(routine: t.Routine) -> str | None:
    """Which of those functions an extern is, if any. Nothing else that can be reached from the module counts."""
    name = routine.setting("extern", 1)
    return (
        name if isinstance(routine, t.Function) and routine.setting("extern") == MODULE and name in _FUNCTIONS else None
    )
