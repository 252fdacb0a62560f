"""The model that reads runs and writes advice. Its unusable replies are counted, and change nothing."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from severa.agents.agent import Agent
from severa.errors import UsageError
from severa.lang import tree as t
from severa.lang.types import STRING
from severa.learn.prompts.runs import memoized
from severa.models.callables import CallableChat
from severa.models.chat import Chat, Message, Prompt, Schema
from severa.models.meter import MeteredChat, ModelOptions
from severa.models.prompting.framing import SYSTEM_PARAMETERS
from severa.models.prompting.replies import json_values
from severa.models.registry import open_chat, open_models
from severa.rollouts.memo import Memo
from severa.runtime.model import Reply, Request
from severa.runtime.public import dumps, to_json
from severa.text import one_line

Parsed = TypeVar("Parsed")

_TRIES = 2
_LONGEST_REPLY = 400_000


class UnusableReplyError(ValueError):
    """A reply is not what was asked for. The message says why, in words for the model."""


class ReflectorQuestion(NamedTuple):
    """A question, and the schema of the JSON object that answers it."""

    text: str
    schema: Schema


class PromptReflector:
    """Asks each call site's reflector model, and keeps its replies in the memo. Safe to use from many threads."""

    def __init__(self, chats: Mapping[str, Chat], memo: Memo) -> None:
        self.questions = 0
        self.unusable: Counter[str] = Counter()
        """How many questions got no usable reply, by the reason."""
        self._chats = chats
        self._memo = memo
        self._lock = threading.Lock()

    def ask(self, site: str, step: int, question: ReflectorQuestion, parse: Callable[[str], Parsed]) -> Parsed | None:
        """The parsed reply, or None. One for which `parse` raises `UnusableReplyError` is asked for once more."""
        messages = [Message("user", question.text)]
        parsed = None
        failure = ""
        for attempt in range(_TRIES):
            # The draw differs at each step, or a question that comes again would get its cached reply.
            prompt = Prompt(tuple(messages), draw=step * _TRIES + attempt, schema=question.schema)
            text, failure = self._complete(site, prompt)
            if failure:
                break
            try:
                parsed = parse(text)
                break
            except UnusableReplyError as error:
                failure = str(error)
                messages += [Message("assistant", text), Message("user", f"That cannot be used: {failure}. Try again.")]
        with self._lock:
            self.questions += 1
            if failure:
                self.unusable[one_line(failure, 200)] += 1
        return parsed

    def _complete(self, site: str, prompt: Prompt) -> tuple[str, str]:
        """The reply's text, and why the call failed if it did."""

        def complete() -> tuple[str, str]:
            completion = self._chats[site].complete(prompt)
            if len(completion.text) > _LONGEST_REPLY:
                return "", f"the reply has more than {_LONGEST_REPLY:,} characters"
            return valid_unicode(completion.text), completion.failure

        key = [site, prompt.draw, [message.text for message in prompt.messages]]
        text, failure = memoized(self._memo, key, complete)
        return text, failure


def json_object_in(reply: str, keys: Sequence[str]) -> dict[str, Any] | None:
    """The first JSON object in a reply that has any of these keys, with its own keys in lower case."""
    for value in json_values(reply):
        if isinstance(value, dict):
            lowered = {key.lower(): part for key, part in value.items()}
            if lowered.keys() & keys:
                return lowered
    return None


def valid_unicode(text: str) -> str:
    """The text without halves of surrogate pairs, which JSON can hold and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def open_reflector_chats(agent: Agent, sites: Mapping[str, str], source: str) -> dict[str, Chat]:
    """For each site, the MODEL `source` or, if that is empty, the site's own model, without adapters or advice.

    `sites` gives the model method of each site.
    """
    if source:
        return dict.fromkeys(sites, open_chat(source, agent.folder, agent.options))
    methods = [method for method in agent.program.methods("model") if method.name in sites.values()]
    chats = {method.name: _own_chat(agent, method) for method in methods}
    return {site: chats[name] for site, name in sites.items()}


def _own_chat(agent: Agent, method: t.Method) -> Chat:
    """A model method's own model as a chat. A callable can be one only if all its arguments are text."""
    source = agent.sources[method.name]
    if isinstance(source, str) and not source.startswith("python:"):
        return open_chat(source, agent.folder, agent.options)
    if not method.params or any(param.type != STRING for param in method.params):
        raise UsageError(
            f"the callable for `{method.name}` takes more than text, so it cannot be asked to reflect\n"
            "  help: name a model that can, with `--set reflection.model=MODEL`"
        )
    # The chat below is metered, so the model itself is not.
    model = open_models(agent.program, {method.name: source}, agent.folder, ModelOptions())[method.name]
    # The question goes in the last argument that is not a system prompt, if there is one.
    user_params = [param for param in method.params if param.name not in SYSTEM_PARAMETERS]
    question_param = (user_params or method.params)[-1]

    def reflect(prompt: str) -> str:
        args = tuple(prompt if param is question_param else "" for param in method.params)
        answer = model.sample(Request(method, method.name, args, program=agent.program))
        reply = answer if isinstance(answer, Reply) else Reply(answer)
        if reply.failure:
            raise RuntimeError(reply.failure)
        return reply.value if isinstance(reply.value, str) else dumps(to_json(reply.value))

    return MeteredChat(CallableChat(reflect), None, agent.options)
