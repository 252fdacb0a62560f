"""A transcript: a conversation as a list of the agent's moves, each with what came of it.

Every wire format is read into this form, by `formats.messages.read_messages`. Everything that the agent said is an
entry of its own, and the user's words answer only the agent's very last move. So a "yes" can never reach back, past
other speech or a call, to a summary that it did not answer.
"""

from __future__ import annotations

from dataclasses import dataclass

from severa.conversations.conversation import Conversation
from severa.errors import InputError
from severa.models.chat import Call
from severa.models.prompting.tool_errors import reads_as_error


class TranscriptError(InputError):
    """The message at `position` cannot be read."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(f"messages[{position}]: {cause}")
        self.position = position


@dataclass
class TranscriptEntry:
    """One event of a conversation: a move of the agent, and what came of it."""

    position: int
    """The position of the message that holds the move, from 0."""
    move: str | Call | None
    """The agent's speech or tool call. None where the user spoke unasked: to open, or straight after a call."""
    reply: str | None = None
    """The tool's result, or all that the user said before the next move. None if the messages hold no reply."""
    error: bool = False
    """Whether the log marks the tool's result as an error."""
    reply_position: int | None = None
    """The position of the last message that holds the reply."""

    @property
    def carried_out(self) -> bool | None:
        """Whether the tool did it, as far as its reply tells. None for speech, and for a call with no reply."""
        if self.reply is None or not isinstance(self.move, Call):
            return None
        return not (self.error or reads_as_error(self.reply))

    def conclude(self, conversation: Conversation) -> str:
        """Give the reply to a conversation whose pending move is this one.

        If there is no reply, a call fails, and speech hears "". If a tool's reply does not decode, this returns why.
        """
        if isinstance(self.move, Call):
            return conversation.receive(self.reply or "", error=self.error or self.reply is None)
        conversation.hear(self.reply or "")
        return ""
