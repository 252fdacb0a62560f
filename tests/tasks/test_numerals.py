"""Numbers are read exactly, and never guessed."""

from fractions import Fraction

import pytest

from severa.tasks.numerals import decimal_marks, read_number


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("0.1", None, "1/10"),
        ("0,125", None, "1/8"),
        ("-.5E+1", ".", "-5"),
        ("1,5e-3", ",", "0.0015"),
        ("1,234", ".", "1234"),
        ("1,234", ",", "1.234"),
        ("1.234", ",", "1234"),
        ("1,234,567", None, "1234567"),
        ("1.234,5", None, "1234.5"),
        ("1\u202f234,5", ",", "1234.5"),
        ("1'234.5", ".", "1234.5"),
        ("\u22122", ".", "-2"),
        ("\uff11\uff0e\uff15", ".", "1.5"),
        ("-1/3", ".", "-1/3"),
        ("0.12345678901234567890123456789012345", ".", "0.12345678901234567890123456789012345"),
    ],
)
def test_value(text, mark, value):
    assert read_number(text, mark) == Fraction(value)


@pytest.mark.parametrize("text", ["", "NaN", "inf", "1_000", "1/0", "10²", "5%", "(3)", "1,2,3", "1 2", "0x10", "1e"])
def test_not_a_number(text):
    with pytest.raises(ValueError, match="is not a number"):
        read_number(text, None)


@pytest.mark.parametrize(
    ("text", "mark", "message"),
    [
        ("1,234", None, "write 1.2340 or 1234"),
        ("1.234", None, "write 1.2340 or 1234"),
        ("1,5", ".", "decimal mark"),
        ("1e999999999", ".", "out of range"),
        ("1e-999999999", ".", "out of range"),
        ("1e400", ".", "out of range"),
    ],
)
def test_refusal_gives_the_cause(text, mark, message):
    with pytest.raises(ValueError, match=message):
        read_number(text, mark)


@pytest.mark.parametrize(
    ("cells", "marks"),
    [(["1", "1.234", "1,234", "text"], []), (["1.234", "0.234"], ["."]), (["1,5", "2.5"], [",", "."])],
)
def test_only_unambiguous_cells_show_the_decimal_mark(cells, marks):
    assert decimal_marks(cells) == marks
