"""What the tools of both domains share.

Replies are part of the benchmark, so the wording of errors, and the order in which they are found, follow τ²'s.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from typing import ClassVar

from severa.domains.tau2 import arithmetic
from severa.domains.tau2.database import Database, Record, Tables
from severa.models.chat import Call
from severa.tasks.environments.interface import ToolReply


class Tools:
    """Each public method is a tool. It reports a failure by raising."""

    TABLES: ClassVar[tuple[str, ...]]
    UNSET: ClassVar[Mapping[str, tuple[str, ...]]]
    """By table, the fields that are null until a write sets them, and that the data file leaves out."""

    def __init__(self, start: Tables) -> None:
        self.db, self.transferred = Database(start), False

    def __contains__(self, name: str) -> bool:
        return not name.startswith("_") and inspect.ismethod(getattr(self, name, None))

    def __call__(self, call: Call) -> ToolReply:
        try:
            require(call.name in self, f"Tool '{call.name}' not found.")
            result = getattr(self, call.name)(**json.loads(call.arguments))
        except Exception as error:  # τ² checks no types: whatever Python makes of a wrong one is the reply
            return ToolReply(f"Error: {error}", error=True)
        return ToolReply(result if isinstance(result, str) else json.dumps(result))

    def calculate(self, expression: str) -> str:
        return arithmetic.calculate(expression)

    def transfer_to_human_agents(self, summary: str) -> str:
        self.transferred = True
        return "Transfer successful"

    def _find(self, table: str, key: str, missing: str) -> Record:
        record = self.db.get(table, key)
        if record is None:
            raise ValueError(missing)
        return record


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
