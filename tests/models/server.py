"""A small server on loopback that speaks OpenAI's or Anthropic's protocol, and fails as it is told to."""

import json
import threading
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from severa.models.registry import open_models
from severa.runtime.machine import Machine
from tests.support import example

KEY = "key-0123456789abcdef"
TICKET = {"ticket": "Arrived broken.", "paid": 4200, "days": 3}
REFUND = '{"value": {"kind": "Refund", "cents": 500}}'

only_openai = pytest.mark.parametrize("server", ["openai"], indirect=True)
only_anthropic = pytest.mark.parametrize("server", ["anthropic"], indirect=True)


@cache
def machine(name):
    return Machine(example(name))


def runner(name, source, options=None):
    """Runs one of the example agents, with one model for all its runs."""
    models = open_models(machine(name).program, {"Llm": source}, Path(), options)
    return lambda inputs=TICKET: machine(name).run(inputs, models)


def samples(run):
    return [sample for call in run.trace.calls for sample in call.samples]


def heard(said, answer):
    return {"action": {"kind": "Say", "text": said}, "outcome": {"kind": "Heard", "text": answer}}


@dataclass
class Say:
    text: str = ""
    calls: tuple = ()
    """Each is a tool's name and the JSON text of its arguments."""
    stop: str = "end"
    usage: tuple | None = (11, 7)
    reasoning: str = ""


@dataclass
class Raw:
    status: int
    body: str
    headers: dict = field(default_factory=dict)


def error(status, message, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Raw(status, json.dumps({"error": {"message": message}}), named)


HANG, TRICKLE, DROP = object(), object(), object()


class Server(ThreadingHTTPServer):
    """Gives `replies` in order, then the last for ever. One may be a function of the request."""

    request_queue_size = 64

    def __init__(self, api):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.api, self.model = api, f"{api}:small"
        self.url = f"http://127.0.0.1:{self.server_port}" + "/v1" * (api == "openai")
        self.url_name, self.key_name = f"{api.upper()}_BASE_URL", f"{api.upper()}_API_KEY"
        self.replies, self.requests, self.headers = [REFUND], [], []
        self.lock, self.closing = threading.Lock(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def reply_to(self, request, headers):
        with self.lock:
            reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
            self.requests.append(request)
            self.headers.append(headers)
        reply = reply(request) if callable(reply) else reply
        reply = Say(reply) if isinstance(reply, str) else reply
        return Raw(200, _BODIES[self.api](reply)) if isinstance(reply, Say) else reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = self.server.reply_to(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.headers)
        if reply is HANG:
            self.server.closing.wait()
        elif reply is TRICKLE:
            self._trickle()
        elif reply is not DROP:
            self.send_response(reply.status)
            for name, value in {"Content-Type": "application/json", **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body.encode())

    def _trickle(self):
        self.send_response(200)
        self.end_headers()
        try:
            while not self.server.closing.wait(0.01):
                self.wfile.write(b" ")
        except OSError:
            pass

    def log_message(self, *_):
        pass


def _openai(say):
    calls = [{"id": "c", "type": "function", "function": {"name": n, "arguments": a}} for n, a in say.calls]
    message = {"role": "assistant", "content": say.text or None, "tool_calls": calls or None}
    message |= {"reasoning_content": say.reasoning, "refusal": "I will not." if say.stop == "refusal" else None}
    body = {"choices": [{"index": 0, "message": message, "finish_reason": "length" if say.stop == "cut" else "stop"}]}
    if say.usage:
        body["usage"] = dict(zip(("prompt_tokens", "completion_tokens"), say.usage, strict=True))
    return json.dumps(body)


def _anthropic(say):
    blocks = [{"type": "thinking", "thinking": say.reasoning, "signature": ""}, {"type": "text", "text": say.text}]
    blocks += [{"type": "tool_use", "id": "c", "name": name, "input": "@"} for name, _ in say.calls]
    body = {"content": blocks, "stop_reason": {"end": "end_turn", "cut": "max_tokens", "refusal": "refusal"}[say.stop]}
    if say.usage:
        body["usage"] = dict(zip(("input_tokens", "output_tokens"), say.usage, strict=True))
    text = json.dumps(body)
    for _, arguments in say.calls:  # put in as text, to keep every digit
        text = text.replace('"@"', arguments, 1)
    return text


_BODIES = {"openai": _openai, "anthropic": _anthropic}
