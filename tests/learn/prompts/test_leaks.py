"""Advice that gives an example away is refused, and advice that generalises is not."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.domains.shop import Shop
from severa.learn.prompts.leaks import ANSWER, IDENTIFIER, LOOKUP, QUOTE, LeakCheck, RecentlyShown
from severa.tasks.examples import Example

PROGRAM = 'method Ask() { r := Llm("Refunds end after 30 days. If in doubt say Escalate."); }'


def check(*rows):
    return LeakCheck(PROGRAM, [Example({"question": q}, {"answer": a}, line) for line, (q, a) in enumerate(rows)])


OPEN = check(
    ("What is six times seven?", 42),
    ("What is the price?", Fraction(2401, 2)),
    ("What is the capital of Burkina Faso?", "Ouagadougou"),
    ("What is one plus one?", 2),
    ("Sum it up.", "The board met on Tuesday and agreed to sell the northern plant before winter."),
    ("Sort them.", [3, 8, 9]),
    ("日本の首都は", "東京都"),
    ("And now?", "Escalate"),
)
LABELS = check(
    *((f"My {thing} was charged twice, says {name}", "billing") for thing, name in [("pen", "Ann"), ("cup", "Bo")]),
    *((f"The parcel with my {thing} is late", "shipping") for thing in ("pen", "cup", "hat", "rug")),
    ("Please explain the invoice AB1234 that came for my hat, with a fee on it", "billing"),
    ("A wrong fee was charged for my rug", "billing"),
    ("zorbix", "billing"),
)


@pytest.mark.parametrize(
    ("advice", "objection"),
    [
        ("The answer is 42.", ANSWER),
        ("Say $1,200.50 for a price.", ANSWER),
        ("Remember OUAGA\u200bDOUGOU!", ANSWER),
        ("Think of \uff14\uff12.0 first.", ANSWER),
        ("首都は東京都です", ANSWER),
        ("The order is [3, 8, 9].", ANSWER),
        ("Note that they agreed to sell the northern plant.", QUOTE),
        ("Round to 2 places, and check 420 and 4.2 alike.", ""),
        ("For a capital, name the seat of government. Escalate after 30 days.", ""),
    ],
)
def test_open_answers(advice, objection):
    assert OPEN.objection(advice, RecentlyShown([0])) == objection


def test_a_short_answer_is_a_copy_only_of_an_example_that_was_shown():
    assert [OPEN.objection("It is 2.", RecentlyShown([place])) for place in (0, 3)] == ["", ANSWER]


@pytest.mark.parametrize(
    ("advice", "objection"),
    [
        ("Answer billing or shipping.", ""),
        ("billing: an invoice, a fee, or a customer who was charged twice. shipping: a late parcel.", ""),
        ("Please explain the invoice AB1234 that came", QUOTE),
        ("Watch for AB1234.", IDENTIFIER),
        ("If it is from Ann, choose billing.", LOOKUP),
        ("zorbix -> billing", LOOKUP),
        ("wrong fee charged, rug: billing", LOOKUP),
    ],
)
def test_labels_may_be_named_but_not_tied_to_one_example(advice, objection):
    assert LABELS.objection(advice, RecentlyShown(range(9))) == objection


def test_truth_values_are_labels():
    primes = check(*((str(number), number % 2 == 1) for number in (11, 12, 13, 14)))
    assert primes.objection("Say true only if nothing divides it.", RecentlyShown(range(4))) == ""
    assert primes.objection("For 13, say yes.", RecentlyShown()) == LOOKUP


def test_free_text_loses_only_the_sentences_that_leak():
    advice = "Be brief. It is 42! Check twice.\nQ: zorbix\nA: billing\nThank them."
    assert OPEN.cleaned(advice, RecentlyShown([0])) == (advice.replace("It is 42! ", ""), [ANSWER])
    assert LABELS.cleaned(advice, RecentlyShown())[0] == "Be brief. It is 42! Check twice.\n\n\nThank them."
    assert OPEN.cleaned("It is 42. Be brief.", RecentlyShown([0]), earlier="It is 42.") == ("It is 42. Be brief.", [])
    assert OPEN.cleaned("Sort:\n3\n8\n9", RecentlyShown())[0] == ""


def test_the_ids_of_an_environment():
    tasks = Shop().tasks("train")
    leaks, place = LeakCheck(PROGRAM, tasks), next(place for place, task in enumerate(tasks) if task.reference)
    shown = RecentlyShown([place], ['{"order": "#W5521", "zip": 90210}'])
    for call in tasks[place].reference:
        assert leaks.objection(f"Call {call.name} with {call.arguments}.", shown) == ANSWER
    assert {leaks.objection(advice, shown) for advice in ("Look at W5521.", "Use 90210.")} == {IDENTIFIER}
    assert leaks.objection("Log in, read the status, and only then cancel or return the order.", shown) == ""


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers() | st.from_regex(r"[a-z]{3,9}( [A-Z][a-z]{1,9}){0,8}x", fullmatch=True), st.text("ab .\n"))
def test_no_answer_that_was_shown_survives(answer, around):
    leaks = check(("first", answer), ("second", "other"))
    assert leaks.objection(f"{around} ({answer}) {around}", RecentlyShown([0])) == ANSWER
    assert str(answer) not in leaks.cleaned(f"{around} ({answer}) {around}", RecentlyShown([0]))[0]
