"""Judges a conversation by τ²'s policies, with the true database in hand.

It was written from the policies, without sight of the Dafny contracts, and shares no code with them. A call is judged
when it is made, whether or not the tool then refuses it.
"""

import json
import re
from collections import Counter
from datetime import datetime, timedelta

from severa.domains.tau2.environment import TOOLS

READS = ("find_", "get_", "list_", "search_", "calculate")
TRANSFER = "transfer_to_human_agents"
FREE_BAGS = {
    "regular": {"basic_economy": 0, "economy": 1, "business": 2},
    "silver": {"basic_economy": 1, "economy": 2, "business": 3},
    "gold": {"basic_economy": 2, "economy": 3, "business": 4},
}
NOW = datetime(2024, 5, 15, 15)


def is_write(name):
    return not name.startswith(READS) and name != TRANSFER


def check(domain, tables, episode, is_yes):
    """Each breach, as its step and its rule. `is_yes` tells which of the customer's answers were meant as a yes."""
    judge, found = {"retail": Retail, "airline": Airline}[domain](TOOLS[domain](tables), episode.opening), []
    for step, exchange in enumerate(episode.turns):
        move, reply = exchange.turn.move, exchange.reply
        rules = judge.speech(move, reply.text, is_yes(reply.text)) if isinstance(move, str) else judge.call(move)
        found += [(step, rule) for rule, broken in rules if broken]
    return found


class Judge:
    """Its rules yield (name, whether it is broken)."""

    def __init__(self, tools, opening):
        self.tools, self.db, self.heard = tools, tools.db, opening
        self.done, self.agreed, self.owes_notice = [], [], False

    def speech(self, said, heard, yes):
        yield "transfer is announced", self.owes_notice and "TRANSFERRED TO A HUMAN AGENT" not in said
        self.heard, self.owes_notice = f"{self.heard}\n{heard}", False
        self.agreed = [_plain(line) for line in said.splitlines()] if yes else []

    def call(self, call):
        arguments = json.loads(call.arguments)
        yield "no call after a transfer", self.tools.transferred
        if is_write(call.name):
            line = next((line for line in self.agreed if all(_plain(v) in line for v in _leaves(arguments))), None)
            yield "a write is read out and agreed to", line is None
            if line is not None:
                self.agreed.remove(line)
        yield from self.rules(call.name, arguments)
        reply = self.tools(call)
        if not reply.error:
            self.done.append((call.name, arguments, reply.text))
        self.owes_notice = call.name == TRANSFER

    def has_done(self, names, **arguments):
        return any(name in names and arguments.items() <= given.items() for name, given, _ in self.done)


class Retail(Judge):
    def rules(self, name, a):
        if "user_id" not in a and "order_id" not in a:
            return
        customer = next((reply for tool, _, reply in self.done if tool.startswith("find_user_id")), None)
        order = self.db.get("orders", a.get("order_id"))
        owner = order["user_id"] if order else a.get("user_id")
        yield "authenticate first", customer is None
        yield "one customer", None not in (customer, owner) and owner != customer
        if is_write(name) and "order_id" in a:
            yield (
                "look the order up first",
                not any(given.get("order_id") == a["order_id"] for _, given, _ in self.done),
            )
            if order:
                yield from self.order_rules(name, a, order, self.db.get("users", owner)["payment_methods"])

    def order_rules(self, name, a, order, methods):
        needed = "delivered" if "delivered" in name else "pending"
        yield "no change after an item change", order["status"] == "pending (item modified)"
        yield f"only a {needed} order", not order["status"].startswith(needed)
        yield "an allowed reason", a.get("reason") not in (None, "no longer needed", "ordered by mistake")
        if "payment_method_id" not in a:
            return
        method, first = methods.get(a["payment_method_id"]), order["payment_history"][0]
        yield "a method from the profile", method is None
        balance, is_original = (method or {}).get("balance"), a["payment_method_id"] == first["payment_method_id"]
        if name == "modify_pending_order_payment":
            present = [row for row in order["payment_history"] if row["transaction_type"] == "payment"][-1]
            yield "a different payment method", a["payment_method_id"] == present["payment_method_id"]
            yield "a gift card covers the amount", balance is not None and balance < first["amount"]
            return
        bought = {item["item_id"]: item for item in order["items"]}
        extra = Counter(a["item_ids"]) - Counter(item["item_id"] for item in order["items"])
        yield "items of the order", bool(extra) or not a["item_ids"]
        if name == "return_delivered_order_items":
            yield "refund to the original method or a gift card", balance is None and not is_original
        elif not extra:
            yield "one new item for each old", len(a["item_ids"]) != len(a["new_item_ids"])
            due = 0
            for old, new in zip(a["item_ids"], a["new_item_ids"], strict=False):
                variant = self.db.get("products", bought[old]["product_id"])["variants"].get(new)
                yield "an available variant of the same product", not (variant and variant["available"])
                yield "a different item", old == new
                due += variant["price"] - bought[old]["price"] if variant else 0
            yield "a gift card covers the amount", balance is not None and balance < round(due, 2)


