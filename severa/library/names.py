"""Tells the functions of `severa.library.math` from other externs, which may run only with the user's permission.

This is apart from that module so that asking loads no numeric library.
"""

from severa.lang import tree as t

MODULE = "severa.library.math"
"""The module that a spec names in `{:extern}` to get the exact functions."""
_FUNCTIONS = ("sqrt", "pow", "exp", "log", "sin", "cos", "tanh", "asin", "atan")


def library_name(routine: t.Routine) -> str | None:
    """Return which of those functions an extern is, if any. Nothing else that the module can reach counts."""
    if not isinstance(routine, t.Function) or routine.setting("extern") != MODULE:
        return None
    name = routine.setting("extern", 1)
    return name if name in _FUNCTIONS else None
