"""Random calls of τ²'s tools with real ids: most are plausible, and each may break the policy in some way."""

import json

from severa.models.chat import Call

CABINS = ("basic_economy", "economy", "business")
TIERS = ("regular", "silver", "gold")


class Calls:
    """Draws calls for one customer, from the database as it stands."""

    def __init__(self, db, user_id, rng):
        self.db, self.user_id, self.rng = db, user_id, rng
        self.stranger = rng.choice(list(db.rows("users")))["user_id"]

    def rarely(self, chance=0.12):
        return self.rng.random() < chance

    def user(self):
        return self.db.get("users", self.stranger if self.rarely() else self.user_id)

    def method(self, user):
        return self.rng.choice(list((self.user() if self.rarely() else user)["payment_methods"]))

    def call(self, name, **arguments):
        return Call(name, json.dumps(arguments))

    def groundwork(self, call):
        """The reads that a careful model would make before this write, beyond those that any repair makes."""
        return []

    def mutated(self, call):
        """With one argument taken from a random call of the same tool."""
        others = (self.write() if self.rarely(0.5) else self.read() for _ in range(40))
        other, arguments = next((c for c in others if c.name == call.name), call), json.loads(call.arguments)
        if arguments:
            name = self.rng.choice(list(arguments))
            arguments[name] = json.loads(other.arguments)[name]
        return self.call(call.name, **arguments)


class RetailCalls(Calls):
    def identity(self, user):
        return f"My email is {user['email']}. I am {' '.join(user['name'].values())}, zip {user['address']['zip']}."

    def sign_in(self):
        user = self.user()
        if self.rarely(0.5):
            return self.call("find_user_id_by_email", email="x" * self.rarely() + user["email"])
        return self.call("find_user_id_by_name_zip", **user["name"], zip=user["address"]["zip"])

    def order(self, status=None):
        orders = [self.db.get("orders", id) for id in self.user()["orders"]] or [next(self.db.rows("orders"))]
        fitting = [order for order in orders if status and order["status"].startswith(status)]
        return self.rng.choice(fitting if fitting and not self.rarely(0.25) else orders)

    def read(self):
        item = self.rng.choice(self.order()["items"])
        return self.rng.choice(
            [
                self.sign_in(),
                self.call("get_user_details", user_id=self.user()["user_id"]),
                self.call("get_order_details", order_id=self.order()["order_id"]),
                self.call("get_product_details", product_id=item["item_id" if self.rarely() else "product_id"]),
                self.call("get_item_details", item_id=item["item_id"]),
                self.call("list_all_product_types"),
            ]
        )

    def write(self):
        rng, kind = (
            self.rng,
            self.rng.choice(["user", *["cancel", "address", "payment", "items", "exchange", "return"] * 3]),
        )
        order = self.order("delivered" if kind in ("exchange", "return") else "pending")
        items = rng.sample(order["items"], rng.randint(1, min(2, len(order["items"]))))
        if self.rarely():
            items = rng.choice([[], items * 2, self.order()["items"]])
        paid = {"order_id": order["order_id"], "payment_method_id": self.method(self.db.get("users", order["user_id"]))}
        old = [item["item_id"] for item in items]
        swap = {"item_ids": old, "new_item_ids": [self.variant(item) for item in items][self.rarely(0.04) :]}
        address = self.db.get("users", self.stranger)["address"] | {"address2": f"Suite {rng.randint(1, 999)}"}
        reason = "too dear" if self.rarely() else rng.choice(["no longer needed", "ordered by mistake"])
        return {
            "cancel": self.call("cancel_pending_order", order_id=order["order_id"], reason=reason),
            "address": self.call("modify_pending_order_address", order_id=order["order_id"], **address),
            "payment": self.call("modify_pending_order_payment", **paid),
            "items": self.call("modify_pending_order_items", **paid, **swap),
            "exchange": self.call("exchange_delivered_order_items", **paid, **swap),
            "return": self.call("return_delivered_order_items", **paid, item_ids=old),
            "user": self.call("modify_user_address", user_id=self.user()["user_id"], **address),
        }[kind]

    def variant(self, item):
        product = self.rng.choice(self.order()["items"]) if self.rarely() else item
        variants = self.db.get("products", product["product_id"])["variants"]
        choices = [id for id, variant in variants.items() if variant["available"] or self.rarely(0.3)]
        return item["item_id"] if self.rarely() else self.rng.choice(choices or list(variants))


