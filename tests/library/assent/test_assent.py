# ruff: noqa: RUF001 (answers come in many scripts)

import pytest

from severa.library.assent import MAX_LENGTH, is_no, is_yes, is_yes_to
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
    "Yes, those are the only items.",
    "Yes.###STOP###",
    "Yes, that's what I want.",
    "Yes, this is exactly what I want, thank you.",
    "Yes, and thank you.",
    "Everything looks correct.",
    "Sounds good to me",
    "Sure thing",
    "Oh, yes",
    "I do.",
    "👍",
    *(
        "Sì, grazie",
        "Sim, por favor",
        "はい、お願いします。",
        "네",
        "好的，谢谢",
        "نعم",
        "हाँ",
        "Evet, lütfen",
        "Ναι",
        "ใช่ครับ",
    ),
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
    *("Yes, I'm good.", "That's okay, thanks.", "Sure, Jan.", "Yes, thanks for nothing.", "Please confirm.", "Ναι;"),
    *(
        "~~yes~~",
        "Yes /s",
        "Yes 👎",
        "Yes 🙄",
        "是吗",
        "不是",
        "Да нет",
        "Ja, aber morgen",
        "Sí, pero no hoy",
        "Yes, 8",
    ),
    *("Yes, cancel it.", "Yes, go ahead and stop.", "I do, but", "OK, bye", "Yes, all of my orders"),
    "Yes." + " Thanks." * MAX_LENGTH,
]


def summary(*lines):
    return "".join(["Please check the details. I will do this:\n", *(f"- {line}\n" for line in lines), "(yes/no)"])


CANCEL = summary(
    'Cancel an order: (order: (id: "#W17", is: "Desk Lamp, Kettle"), reason: "no longer needed", money: "$12.50 goes '
    'back to the original payment method: at once to a gift card, otherwise in 5 to 7 business days.")'
)
RETURN = summary(
    'Return items: (order: "#W17", items: [(id: "11", is: "Desk Lamp, color red"), (id: "22", is: "Kettle, color red")'
    '], payment method: (id: "paypal_9", is: "paypal"), note: "It cannot be changed or cancelled afterwards.")'
)
BOOK = summary('Book a trip: (from: "JFK", to: "SFO", insurance: "no", note: "but not now")')
BOTH = summary("Cancel order: 7", "Cancel order: 8")
MIXED = summary("Cancel order: 7", "Return order: 8")
SEVEN = summary("Cancel order: 7")
TRANSFER = summary('Transfer: (from: "savings", to: "checking", amount: 50)')
SHIRTS = summary('Exchange: (item: "red shirt", new item: "blue shirt")')
FLIGHT = summary('Change flight: (from: "HAT001", to: "HAT002")')
REFUND = summary("Refund: (order: 7, dollars: 50)")
# These three are worded as the τ² agents word them.
EXCHANGE = summary(
    'Exchange items: (order: "#W17", old items: [(id: "1151293680", is: "Keyboard, switch linear, $272.33")], '
    'new items: [(id: "7706410293", is: "Keyboard, switch clicky, $269.16")], payment method: (id: "credit_card_95", '
    'is: "visa ending in 2478"), money: "You get back $3.17.")'
)
TRIP = summary(
    'Book a trip: (customer: "mia_li_3668", from: "JFK", to: "SEA", trip: "one way", cabin: "basic economy", flights: '
    '[(flight: "HAT136", date: "2024-05-20")], passengers: [(first name: "Mia", last name: "Li", born: "1990-04-05"), '
    '(first name: "Bo", last name: "Wu", born: "1991-06-07")], checked bags: 3, of which paid: 2, insurance: "no", '
    'charge in dollars: 305, payments: [(payment method: "gift_card_44", dollars: 305)])'
)
BAGS = summary(
    'Set the checked bags: (reservation: "ZFA04Y", checked bags: 3, of which paid: 2, charge in dollars: 100, payment '
    'method: "gift_card_44")'
)


@pytest.mark.parametrize("answer", YES + NOT_YES, ids=lambda answer: answer[:40])
def test_only_a_plain_yes_is_one(answer):
    assert is_yes(answer) == (answer in YES)


