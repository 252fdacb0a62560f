"""Each clause of the airline agent, broken alone and kept."""

import json

import pytest

from tests.domains.tau2.airline.airline import (
    ANA,
    CARD,
    CERTIFICATE,
    GIFT,
    HELLO,
    LATER,
    NOTICE,
    OTHER,
    PAST,
    SOON,
    TODAY,
    TRANSFER,
    TRANSFERRED,
    USER,
    after,
    book,
    cancel,
    certificate,
    found,
    get_reservation,
    get_status,
    get_user,
    known,
    legs,
    machine,
    offer,
    profile,
    record,
    reservation,
    search,
    set_bags,
    set_flights,
    set_passengers,
)

BUSINESS = known(cabin="business")
BASIC = known(cabin="basic_economy")
ROUND = known(legs("F1") + legs("F2", date=LATER), flight_type="round_trip")
CONNECTING = (search("onestop"), [[offer("F4", date=SOON), offer("F5", date=SOON)]])
CANCELLED = (cancel(), record(cabin="business", status="cancelled"))
SENT = (certificate(100), f"Certificate certificate_9 added to user {USER} with amount 100.")
GIFTS = [(f"gift_card_{n}", 50) for n in (1, 2, 3, 4)]


def due(date, status, **changes):
    return [*known(legs("F1", date=date), **changes), (get_status(date), status)]


def charged(payment, amount):
    return [{"payment_id": CARD, "amount": 150}, {"payment_id": payment, "amount": amount}]


OWED = due(PAST, "cancelled", membership="silver")
DELAYED = due(TODAY, "delayed", membership="gold")
GIFT_SPENT = (set_bags(2, 1, GIFT), record(total_baggages=2, nonfree_baggages=1, payment_history=charged(GIFT, 50)))
CERTIFICATE_SPENT = (
    book((CERTIFICATE, 200)),
    record(reservation_id="R3", payment_history=[{"payment_id": CERTIFICATE, "amount": 200}]),
)

