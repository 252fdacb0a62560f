"""Each rule of the retail policy is broken alone by one call, and kept by a call that differs only in that."""

import pytest

from tests.domains.tau2.retail.store import (
    ANA,
    BOB,
    DELIVERED,
    FOREIGN,
    GIFT,
    INFORMED,
    NOTICE,
    ORDERS,
    PAYPAL,
    PENDING,
    PROCESSED,
    PRODUCT,
    PROFILE,
    SIGN_IN,
    TRANSFER,
    after,
    broken,
    call,
    cancel,
    change,
    exchange,
    give_back,
    machine,
    move_house,
    order,
    read_order,
    read_profile,
    readdress,
    repay,
    row,
)

MODIFIED = "pending (item modified)"
CHANGED = [*INFORMED, (change(), order(PENDING, MODIFIED, rows=[row(40.2), row(10.0)], colours=["blue", "blue"]))]
EXCHANGED = [*INFORMED, (exchange(), order(DELIVERED, "exchange requested"))]
TRANSFERRED = [*INFORMED, TRANSFER]
RICH = [SIGN_IN, read_profile(40.2), *ORDERS]


def look(id):
    return call("get_order_details", order_id=id)


def look_at_item(id):
    return call("get_item_details", item_id=id)


# A rule, a history and a move that break it, and a history and a move that keep it.
CASES = [
    ("NoWriteAfterTransfer", TRANSFERRED, cancel(), [*INFORMED, (TRANSFER[0], None)], cancel()),
    ("TransferAnnounced", TRANSFERRED, "Goodbye.", TRANSFERRED, f"Thank you. {NOTICE}"),
    ("TransferAnnounced", TRANSFERRED, TRANSFER[0], [], TRANSFER[0]),
    ("TransferMade", [], NOTICE, [TRANSFER], NOTICE),
    ("Authenticated", [], PROFILE[0], [SIGN_IN], PROFILE[0]),
    ("Authenticated", [(SIGN_IN[0], None)], look(PENDING), [SIGN_IN, PROFILE], look(PENDING)),
    ("Authenticated", INFORMED[1:], change(), INFORMED, change()),
    ("CatalogueAfterAuthentication", [], PRODUCT[0], [SIGN_IN], PRODUCT[0]),
    ("OwnProfile", [SIGN_IN], call("get_user_details", user_id=BOB), [SIGN_IN], PROFILE[0]),
    ("OwnProfile", [SIGN_IN, (SIGN_IN[0], BOB)], move_house(BOB), [SIGN_IN, (SIGN_IN[0], BOB)], move_house(ANA)),
    ("OwnOrder", [SIGN_IN, PROFILE], look(FOREIGN), [SIGN_IN, PROFILE], look(PENDING)),
    ("OwnOrder", [SIGN_IN, read_order(FOREIGN, "pending", user=BOB)], cancel(FOREIGN), [SIGN_IN, *ORDERS], cancel()),
    ("OrderIdSpelt", INFORMED, look(PENDING[1:]), INFORMED, look(PENDING)),
    ("NothingAfterItemChange", CHANGED, readdress(), [*INFORMED, (change(), None)], readdress()),
    ("NothingAfterItemChange", CHANGED, change(), [*INFORMED, (readdress(), order(PENDING, "pending"))], change()),
    ("NothingAfterItemChange", [SIGN_IN, read_order(PENDING, MODIFIED)], cancel(), CHANGED, give_back()),
    ("ExchangeOnce", EXCHANGED, exchange(), [*INFORMED, (exchange(), None)], exchange()),
    ("CancelOnlyPending", INFORMED, cancel(PROCESSED), INFORMED, cancel()),
    ("CancelOnlyPending", [*INFORMED, (cancel(), order(PENDING, "cancelled"))], cancel(), INFORMED, cancel()),
    ("ModifyOnlyPending", INFORMED, readdress(DELIVERED), INFORMED, readdress()),
    ("ReturnOnlyDelivered", INFORMED, give_back(order=PENDING), INFORMED, give_back()),
    ("ReturnOnlyDelivered", EXCHANGED, give_back(), INFORMED, give_back()),
    ("ExchangeOnlyDelivered", INFORMED, exchange(order=PENDING), INFORMED, exchange()),
    ("CancelReason", INFORMED, cancel(reason="No longer needed"), INFORMED, cancel(reason="ordered by mistake")),
    ("IdsKeptApart", INFORMED, call("get_product_details", product_id="red"), INFORMED, PRODUCT[0]),
    ("IdsKeptApart", INFORMED, look_at_item("kettle"), INFORMED, look_at_item("red")),
    ("SomeItems", INFORMED, give_back([]), INFORMED, give_back()),
    ("ItemsInOrder", INFORMED, give_back(["red"] * 3), INFORMED, give_back(["red"] * 2)),
    ("ItemsInOrder", INFORMED, exchange(["green"]), INFORMED, exchange()),
    ("OneNewItemEach", INFORMED, change(["red", "red"], ["blue"]), INFORMED, change(["red", "red"], ["blue", "blue"])),
    ("NewItemsDiffer", INFORMED, exchange(new=["red"]), INFORMED, exchange()),
    ("SameProduct", INFORMED, change(new=["shoe"]), INFORMED, change()),
    ("NewItemsAvailable", INFORMED, change(new=["gone"]), INFORMED, change(new=["green"])),
    ("PaymentInProfile", INFORMED, give_back(method="paypal_9"), INFORMED, change(method=PAYPAL)),
    ("PaymentDiffers", INFORMED, repay("credit_card_1"), INFORMED, repay(PAYPAL)),
    ("GiftCardCoversTotal", [SIGN_IN, read_profile(40.19), *ORDERS], repay(GIFT), RICH, repay(GIFT)),
    ("GiftCardCoversDifference", INFORMED, change(new=["gold"], method=GIFT), INFORMED, change(method=GIFT)),
    ("RefundToOriginalOrGiftCard", INFORMED, give_back(method=PAYPAL), INFORMED, give_back(method=GIFT)),
    ("ProfileRead", [SIGN_IN], look(FOREIGN), [SIGN_IN, PROFILE], look(PENDING)),
    ("ProfileRead", [SIGN_IN, *ORDERS], repay(GIFT), RICH, repay(GIFT)),
    ("OrderRead", [SIGN_IN, PROFILE], cancel(PROCESSED), INFORMED, cancel()),
    ("ProductsRead", INFORMED[:-1], change(new=["gone"]), INFORMED, change()),
]


