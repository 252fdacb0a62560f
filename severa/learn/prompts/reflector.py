"""The model that reads runs and writes advice. Its faults are counted, and change nothing."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from severa.agents.agent import Agent
from severa.errors import UsageError
from severa.lang import tree as t
from severa.lang.types import STRING
from severa.learn.prompts.journal import Journal
from severa.models.accounts import AccountedChat
from severa.models.callables import CallableChat
from severa.models.chat import Chat, Message, Prompt, Schema
from severa.models.prompting.framing import SYSTEM_PARAMETERS
from severa.models.prompting.replies import json_values
from severa.models.registry import ModelOptions, open_chat, open_models
from severa.rollouts.first_errors import one_line
from severa.runtime.model import Reply, Request
from severa.runtime.public import dumps, to_json

Read = TypeVar("Read")

_TRIES = 2
_LONGEST_REPLY = 400_000


class Unusable(ValueError):
    """A reply is not what was asked for. The text says why, in words for the model."""


class Reflector:
    def __init__(self, chats: Mapping[str, Chat], journal: Journal) -> None:
        """`chats` has a model for each call site."""
        self._chats, self._journal, self._lock = chats, journal, threading.Lock()
        self.questions = 0
        self.faults: Counter[str] = Counter()
        """How many questions got no usable reply, by the reason."""

    def ask(self, site: str, step: int, question: str, schema: Schema, read: Callable[[str], Read]) -> Read | None:
        """None after a fault. A reply that `read` finds `Unusable` is asked for once more."""
        messages, result, fault = [Message("user", question)], None, ""
        for attempt in range(_TRIES):
            text, fault = self._complete(site, Prompt(tuple(messages), draw=step * _TRIES + attempt, schema=schema))
            if fault:
                break
            try:
                result = read(text)
                break
            except Unusable as error:
                fault = str(error)
                messages += [Message("assistant", text), Message("user", f"That cannot be used: {fault}. Try again.")]
        with self._lock:
            self.questions += 1
            self.faults.update([one_line(fault, 200)] * bool(fault))
        return result

    def _complete(self, site: str, prompt: Prompt) -> tuple[str, str]:
        def answer() -> tuple[str, str]:
            completion = self._chats[site].complete(prompt)
            if len(completion.text) > _LONGEST_REPLY:
                return "", f"the reply has more than {_LONGEST_REPLY:,} characters"
            return completion.text.encode(errors="replace").decode(), completion.failure

        text, fault = self._journal.once([site, prompt.draw, [message.text for message in prompt.messages]], answer)
        return text, fault


def object_in(reply: str, keys: Sequence[str]) -> dict[str, Any] | None:
    """The JSON object in a reply that has any of these keys, in any letter case."""
    for value in json_values(reply):
        if isinstance(value, dict) and (found := {key.lower(): part for key, part in value.items()}).keys() & keys:
            return found
    return None


def record(fields: Mapping[str, Schema]) -> Schema:
    return {"type": "object", "properties": dict(fields), "required": list(fields), "additionalProperties": False}


def open_reflectors(agent: Agent, sites: Mapping[str, str], named: str) -> dict[str, Chat]:
    """For each site, the model that the recipe names, or else the site's own, without adapters or advice."""
    if named:
        return dict.fromkeys(sites, open_chat(named, agent.folder, agent.options))
    chats = {
        method.name: _own(agent, method) for method in agent.program.methods("model") if method.name in sites.values()
    }
    return {site: chats[name] for site, name in sites.items()}


def _own(agent: Agent, method: t.Method) -> Chat:
    source = agent.sources[method.name]
    if isinstance(source, str) and not source.startswith("python:"):
        return open_chat(source, agent.folder, agent.options)
    if not method.params or any(param.type != STRING for param in method.params):
        raise UsageError(
            f"the callable for `{method.name}` takes more than text, so it cannot be asked to reflect\n"
            "  help: name a model that can, with `--set reflection.model=MODEL`"
        )
    model = open_models(agent.program, {method.name: source}, agent.folder, ModelOptions())[method.name]
    asked = min(reversed(method.params), key=lambda param: param.name in SYSTEM_PARAMETERS)

    def reflect(prompt: str) -> str:
        args = tuple(prompt if param is asked else "" for param in method.params)
        answer = model.sample(Request(method, method.name, args, program=agent.program))
        reply = answer if isinstance(answer, Reply) else Reply(answer)
        if reply.failure:
            raise RuntimeError(reply.failure)
        return reply.value if isinstance(reply.value, str) else dumps(to_json(reply.value))

    return AccountedChat(CallableChat(reflect), None, agent.options)
