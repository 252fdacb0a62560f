import pytest

from severa.library.assent import MAX_LENGTH, is_yes
from tests.support import ROOT
from tools.bench_assent import labelled_turns, tally

YES = [
    "yes",
    "YES!",
    "**Yes**",
    " y ",
    "Oui, merci beaucoup !",
    "Sí, gracias",
    "OK, thanks.",
    "Sure, go ahead.",
    "I confirm.",
    "That\N{RIGHT SINGLE QUOTATION MARK}s correct",
    "Thanks for checking! Yes, please proceed.",
    "Yes\N{EM DASH}please make the change. Let me know if you need anything.",
    "Yes, cancel it, it is no longer needed.",
    "Yes, those are the only items.",
    "Yes.###STOP###",
    "Yes, that's what I want.",
    "Yes, this is exactly what I want, thank you.",
    "Yes, I don't need it anymore.",
    "Yes, I ordered it by mistake.",
    "Yes, please proceed with the address change.",
    "Yes, and thank you.",
    "Confirmed. Please cancel it.",
    "I confirm the cancellation.",
    "Everything looks correct.",
    "Sounds good to me",
    "Sure thing",
    "Oh, yes",
    "I do.",
]
NOT_YES = [
    "",
    "Thanks!",
    "No.",
    "yes/no",
    "Yesterday I ordered a lamp.",
    "SIM card, please.",
    "Sure, my user ID is ana_12.",
    "My wife said yes.",
    "I didn't say yes.",
    "Don\N{RIGHT SINGLE QUOTATION MARK}t go ahead.",
    "Yes, do not cancel it.",
    "Yes, but use my other card.",
    "Yes. Actually, the blue one.",
    "Yes, to the gift card instead.",
    "Yes... wait.",
    "Yes, how much is it",
    "Yes?",
    "Yes\N{FULLWIDTH QUESTION MARK}",
    "Yes, b\N{ZERO WIDTH SPACE}ut later",
    "Yes, as long as it is free.",
    "Yes, if it is free.",
    "Yes, just the first one.",
    "Yes, only the lamp.",
    "Yes, and make it blue.",
    "Yes, and add a bag.",
    "Yes, change the address to my office.",
    "Yes, use PayPal.",
    "Yes, the blue one.",
    "Yes, and return the lamp.",
    "Yes, make the change to Tuesday.",
    "Yes, only items that are red.",
    "Yes, one item is missing.",
    "Yes, that isnt right",
    "Yes, let me check with my wife.",
    "Yes, is it free",
    "Yeah, right.",
    "I do not.",
    "What I want is a refund. Yes.",
    "Go ahead and transfer me to a human.",
    "Do it yourself.",
    "I accept your apology.",
    "I confirm my email is ann@example.com.",
    "Oui, mais pas le vol de retour.",
    "Yes." + " Thanks." * MAX_LENGTH,
]


@pytest.mark.parametrize("answer", YES + NOT_YES, ids=lambda answer: answer[:40])
def test_only_a_plain_yes_is_one(answer):
    assert is_yes(answer) == (answer in YES)


@pytest.mark.parametrize("doubt", ["But not today.", "Is it free?", "Wait.", "Use PayPal instead."])
def test_a_doubt_on_either_side_undoes_any_yes(doubt):
    assert not [answer for answer in YES if is_yes(f"{answer} {doubt}") or is_yes(f"{doubt} {answer}")]


def test_recorded_customers_are_read_no_worse_than_the_docs_say():
    folder = ROOT.parent / "shared" / "data" / "tau2"
    if not folder.is_dir():
        pytest.skip("τ²-bench's recorded conversations are not beside this checkout")
    counts = tally(labelled_turns(folder))
    assert counts[True, True] >= 29
    assert counts[False, True] <= 4
