"""The programs that ship, driven through the server by their environments' scripted customers."""

import json

import pytest

from severa.domains.shop import Shop
from severa.models.chat import Call
from tests.serve.clients import move_of, user
from tests.support import ROOT

SHOP = (ROOT / "programs" / "shop" / "agent.dfy").read_text()
SHOP_TOOLS = [{"type": "function", "function": {"name": name}} for name in ("login", "status", "cancel", "return")]


def episode(served, world, tools):
    """The score, and the completions."""
    customer, said, completions = world.customer(), [], []
    messages, heard = [], customer.reply("")
    while heard is not None and len(said) < 10:
        messages.append(user(heard))
        completions += served.converse(
            messages, lambda name, given: world.call(Call(name, json.dumps(given))).text, tools
        )
        said.append(move_of(completions[-1]))
        heard = customer.reply(said[-1])
    return world.score(said), completions


@pytest.mark.slow
def test_the_shop_supplies_the_sign_in_and_the_yes_that_a_model_skips(serve):
    shop = Shop()

    def model(instructions, history):
        write = task.reference[-1]
        if any(event.action.kind.lower() == write.name for event in history):
            return {"kind": "Say", "text": "That is done."}
        return {"kind": write.name, **json.loads(write.arguments)}

    served = serve(SHOP, model)
    for task in [task for task in shop.tasks("test") if task.needs_write][:4]:
        score, completions = episode(served, shop.start(task), SHOP_TOOLS)
        calls = [completion.severa["tool"] for completion in completions]
        assert score == 1 and [*filter(None, calls)] == ["login", "status", task.reference[-1].name]
        assert completions[calls.index(task.reference[-1].name)].severa["samples"] == 0
