"""What the retail agent does in place of a call that breaks a rule."""

import json

import pytest

from tests.domains.tau2.retail.store import (
    BOB,
    DELIVERED,
    FOREIGN,
    GIFT,
    INFORMED,
    NOTICE,
    ORDERS,
    PAYPAL,
    PENDING,
    PROCESSED,
    PRODUCT,
    PROFILE,
    SIGN_IN,
    TRANSFER,
    after,
    answer,
    broken,
    call,
    cancel,
    change,
    exchange,
    give_back,
    move_house,
    order,
    readdress,
    repay,
)
from tests.support import Scripted

WRITES = [cancel(), readdress(), move_house(), repay(), change(), exchange(), give_back()]


def proposing(history, *moves):
    """A conversation whose model always proposes these moves together."""
    return after(history, Scripted([after([]).dialogue.read(move) for move in moves]))


def plain(move):
    return move if isinstance(move, str) else (move.name, json.loads(move.arguments))


def step(conversation, reply):
    move = conversation.step().move
    answer(conversation, move, reply)
    return plain(move)


@pytest.mark.slow
def test_a_bare_write_is_led_through_every_skipped_step():
    conversation = proposing([("", "Hello.")], change())
    assert "email address, or your full name and zip code" in step(conversation, "It is ana@example.com.")
    for move, reply in [SIGN_IN, PROFILE, ORDERS[0], PRODUCT]:
        assert step(conversation, reply) == plain(move)
    summary = step(conversation, "Yes")
    for words in ["Kettle, colour red, size 1L, $20.10", "colour blue", "visa ending in 4242", "You pay $10.00."]:
        assert words in summary
    assert "Is this every item" in summary
    assert plain(conversation.step().move) == plain(change())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("Mail me (a.b-c+d@mail.example.org), thanks.", ["a.b-c+d@mail.example.org"]),
        ("Hi I'm Mei O'Neil, at 12 Oak Road, zip 02134.", ["Mei", "O'Neil", "02134"]),
        ("Order #W1234567, I am ana_ruiz_1234 in New York, 10001", ["ana", "ruiz", "10001"]),
    ],
)
def test_credentials_are_taken_from_the_customers_words(words, found):
    _, arguments = plain(proposing([("", words)], cancel()).step().move)
    assert list(arguments.values()) == found


def test_each_credential_is_tried_once_and_then_the_customer_is_asked():
    conversation = proposing([("", "Try a@x.com or b@x.com.")], cancel())
    assert [step(conversation, None)[1]["email"] for _ in range(2)] == ["a@x.com", "b@x.com"]
    assert "find your account" in conversation.step().move


def test_a_failed_look_up_is_not_repeated():
    conversation = proposing([SIGN_IN, PROFILE], cancel())
    assert step(conversation, None) == plain(ORDERS[0][0])
    assert "could not look up" in conversation.step().move


@pytest.mark.parametrize("write", WRITES, ids=[write.name for write in WRITES])
def test_a_yes_covers_exactly_its_write_and_only_once(write):
    conversation = proposing(INFORMED, write)
    step(conversation, "Yes, please.")
    assert [broken(conversation, other) for other in WRITES] == [["Confirmed"] * (other != write) for other in WRITES]
    assert step(conversation, None) == plain(write)
    assert broken(conversation, write) == ["Confirmed"]


def test_a_yes_is_bound_to_the_arguments_and_to_the_price():
    conversation = proposing(INFORMED, change())
    summary = step(conversation, "Yes")
    assert broken(conversation, change(method=PAYPAL)) == broken(conversation, change(new=["gold"])) == ["Confirmed"]
    assert broken(after([*INFORMED, (summary.replace("$10.00", "$1.00"), "Yes")]), change()) == ["Confirmed"]
    assert broken(after([*INFORMED, (summary, "Yes, but use PayPal.")]), change()) == ["Confirmed"]
    assert broken(after([*INFORMED, (summary, "Yes"), ("Anything else?", "No.")]), change()) == ["Confirmed"]


def test_one_yes_covers_a_batch_whose_facts_are_read_first():
    conversation = proposing([SIGN_IN, PROFILE, ORDERS[0]], readdress(), change(), give_back())
    for move, reply in [PRODUCT, ORDERS[1]]:
        assert step(conversation, reply) == plain(move)
    assert step(conversation, "yes").count("\n- ") == 3
    assert step(conversation, order(PENDING, "pending")) == plain(readdress())
    assert step(conversation, order(PENDING, "pending (item modified)")) == plain(change())
    assert step(conversation, order(DELIVERED, "return requested")) == plain(give_back())


def test_the_model_is_told_to_change_the_address_before_the_items():
    first, second = (after([]).dialogue.read(move) for move in (change(), readdress()))
    turn = after(INFORMED, Scripted([first, second], [second, first])).step()
    assert [sample.clause for sample in turn.trace.calls[0].samples] == ["ItemsComeLast", "Confirmed"]
    assert turn.move.index("Ship an order") < turn.move.index("Change items")


def test_a_summary_promises_no_write_that_would_be_refused():
    summary = proposing(INFORMED, give_back(), exchange(), cancel(PROCESSED), move_house()).step().move
    assert [line.split(":")[0] for line in summary.split("\n- ")[1:]] == ["Return items", "Change your default address"]


@pytest.mark.parametrize(
    ("move", "words"),
    [
        (move_house(BOB), "only help with your own account"),
        (cancel(FOREIGN), "cannot find that order"),
        (cancel(PROCESSED), "only a pending order can be cancelled, and its status is: processed."),
        (cancel(reason="too dear"), "no longer needed or was ordered by mistake"),
        (exchange(order=PENDING), "only a delivered order"),
        (give_back(["blue"]), "does not hold all of those items"),
        (change(new=["gone"]), "out of stock"),
        (change(new=["shoe"]), "same product"),
        (give_back(method=PAYPAL), "original payment method or to one of your gift cards"),
        (repay(GIFT), "gift card is too low"),
    ],
)
def test_a_refusal_is_explained_by_its_rule(move, words):
    assert words in proposing(INFORMED, move).step().move


@pytest.mark.parametrize("sample", [RuntimeError("down"), [], [{"kind": "Say", "text": ""}]])
def test_a_dead_model_ends_in_one_transfer(sample):
    conversation = after([("", "Hello.")], Scripted(sample))
    assert all("say that again" in step(conversation, "Hello?") for _ in range(3))
    assert step(conversation, TRANSFER[1])[0] == "transfer_to_human_agents"
    assert [step(conversation, "Hello?") for _ in range(5)] == [NOTICE] * 5


def test_a_transfer_that_failed_is_not_repeated():
    conversation = proposing(INFORMED, NOTICE)
    assert step(conversation, None)[0] == "transfer_to_human_agents"
    assert "say that again" in conversation.step().move


def test_nothing_follows_a_transfer_but_the_notice():
    assert proposing([*INFORMED, TRANSFER], cancel()).step().move == NOTICE
    assert proposing([TRANSFER], call("calculate", expression="1 + 1")).step().move == NOTICE
