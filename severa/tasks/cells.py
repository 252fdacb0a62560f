"""Turns a cell's text (any CSV cell, or a string in JSON) into the JSON form of a value of its column's type."""

from __future__ import annotations

import json

from severa.lang.program import Program
from severa.lang.types import BOOL, CHAR, INT, NAT, REAL, STRING, Type
from severa.tasks.numerals import read_number
from severa.tasks.tables import DATA_JSON, loose

NUMBERS = (INT, NAT, REAL)

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "t", "y", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "off", "f", "n", "0"), False)
_NOTHING = ("", "none", "null", "na", "n/a", "#n/a", "nan")


def held_type(program: Program, type: Type) -> Type:
    """`T` for a datatype of `None` and `Some(value: T)`; any other type is itself."""
    fields = {name: constructor.fields for name, constructor in program.constructors(type).items()}
    return fields["Some"][0].type if {n: len(f) for n, f in fields.items()} == {"None": 0, "Some": 1} else type


def read_cell(program: Program, type: Type, text: str, mark: str | None) -> object:
    """`mark` is the column's decimal mark, if it is known. A ValueError's text says what the cell is."""
    held = held_type(program, type)
    names = [c.setting("json") or name for name, c in program.constructors(held).items() if not c.fields]
    spellings = [name for name in names if name == text] or [name for name in names if loose(name) == loose(text)]
    if len(spellings) == 1:
        return spellings[0]
    if held in (STRING, CHAR):
        return text
    text = text.strip()
    if held != type and text.lower() in _NOTHING:
        return None
    if not text:
        raise ValueError("is empty")
    if held in NUMBERS:
        number = read_number(text, mark)
        if held != REAL and number.denominator != 1:
            raise ValueError("is not a whole number")
        return number if held == REAL else number.numerator
    if held == BOOL:
        if text.lower() not in _BOOLEANS:
            raise ValueError("is not true or false, yes or no, 1 or 0")
        return _BOOLEANS[text.lower()]
    if names and not text.startswith(("{", '"')):
        raise ValueError(f"is none of {', '.join(f'`{name}`' for name in names)}")
    try:
        return DATA_JSON.value(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"is not the JSON of a `{held}` (at character {error.pos + 1}: {error.msg})") from None
