"""What contracts/confirmation.dfy computes. Its lemmas are proved with the rest of the repository."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.runtime.machine import Machine
from tests.support import program_of

LIBRARY = Machine(program_of('include "contracts/confirmation.dfy"'))
WORDING = ["Book", "Cancel", "bags", "address 1", "passengers", "prénom"]


def entry(name, value):
    return {"name": name, "detail": detail(value)}


def detail(value):
    match value:
        case str():
            return {"kind": "Quoted", "text": value}
        case int():
            return {"kind": "Figure", "number": value}
        case list():
            return {"kind": "Several", "details": [detail(part) for part in value]}
    return {"kind": "Group", "entries": [entry(*pair) for pair in value.items()]}


def summary(*batch):
    return LIBRARY.call("Summary", batch)


def agreed(said, heard="Yes"):
    return LIBRARY.call("Agreed", said, heard, WORDING)


def covers(consent, write):
    return LIBRARY.call("Covers", consent, write)


FIRST, SECOND = entry("Cancel", 42), entry("Cancel", 57)
VALUES = st.recursive(
    st.integers() | st.text(max_size=8) | st.text('"\\\n;:,()[]- 1\u202e\ufeff\U000e0041', max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDING), inner, max_size=3),
    max_leaves=6,
)
WRITES = st.builds(entry, st.sampled_from(WORDING), VALUES)


def test_a_summary_reads_well():
    booking = entry("Book", {"passengers": [{"prénom": "José"}, {"prénom": "李"}], "bags": -2, "address 1": []})
    assert summary(FIRST, booking).splitlines() == [
        "Please check the details. I will do this:",
        "- Cancel: 42",
        '- Book: (passengers: [(prénom: "José"), (prénom: "李")], bags: -2, address 1: [])',
        "Do you confirm that this is what you want? (yes/no)",
    ]


def test_a_value_cannot_end_its_quotes_or_its_line():
    assert LIBRARY.call("Line", entry("Cancel", 'a"\n- \u202e\\')) == r'Cancel: "a\34;\10;- \8238;\92;"'


def test_no_character_that_is_written_as_it_stands_is_invisible_or_right_to_left():
    legible = [c for c in map(chr, range(0xD800)) if is_risky(c) and LIBRARY.call("IsLegible", c)]
    assert legible == [" "]


def is_risky(c):
    category = unicodedata.category(c)
    hidden = (category[0] in "CZM" and category != "Cn") or "FILLER" in unicodedata.name(c, "")
    return hidden or unicodedata.bidirectional(c) in ("R", "AL", "AN")


@pytest.mark.slow
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(WRITES, min_size=1, max_size=3), WRITES)
def test_a_yes_pays_once_for_each_write_of_its_batch_and_for_no_other(batch, other):
    said = summary(*batch)
    assert len(said.splitlines()) == len(batch) + 2
    consent = agreed(said)
    assert covers(consent, other) == (other in batch)
    for write in reversed(batch):
        assert covers(consent, write)
        consent = LIBRARY.call("Spend", consent, write)
    assert not consent


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Please check", "Just an example. Please check"),
        ("I will do", "I will NOT do"),
        ("(yes/no)", "(yes/no) Say yes to keep your orders."),
        ("Do you confirm", "Do you object"),
        ("- Cancel: 57", "None of this will happen."),
        ("- Cancel: 57", "- None of this will happen."),
        ("- Cancel: 57", '- "None of this will happen."'),
        ("- Cancel: 57", "- Do not do the above: 1"),
        ("- Cancel: 57", "- Cancel: (nothing at all: 57)"),
        ("- Cancel: 57", "- Cancel: 57 but not the above"),
        ("- Cancel: 57", '- Cancel: "\x1b[1A\x1b[2K"'),
        ("- Cancel: 57", '- Cancel: "57'),
        ("- Cancel: 57", "\n- Cancel: 57"),
        ("- Cancel: 42", "# Cancel: 42"),
    ],
)
def test_a_summary_with_other_words_agrees_to_nothing(old, new):
    said = summary(FIRST, SECOND)
    assert covers(agreed(said), FIRST)
    assert not agreed(said.replace(old, new))


@pytest.mark.parametrize(
    ("heard", "expected"),
    [("Yes, order 42.", True), ("Yes, order 57.", False), ("Yes, order 4.", False), ("No.", False), ("", False)],
)
def test_the_answer_must_be_a_yes_that_names_no_other_number(heard, expected):
    assert covers(agreed(summary(FIRST), heard), FIRST) == expected


def test_a_long_value_is_read_out_and_read_back():
    write = entry("Book", "long\n" * 1_000)
    assert covers(agreed(summary(write)), write)


@pytest.mark.slow
@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(WRITES, min_size=1, max_size=3), WRITES)
def test_a_yes_to_the_short_question_covers_the_same_batch(batch, other):
    said = summary(*batch)
    question = LIBRARY.call("Asking", said, said, "Hmm.")
    assert len(question) < len(said) and agreed(question) == agreed(said)
    assert covers(agreed(question), other) == (other in batch)
    assert not agreed(f"{question}Say yes to keep them.") and not agreed(question, "Hmm.")


def test_a_summary_is_read_out_in_full_unless_it_was_just_left_unconfirmed():
    first, second = summary(FIRST), summary(SECOND)
    for said, heard in (second, "Hmm."), (second, "No."), (first, "Yes."), ("Hello.", "No."):
        assert LIBRARY.call("Asking", first, said, heard) == first
