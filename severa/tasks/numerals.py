"""Reads numbers exactly, as people and spreadsheets write them: `1234.5`, `1,234.5`, `1.234,5`, `1e-3`, `1/3`."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction

MAX_LENGTH = 1000
MAX_EXPONENT = 300  # fitting works in floats, which end at 1e308

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_RATIO = re.compile(r"([+-]?\d+) ?/ ?(0*[1-9]\d*)", re.ASCII)
# For each decimal mark, a numeral whose thousands are grouped by the other mark, a space or an apostrophe.
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{group} '])\d{{3}}(\1\d{{3}})*([{mark}]\d*)?", re.ASCII)
    for mark, group in (".,", ",.")
}
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_FULL_WIDTH_OR_SPACE = re.compile(r"[\uff01-\uff5e\s]")


def read_decimal(text: str) -> Fraction:
    """Return the value of a well-formed decimal numeral. Raises ValueError past the limits.

    >>> read_decimal("0.1")
    Fraction(1, 10)
    """
    _, _, exponent = text.lower().partition("e")
    # Checked first: working out 1e999999999 would take hours.
    if len(text) <= MAX_LENGTH and abs(int(exponent or 0)) <= MAX_LENGTH:
        number = Decimal(text)
        if number.adjusted() <= MAX_EXPONENT:
            return Fraction(*number.as_integer_ratio())
    raise ValueError(f"is out of range: a number has at most {MAX_LENGTH} digits and is below 1e{MAX_EXPONENT + 1}")


def read_number(text: str, mark: str | None) -> Fraction:
    """Return the value of a cell whose decimal mark is `mark`, or is unknown.

    Raises a ValueError whose text continues a sentence about the cell, as in "is not a number".

    >>> read_number("1.234", "."), read_number("1.234", ",")
    (Fraction(617, 500), Fraction(1234, 1))
    """
    text = _normalized(text)
    if mark is None and ambiguous_mark(text):
        whole, fraction = re.split("[.,]", text)
        # A fourth decimal, or none, makes it plain that the mark is a decimal one.
        decimal = f"{whole}.{fraction}0" if int(fraction) else whole
        raise ValueError(f"could be a decimal or thousands, so it is ambiguous: write {decimal} or {whole}{fraction}")
    for tried in mark or ".,":
        if plain := _plain_numeral(text, tried):
            return read_decimal(plain)
    if ratio := _RATIO.fullmatch(text):
        return read_decimal(ratio[1]) / read_decimal(ratio[2])
    if mark and decimal_marks([text]):
        raise ValueError(f"does not use the decimal mark `{mark}`, as other cells of the column do")
    raise ValueError("is not a number")


def ambiguous_mark(cell: str) -> str | None:
    """Return the point or comma of a cell in which it could mark either decimals or thousands.

    >>> ambiguous_mark("25.000"), ambiguous_mark("0.125")
    ('.', None)
    """
    text = _normalized(cell).strip()
    return text[-4] if _AMBIGUOUS.fullmatch(text) else None


def decimal_marks(cells: Iterable[str]) -> list[str]:
    """Return the decimal marks that some cell leaves no doubt about, in order. `1,234` shows neither.

    >>> decimal_marks(["7", "1.234", "0,5"])
    [',']
    """
    marks: list[str] = []
    for cell in cells:
        # Most cells can show nothing new, and skipping them keeps a large file quick.
        if cell.isdigit() or (marks == ["."] and "," not in cell):
            continue
        text = _normalized(cell)
        fitting = [mark for mark in ".," if _plain_numeral(text, mark)]
        if len(fitting) == 1 and fitting[0] not in marks:
            marks += fitting
    return marks


def _normalized(text: str) -> str:
    """Replace full-width characters, odd spaces and typographic signs with their ASCII forms."""
    if text.isascii():
        return text
    # Not NFKC on the whole text, which would turn 10² into 102.
    return _FULL_WIDTH_OR_SPACE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text).translate(_TYPOGRAPHY)


def _plain_numeral(text: str, mark: str) -> str | None:
    """Return `text` with a decimal point and no grouping, if it is a numeral when `mark` is the decimal mark."""
    if grouped := _GROUPED[mark].fullmatch(text):
        text = text.replace(grouped[1], "")
    elif mark == "," and "." in text:
        return None
    text = text.replace(mark, ".")
    return text if len(text) <= 2 * MAX_LENGTH and _PLAIN.fullmatch(text) else None
