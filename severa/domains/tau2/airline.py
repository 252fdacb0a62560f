"""The tools of the airline domain. Like τ²'s, they enforce little of the policy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from severa.domains.tau2.tools import JsonRecord, Tools, require

NOW = "2024-05-15T15:00:00"
_BAG_PRICE = 50
_INSURANCE_PRICE = 30
# τ² hands out these ids in order, so that the final database can be compared with the reference.
_NEW_RESERVATIONS = ("HATHAT", "HATHAU", "HATHAV")
_NEW_CERTIFICATES = ("certificate_3221322", "certificate_3221323", "certificate_3221324")
_PREPAID = ("gift_card", "certificate")
_AIRPORTS = {
    "SFO": "San Francisco", "JFK": "New York", "LAX": "Los Angeles", "ORD": "Chicago", "DFW": "Dallas",
    "DEN": "Denver", "SEA": "Seattle", "ATL": "Atlanta", "MIA": "Miami", "BOS": "Boston", "PHX": "Phoenix",
    "IAH": "Houston", "LAS": "Las Vegas", "MCO": "Orlando", "EWR": "Newark", "CLT": "Charlotte",
    "MSP": "Minneapolis", "DTW": "Detroit", "PHL": "Philadelphia", "LGA": "LaGuardia",
}  # fmt: skip


# These check and convert arguments. Their names show in the replies to bad ones.
class FlightInfo(BaseModel):
    """One leg of a journey, as an argument."""

    flight_number: str
    date: str


class Passenger(BaseModel):
    """One traveller, as an argument."""

    first_name: str
    last_name: str
    dob: str


class Payment(BaseModel):
    """One payment or, if negative, a refund."""

    payment_id: str
    amount: int


class Reservation(BaseModel):
    """A new booking, with its fields in the order in which τ² stores them."""

    reservation_id: str
    user_id: str
    origin: str
    destination: str
    flight_type: Literal["round_trip", "one_way"]
    cabin: Literal["business", "economy", "basic_economy"]
    flights: list[JsonRecord] = []
    passengers: list[Passenger]
    payment_history: list[Payment]
    created_at: str = NOW
    total_baggages: int
    nonfree_baggages: int
    insurance: Literal["yes", "no"]
    status: None = None


class AirlineTools(Tools):
    """The airline's tools, over its flights, users and reservations."""

    TABLES = ("flights", "users", "reservations")
    UNSET: ClassVar = {"reservations": ("status",)}

    def get_user_details(self, user_id: str) -> JsonRecord:
        return self._find("users", user_id, f"User {user_id} not found")

    def get_reservation_details(self, reservation_id: str) -> JsonRecord:
        found = self._find("reservations", reservation_id, f"Reservation {reservation_id} not found")
        # τ² shows each leg with its flight number first.
        return {**found, "flights": [{"flight_number": leg["flight_number"], **leg} for leg in found["flights"]]}

    def get_flight_status(self, flight_number: str, date: str) -> str:
        return str(self._flight(flight_number, date)["dates"][date]["status"])

    def list_all_airports(self) -> list[JsonRecord]:
        return [{"iata": code, "city": city} for code, city in _AIRPORTS.items()]

    def search_direct_flight(self, origin: str, destination: str, date: str) -> list[JsonRecord]:
        return [{**offer, "date": None} for offer in self._offers(origin, destination, date)]

    def search_onestop_flight(self, origin: str, destination: str, date: str) -> list[list[JsonRecord]]:
        found = []
        for first in self._offers(origin, None, date):
            landing = first["scheduled_arrival_time_est"]
            # A time that ends in "+1" is on the next day. All of the flights are in May 2024.
            day = f"2024-05-{int(date[-2:]) + 1}" if "+1" in landing else date
            onward = self._offers(first["destination"], destination, day)
            found += [[first, second] for second in onward if second["scheduled_departure_time_est"] >= landing]
        return found

    def book_reservation(
        self,
        user_id: str,
        origin: str,
        destination: str,
        flight_type: Any,
        cabin: Any,
        flights: list[JsonRecord],
        passengers: list[JsonRecord],
        payment_methods: list[JsonRecord],
        total_baggages: int,
        nonfree_baggages: int,
        insurance: Any,
    ) -> JsonRecord:
        wanted = [FlightInfo(**leg) for leg in flights]
        people = [Passenger(**person) for person in passengers]
        payments = [Payment(**payment) for payment in payment_methods]
        user = self.get_user_details(user_id)
        free = [id for id in _NEW_RESERVATIONS if not self.db.get("reservations", id)]
        require(free, "Too many reservations")
        booking = Reservation(
            reservation_id=free[0],
            user_id=user_id,
            origin=origin,
            destination=destination,
            flight_type=flight_type,
            cabin=cabin,
            passengers=people,
            payment_history=payments,
            total_baggages=total_baggages,
            nonfree_baggages=nonfree_baggages,
            insurance=insurance,
        )
        booking.flights = [self._new_leg(leg, cabin, len(people)) for leg in wanted]
        fare = _fare(booking.flights)
        if insurance == "yes":
            fare += _INSURANCE_PRICE
        _require_payable(user, payments, fare * len(people) + _BAG_PRICE * nonfree_baggages)
        user = self.db.edit("users", user_id)
        for payment in payments:
            method = user["payment_methods"][payment.payment_id]
            if method["source"] == "gift_card":
                method["amount"] -= payment.amount
            elif method["source"] == "certificate":
                del user["payment_methods"][payment.payment_id]
        # Only a booking takes seats. No change or cancellation takes or frees any.
        for leg in wanted:
            self.db.edit("flights", leg.flight_number)["dates"][leg.date]["available_seats"][cabin] -= len(people)
        user["reservations"].append(booking.reservation_id)
        self.db.add("reservations", booking.reservation_id, booking.model_dump())
        return self.get_reservation_details(booking.reservation_id)

    def cancel_reservation(self, reservation_id: str) -> JsonRecord:
        paid = self.get_reservation_details(reservation_id)["payment_history"]
        refunds = [{**payment, "amount": -payment["amount"]} for payment in paid]
        return self._update(reservation_id, payment_history=paid + refunds, status="cancelled")

    def update_reservation_flights(
        self, reservation_id: str, cabin: str, flights: list[JsonRecord], payment_id: str
    ) -> JsonRecord:
        wanted = [FlightInfo(**leg) for leg in flights]
        old = self.get_reservation_details(reservation_id)
        seats = len(old["passengers"])
        # A leg that stays keeps its old price, unless the cabin changes. Of two that are alike, the first counts.
        kept: dict[tuple[str, str], JsonRecord] = {}
        if cabin == old["cabin"]:
            for leg in old["flights"]:
                kept.setdefault((leg["flight_number"], leg["date"]), leg)
        legs = [kept.get((leg.flight_number, leg.date)) or self._new_leg(leg, cabin, seats) for leg in wanted]
        self._charge(old, payment_id, (_fare(legs) - _fare(old["flights"])) * seats)
        return self._update(reservation_id, flights=legs, cabin=cabin)

    def update_reservation_baggages(
        self, reservation_id: str, total_baggages: int, nonfree_baggages: int, payment_id: str
    ) -> JsonRecord:
        old = self.get_reservation_details(reservation_id)
        added_bags = max(0, nonfree_baggages - old["nonfree_baggages"])  # removing a bag refunds nothing
        self._charge(old, payment_id, _BAG_PRICE * added_bags)
        return self._update(reservation_id, total_baggages=total_baggages, nonfree_baggages=nonfree_baggages)

    def update_reservation_passengers(self, reservation_id: str, passengers: list[JsonRecord]) -> JsonRecord:
        people = [Passenger(**person).model_dump() for person in passengers]
        old = self.get_reservation_details(reservation_id)
        require(len(people) == len(old["passengers"]), "Number of passengers does not match")
        return self._update(reservation_id, passengers=people)

    def send_certificate(self, user_id: str, amount: int) -> str:
        free = [id for id in _NEW_CERTIFICATES if id not in self.get_user_details(user_id)["payment_methods"]]
        require(free, "Too many certificates")
        certificate = {"source": "certificate", "id": free[0], "amount": float(amount)}
        self.db.edit("users", user_id)["payment_methods"][free[0]] = certificate
        return f"Certificate {free[0]} added to user {user_id} with amount {amount}."

    def _update(self, reservation_id: str, **fields: object) -> JsonRecord:
        self.db.edit("reservations", reservation_id).update(fields)
        return self.get_reservation_details(reservation_id)

    def _flight(self, number: str, date: str) -> JsonRecord:
        flight = self._find("flights", number, f"Flight {number} not found")
        require(date in flight["dates"], f"Flight {number} not found on date {date}")
        return flight

    def _offers(self, origin: str | None, destination: str | None, date: str) -> Iterator[JsonRecord]:
        """Yield the flights that can be booked on a date. None stands for any airport."""
        for flight in self.db.rows("flights"):
            on_route = origin in (None, flight["origin"]) and destination in (None, flight["destination"])
            day = flight["dates"].get(date) if on_route else None
            if day and day["status"] == "available":
                times = {key: flight[key] for key in ("scheduled_departure_time_est", "scheduled_arrival_time_est")}
                seats = {key: day[key] for key in ("available_seats", "prices")}
                yield {**_route(flight), "status": "available", **times, "date": date, **seats}

    def _new_leg(self, leg: FlightInfo, cabin: str, seats: int) -> JsonRecord:
        """Return a leg as a reservation stores it, at today's price. Fails unless the seats can be had."""
        flight = self._flight(leg.flight_number, leg.date)
        day = flight["dates"][leg.date]
        require(day["status"] == "available", f"Flight {leg.flight_number} not available on date {leg.date}")
        require(day["available_seats"][cabin] >= seats, f"Not enough seats on flight {leg.flight_number}")
        return {**_route(flight), "date": leg.date, "price": day["prices"][cabin]}

    def _charge(self, reservation: JsonRecord, payment_id: str, amount: int) -> None:
        """Charge an amount to one of the user's payment methods. A negative amount is a refund."""
        method = self.get_user_details(reservation["user_id"])["payment_methods"].get(payment_id)
        require(method, "Payment method not found")
        require(method["source"] != "certificate", "Certificate cannot be used to update reservation")
        if method["source"] == "gift_card":
            require(method["amount"] >= amount, "Gift card balance is not enough")
            self.db.edit("users", reservation["user_id"])["payment_methods"][payment_id]["amount"] -= amount
        if amount:
            payment = Payment(payment_id=payment_id, amount=amount).model_dump()
            self._update(reservation["reservation_id"], payment_history=[*reservation["payment_history"], payment])


def _route(flight: JsonRecord) -> JsonRecord:
    return {key: flight[key] for key in ("flight_number", "origin", "destination")}


def _fare(legs: Sequence[JsonRecord]) -> int:
    return sum(leg["price"] for leg in legs)


def _require_payable(user: JsonRecord, payments: Sequence[Payment], price: int) -> None:
    """Fail unless each payment's method can cover it, and together they come to exactly the price."""
    for payment in payments:
        method = user["payment_methods"].get(payment.payment_id)
        require(method, f"Payment method {payment.payment_id} not found")
        enough = method["source"] not in _PREPAID or method["amount"] >= payment.amount
        require(enough, f"Not enough balance in payment method {payment.payment_id}")
    paid = sum(payment.amount for payment in payments)
    require(paid == price, f"Payment amount does not add up, total price is {price}, but paid {paid}")
