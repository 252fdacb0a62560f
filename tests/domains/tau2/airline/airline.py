"""An invented customer, reservations and flights, and conversations about them."""

import functools
import json

from severa.conversations.conversation import Conversation
from severa.models.chat import Call
from severa.proof.gate import read_program
from severa.runtime.machine import Machine
from tests.support import ROOT, Scripted

FOLDER = ROOT / "programs" / "tau2_airline"
NOTICE = "YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON."
USER, OTHER = "ana_ruiz_1234", "bo_lund_77"
CARD, GIFT, CERTIFICATE = "credit_card_1", "gift_card_1", "certificate_1"
ANA = {"first_name": "Ana", "last_name": "Ruiz", "dob": "1980-01-02"}
ROUTES = {
    "F1": ("BOS", "SEA"),
    "F2": ("SEA", "BOS"),
    "F3": ("BOS", "SEA"),
    "F4": ("BOS", "DEN"),
    "F5": ("DEN", "SEA"),
    "F6": ("MIA", "SEA"),
}
PAST, TODAY, SOON, LATER = "2024-05-10", "2024-05-15", "2024-05-20", "2024-05-25"


@functools.cache
def machine():
    return Machine(read_program(FOLDER / "agent.dfy"))


def call(name, **arguments):
    return Call(name, json.dumps(arguments))


def legs(*numbers, date=SOON):
    return [{"flight_number": number, "date": date} for number in numbers]


def airports(number):
    return dict(zip(("origin", "destination"), ROUTES[number], strict=True))


# Calls.


def get_user(user=USER):
    return call("get_user_details", user_id=user)


def get_reservation(id="R1"):
    return call("get_reservation_details", reservation_id=id)


def get_status(date):
    return call("get_flight_status", flight_number="F1", date=date)


def search(kind="direct", origin="BOS", destination="SEA", date=SOON):
    return call(f"search_{kind}_flight", origin=origin, destination=destination, date=date)


def cancel(id="R1"):
    return call("cancel_reservation", reservation_id=id)


def set_flights(flights, cabin="economy", payment=CARD):
    return call("update_reservation_flights", reservation_id="R1", cabin=cabin, flights=flights, payment_id=payment)


def set_bags(total, nonfree, payment=CARD):
    counts = {"total_baggages": total, "nonfree_baggages": nonfree}
    return call("update_reservation_baggages", reservation_id="R1", **counts, payment_id=payment)


def set_passengers(*passengers):
    return call("update_reservation_passengers", reservation_id="R1", passengers=passengers)


def book(*payments, **changes):
    """Unless changed, one economy seat on F3, which costs $200."""
    paid = [{"payment_id": id, "amount": amount} for id, amount in payments or [(CARD, 200)]]
    trip = {**airports("F3"), "flight_type": "one_way", "cabin": "economy", "flights": legs("F3"), "passengers": [ANA]}
    extras = {"payment_methods": paid, "total_baggages": 0, "nonfree_baggages": 0, "insurance": "no"}
    return call("book_reservation", **{"user_id": USER, **trip, **extras, **changes})


def certificate(amount):
    return call("send_certificate", user_id=USER, amount=amount)


TRANSFER = call("transfer_to_human_agents", summary="Wants a person.")

# Events: the customer's words, or a call and its reply.

HELLO = f"Hello, my user id is {USER}."
TRANSFERRED = (TRANSFER, "Transfer successful")


def profile(membership="regular", user=USER):
    methods = {f"credit_card_{n}": {"source": "credit_card", "brand": "visa", "last_four": "0000"} for n in (1, 2)}
    methods |= {f"gift_card_{n}": {"source": "gift_card", "amount": 60.0} for n in (1, 2, 3, 4)}
    methods |= {f"certificate_{n}": {"source": "certificate", "amount": 250.0} for n in (1, 2)}
    address = dict.fromkeys(("address1", "address2", "city", "country", "state", "zip"), "x")
    person = {"user_id": user, "name": ANA, "address": address, "email": "a@example.com", "dob": ANA["dob"]}
    account = {"payment_methods": methods, "saved_passengers": [], "membership": membership}
    return get_user(user), {**person, **account, "reservations": ["R1", "R2"]}


def record(flights=None, **changes):
    """Unless changed, one economy seat on F1, bought for $150 two weeks ago with no insurance."""
    segments = [{**leg, **airports(leg["flight_number"]), "price": 150} for leg in flights or legs("F1")]
    trip = {**airports("F1"), "flight_type": "one_way", "cabin": "economy", "flights": segments, "passengers": [ANA]}
    sale = {"payment_history": [{"payment_id": CARD, "amount": 150}], "created_at": "2024-05-01T09:00:00"}
    extras = {"total_baggages": 1, "nonfree_baggages": 0, "insurance": "no", "status": None}
    return {"reservation_id": "R1", "user_id": USER, **trip, **sale, **extras, **changes}


def reservation(flights=None, **changes):
    found = record(flights, **changes)
    return get_reservation(found["reservation_id"]), found


def offer(number, seats=9, date=None):
    times = {"scheduled_departure_time_est": "08:00:00", "scheduled_arrival_time_est": "11:00:00", "date": date}
    prices = {"basic_economy": 80, "economy": 200, "business": 500}
    sale = {"status": "available", "available_seats": dict.fromkeys(prices, seats), "prices": prices}
    return {"flight_number": number, **airports(number), **times, **sale}


def found(*numbers, seats=9, date=SOON):
    return search(**airports(numbers[0]), date=date), [offer(number, seats) for number in numbers]


def known(flights=None, membership="regular", **changes):
    """The customer is identified, R1 has been read, and F1 and F3 are on sale."""
    return [HELLO, profile(membership), reservation(flights, **changes), found("F1", "F3")]


def answer(conversation, reply):
    """Give a tool's reply, which must decode. An exception stands for the tool's error."""
    text = str(reply) if isinstance(reply, str | Exception) else json.dumps(reply)
    assert conversation.receive(text, error=isinstance(reply, Exception)) == ""


def after(events, *proposals):
    """A conversation with these events behind it, and a model that gives these proposals."""
    conversation = Conversation(machine(), {"Llm": Scripted()})
    read = conversation.dialogue.read
    conversation.models["Llm"].replies = [p if isinstance(p, Exception) else list(map(read, p)) for p in proposals]
    for event in events:
        if isinstance(event, str):
            conversation.hear(event)
        else:
            conversation.record(event[0])
            answer(conversation, event[1])
    return conversation
