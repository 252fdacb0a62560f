"""Decides whether a tool's reply is a success, and which outcome records it."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from severa.conversations.replies.predicates import ReplyPredicates
from severa.conversations.replies.reliance import RelianceAnalysis
from severa.models.prompting.tool_errors import reads_as_success
from severa.models.prompting.turns import Dialogue
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.public import Data, dumps, to_json

_IS_RELIED_ON: WeakKeyDictionary[Machine, dict[str, bool]] = WeakKeyDictionary()
"""For each agent, by tool, whether a rule relies on its reply. It is worked out only when a reply is in doubt."""


class ReplyClassifier:
    """Turns tools' replies into an agent's outcomes. Raises `UsageError` if a `{:reply}` attribute is wrong."""

    def __init__(self, machine: Machine, dialogue: Dialogue) -> None:
        self._machine = machine
        self._dialogue = dialogue
        self._predicates = ReplyPredicates(machine, dialogue)

    def outcome_of(self, action: Data, reply: str) -> Data:
        """Return the outcome of a call: `Failed` if its reply reports an error. Any other bad reply raises `Mismatch`.

        `synthesize` refuses a contract that may let an action out on a tool's error, but such a program may be run
        from its source or an older bundle. There, a reply has to read as a success.
        """
        outcome = self._dialogue.outcome_of(action, reply)
        if outcome.constructor == "Failed":
            return outcome
        self._predicates.check(action, outcome, reply)
        arguments = dumps(to_json(list(action.fields.values())))
        if not reads_as_success(reply, arguments) and self._is_relied_on(action.constructor):
            raise Mismatch(
                "a rule relies on this reply, but it does not read as a success, and the spec does not say what a good "
                "one is; `severa audit` shows how to say that"
            )
        return outcome

    def _is_relied_on(self, tool: str) -> bool:
        known = _IS_RELIED_ON.setdefault(self._machine, {})
        if tool not in known:
            known[tool] = RelianceAnalysis(self._machine, self._dialogue).on_error(tool) is not None
        return known[tool]
