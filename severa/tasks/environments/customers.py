"""A customer played by a language model."""

from __future__ import annotations

import re

from severa.errors import SeveraError
from severa.models.chat import Chat, Message, Prompt

_MAX_TRIES = 3
_END_MARK = re.compile(r"###(STOP|TRANSFER|OUT-OF-SCOPE)###")
_GREETING = "Hello, this is customer support. What can I do for you?"
_INSTRUCTIONS = """\
You are acting in a test of a support agent. Your part is the customer, and the other speaker is the agent.

- Write only the customer's next message, briefly and in everyday words.
- Your brief is below. Follow it, and reveal a detail only when the conversation calls for it.
- You know nothing that is not in the brief or in the conversation. If asked for more, say that you do not know.
- If you agree to something, say so and wait until the agent has done it.
- When all that you came for is done or finally refused, reply with just ###STOP###.
- When you are handed to a human, reply with just ###TRANSFER###.
- When the brief gives you no way to go on, reply with just ###OUT-OF-SCOPE###.

Your brief:
"""


class CustomerError(SeveraError):
    """The model that plays the customer gave no reply."""


class ModelCustomer:
    """A `Customer` whose words come from a language model, which is given the task's `scenario`.

    Customers of different `trial`s draw their replies independently.
    """

    def __init__(self, chat: Chat, scenario: str, trial: int = 0) -> None:
        self._chat = chat
        self._trial = trial
        self._messages = [Message("system", _INSTRUCTIONS + scenario)]

    def reply(self, said: str) -> str | None:
        # The roles are swapped, since the model is the customer. Its "user" is the agent, who must say something.
        if not said:
            is_opening = len(self._messages) == 1
            said = _GREETING if is_opening else "..."
        self._messages.append(Message("user", said))
        for attempt in range(_MAX_TRIES):
            completion = self._chat.complete(Prompt(tuple(self._messages), draw=self._trial * _MAX_TRIES + attempt))
            text = completion.text.strip()
            if text and not completion.failure:
                self._messages.append(Message("assistant", text))
                return None if _END_MARK.search(text) else text
            if completion.final:
                break
        raise CustomerError(f"the customer's model gave no reply: {completion.failure or 'it was empty'}")
