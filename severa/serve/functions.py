"""Serves an agent that holds no conversation, as a function. The user's last message is its input."""

from __future__ import annotations

from contextlib import suppress

from severa.agents.agent import Agent
from severa.errors import InputError
from severa.lang.types import STRING
from severa.runtime.jsontext import read_value
from severa.runtime.public import dumps
from severa.serve.context import ClientMiddleware, RequestContext
from severa.serve.errors import invalid_value
from severa.serve.requests import ChatRequest
from severa.serve.responses import AgentDecision


class FunctionHandler:
    """Runs the agent once for each request. It keeps nothing between them."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._method = agent.machine.method()

    def decide(self, request: ChatRequest, context: RequestContext) -> AgentDecision:
        """Run the agent on the last message, and release its result as text."""
        if request.demanded:
            raise invalid_value("tool_choice", "cannot be met: this agent calls no tools")
        if request.last_words is None:
            raise invalid_value("messages", "must end with a message from the user, which is the agent's input")
        inputs = self._read_inputs(request.last_words)
        run = self._agent.machine.run(inputs, ClientMiddleware(self._agent.models, context).models)
        text = self._write_output(self._agent.readable(inputs, run), as_object=request.wants_json)
        notes = ["this agent calls no tools"] if request.tools else []
        return AgentDecision(text, run.trace, notes)

    def _read_inputs(self, text: str) -> dict[str, object]:
        """The agent's arguments: a JSON object of them, or the text itself if the agent takes one string."""
        params = self._method.params
        takes_one_string = [param.type for param in params] == [STRING]
        with suppress(ValueError):
            given = read_value(text)
            # For one string, any object but `{"NAME": ...}` is the string itself.
            if isinstance(given, dict) and (not takes_one_string or list(given) == [params[0].name]):
                return given
        if takes_one_string or not params:
            return {param.name: text for param in params}
        takes = ", ".join(f"`{param.name}: {param.type}`" for param in params)
        raise InputError(f"the user's last message must be a JSON object of the agent's arguments: {takes}")

    def _write_output(self, output: object, *, as_object: bool) -> str:
        """A string result as it is, and any other as JSON. With `as_object`, it is always a JSON object."""
        results = self._method.results
        if as_object and not isinstance(output, dict):
            return dumps({results[0].name: output})
        if isinstance(output, str) and results[0].type == STRING:
            return output
        return dumps(output)
