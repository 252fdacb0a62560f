"""Rewrites a conversation for a model that lacks tools or a system role, or is strict about turns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from severa.models.chat import Message, Prompt, Tool
from severa.models.prompting.schemas import sketch

_OPENING = Message("user", "(The conversation begins.)")


def with_tools_described(prompt: Prompt) -> Prompt:
    """Add the tools to the system message, with a way to call them in plain text."""
    if not prompt.tools:
        return prompt
    system = [message for message in prompt.messages if message.role == "system"]
    others = [message for message in prompt.messages if message.role != "system"]
    return replace(prompt, messages=(*system, Message("system", _description(prompt.tools)), *others))


def without_tools(prompt: Prompt) -> Prompt:
    """Describe the tools in words, and turn calls into the assistant's text and their results into the user's."""
    messages = []
    for message in with_tools_described(prompt).messages:
        if message.role == "tool":
            messages.append(Message("user", f"The tool replied: {message.text}"))
        else:
            messages.append(Message(message.role, str(message.call or message.text)))
    return replace(prompt, messages=tuple(messages), tools=())


def without_system(prompt: Prompt) -> Prompt:
    """Turn system messages into the user's."""
    messages = [Message("user", turn.text) if turn.role == "system" else turn for turn in prompt.messages]
    return replace(prompt, messages=tuple(messages))


def alternating(messages: Sequence[Message]) -> list[Message]:
    """Put messages in the form that every provider and chat template takes.

    The user speaks first, no role speaks twice running, and no turn is empty.
    """
    turns: list[Message] = []
    for message in messages:
        if message.role == "assistant" and all(turn.role == "system" for turn in turns):
            turns.append(_OPENING)
        same_speaker = bool(turns) and turns[-1].role == message.role
        # A call and its result must stay messages of their own.
        if same_speaker and message.role != "tool" and not turns[-1].call:
            turns[-1] = replace(message, text=f"{turns[-1].text}\n\n{message.text}")
        else:
            turns.append(message)
    if all(turn.role == "system" for turn in turns):
        turns.append(_OPENING)
    return [replace(turn, text=_sendable(turn)) for turn in turns]


def _sendable(turn: Message) -> str:
    """A turn's text, in a form that no provider refuses."""
    if not turn.text.strip() and not turn.call:
        return "(no text)"
    # Half of a surrogate pair, which a model can write in JSON, cannot be sent back.
    return turn.text.encode(errors="replace").decode()


def _description(tools: Sequence[Tool]) -> str:
    lines = [f"{tool.name}: {sketch(tool.parameters)} {tool.description}".rstrip() for tool in tools]
    return "\n".join(
        [
            "You have these tools, each shown with its arguments:",
            *lines,
            'To call one in text, reply with {"name": <tool>, "arguments": {...}} and nothing else.',
            "Any other reply goes to the user.",
        ]
    )
