import json
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import openai
import pytest

from severa.serve.server import Listener
from tests.models.server import HANG, REFUND, TICKET
from tests.serve.clients import Served, move_of, user
from tests.support import severa

SHOUT = """
method {:model "llm"} Llm(text: string) returns (r: string)
method {:agent} {:guard} Shout(text: string) returns (r: string)
  requires |text| < 40
  ensures r != ""
{ r := Llm(text); r := "?"; }
"""
THIRD = "method {:agent} Third(x: real) returns (r: real) ensures r * 3.0 <= x + 1.0 { r := x / 3.0; }"


def test_the_last_message_is_the_one_string_argument(serve):
    served = serve(SHOUT, lambda text: text.upper())
    for said, answer in [("hi", "HI"), ('{"text": "hi"}', "HI"), ('{"a": 1}', '{"A": 1}'), ("", "?")]:
        assert move_of(served.ask([user("earlier"), user(said)], None, streamed=True)) == answer
    assert move_of(served.ask([user("hi")], None, response_format={"type": "json_object"})) == '{"r": "HI"}'
    with pytest.raises(openai.BadRequestError, match="breaks the `requires`"):
        served.ask([user("long " * 10)], None)


def test_other_arguments_are_an_object_and_the_result_is_readable(serve):
    served = serve(THIRD, None)
    assert move_of(served.ask([user('{"x": 1}')], None)) == repr(1 / 3)
    for said in ("one", '{"x": "one"}', '{"y": 1}'):
        with pytest.raises(openai.BadRequestError, match="x"):
            served.ask([user(said)], None)


@pytest.mark.slow
@pytest.mark.dafny
def test_the_command_serves_a_bundle_and_stops_on_ctrl_c(refund_bundle, upstream):
    upstream.replies = [REFUND, HANG]
    command = [sys.executable, "-m", "severa", "serve", refund_bundle, "--port=0", "--json", "--model=Llm=openai:m"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"SEVERA_SERVE_KEY": "open-sesame"}, **pipes) as process:
        try:
            served = Served(SimpleNamespace(**json.loads(process.stdout.readline())), "open-sesame")
            assert served.raw({})[0] == 401
            ticket = [user(json.dumps(TICKET))]
            assert json.loads(move_of(served.ask(ticket, None))) == {"kind": "Refund", "cents": 500}
            upstream.replies = [lambda _: process.send_signal(signal.SIGINT) or HANG]
            with pytest.raises(openai.InternalServerError, match="stopping"):
                served.ask(ticket, None)
            *lines, last = process.communicate(timeout=60)[1].splitlines()
        finally:
            process.kill()
    assert [json.loads(line)["status"] for line in lines] == [401, 200, 503]
    assert (last, process.returncode) == ("interrupted", 130)


@pytest.mark.slow
def test_a_port_in_use_is_a_clear_error():
    with (taken := Listener("127.0.0.1", 0)).socket:
        done = severa("serve", "any", "--port", taken.port)
    assert done.returncode == 2 and f"port {taken.port}" in done.stderr and "in use" in done.stderr


def test_an_address_that_others_can_reach_needs_a_key():
    with (listener := Listener("127.0.0.1", 0)).socket:
        assert [*listener.warnings(keyed=False)] == []
        listener.host = "0.0.0.0"
        assert ["--key" in text for keyed in (True, False) for text in listener.warnings(keyed)] == [True]