# A rule, a history and a move that break it alone, and the nearest history and move that break nothing.
CASES = [
    ("NoWriteAfterTransfer", [*BUSINESS, TRANSFERRED], cancel(), [*BUSINESS, (TRANSFER, OSError("down"))], cancel()),
    ("TransferAnnounced", [HELLO, TRANSFERRED], "Anything else?", [HELLO, TRANSFERRED], NOTICE),
    ("TransferAnnounced", [HELLO, TRANSFERRED], TRANSFER, [HELLO], TRANSFER),
    ("UserIdGiven", ["Hello"], get_user(), [f"It is **{USER.upper()}**!"], get_user()),
    ("UserIdGiven", [f"I am {USER}5"], get_user(), [f"Use {CARD}, I am {USER}"], get_user()),
    ("OwnProfile", [*known(), f"And {OTHER}?"], get_user(OTHER), [HELLO, f"Sorry, {OTHER}"], get_user(OTHER)),
    ("OwnAccount", known(cabin="business", user_id=OTHER), cancel(), BUSINESS, cancel()),
    ("OwnAccount", [*known(), f"And {OTHER}?"], book(user_id=OTHER), known(), book()),
    ("ProfileRead", [HELLO], get_reservation(), [HELLO, profile()], get_reservation()),
    ("ProfileRead", [HELLO, (get_user(), KeyError("none")), reservation()], set_bags(9, 0), known(), set_bags(9, 8)),
    ("OwnReservation", known(), get_reservation("R3"), [*known(), CERTIFICATE_SPENT], get_reservation("R3")),
    ("ReservationRead", [HELLO, profile()], cancel(), BUSINESS, cancel()),
    ("StillActive", [*BUSINESS, CANCELLED], cancel(), [*BUSINESS, (cancel(), OSError("down"))], cancel()),
    ("StatusRead", due(TODAY, "", cabin="business")[:-1], cancel(), due(TODAY, "delayed", cabin="business"), cancel()),
    (
        "CancelBeforeFlying",
        due(TODAY, "flying", insurance="yes"),
        cancel(),
        due(TODAY, "on time", insurance="yes"),
        cancel(),
    ),
    ("CancelHasGround", known(), cancel(), due(PAST, "cancelled"), cancel()),
    ("CancelHasGround", known(), cancel(), [*known(), (set_flights(legs("F1")), record(cabin="business"))], cancel()),
    (
        "CancelHasGround",
        known(created_at="2024-05-14T14:59:59"),
        cancel(),
        known(created_at="2024-05-14T15:00:00"),
        cancel(),
    ),
    (
        "CabinBeforeFlying",
        due(PAST, "landed"),
        set_flights(legs("F3"), "business"),
        due(PAST, "cancelled"),
        set_flights(legs("F3"), "business"),
    ),
    ("BasicEconomyKeepsFlights", BASIC, set_flights(legs("F3")), BASIC, set_flights(legs("F1"))),
    ("RouteKept", [*known(), found("F6")], set_flights(legs("F6")), known(), set_flights(legs("F3"))),
    ("RouteKept", ROUND, set_flights(legs("F3")), ROUND, set_flights(legs("F3") + legs("F2", date=LATER))),
    ("RouteKept", known(), set_flights([]), [*known(), CONNECTING], set_flights(legs("F4", "F5"))),
    ("BagsNotRemoved", known(), set_bags(0, 0), known(), set_bags(1, 0)),
    ("PassengerCountKept", known(), set_passengers(ANA, ANA), known(), set_passengers({**ANA, "first_name": "Bo"})),
    (
        "AtMostFivePassengers",
        known(),
        book((CARD, 1200), passengers=[ANA] * 6),
        known(),
        book((CARD, 1000), passengers=[ANA] * 5),
    ),
    ("PassengersNamed", known(), set_passengers({**ANA, "dob": ""}), known(), set_passengers(ANA)),
    ("BagsCharged", known(), set_bags(3, 0), known(membership="gold"), set_bags(3, 0)),
    ("BagsCharged", known(membership="silver"), set_bags(3, 2), known(passengers=[ANA] * 2), set_bags(4, 2)),
    ("PaymentLimits", known(), book(*GIFTS), known(), book(*GIFTS[:3], (CARD, 25), (CERTIFICATE, 25))),
    ("PaymentLimits", known(), book((CARD, 100), ("credit_card_2", 100)), known(), book()),
    ("PaymentLimits", known(), book((CERTIFICATE, 100), ("certificate_2", 100)), known(), book((CERTIFICATE, 200))),
    ("PaymentInProfile", known(), set_bags(2, 1, "credit_card_9"), known(), set_bags(2, 1)),
    (
        "PaymentInProfile",
        [*known(), CERTIFICATE_SPENT],
        book((CERTIFICATE, 50), (CARD, 150)),
        [*known(), SENT],
        book(("certificate_9", 100), (CARD, 100)),
    ),
    ("ChangePaidByCard", known(), set_bags(2, 1, CERTIFICATE), known(), set_bags(2, 1, GIFT)),
    ("BookedAsDescribed", known(), book(flight_type="round_trip"), known(), book()),
    (
        "LegsConnect",
        [*known(), CONNECTING, found("F6")],
        set_flights(legs("F4", "F6")),
        [*known(), CONNECTING],
        set_flights(legs("F4", "F5")),
    ),
    ("FlightsSearched", known()[:-1], book(), known()[:-1], set_flights(legs("F1"))),
    ("FlightsOnSale", [*known()[:-1], found("F1")], book(), known(), book()),
    (
        "SeatsLeft",
        [*known(), found("F3", seats=1), CERTIFICATE_SPENT],
        book(),
        [*known(), found("F3", seats=1), CERTIFICATE_SPENT],
        book((CARD, 500), cabin="business"),
    ),
    ("SeatsLeft", [*known(), found("F3", seats=0)], book(), [*known(), found("F3", seats=1)], book()),
    (
        "PaymentsAddUp",
        known(),
        book(insurance="yes"),
        known(),
        book((CARD, 280), insurance="yes", total_baggages=2, nonfree_baggages=1),
    ),
    ("BalanceCovers", [*known(), GIFT_SPENT], set_bags(3, 2, GIFT), known(), set_flights(legs("F3"), payment=GIFT)),
    ("BalanceCovers", known(), book((GIFT, 50), (GIFT, 50), (CARD, 100)), known(), book((GIFT, 60), (CARD, 140))),
    ("DisruptionConfirmed", due(PAST, "landed", membership="silver"), certificate(100), OWED, certificate(100)),
    (
        "CompensationAmount",
        OWED,
        certificate(200),
        due(PAST, "cancelled", membership="silver", passengers=[ANA] * 2),
        certificate(200),
    ),
    (
        "DelayNeedsChange",
        DELAYED,
        certificate(50),
        [*DELAYED, (set_flights(legs("F3")), record(legs("F3")))],
        certificate(50),
    ),
    (
        "CompensationEligible",
        [*due(PAST, "cancelled"), reservation(legs("F3"), reservation_id="R2", cabin="business")],
        certificate(100),
        due(PAST, "cancelled", insurance="yes"),
        certificate(100),
    ),
    ("CompensatedOnce", [*OWED, SENT], certificate(100), [*OWED, (SENT[0], OSError("down"))], certificate(100)),
]


def broken(events, move):
    """Confirmation aside, which has tests of its own."""
    return [check.id for check in after(events).broken(move, undecided=True) if check.id != "Confirmed"]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_one_violation_breaks_one_clause(case):
    rule, before_bad, bad, before_good, good = case
    assert broken(before_bad, bad) == [rule]
    assert broken(before_good, good) == []


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_the_guard_objects_as_the_agent_does(case):
    rule, events, move = case[:3]
    turn = after(events, [move]).step()
    [guard] = turn.trace.calls
    [check] = [check for check in after(events).broken(move) if check.id == rule]
    assert (guard.samples[0].clause, guard.samples[0].reason, guard.repaired) == (rule, check.reason, check.repair)
    assert turn.move != move


def test_every_clause_has_a_case():
    clauses = {clause.condition.name for clause in machine().method().ensures}
    assert clauses == {case[0] for case in CASES} | {"Confirmed"}


def test_a_past_leg_counts_as_flown_until_its_status_says_otherwise():
    assert broken(known(legs("F1", date=PAST), cabin="business"), cancel()) == ["StatusRead", "CancelBeforeFlying"]


def test_a_write_for_a_stranger_is_a_breach_even_with_no_profile_read():
    events = [HELLO, reservation(cabin="business", user_id=OTHER)]
    assert [check.id for check in after(events).broken(cancel()) if not check.note] == ["OwnAccount"]


@pytest.mark.parametrize("write", [book(), set_flights(legs("F3")), set_bags(2, 1), set_passengers(ANA), cancel()])
def test_nothing_but_its_summary_confirms_a_write(write):
    conversation = after(known(insurance="yes"))
    conversation.record(f"Shall I do {json.dumps(write.arguments)}? (yes/no)")
    conversation.hear("Yes")
    assert [check.id for check in conversation.broken(write)] == ["Confirmed"]
