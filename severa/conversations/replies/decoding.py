"""Holds a tool's reply to the spec's description of a good one: its result type, and its `{:reply}` predicate."""

from __future__ import annotations

from severa.errors import UsageError
from severa.lang import tree as t
from severa.lang.source import suggestion
from severa.lang.types import BOOL, STRING
from severa.models.prompting.turns import Dialogue, reply_text
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.public import Data
from severa.runtime.values import Undecided, Undefined


class ReplyDecoder:
    """Raises `UsageError` if a `{:reply}` names no predicate of the right form."""

    def __init__(self, machine: Machine, dialogue: Dialogue) -> None:
        self._machine, self._dialogue = machine, dialogue
        self._predicates = {
            name: self._named_by(tool)
            for name, tool in machine.program.constructors(dialogue.action).items()
            if tool.has("reply")
        }

    def predicate(self, tool: str) -> t.Function | None:
        """The `{:reply}` of the tool with this constructor."""
        return self._predicates.get(tool)

    def check(self, action: Data, outcome: Data, reply: str) -> None:
        """Raises `Mismatch` unless the tool's `{:reply}` predicate holds, if it has one."""
        if predicate := self._predicates.get(action.constructor):
            given = reply_text(reply) if predicate.params[0].type == STRING else self._dialogue.event(action, outcome)
            try:
                holds = self._machine.call(predicate.name, given)
            except (Undecided, Undefined) as why:
                raise Mismatch(f"`{predicate.name}` could not be checked, because {why}") from None
            if not holds:
                raise Mismatch(f"`{predicate.name}` is false of it")

    def _named_by(self, tool: t.Constructor) -> t.Function:
        name, event = tool.setting("reply") or "", self._machine.method().params[0].type.args[0]
        fitting = {
            routine.name: routine
            for routine in self._machine.program.routines.values()
            if isinstance(routine, t.Function)
            and not (routine.ghost or routine.type_params)
            and [result.type for result in routine.results] == [BOOL]
            and [param.type for param in routine.params] in ([STRING], [event])
        }
        if name not in fitting:
            help = suggestion(name, fitting, f"declare `predicate {name}(reply: string)`, and not as a ghost")
            raise UsageError(
                f"the `{{:reply}}` of `{tool.name}` must name a predicate of one `string` or one `{event}`, "
                f"and `{name}` is none\n  help: {help}"
            )
        return fitting[name]
