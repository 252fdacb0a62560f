"""Runs a program without its guards, for comparison. Its outputs are measured, and never handed to anyone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from severa.errors import ContractError
from severa.lang import tree as t
from severa.runtime.guards import Guard
from severa.runtime.machine import Machine
from severa.runtime.state import RunState


class _OpenGuard(Guard):
    """A guard that lets the first sample through, whatever the contract says of it."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.samples = 1

    def _fall_back(
        self,
        state: RunState,
        fallback: Callable[..., tuple[Any, ...]],
        seen: tuple[Any, ...],
        defaults: tuple[Any, ...],
    ) -> tuple[Any, ...]:
        """Return the rejected sample in place of the fallback's result."""
        call = state.trace.calls[-1]
        call.fell_back = False
        call.repaired = False
        if seen is defaults:  # no sample had the right type, so there is nothing to let through
            raise ContractError(f"`{call.model}` gave no value of its type", call.samples[-1].clause)
        return seen


class UnguardedMachine(Machine):
    """A machine that also returns outputs that break the `ensures`, so that they can be scored.

    Ask `breaches` which clauses they break.
    """

    guard = _OpenGuard

    def _check_ensures(self, entry: t.Method, state: RunState, values: tuple[Any, ...]) -> None:
        """Nothing is checked on exit."""
