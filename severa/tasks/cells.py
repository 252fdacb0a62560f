"""Turns the columns of a data file into values of their Dafny types.

A CSV cell is always text, and a JSON string may be too, so text is read leniently as the column's type asks.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from severa.errors import DataError
from severa.lang.program import Program
from severa.lang.types import BOOL, CHAR, INT, NAT, REAL, STRING, Type
from severa.runtime.boundary import Boundary, Mismatch
from severa.tasks.numerals import ambiguous_mark, decimal_marks, read_number
from severa.tasks.tables import DATA_JSON, DataTable, data_error, normalized_name, quote

MAX_ERRORS = 10

_NUMBER_TYPES = (INT, NAT, REAL)
_TRUE = ("true", "yes", "on", "t", "y", "1")
_FALSE = ("false", "no", "off", "f", "n", "0")
_NOTHING = ("", "none", "null", "na", "n/a", "#n/a", "nan")


def typed_columns(program: Program, table: DataTable, types: Mapping[str, Type]) -> dict[str, list[object]]:
    """Return the table's columns as public values of their `types`. Raises a DataError with the first bad cells."""
    boundary = Boundary(program)
    marks = _column_marks(program, table, types)
    columns: dict[str, list[object]] = {name: [] for name in table.columns}
    errors: list[DataError] = []
    for index, line in enumerate(table.lines):
        for name, cells in table.columns.items():
            cell = cells[index]
            type = types[name]
            if cell == "" and table.separator and boundary.is_nullable(type):
                cell = None  # CSV has no other way to say so, even for text
            try:
                form = _read_cell(program, type, cell, marks.get(name)) if isinstance(cell, str) else cell
                # Decoding checks the type, and encoding gives the one public value however the file spelt it.
                checked = boundary.decode(form, type)
                columns[name].append(boundary.encode(checked, type))
            except ValueError as error:
                fix = f"write a value of type `{type}` there, or remove the row"
                errors.append(data_error(table.path, line, f"column `{name}`: {_cause(cell, error)}", fix))
        if len(errors) > MAX_ERRORS:
            break
    raise_together(errors)
    return columns


def raise_together(errors: Sequence[DataError]) -> None:
    """Raise one DataError that lists the first few of these, if there are any."""
    if not errors:
        return
    lines = [str(error) for error in errors[:MAX_ERRORS]]
    if len(errors) > MAX_ERRORS:
        lines.append(f"Only the first {MAX_ERRORS} faults are shown.")
    raise DataError("\n".join(lines))


def _cause(cell: object, error: ValueError) -> str:
    """Say what is wrong with a cell."""
    if cell is None:
        return "the value is missing"
    if isinstance(error, Mismatch):
        return str(error)
    subject = quote(str(cell)) if cell else "the cell"
    return f"{subject} {error}"


def _without_option(program: Program, type: Type) -> Type:
    """Return `T` for a datatype of `None` and `Some(value: T)`, and any other type as it is."""
    constructors = program.constructors(type)
    arities = {name: len(constructor.fields) for name, constructor in constructors.items()}
    return constructors["Some"].fields[0].type if arities == {"None": 0, "Some": 1} else type


def _read_cell(program: Program, type: Type, text: str, mark: str | None) -> object:
    """Return the JSON form of the value that a cell's text spells. `mark` is the column's decimal mark, if known.

    Raises a ValueError whose text continues a sentence about the cell, as in "is empty".
    """
    value_type = _without_option(program, type)
    enum_names = [
        constructor.setting("json") or name
        for name, constructor in program.constructors(value_type).items()
        if not constructor.fields
    ]
    # A constructor's name comes first, since one may be called `None` or `Yes`.
    if text in enum_names:
        matches = [name for name in enum_names if name == text]
    else:
        matches = [name for name in enum_names if normalized_name(name) == normalized_name(text)]
    if len(matches) == 1:
        return matches[0]
    if value_type in (STRING, CHAR):
        return text

    text = text.strip()
    is_optional = value_type != type
    if is_optional and text.lower() in _NOTHING:
        return None
    if not text:
        raise ValueError("is empty")
    if value_type in _NUMBER_TYPES:
        number = read_number(text, mark)
        if value_type == REAL:
            return number
        if number.denominator != 1:
            raise ValueError("is not a whole number")
        return number.numerator
    if value_type == BOOL:
        if text.lower() not in _TRUE + _FALSE:
            raise ValueError("is not true or false, yes or no, 1 or 0")
        return text.lower() in _TRUE
    if enum_names and not text.startswith(("{", '"')):
        listed = ", ".join(f"`{name}`" for name in enum_names)
        raise ValueError(f"is none of {listed}")
    try:
        return DATA_JSON.value(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"is not the JSON of a `{value_type}` (at character {error.pos + 1}: {error.msg})") from None


def _column_marks(program: Program, table: DataTable, types: Mapping[str, Type]) -> dict[str, str | None]:
    """Return each number column's decimal mark, or None where it is in doubt.

    It is the one that the column's own cells show, else that of the other columns, else that of the file's format.
    """
    value_types = {name: _without_option(program, types[name]) for name in table.columns}
    texts: dict[str, list[str]] = {}  # the cells of each number column that are text, and not JSON's own numbers
    for name, cells in table.columns.items():
        if value_types[name] in _NUMBER_TYPES:
            texts[name] = [cell for cell in cells if isinstance(cell, str)]
    shown = {name: decimal_marks(cells) for name, cells in texts.items()}
    shown_anywhere = {mark for marks in shown.values() for mark in marks}
    columns_agree = len(shown_anywhere) == 1
    likely: str | None = None
    if columns_agree:
        [likely] = shown_anywhere
    elif table.separator in (",", None):
        likely = "."

    def mark(name: str) -> str | None:
        if shown[name]:
            return shown[name][0]
        if value_types[name] == REAL:
            # A real that is written `1,234` is in doubt in any format.
            in_doubt = not columns_agree and any("," in cell for cell in texts[name])
        else:
            # Few write a whole number with three decimals, so only its own column can show that `25.000` is 25.
            in_doubt = likely is not None and any(ambiguous_mark(cell) == likely for cell in texts[name])
        return None if in_doubt else likely

    return {name: mark(name) for name in texts}
