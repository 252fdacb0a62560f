"""What a client asks for reaches the model that proposes the next action, whatever stands in between."""

import re

import pytest

from severa.models.chat import VIA
from tests.serve.clients import TILL, move_of, tool, unproved, user

EARLIER_SERVER = "0123456789abcdef"


def named(model, folder):
    return model


def behind_nested_routers(model, folder):
    (folder / "inner.toml").write_text(f'models = ["{model}"]')
    (folder / "outer.toml").write_text('models = ["router:inner.toml"]')
    return f"router:{folder / 'outer.toml'}"


def within_a_callable(model, folder):
    inner = unproved(TILL, model)
    return lambda instructions, history: inner(history)


def within_an_async_callable(model, folder):
    inner = unproved(TILL, model)

    async def propose(instructions, history):
        return (await inner.arun(history)).output

    return propose


@pytest.mark.slow
@pytest.mark.parametrize("source", [named, behind_nested_routers, within_a_callable, within_an_async_callable])
def test_the_clients_settings_and_the_loop_header_reach_the_model(serve, upstream, tmp_path, source):
    upstream.replies = ["Fine."]
    served = serve(TILL, source(upstream.model, tmp_path))
    messages = [{"role": "system", "content": "Be brief."}, user("Hi")]
    tools = [tool("look_up", "id", description="Finds an order.")]
    completion = served.ask(messages, tools, temperature=0.25, max_tokens=99, extra_headers={VIA: EARLIER_SERVER})

    [sent], [headers] = upstream.requests, upstream.headers
    assert move_of(completion) == "Fine."
    assert sent["messages"][0]["content"].startswith("Be brief.")
    assert [entry["function"]["description"] for entry in sent["tools"]] == ["Finds an order."]
    assert (sent["temperature"], sent["max_completion_tokens"]) == (0.25, 99)
    assert re.fullmatch(rf"{EARLIER_SERVER} [0-9a-f]{{16}}", headers[VIA])