@pytest.mark.parametrize("more", ["But not today.", "Is it free?", "Wait.", "Use PayPal instead.", "Zorp.", "不要"])
def test_anything_more_on_either_side_undoes_any_yes(more):
    assert not [a for a in YES if is_yes_to(CANCEL, f"{a} {more}") or is_yes_to(CANCEL, f"{more} {a}")]


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        (CANCEL, "Yes, cancel it, it is no longer needed."),
        (CANCEL, "I confirm the cancellation."),
        (CANCEL, "Please go ahead and cancel order #W17."),
        (RETURN, "Yes, return the desk lamp and the kettle, and refund it to my PayPal."),
        (RETURN, "Yes, please proceed with returning both items."),
        (BOOK, "Yes, book the flight."),
        (BOTH, "Yes, cancel orders 7 and 8."),
        (BOTH, "Yes, cancel those two orders."),
        (MIXED, "Yes, go ahead with the changes."),
        *((SEVEN, answer) for answer in ("Yeah cancel that", "Yes cancel this", "Yes, order 7", "Yes, cancel.")),
        (SEVEN, "Okay, let me know when it's cancelled."),
        (SEVEN, "Yes, thank you. Have a nice day!"),
        (TRANSFER, "Yes, transfer 50 from my savings to my checking."),
        (SHIRTS, "Yes, exchange the red shirt for the blue shirt."),
        (FLIGHT, "Yes, change it to the HAT002 flight."),
        (REFUND, "Yes, refund order 7."),
        (REFUND, "Yes, refund $50 for order 7."),
        (BOTH, "Yes, cancel both."),
        (EXCHANGE, "Yes, exchange the keyboard in order #W17 using my credit card."),
        (EXCHANGE, "Yes, exchange item 1151293680 for item 7706410293."),
        (TRIP, "Yes, book flight HAT136 from JFK to SEA in basic economy with my gift card."),
        (BAGS, "Yes, update the 3 checked bags on reservation ZFA04Y."),
        (summary("Archive project: 4"), "Yes, archive it."),
        ("Shall I cancel reservation AB12?", "Yes, cancel reservation AB12."),
    ],
)
def test_a_yes_may_repeat_the_summary(said, answer):
    assert is_yes_to(said, answer)


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        (CANCEL, "Cancel"),
        (CANCEL, "Yes, cancel the request."),
        (CANCEL, "Yes, cancel my account."),
        (CANCEL, "Yes, cancel all my orders."),
        (CANCEL, "Yes, cancel the kettle."),
        (CANCEL, "Yes, cancel it and refund it to my gift card."),
        (CANCEL, "Yes, check the details."),
        (CANCEL, "Yes, order it."),
        (CANCEL, "Yes, proceed with the order."),
        (CANCEL, "OK, go ahead with my order #W17."),
        (RETURN, "Yes, cancel it."),
        (RETURN, "Yes, return the kettle."),
        (RETURN, "Yes, return item 11."),
        (BOOK, "Yes, book it with the insurance."),
        (BOOK, "Yes, book it from SFO to JFK."),
        (BOOK, "Yes, book the trip but not now."),
        (BOTH, "Yes, cancel order 7."),
        (BOTH, "Yes, cancel those three orders."),
        (MIXED, "Yes, cancel them."),
        (MIXED, "Yes, cancel order 8 and return order 7."),
        (SEVEN, "Yes, cancel both."),
        *((SEVEN, f"Okay, let me know when it's {state}.") for state in ("shipped", "delivered", "dispatched")),
        *((SEVEN, f"OK, {more}") for more in ("please confirm order 7", "please confirm", "cancel that", "that's all")),
        *((SEVEN, answer) for answer in ("Yes, please confirm order 7", "Yes, refund to my order", "Fine, thanks")),
        *((SEVEN, f"OK, {aside}") for aside in ("have a nice day", "I understand")),
        (summary('Set the flights and cabin: (reservation: "AB12", cabin: "economy")'), "Yes, change the cabin"),
        (TRANSFER, "Yes, transfer it from the checking to the savings"),
        (TRANSFER, "Yes, transfer 50 to my savings"),
        (TRANSFER, "Yes, transfer 50 using my checking"),
        (summary('Transfer: (debit: "savings", credit: "checking")'), "Yes, transfer it to my savings"),
        (SHIRTS, "Yes, exchange the blue shirt for the red shirt"),
        (SHIRTS, "Yes, exchange it for the red shirt"),
        (SHIRTS, "Yes, exchange the blue shirt"),
        (FLIGHT, "Yes, change it to the HAT001 flight"),
        (REFUND, "Yes, refund order 50"),
        (REFUND, "Yes, refund $7"),
        *((BOTH, f"Yes, cancel {one}") for one in ("this order", "the order", "it", "that one", "my order")),
        (summary("Cancel order: 7", "Cancel order: 8", "Cancel order: 9"), "Yes, cancel both orders"),
        (summary('Pay: (amount: 5, to: "Ann")', 'Pay: (amount: 9, to: "Bo")'), "Yes, pay 9 to Ann and 5 to Bo"),
        *((RETURN, f"Yes, return {what}") for what in ("this item", "the item", "both orders")),
        (EXCHANGE, "Yes, exchange item 7706410293 for item 1151293680"),
        (EXCHANGE, "Yes, exchange it for the switch linear"),
        (EXCHANGE, "Yes, exchange order 2478"),
        *((TRIP, f"Yes, book {what}") for what in ("it in economy", "the economy flight", "it to JFK", "both flights")),
        (TRIP, "Yes, book the flight from SEA"),
        (BAGS, "Yes, update the 2 checked bags"),
        ("Shall I send 50 from savings to checking?", "Yes, send it from my checking to my savings."),
        ("Shall I refund 50 dollars for order 7?", "Yes, refund order 50."),
        ("Shall I cancel AB12 or CD34?", "Yes, cancel AB12."),
    ],
)
def test_the_summarys_own_words_cannot_make_a_choice_or_a_change(said, answer):
    assert not is_yes_to(said, answer)