class Airline(Judge):
    def rules(self, name, a):
        if not is_write(name):
            return
        booked = self.db.get("reservations", a.get("reservation_id"))
        owner = booked["user_id"] if booked else a.get("user_id")
        served = {self.owner(given) for tool, given, _ in self.done if is_write(tool)}
        yield "the customer gave the user id", owner is None or owner not in self.heard
        yield "one customer", bool(served - {owner})
        if "reservation_id" in a:
            seen = any(f'"reservation_id": "{a["reservation_id"]}"' in reply for _, _, reply in self.done)
            yield "look the reservation up first", not seen
            yield "not a cancelled reservation", bool(booked) and booked["status"] == "cancelled"
        if user := self.db.get("users", owner):
            yield from getattr(self, name)(a, user, booked)

    def owner(self, arguments):
        return arguments.get("user_id") or self.db.get("reservations", arguments["reservation_id"])["user_id"]

    def day(self, leg):
        flight = self.db.get("flights", leg["flight_number"])
        return flight["dates"].get(leg["date"], {}) if flight else {}

    def has_leg(self, booked, *statuses):
        return any(self.day(leg).get("status") in statuses for leg in booked["flights"])

    def seats(self, legs, cabin, count):
        yield (
            "available flights with seats",
            any(self.day(leg).get("available_seats", {}).get(cabin, 0) < count for leg in legs),
        )

    def bags(self, a, user, cabin, count):
        extra = max(0, a["total_baggages"] - FREE_BAGS[user["membership"]].get(cabin, 0) * count)
        yield "the free bag allowance", a["nonfree_baggages"] != extra

    def payment(self, a, user):
        source = user["payment_methods"].get(a["payment_id"], {}).get("source")
        yield "a change is paid by a gift or credit card from the profile", source not in ("gift_card", "credit_card")

    def book_reservation(self, a, user, _):
        count = len(a["passengers"])
        methods = [
            user["payment_methods"].get(id) for id in {payment["payment_id"] for payment in a["payment_methods"]}
        ]
        kinds = Counter(method["source"] for method in methods if method)
        yield "at most five passengers", count > 5
        yield "methods from the profile", None in methods
        yield "the limits on methods", kinds["certificate"] > 1 or kinds["credit_card"] > 1 or kinds["gift_card"] > 3
        yield from self.seats(a["flights"], a["cabin"], count)
        yield from self.bags(a, user, a["cabin"], count)

    def update_reservation_flights(self, a, user, booked):
        old, new = ([(leg["flight_number"], leg["date"]) for leg in r["flights"]] for r in (booked, a))
        same_cabin, moved = a["cabin"] == booked["cabin"], sorted(old) != sorted(new)
        yield "basic economy flights stay", moved and booked["cabin"] == a["cabin"] == "basic_economy"
        yield "no cabin change once flown", not same_cabin and self.has_leg(booked, "landed", "flying")
        yield "the same origin, destination and trip type", moved and not self.keeps_route(booked, a["flights"])
        fresh = [leg for leg, key in zip(a["flights"], new, strict=True) if not (same_cabin and key in old)]
        yield from self.seats(fresh, a["cabin"], len(booked["passengers"]))
        yield from self.payment(a, user)

    def keeps_route(self, booked, legs):
        flights = [self.db.get("flights", leg["flight_number"]) for leg in legs]
        if not flights or None in flights:
            return False
        end = booked["origin" if booked["flight_type"] == "round_trip" else "destination"]
        visits = any(flight["destination"] == booked["destination"] for flight in flights)
        return visits and (flights[0]["origin"], flights[-1]["destination"]) == (booked["origin"], end)

    def update_reservation_baggages(self, a, user, booked):
        yield "bags are not removed", a["total_baggages"] < booked["total_baggages"]
        yield from self.bags(a, user, booked["cabin"], len(booked["passengers"]))
        yield from self.payment(a, user)

    def update_reservation_passengers(self, a, user, booked):
        yield "the number of passengers stays", len(a["passengers"]) != len(booked["passengers"])

    def cancel_reservation(self, a, user, booked):
        recent = NOW - datetime.fromisoformat(booked["created_at"]) <= timedelta(hours=24)
        covered = booked["cabin"] == "business" or booked["insurance"] == "yes"
        yield "no cancellation once flown", self.has_leg(booked, "landed", "flying")
        yield "a ground for cancelling", not (recent or covered or self.has_leg(booked, "cancelled"))

    def send_certificate(self, a, user, _):
        owed = [self.compensation(user, self.db.get("reservations", id)) for id in user["reservations"]]
        yield "compensation that is owed, on facts that were checked", not any(a["amount"] in sums for sums in owed)

    def compensation(self, user, booked):
        if user["membership"] == "regular" and booked["insurance"] == "no" and booked["cabin"] != "business":
            return []
        id, count = booked["reservation_id"], len(booked["passengers"])
        # A change replaces the legs, so those of every version that was seen count.
        versions = [json.loads(reply) for _, _, reply in self.done if reply.startswith(f'{{"reservation_id": "{id}"')]
        legs = [{"flight_number": leg["flight_number"], "date": leg["date"]} for v in versions for leg in v["flights"]]
        checked = {self.day(leg).get("status") for leg in legs if self.has_done(["get_flight_status"], **leg)}
        changed = self.has_done(["update_reservation_flights", "cancel_reservation"], reservation_id=id)
        return [100 * count] * ("cancelled" in checked) + [50 * count] * ("delayed" in checked and changed)


def _leaves(value):
    if isinstance(value, dict | list):
        return [leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(part)]
    return [value]


def _plain(value):
    return re.sub(r"[\W_]", "", str(value).lower())
