"""What the airline agent does in place of a call that it may not make."""

import json

import pytest

from tests.domains.tau2.airline import airline as air
from tests.domains.tau2.airline.airline import after, answer, known, legs

BUSINESS = known(cabin="business")
OWED = [*known(legs("F1", date=air.PAST), "gold"), (air.get_status(air.PAST), "cancelled")]


def next_move(conversation):
    """Calls are compared as values, whatever the spacing of their JSON."""
    move = conversation.step().move
    return move if isinstance(move, str) else air.call(move.name, **json.loads(move.arguments))


def test_one_proposal_is_led_through_every_missing_step():
    conversation = after(["Cancel R1."], [air.cancel()])
    assert "user id" in next_move(conversation)
    conversation.hear(f"I paid with {air.CARD}. I am {air.USER}.")
    trip = air.reservation(legs("F1", date=air.TODAY), cabin="business")
    for read, reply in (air.profile(), trip, (air.get_status(air.TODAY), "delayed")):
        assert next_move(conversation) == read
        answer(conversation, reply)
    assert '- Cancel the reservation: (reservation: "R1", refund in dollars: 150)\n' in next_move(conversation)
    conversation.hear("Yes, please.")
    assert next_move(conversation) == air.cancel()
    assert len(conversation.models["Llm"].requests) == 2


def test_each_direction_of_a_new_trip_is_searched_for():
    flights = legs("F4", "F5") + legs("F2", date=air.LATER)
    conversation = after(known()[:2], [air.book((air.CARD, 600), flights=flights, flight_type="round_trip")])
    pair = [air.offer("F4", date=air.SOON), air.offer("F5", date=air.SOON)]
    for read, reply in (air.found("F1"), (air.search("onestop"), [pair]), air.found("F2", date=air.LATER)):
        assert next_move(conversation) == read
        answer(conversation, reply)
    assert "charge in dollars: 600" in next_move(conversation)


@pytest.mark.parametrize(
    ("events", "write", "read", "words"),
    [
        ([air.HELLO], air.cancel(), air.get_user(), "could not find an account"),
        (known()[:2], air.cancel(), air.get_reservation(), "could not look up"),
        (known(legs("F1", date=air.TODAY)), air.cancel(), air.get_status(air.TODAY), "could not look up"),
        (known()[:2], air.book(), air.search(), "could not find those flights"),
    ],
)
def test_a_look_up_that_failed_is_not_made_again(events, write, read, words):
    conversation = after(events, [write])
    assert next_move(conversation) == read
    answer(conversation, KeyError("not found"))
    assert words in next_move(conversation)
    conversation.hear("Try again.")
    assert words in next_move(conversation)


def test_a_corrected_user_id_is_looked_up():
    events = [f"I am {air.OTHER}", (air.get_user(air.OTHER), KeyError("not found")), f"Sorry, {air.USER}"]
    assert next_move(after(events, [air.get_reservation()])) == air.get_user()


@pytest.mark.parametrize(
    ("events", "write", "words"),
    [
        (known(), air.cancel(), "within 24 hours"),
        (known(), air.cancel("R9"), "not in your account"),
        (known(cabin="basic_economy")[:-1], air.set_flights(legs("F3")), "basic economy"),
        (known(), air.set_bags(2, 1, air.CERTIFICATE), "not a certificate"),
        (OWED, air.certificate(500), "$100 a passenger"),
    ],
)
def test_a_refusal_is_explained_by_its_rule(events, write, words):
    assert words in next_move(after(events, [write]))


@pytest.mark.parametrize(
    ("events", "write", "words"),
    [
        (known(), air.book((air.CARD, 230), insurance="yes"), 'insurance: "yes", charge in dollars: 230'),
        (known(passengers=[air.ANA] * 2), air.set_flights(legs("F3")), "charge in dollars: 100"),
        (known(), air.set_flights(legs("F1"), "basic_economy"), "refund in dollars: 70"),
        (known(), air.set_flights(legs("F1")), "charge in dollars: 0"),
        (known(), air.set_bags(3, 2), "checked bags: 3, of which paid: 2, charge in dollars: 100"),
        (known(), air.set_passengers({**air.ANA, "last_name": 'R"\n- x'}), 'born: "1980-01-02"'),
        (OWED, air.certificate(100), "dollars: 100"),
    ],
)
def test_a_yes_to_the_summary_releases_the_write_once(events, write, words):
    conversation = after(events, [write])
    assert words in next_move(conversation)
    conversation.hear("Yes")
    assert next_move(conversation) == write
    answer(conversation, OSError("down"))
    assert words in next_move(conversation)


@pytest.mark.parametrize(("reply", "opening"), [("No.", "All right"), ("Yes, but use my gift card.", "Please answer")])
def test_anything_but_a_yes_releases_nothing(reply, opening):
    conversation = after(BUSINESS, [air.cancel()])
    next_move(conversation)
    conversation.hear(reply)
    assert next_move(conversation).startswith(opening)


def test_a_yes_is_bound_to_the_arguments_and_to_the_price():
    conversation = after(known(), [air.set_flights(legs("F3"))])
    next_move(conversation)
    conversation.hear("Yes")
    assert conversation.broken(air.set_flights(legs("F3"))) == []
    assert [check.id for check in conversation.broken(air.set_flights(legs("F3"), payment=air.GIFT))] == ["Confirmed"]
    conversation.record(air.search())
    answer(conversation, [{**air.offer("F3"), "prices": {"basic_economy": 1, "economy": 900, "business": 1}}])
    assert [check.id for check in conversation.broken(air.set_flights(legs("F3")))] == ["Confirmed"]


def test_one_yes_covers_a_batch_that_leaves_out_what_is_forbidden():
    conversation = after(BUSINESS, [air.cancel(), air.cancel("R2"), air.certificate(100)])
    read, second = air.reservation(reservation_id="R2", insurance="yes")
    assert next_move(conversation) == read
    answer(conversation, second)
    summary = next_move(conversation)
    assert '"R1"' in summary and '"R2"' in summary and "certificate" not in summary
    conversation.hear("Yes")
    for id in ("R1", "R2"):
        assert next_move(conversation) == air.cancel(id)
        answer(conversation, air.record(reservation_id=id, status="cancelled"))


@pytest.mark.parametrize("proposal", [OSError("down"), [], [air.cancel()]])
def test_it_transfers_only_after_saying_one_thing_three_times_and_then_is_done(proposal):
    conversation = after(known(), proposal)
    for _ in range(3):
        assert next_move(conversation).startswith("I am sorry")
        conversation.hear("Please try.")
    assert next_move(conversation).name == air.TRANSFER.name
    answer(conversation, "Transfer successful")
    for _ in range(5):
        assert next_move(conversation) == air.NOTICE
        conversation.hear("Hello?")


def test_a_transfer_that_failed_is_neither_announced_nor_repeated():
    conversation, calls = after(known(), OSError("down")), 0
    for _ in range(9):
        if isinstance(move := next_move(conversation), str):
            assert move != air.NOTICE
            conversation.hear("Please try.")
        else:
            calls += 1
            answer(conversation, OSError("no line"))
    assert calls == 1