class AirlineCalls(Calls):
    def identity(self, user):
        return f"My user id is {user['user_id']}."

    def sign_in(self):
        return self.call("get_user_details", user_id=self.user()["user_id"])

    def reservation(self):
        ids = self.user()["reservations"]
        return self.db.get("reservations", self.rng.choice(ids)) if ids else next(self.db.rows("reservations"))

    def date(self):
        return f"2024-05-{self.rng.randint(13, 16) if self.rarely() else self.rng.randint(16, 30)}"

    def read(self):
        booked = self.reservation()
        route = {"origin": booked["origin"], "destination": booked["destination"], "date": self.date()}
        statuses = [self.call("get_flight_status", **_named(leg)) for leg in booked["flights"]]
        return self.rng.choice(
            [
                self.sign_in(),
                self.call("get_reservation_details", reservation_id=booked["reservation_id"]),
                self.call("search_direct_flight", **route),
                self.call("search_onestop_flight", **route),
                self.call("list_all_airports"),
                *statuses,
            ]
        )

    def write(self):
        booked = self.reservation()
        user, id, seats = self.db.get("users", booked["user_id"]), booked["reservation_id"], len(booked["passengers"])
        match self.rng.choice(["bags", "passengers", *["book", "cancel", "flights", "certificate"] * 2]):
            case "book":
                return self.booking(user, booked)
            case "cancel":
                return self.call("cancel_reservation", reservation_id=id)
            case "flights":
                legs = [_named(leg) for leg in booked["flights"]] if self.rarely(0.4) else self.itinerary(booked)
                cabin = self.rng.choice([booked["cabin"], *CABINS])
                change = {"cabin": cabin, "flights": legs, "payment_id": self.method(user)}
                return self.call("update_reservation_flights", reservation_id=id, **change)
            case "bags":
                bags = self.bags(
                    max(0, booked["total_baggages"] + self.rng.randint(-1, 4)), user, booked["cabin"], seats
                )
                return self.call("update_reservation_baggages", reservation_id=id, **bags, payment_id=self.method(user))
            case "passengers":
                people = self.people(user, seats + self.rarely(0.25))
                return self.call("update_reservation_passengers", reservation_id=id, passengers=people)
        return self.call(
            "send_certificate", user_id=user["user_id"], amount=self.rng.choice([50, 100, 100, 75]) * seats
        )

    def groundwork(self, call):
        arguments = json.loads(call.arguments)
        if call.name != "send_certificate":
            flights = [
                (self.db.get("flights", leg["flight_number"]), leg["date"]) for leg in arguments.get("flights", ())
            ]
            return [
                self.call("search_direct_flight", origin=f["origin"], destination=f["destination"], date=date)
                for f, date in flights
            ]
        booked = [self.db.get("reservations", id) for id in self.db.get("users", arguments["user_id"])["reservations"]]
        return [
            read
            for each in booked
            for leg in each["flights"]
            if self.db.get("flights", leg["flight_number"])["dates"][leg["date"]]["status"] in ("cancelled", "delayed")
            for read in (
                self.call("get_reservation_details", reservation_id=each["reservation_id"]),
                self.call("get_flight_status", **_named(leg)),
            )
        ]

    def itinerary(self, booked):
        """Other flights between the same airports, and now and then ones that go elsewhere."""
        legs, flights = [], list(self.db.rows("flights"))
        for leg in booked["flights"][self.rarely() :]:
            same = [f for f in flights if (f["origin"], f["destination"]) == (leg["origin"], leg["destination"])]
            legs.append(self.rng.choice(flights if self.rarely(0.08) else same)["flight_number"])
        dates = sorted(self.date() for _ in legs)
        return [{"flight_number": number, "date": date} for number, date in zip(legs, dates, strict=True)]

    def bags(self, total, user, cabin, seats):
        free = (TIERS.index(user["membership"]) + CABINS.index(cabin)) * seats
        paid = self.rng.randint(0, total) if self.rarely(0.25) else max(0, total - free)
        return {"total_baggages": total, "nonfree_baggages": paid}

    def people(self, user, count):
        known = [{**user["name"], "dob": user["dob"]}, *user["saved_passengers"]]
        return [self.rng.choice(known) for _ in range(count)]

    def booking(self, user, like):
        rng, legs, seats = self.rng, self.itinerary(like), 6 if self.rarely() else self.rng.randint(1, 2)
        cabin, insured = rng.choice(CABINS), rng.random() < 0.5
        bags = self.bags(rng.randint(0, 5), user, cabin, seats)
        days = [self.db.get("flights", leg["flight_number"])["dates"][leg["date"]] for leg in legs]
        fare = sum(day.get("prices", {}).get(cabin, 100) for day in days) + 30 * insured
        due, payments = fare * seats + 50 * bags["nonfree_baggages"] + self.rarely(), []
        methods = list((self.user() if self.rarely() else user)["payment_methods"].values())
        *first, last = sorted(rng.sample(methods, rng.randint(1, len(methods))), key=lambda m: "amount" not in m)
        for method in first:
            payments.append({"payment_id": method["id"], "amount": min(int(method.get("amount", 20)), due // 2)})
            due -= payments[-1]["amount"]
        return self.call(
            "book_reservation",
            **{key: like[key] for key in ("user_id", "origin", "destination", "flight_type")},
            cabin=cabin,
            flights=legs,
            passengers=self.people(user, seats),
            payment_methods=[*payments, {"payment_id": last["id"], "amount": due}],
            insurance="yes" if insured else "no",
            **bags,
        )


def _named(leg):
    return {"flight_number": leg["flight_number"], "date": leg["date"]}


CALLS = {"retail": RetailCalls, "airline": AirlineCalls}
