"""A customer's existing agent, and the programs that it is pointed at."""

import json
import ssl
from contextlib import closing
from functools import cache
from http.client import HTTPConnection
from pathlib import Path

import openai

from severa.agents.agent import Agent
from severa.agents.bundle import Bundle
from severa.models.meter import ModelOptions
from tests.support import ROOT, assumed, program_of

DESK = (ROOT / "programs" / "desk" / "agent.dfy").read_text()
TILL = (Path(__file__).parent / "till.dfy").read_text()
JSON = {"Content-Type": "application/json"}

_program = cache(program_of)


def unproved(text, model):
    return Agent(Bundle(assumed(_program(text)), {}, {}), ROOT, {"Llm": model} if model else {}, ModelOptions())


def tool(name, *required, description="", **properties):
    properties = {field: {"type": "string"} for field in required} | properties
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


DESK_TOOLS = [tool("SignIn", "email"), tool("LookUp", "id"), tool("Cancel", "id"), tool("HandOver")]
TILL_TOOLS = [tool("look_up", "id"), tool("refund", "id")]


def user(text):
    return {"role": "user", "content": text}


def called(name, arguments, reply):
    call = {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": reply}]


def move_of(completion):
    """What was said, or the one call's name and arguments."""
    message = completion.choices[0].message
    if not message.tool_calls:
        return message.content
    [call] = message.tool_calls
    return call.function.name, json.loads(call.function.arguments)


class Served:
    def __init__(self, listener, key):
        self.port = listener.port
        plain = openai.DefaultHttpxClient(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), trust_env=False)
        self.client = openai.OpenAI(base_url=listener.url, api_key=key or "none", max_retries=0, http_client=plain)

    def ask(self, messages, tools=DESK_TOOLS, streamed=False, **fields):
        fields = {"model": "theirs", "messages": messages, "tools": tools or openai.omit, **fields}
        if not streamed:
            return self.client.chat.completions.create(**fields)
        with self.client.chat.completions.stream(**fields) as stream:
            return stream.get_final_completion()

    def converse(self, messages, run_tool, tools=DESK_TOOLS, **fields):
        """The usual loop, until the agent speaks. It adds to `messages`, and returns the completions."""
        completions = []
        while len(completions) < 20:
            completions.append(self.ask(messages, tools, **fields))
            messages.append(message := completions[-1].choices[0].message)
            if not message.tool_calls:
                return completions
            reply = run_tool(*move_of(completions[-1]))
            messages.append({"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": reply})
        raise AssertionError("the agent never spoke")

    def raw(self, body=None, headers=JSON, method="POST", path="/v1/chat/completions"):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()