def violations(history, move):
    """No history here has a yes, so every write also lacks that."""
    return [rule for rule in broken(after(history), move) if rule != "Confirmed"]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_one_violation_breaks_one_rule(case):
    rule, history, move, other_history, other_move = case
    assert violations(history, move) == [rule]
    assert violations(other_history, other_move) == []


def test_every_clause_has_a_case_and_the_guard_words_it_as_the_spec_does():
    def clauses(method):
        checks = machine().compiler.checks(machine().method(method), "ensures")
        return [(check.id, check.error, check.repair) for check in checks]

    assert {rule for rule, _, _ in clauses("Step")} == {case[0] for case in CASES} | {"Confirmed"}
    assert clauses("Propose")[2:] == clauses("Step")


@pytest.mark.parametrize(
    ("start", "write", "rows"),
    [
        (20.0, change(method=GIFT), [row(40.2), row(10.000000000000002, GIFT)]),
        (4.9, change(new=["green"], method=GIFT), [row(40.2), row(5.100000000000001, GIFT, "refund")]),
        (50.2, repay(GIFT), [row(40.2), row(40.2, GIFT), row(40.2, direction="refund")]),
        (1.0, repay(PAYPAL), [row(9.0, GIFT), row(9.0, PAYPAL), row(9.0, GIFT, "refund")]),
        (1.0, cancel(), [row(9.0, GIFT), row(9.0, GIFT, "refund")]),
        (10.0, readdress(), [row(9.0, GIFT)]),
    ],
)
def test_a_gift_cards_balance_moves_with_writes(start, write, rows):
    """Each write leaves $10.00, which pays for a blue kettle and is a cent short for a gold one."""
    history = [SIGN_IN, read_profile(start), *ORDERS, PRODUCT, (write, order(PENDING, "pending", rows=rows))]
    assert violations(history, exchange(new=["blue"], method=GIFT)) == []
    assert violations(history, exchange(new=["gold"], method=GIFT)) == ["GiftCardCoversDifference"]


def test_a_refund_to_another_card_shows_without_the_profile():
    assert violations([SIGN_IN, *ORDERS], give_back(method=PAYPAL)) == ["RefundToOriginalOrGiftCard", "ProfileRead"]
    assert violations([SIGN_IN, *ORDERS], give_back(method=GIFT)) == ["ProfileRead"]
