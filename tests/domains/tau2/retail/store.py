"""A made-up customer with her orders, and conversations about them."""

import json
from functools import cache

from severa.conversations.conversation import Conversation
from severa.models.chat import Call
from severa.proof.gate import read_program
from severa.runtime.machine import Machine
from tests.support import ROOT

FOLDER = ROOT / "programs" / "tau2_retail"
NOTICE = "YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON."
ANA, BOB = "ana_ruiz_1", "bob_lee_2"
PENDING, DELIVERED, PROCESSED, FOREIGN = "#W0000001", "#W0000002", "#W0000003", "#W0000009"
CARD, PAYPAL, GIFT = "credit_card_1", "paypal_1", "gift_card_1"
ADDRESS = {"address1": "1 Elm St", "address2": "", "city": "Reno", "state": "NV", "country": "USA", "zip": "89501"}
KETTLES = {"red": 20.1, "blue": 30.1, "gold": 30.11, "green": 15.0, "gone": 20.0}


@cache
def machine():
    return Machine(read_program(FOLDER / "agent.dfy"))


def call(name, **arguments):
    return Call(name, json.dumps(arguments))


def cancel(order=PENDING, reason="no longer needed"):
    return call("cancel_pending_order", order_id=order, reason=reason)


def readdress(order=PENDING):
    return call("modify_pending_order_address", order_id=order, **ADDRESS)


def move_house(user=ANA):
    return call("modify_user_address", user_id=user, **ADDRESS)


def repay(method=PAYPAL, order=PENDING):
    return call("modify_pending_order_payment", order_id=order, payment_method_id=method)


def change(old=("red",), new=("blue",), method=CARD, order=PENDING, tool="modify_pending_order_items"):
    return call(tool, order_id=order, item_ids=old, new_item_ids=new, payment_method_id=method)


def exchange(old=("red",), new=("blue",), method=CARD, order=DELIVERED):
    return change(old, new, method, order, "exchange_delivered_order_items")


def give_back(items=("red",), method=CARD, order=DELIVERED):
    return call("return_delivered_order_items", order_id=order, item_ids=items, payment_method_id=method)


def row(amount, method=CARD, direction="payment"):
    return {"transaction_type": direction, "amount": amount, "payment_method_id": method}


def variant(colour):
    options = {"size": "1L", "colour": colour}
    return {"item_id": colour, "options": options, "available": colour != "gone", "price": KETTLES[colour]}


def order(id, status, user=ANA, rows=None, colours=("red", "red")):
    return {
        "order_id": id,
        "user_id": user,
        "address": ADDRESS,
        "items": [variant(colour) | {"name": "Kettle", "product_id": "kettle"} for colour in colours],
        "status": status,
        "fulfillments": [],
        "payment_history": rows or [row(40.2)],
    }


def read_order(id, status, **details):
    return call("get_order_details", order_id=id), order(id, status, **details)


def read_profile(balance=10.0):
    methods = {
        CARD: {"source": "credit_card", "brand": "visa", "last_four": "4242"},
        PAYPAL: {"source": "paypal"},
        GIFT: {"source": "gift_card", "balance": balance},
    }
    return call("get_user_details", user_id=ANA), {
        "user_id": ANA,
        "name": {"first_name": "Ana", "last_name": "Ruiz"},
        "address": ADDRESS,
        "email": "ana@example.com",
        "payment_methods": methods,
        "orders": [PENDING, DELIVERED, PROCESSED],
    }


SIGN_IN = call("find_user_id_by_email", email="ana@example.com"), ANA
PROFILE = read_profile()
ORDERS = [read_order(PENDING, "pending"), read_order(DELIVERED, "delivered"), read_order(PROCESSED, "processed")]
PRODUCT = (
    call("get_product_details", product_id="kettle"),
    {"name": "Kettle", "product_id": "kettle", "variants": {colour: variant(colour) for colour in KETTLES}},
)
TRANSFER = call("transfer_to_human_agents", summary="She asked for a person."), "Transfer successful"
INFORMED = [SIGN_IN, PROFILE, *ORDERS, PRODUCT]


def answer(conversation, move, reply):
    """A reply of None is the tool's error."""
    if isinstance(move, str):
        conversation.hear(reply)
    elif reply is None:
        conversation.receive("Error: not found", error=True)
    else:
        conversation.receive(reply if isinstance(reply, str) else json.dumps(reply))


def after(events, model=None):
    """A conversation in which these moves had these replies."""
    conversation = Conversation(machine(), {"Llm": model} if model else {})
    for move, reply in events:
        conversation.record(move)
        answer(conversation, move, reply)
    return conversation


def broken(conversation, move):
    return [check.id for check in conversation.broken(move, undecided=True)]
