"""Rewrites a conversation for a model that lacks tools or a system role, or is strict about turns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from severa.models.chat import Message, Prompt, Tool
from severa.models.prompting.schemas import sketch

_OPENING = Message("user", "(The conversation begins.)")


def with_tools_described(prompt: Prompt) -> Prompt:
    """Adds the tools to the system message, with a way to call them in plain text."""
    if not prompt.tools:
        return prompt
    system = [message for message in prompt.messages if message.role == "system"]
    others = [message for message in prompt.messages if message.role != "system"]
    return replace(prompt, messages=(*system, Message("system", _description(prompt.tools)), *others))


def without_tools(prompt: Prompt) -> Prompt:
    """Calls become the assistant's text, and their results the user's."""
    messages = []
    for message in with_tools_described(prompt).messages:
        if message.role == "tool":
            messages.append(Message("user", f"The tool replied: {message.text}"))
        else:
            messages.append(Message(message.role, str(message.call or message.text)))
    return replace(prompt, messages=tuple(messages), tools=())


def without_system(prompt: Prompt) -> Prompt:
    return replace(
        prompt, messages=tuple(Message("user", m.text) if m.role == "system" else m for m in prompt.messages)
    )


def alternating(messages: Sequence[Message]) -> list[Message]:
    """What every provider and chat template takes: the user speaks first, no role twice running, no turn empty."""
    turns: list[Message] = []
    for message in messages:
        if message.role == "assistant" and all(turn.role == "system" for turn in turns):
            turns.append(_OPENING)
        if turns and turns[-1].role == message.role != "tool" and not turns[-1].call:
            turns[-1] = replace(message, text=f"{turns[-1].text}\n\n{message.text}")
        else:
            turns.append(message)
    if all(turn.role == "system" for turn in turns):
        turns.append(_OPENING)
    return [replace(turn, text=_sendable(turn)) for turn in turns]


def _sendable(turn: Message) -> str:
    """Half of a surrogate pair, which a model can write in JSON, cannot be sent back."""
    return turn.text.encode(errors="replace").decode() if turn.text.strip() or turn.call else "(no text)"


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
