import json
from fractions import Fraction

import pytest

from severa.runtime.jsontext import read_value


def test_numbers_are_exact_and_may_be_long():
    assert read_value('{"a": [0.1, 2e1, -3]}') == {"a": [Fraction(1, 10), 20, -3]}
    assert read_value("1" + "0" * 19_999) == 10**19_999


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1e999999999", "over 20,000 digits"),
        ("[" * 100_000, "Nested more than 1000 deep"),
        ('{"a": 1, "a": 2}', "occurs twice"),
        ("1 2", "Extra data"),
        ("", "Expecting value"),
    ],
    ids=["huge", "deep", "twice", "two", "empty"],
)
def test_an_error_names_its_cause(text, cause):
    with pytest.raises(json.JSONDecodeError, match=cause):
        read_value(text)
