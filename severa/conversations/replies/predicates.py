"""The `{:reply}` predicates, by which a spec says what a good reply of a tool is, beyond its result type."""

from __future__ import annotations

from severa.errors import UsageError
from severa.lang import tree as t
from severa.lang.source import suggestion
from severa.lang.types import BOOL, STRING, Type
from severa.models.prompting.turns import Dialogue, reply_text
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.public import Data
from severa.runtime.values import Undecided, Undefined


class ReplyPredicates:
    """An agent's `{:reply}` predicates, by tool. Raises `UsageError` if one is not of the right form."""

    def __init__(self, machine: Machine, dialogue: Dialogue) -> None:
        self._machine = machine
        self._dialogue = dialogue
        self._predicates = {
            name: self._named_by(tool)
            for name, tool in machine.program.constructors(dialogue.action).items()
            if tool.has("reply")
        }

    def predicate(self, tool: str) -> t.Function | None:
        """Return the `{:reply}` predicate of the tool with this constructor, if it has one."""
        return self._predicates.get(tool)

    def check(self, action: Data, outcome: Data, reply: str) -> None:
        """Raise `Mismatch` unless the tool's `{:reply}` predicate holds, if it has one."""
        predicate = self._predicates.get(action.constructor)
        if predicate is None:
            return
        takes_text = predicate.params[0].type == STRING
        argument = reply_text(reply) if takes_text else self._dialogue.event(action, outcome)
        try:
            holds = self._machine.call(predicate.name, argument)
        except (Undecided, Undefined) as why:
            raise Mismatch(f"`{predicate.name}` could not be checked, because {why}") from None
        if not holds:
            raise Mismatch(f"`{predicate.name}` is false of it")

    def _named_by(self, tool: t.Constructor) -> t.Function:
        """The predicate that a tool's `{:reply}` names."""
        name = tool.setting("reply") or ""
        event = self._machine.method().params[0].type.args[0]
        fitting = {
            routine.name: routine
            for routine in self._machine.program.routines.values()
            if isinstance(routine, t.Function) and _can_describe_reply(routine, event)
        }
        if name not in fitting:
            help = suggestion(name, fitting, f"declare `predicate {name}(reply: string)`, and not as a ghost")
            raise UsageError(
                f"the `{{:reply}}` of `{tool.name}` must name a predicate of one `string` or one `{event}`, "
                f"and `{name}` is none\n  help: {help}"
            )
        return fitting[name]


def _can_describe_reply(function: t.Function, event: Type) -> bool:
    """Whether a function is a predicate that can be run, on a reply's text or on its whole event."""
    if function.ghost or function.type_params:
        return False
    param_types = [param.type for param in function.params]
    result_types = [result.type for result in function.results]
    return result_types == [BOOL] and param_types in ([STRING], [event])
