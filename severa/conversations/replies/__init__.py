"""Decides whether a tool's reply is a success, and which outcome records it."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from severa.conversations.replies.decoding import ReplyDecoder
from severa.conversations.replies.reliance import Reliance
from severa.models.prompting.tool_errors import reads_as_success
from severa.models.prompting.turns import Dialogue
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.public import Data, dumps, to_json

_IS_RELIED_ON: WeakKeyDictionary[Machine, dict[str, bool]] = WeakKeyDictionary()
"""By tool. The analysis is made once for an agent, and only when a reply is in doubt."""


class Replies:
    """Raises `UsageError` if a `{:reply}` attribute is wrong."""

    def __init__(self, machine: Machine, dialogue: Dialogue) -> None:
        self._machine, self._dialogue, self._decoder = machine, dialogue, ReplyDecoder(machine, dialogue)

    def outcome_of(self, action: Data, reply: str) -> Data:
        """`Failed` for a reply that reports an error. Raises `Mismatch` for any other that is not a good one.

        `synthesize` refuses a contract that may let an action out on a tool's error, but such a program may be run
        from its source or an older bundle. There, a reply has to read as a success.
        """
        if (outcome := self._dialogue.outcome_of(action, reply)).constructor == "Failed":
            return outcome
        self._decoder.check(action, outcome, reply)
        if not reads_as_success(reply, dumps(to_json(list(action.fields.values())))) and self._is_relied_on(
            action.constructor
        ):
            raise Mismatch(
                "a rule relies on this reply, but it does not read as a success, and the spec does not say what a good "
                "one is; `severa audit` shows how to say that"
            )
        return outcome

    def _is_relied_on(self, tool: str) -> bool:
        known = _IS_RELIED_ON.setdefault(self._machine, {})
        if tool not in known:
            known[tool] = Reliance(self._machine, self._dialogue).on_error(tool) is not None
        return known[tool]
