"""Reads the wanted columns of a CSV, JSON or JSON Lines file, and knows nothing of their types."""

import csv
import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

from severa.errors import DataError
from severa.lang.source import decode_text
from severa.runtime.jsontext import JsonReader
from severa.tasks.numerals import read_decimal
from severa.text import truncate

MAX_BYTES = 256 * 2**20
MAX_NESTING = 100
HEADER_WITHIN = 100
"""How many lines at the top of a CSV file are searched for its header."""

_SEPARATORS = ",;\t|"
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*+\[?\s*+\{\s*"')
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_CODE_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)


def _json_number(text: str) -> Fraction:
    try:
        return read_decimal(text)
    except ValueError as error:
        raise ValueError(f"`{text[:20]}` {error}") from None


DATA_JSON = JsonReader(_json_number, MAX_NESTING)


class EmptyTableError(DataError):
    """A file has no rows."""


@dataclass(frozen=True)
class DataTable:
    """The rows of a data file, column by column."""

    path: Path
    separator: str | None
    """None for JSON. A CSV file's cells are all strings; JSON's are JSON values, and None where a key is absent."""
    header: list[str]
    """Every column name, as the file spells it."""
    header_line: int
    columns: dict[str, list[object]]
    """The cells of each wanted column that the file has, under the name by which it was asked for."""
    lines: list[int]
    """The line on which each row starts."""


def read_table(path: Path, wanted: Sequence[str]) -> DataTable:
    """Read those of the `wanted` columns that the file has. Raises DataError if it is not a table with a row."""
    text = _read_text(path)
    if path.suffix.lower() in _JSON_SUFFIXES or _JSON_START.match(text):
        table = _read_json(path, text, wanted)
    else:
        table = _read_csv(path, text, wanted)
    if not table.lines:
        raise EmptyTableError(
            _located(path, table.header_line, "there are no rows of data", "add at least one example")
        )
    return table


def data_error(path: Path, line: int | None, message: str, fix: str) -> DataError:
    """Return an error about a data file, in the form that editors can follow to its line."""
    return DataError(_located(path, line, message, fix))


def _located(path: Path, line: int | None, message: str, fix: str) -> str:
    place = f"{path}:{line}" if line else str(path)
    return f"{place}: {message}\n  help: {fix}"


def quote(text: str) -> str:
    """Return a piece of a data file, made short and printable for a message."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in truncate(text, 40))
    return f"`{shown}`"


def _read_text(path: Path) -> str:
    """Read a file as NFC text with `\\n` for its line ends. Raises DataError."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise data_error(path, None, f"cannot read the data: {error.strerror}", "check the file's path") from None
    if len(data) > MAX_BYTES:
        raise data_error(path, None, f"the file is larger than {MAX_BYTES >> 20} MiB", "use a sample of its rows")
    # Files that were joined together each bring their byte-order mark.
    text = decode_text(data, path, DataError).replace("\ufeff", "")
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")
    if text.lstrip().startswith("```"):  # pasted from a chat; the fences' lines stay, so that line numbers do
        text = _CODE_FENCE.sub("", text)
    if not text.strip():
        raise EmptyTableError(_located(path, None, "the file is empty", "give it a header and a row for each example"))
    return text


def normalized_name(name: str) -> str:
    """Return a name without its case, spaces, hyphens and underscores, for matching it loosely.

    >>> normalized_name("Unit Price") == normalized_name("unitPrice")
    True
    """
    return re.sub(r"[\s_-]+", "", name).casefold()


def _column_positions(path: Path, line: int, header: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """Return the position of each wanted column. An exact name wins, since an agent may have both `t` and `T`."""
    spare = {index: normalized_name(name) for index, name in enumerate(header) if name not in wanted}
    # A loose match counts only if no other missing column could claim it.
    claims = Counter(normalized_name(name) for name in wanted if name not in header)
    positions = {}
    for name in wanted:
        found = [index for index, spelt in enumerate(header) if spelt == name]
        loose_name = normalized_name(name)
        if not found and claims[loose_name] == 1:
            found = [index for index, spelt in spare.items() if spelt == loose_name]
        if len(found) > 1:
            message = f"columns {found[0] + 1} and {found[1] + 1} are both named `{name}`"
            raise data_error(path, line, message, "rename or remove one of them")
        if found:
            positions[name] = found[0]
    return positions


def _read_json(path: Path, text: str, wanted: Sequence[str]) -> DataTable:
    """Read an array of objects, or JSON Lines. Each object may have its own keys, in its own order."""
    columns: dict[str, list[object]] = {name: [] for name in wanted}
    lines: list[int] = []
    layouts: dict[tuple[str, ...], dict[str, int]] = {}  # the columns' positions, for each order of keys
    shape = "write an array of objects, or one object a line, with a key for each column"
    try:
        for line, record in DATA_JSON.records(text):
            if not isinstance(record, dict):
                raise data_error(path, line, "this example is not a JSON object", shape)
            keys = tuple(record)
            if keys not in layouts:
                layouts[keys] = _column_positions(path, line, keys, wanted)
            positions = layouts[keys]
            for name, cells in columns.items():
                if name in positions:
                    key = keys[positions[name]]
                    cells.append(record[key])
                else:
                    cells.append(None)
            lines.append(line)
    except json.JSONDecodeError as error:
        raise data_error(path, error.lineno, _json_error_message(error, text), shape) from None
    header = list(dict.fromkeys(chain.from_iterable(layouts)))
    present = set(chain.from_iterable(layouts.values()))
    columns = {name: cells for name, cells in columns.items() if name in present}
    first_line = lines[0] if lines else 1
    return DataTable(path, separator=None, header=header, header_line=first_line, columns=columns, lines=lines)


def _json_error_message(error: json.JSONDecodeError, text: str) -> str:
    if text.startswith(("//", "/*", "#"), error.pos):
        cause = "comments are not allowed"
    else:
        cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
    return f"cannot read the JSON at column {error.colno}: {cause}"


def _read_csv(path: Path, text: str, wanted: Sequence[str]) -> DataTable:
    """Read a CSV file as spreadsheets export them: with any usual separator, and perhaps a title above the header."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    top_lines = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    title_lines, separator = _find_header(top_lines, wanted)
    below_title = text.split("\n", title_lines)[-1]
    rows = _csv_rows(path, below_title, separator, skipped=title_lines)
    header_line, header = next(rows, (1, []))
    positions = _column_positions(path, header_line, header, wanted)
    columns: dict[str, list[object]] = {name: [] for name in positions}
    # Spreadsheets export empty columns at the right, which neither the header nor a row need fill.
    width = max((index + 1 for index, name in enumerate(header) if name), default=0)
    lines = []
    totals: list[int] = []  # the lines of rows that are labelled as a total
    for line, row in rows:
        if row == header and width > 1:  # files that were joined end to end
            continue
        fits_header = len(row) == len(header) or (len(row) >= width and not any(row[width:]))
        # With no wanted column at all, the better error is the caller's, which names those that are missing.
        if positions and not fits_header:
            noun = "cells" if len(row) > 1 else "cell"
            message = f"this row has {len(row)} {noun}, but the header has {width}"
            raise data_error(path, line, message, f"give each column one cell, and quote any that holds {separator!r}")
        for name, position in positions.items():
            columns[name].append(row[position])
        lines.append(line)
        if any(_TOTAL.fullmatch(cell) for i, cell in enumerate(row) if i not in positions.values()):
            totals.append(line)
    # A total's label is in a column that is not read, so nothing else would tell it from an example.
    if len(lines) > 1 and totals == lines[-1:]:
        raise data_error(path, lines[-1], "the last row looks like a total", "remove it, or give it another label")
    names = [name for name in header if name]
    return DataTable(path, separator, names, header_line, columns, lines)


def _find_header(lines: Sequence[str], wanted: Sequence[str]) -> tuple[int, str]:
    """Return the index of the header's line, and the separator. What lies above the header is a title.

    The best choice shows the most wanted names, then comes first, and then has the most cells.
    """
    names = set(map(normalized_name, wanted))
    scores: dict[tuple[int, str], tuple[int, int, int]] = {}
    for index, line in enumerate(lines):
        if not line.strip(_SEPARATORS + " "):
            continue
        for separator in _SEPARATORS:
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            cells = [cell for cell in row if cell]
            shown = len(names.intersection(map(normalized_name, cells)))
            scores[index, separator] = (shown, -index, len(cells))
    return max(scores, key=scores.__getitem__, default=(0, ","))


def _csv_rows(path: Path, text: str, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not blank, with its first line and with its cells trimmed."""
    edge = f"[{separator}\n]"
    if re.search(f'" +{edge}', text + "\n"):  # padding after a closing quote, which the csv module refuses
        quoted_cell = '"(?:[^"]++|"")*+"'
        text = re.sub(f"(?:^|(?<={edge})) *+({quoted_cell}) *+(?={edge}|$)", r"\1", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            row = [cell.strip() for cell in cells]
            if any(row):
                yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error:
        fix = 'end a quoted cell with `"`, and write each `"` inside it twice'
        raise data_error(path, line, "a quoted cell is not closed properly", fix) from None