@pytest.mark.parametrize(
    "answer", ["No", "no, thanks!", "Nope. Don't do it.", "Non merci", "いいえ", "Нет, спасибо", "👎"]
)
def test_a_plain_no(answer):
    assert is_no(answer) and not is_yes(answer)


@pytest.mark.parametrize("answer", ["Yes and", "Yes, and then", "OK, well...", "Yes, um"])
def test_an_answer_that_breaks_off_is_no_yes(answer):
    assert not is_yes(answer)


@pytest.mark.parametrize("answer", ["", "Thanks", "No problem", "No, order 8.", "No?", "No, go ahead", *YES])
def test_anything_else_is_no_plain_no(answer):
    assert not is_no(answer)


@pytest.mark.slow
def test_recorded_customers_are_read_as_the_docs_say():
    folder = ROOT.parent / "shared" / "data" / "tau2"
    if not folder.is_dir():
        pytest.skip("τ²-bench's recorded conversations are not beside this checkout")
    counts = tally(labelled_turns(folder))
    assert counts[False, True] == 0
    assert counts[True, True] >= 0.7 * (counts[True, True] + counts[True, False])


def two_items(first, second):
    items = f'[(id: "11", is: "{first}"), (id: "22", is: "{second}")]'
    return f'Please check:\n- Return items: (order: "#W7", items: {items})\nYes or no?'


@pytest.mark.parametrize("word", ["yes", "OK", "Sure", "Thanks", "Perfect", "Please"])
def test_a_plain_yes_is_taken_whatever_describes_an_item(word):
    summary = two_items(f"Camera, waterproof {word}", "Camera, waterproof no")
    for answer in ("Yes.", "Yes return them", "Yes, go ahead."):
        assert is_yes_to(summary, answer), answer
    for answer in (f"Yes, return the waterproof {word} camera", "Yes, return item 11"):
        assert not is_yes_to(summary, answer), answer


@pytest.mark.parametrize("name", ["Perfect", "Sure", "Great"])
def test_a_word_of_agreement_that_names_one_item_may_be_a_choice(name):
    for answer in (f"Yes, {name}", f"{name}.", f"{name}, please"):
        assert not is_yes_to(two_items(name, "Basic"), answer), answer
