"""Serves an agent that holds no conversation. The user's last message is its input."""

from __future__ import annotations

from contextlib import suppress

from severa.agents.agent import Agent
from severa.errors import InputError
from severa.lang.types import STRING
from severa.runtime.jsontext import read_value
from severa.runtime.public import dumps
from severa.serve.decisions import Decision
from severa.serve.problems import invalid
from severa.serve.relay import Relay, Visit
from severa.serve.requests import ChatRequest


class Function:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._method = agent, agent.machine.method()

    def decide(self, asked: ChatRequest, visit: Visit) -> Decision:
        if asked.demanded:
            raise invalid("tool_choice", "cannot be met: this agent calls no tools")
        if asked.last_words is None:
            raise invalid("messages", "must end with a message from the user, which is the agent's input")
        inputs = self._inputs(asked.last_words)
        run = self._agent.machine.run(inputs, Relay(self._agent.models, visit).models)
        notes = ["this agent calls no tools"] * bool(asked.tools)
        return Decision(self._written(self._agent.readable(inputs, run), asked.wants_json), run.trace, notes)

    def _inputs(self, text: str) -> dict[str, object]:
        params = self._method.params
        one_text = [param.type for param in params] == [STRING]
        with suppress(ValueError):
            if isinstance(given := read_value(text), dict) and (not one_text or [*given] == [params[0].name]):
                return given
        if one_text or not params:
            return {param.name: text for param in params}
        takes = ", ".join(f"`{param.name}: {param.type}`" for param in params)
        raise InputError(f"the user's last message must be a JSON object of the agent's arguments: {takes}")

    def _written(self, output: object, as_object: bool) -> str:
        results = self._method.results
        if as_object and not isinstance(output, dict):
            return dumps({results[0].name: output})
        return output if isinstance(output, str) and results[0].type == STRING else dumps(output)
