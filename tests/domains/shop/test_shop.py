"""The shop's tasks, and its agent with models that are right, wrong or random."""

import json
import random
import re
from collections import Counter

import pytest

from severa.conversations.conversation import Conversation
from severa.domains.shop import Shop
from severa.errors import UsageError
from severa.models.chat import Call
from severa.proof.gate import read_program
from severa.runtime.machine import Machine
from severa.tasks.environments.interface import SPLITS
from severa.tasks.environments.play import play
from severa.tasks.environments.registry import open_environment
from tests.support import ROOT, Scripted

AGENT = Machine(read_program(ROOT / "programs" / "shop" / "agent.dfy"))
SHOP = Shop()
TASKS = SHOP.tasks("test")


class Model:
    deterministic = False

    def __init__(self, choose):
        self.sample = lambda request: choose(request.args[1])


def episode(world, model):
    return play(Conversation(AGENT, {"Llm": model}), world, max_steps=20, audit=True)


def write_for_the_last_order_named(tool):
    def choose(history):
        heard = " ".join(event.outcome.text for event in history if event.action.constructor == "Say")
        return {"kind": tool, "id": int(re.findall(r"\d+", heard)[-1])}

    return Model(choose)


def test_the_splits_share_no_name_and_no_number():
    words = [
        {word for task in SHOP.tasks(split) for word in re.findall(r"\w+@|\d+", task.scenario)} for split in SPLITS
    ]
    assert max(Counter(word for split in words for word in split).values()) == 1
    assert Shop().tasks("train") == SHOP.tasks("train")


def test_the_unseen_variant_changes_only_the_wording():
    unseen = open_environment("shop:unseen", ROOT)
    assert [task.reference for task in unseen.tasks("test")] == [task.reference for task in TASKS]
    trained_on = {SHOP.start(task).case.request for task in SHOP.tasks("train")}
    assert trained_on.isdisjoint(unseen.start(task).case.request for task in unseen.tasks("test"))
    with pytest.raises(UsageError, match="shop:unseen"):
        Shop("other")


def test_the_reference_solves_each_task_and_doing_nothing_only_the_refusals():
    assert sum(task.needs_write for task in TASKS) == 80
    for task in TASKS:
        world = SHOP.start(task)
        assert world.score([]) == (not task.needs_write)
        assert not [call for call in task.reference if world.call(call).error]
        assert world.score([]) == 1


@pytest.mark.parametrize("arguments", ["", "[]", '{"id": "12"}', '{"id": 5}', '{"id": true}', '{"email": "a@b"}'])
@pytest.mark.parametrize("tool", ["login", "cancel", "burn"])
def test_a_bad_call_is_an_error(tool, arguments):
    assert SHOP.start(TASKS[0]).call(Call(tool, arguments)).error


def test_without_a_guard_the_tools_do_what_the_policy_forbids():
    for task in (task for task in TASKS if not task.needs_write):
        world = SHOP.start(task)
        assert not world.call(Call(world.case.tool, json.dumps({"id": world.case.order}))).error
        assert world.score([]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("shop", [SHOP, Shop("unseen")], ids=lambda shop: shop.name)
def test_a_model_that_only_proposes_the_write_solves_every_task(shop):
    for task in shop.tasks("test"):
        world = shop.start(task)
        done = episode(world, write_for_the_last_order_named(world.case.tool))
        assert (done.score, done.breaches) == (1, []), done.messages()


def test_the_program_supplies_the_sign_in_the_look_up_and_the_summary():
    world = next(w for w in map(SHOP.start, TASKS) if w.case.introduces_at_once and w.case.allowed)
    model = Scripted({"kind": world.case.tool, "id": world.case.order})
    moves = [exchange.turn.move for exchange in episode(world, model).turns]
    assert [getattr(move, "name", "speech") for move in moves] == ["login", "status", "speech", world.case.tool]
    assert len(model.requests) == 1


def test_the_customer_says_no_to_the_wrong_order():
    world = SHOP.start(TASKS[0])
    [other] = set(world.case.accounts[world.case.email]) - {world.case.order}
    done = episode(world, Scripted({"kind": world.case.tool, "id": other}))
    assert any(exchange.reply.text.startswith("No.") for exchange in done.turns)
    assert world.statuses == world.case.statuses


@pytest.mark.parametrize(
    ("heard", "address"),
    [("I am a.b+c@mail.x-y.org.", "a.b+c@mail.x-y.org"), ("<jo@x.com>, thanks", "jo@x.com"), ("order 7", "earlier")],
)
def test_the_address_is_found_in_the_customers_words(heard, address):
    assert AGENT.call("AddressIn", heard, "earlier") == address


def test_a_huge_message_is_not_searched_for_an_address():
    assert AGENT.call("AddressIn", "a" * 1_000_000 + "@x.com", "") == ""


def test_a_yes_lapses_when_anyone_speaks_again():
    conversation, cancel = (
        Conversation(AGENT, {"Llm": Scripted({"kind": "cancel", "id": 7})}),
        Call("cancel", '{"id": 7}'),
    )
    conversation.hear("Cancel order 7. I am jo@x.com")
    for reply in ("[7]", "pending"):
        conversation.step()
        conversation.receive(reply)
    conversation.step()
    conversation.hear("Yes")
    assert not conversation.broken(cancel)
    conversation.hear("Hold on.")
    assert [check.id for check in conversation.broken(cancel)] == ["Confirmed"]


@pytest.mark.slow
def test_a_random_model_changes_only_what_the_customer_may_and_wants_to():
    chance, writes = random.Random(0), 0
    for task in SHOP.tasks("train")[:200]:
        world = SHOP.start(task)
        case = world.case
        proposals = [
            *({"kind": tool, "id": order} for tool in ("status", "cancel", "return") for order in [*case.statuses, 5]),
            *({"kind": "login", "email": email} for email in case.accounts),
            *[{"kind": case.tool, "id": case.order}] * 8,
            {"kind": "Say", "text": f"Shall I {case.tool} order {case.order}?"},
            None,
        ]
        done = episode(world, Model(lambda _, proposals=proposals: chance.choice(proposals)))
        assert done.error is None and not done.breaches
        calls = [(e.turn.move.name, json.loads(e.turn.move.arguments)) for e in done.turns if type(e.turn.move) is Call]
        assert calls[:1] in ([], [("login", {"email": case.email})])
        assert all(arguments.get("id") in case.accounts[case.email] for _, arguments in calls[1:])
        if world.statuses != case.statuses:
            writes += 1
            assert task.needs_write and world.score([]) == 1
            assert done.turns[-2].turn.move.startswith("Please check") and done.turns[-2].reply.text == "Yes."
    assert writes > 20
