"""CSV, JSON and JSON Lines, read into an agent's examples and split. An input's first byte chooses the agent."""

from __future__ import annotations

import csv
import io
from contextlib import suppress
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from severa.lang.loader import load_text
from severa.lang.program import Program
from severa.lang.source import Source
from severa.proof.gate import admitted, read_spec
from severa.runtime.public import to_json
from severa.tasks.examples import data_file, read_examples, split

from . import ROOT
from .mutations import as_bytes, change_file, change_json, change_text, values_of, write

TRACED = ("severa.tasks", "severa.runtime")

_TYPES = """
datatype Option<T> = None | Some(value: T)
datatype Verdict = Keep | SendBack | {:json "n/a"} Void | Refund(cents: nat, {:json "_why"} why: Option<string>)
datatype Tree = Leaf | Node(left: Tree, key: real, right: Tree)
"""
_COLUMNS = {
    "int": -3,
    "nat": "1,234,567",
    "real": "1/3",
    "bool": True,
    "char": "é",
    "string": 'say "no", twice\nor more',
    "Option<real>": None,
    "Option<Option<bool>>": {"kind": "Some", "value": False},
    "Verdict": {"kind": "Refund", "cents": 5, "_why": "late"},
    "Option<Verdict>": "send back",
    "Tree": {"kind": "Node", "left": "Leaf", "key": 0.5, "right": "Leaf"},
    "seq<(int, string)>": [[1, "a"], [2, ""]],
    "set<set<real>>": [[1.5, 2], []],
    "multiset<Verdict>": ["Keep", "Keep", "n/a"],
    "map<string, seq<nat>>": {"a": [1], "b": []},
    "map<Option<char>, Tree>": [["x", "Leaf"], [None, "Leaf"]],
}
_KEYS = ("x", "y", "Y", "kind", "value", "left", "cents", "", "Total")


@cache
def _samples() -> list[tuple[Program, list[dict[str, Any]]]]:
    """The project's agents with their first rows, and an agent for each kind of column."""
    samples = []
    for spec in map(read_spec, sorted(ROOT.glob("programs/*/spec.dfy"))):
        if (path := data_file(spec)) and path.is_file():
            rows = [to_json(e.inputs | e.outputs | e.extras) for e in read_examples(path, spec)]
            samples.append((spec, sorted(rows, key=lambda row: len(write(row)))[:3]))
    for type, value in _COLUMNS.items():
        text = f"{_TYPES} method {{:agent}} Agent(x: {type}) returns (y: real)"
        samples.append((admitted(load_text(Source(type, text))), [{"x": value, "y": y} for y in (1234.5, 2)]))
    return samples


def seeds() -> list[bytes]:
    found = []
    for i, (_, rows) in enumerate(_samples()):
        cells = [[cell if isinstance(cell, str) else write(cell) for cell in row.values()] for row in rows]
        texts = [write(rows, indent=1), "\n".join(map(write, rows)), *(_csv([rows[0], *cells], s) for s in ",;")]
        found += [bytes([i]) + as_bytes(text) for text in texts]
    return found


def _csv(rows: list[Any], separator: str) -> str:
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n").writerows(rows)
    return out.getvalue()


def mutate(content: bytes, donor: bytes, chance: Random) -> bytes:
    text, other = (part[1:].decode(errors="replace") for part in (content, donor))
    with suppress(RecursionError, csv.Error, IndexError):
        if chance.random() < 0.75:
            change = _change_records if text.startswith(("[", "{")) else _change_cells
            return content[:1] + as_bytes(change(text, other, chance))
    return content[:1] + change_file(text, other, chance)


def _change_records(text: str, donor: str, chance: Random) -> str:
    roots = values_of(text)
    change_json(roots, values_of(donor) + values_of(text), _KEYS, chance)
    return "\n".join(write(root, ensure_ascii=chance.random() < 0.5) for root in roots)


def _change_cells(text: str, donor: str, chance: Random) -> str:
    separator = max(",;\t|", key=text.partition("\n")[0].count)
    rows = list(csv.reader(io.StringIO(text), delimiter=separator))
    row = chance.choice(rows)
    at = chance.randrange(len(row) or 1)
    match chance.randrange(8):
        case 0:
            for each in rows:
                each.insert(at, change_text(chance.choice(each), chance)[:20])
        case 1:
            rows = [each[:at] + each[at + 1 :] for each in rows]
        case 2:
            separator = chance.choice(",;\t|")
        case _ if row[at].startswith(("[", "{")):
            row[at] = _change_records(row[at], donor, chance)
        case _:
            row[at] = change_text(row[at], chance)
    return _csv(rows, separator)


def run(content: bytes, folder: Path) -> str:
    spec, _ = _samples()[sum(content[:1]) % len(_samples())]
    # The length stands in for further choices, so that an input alone says how it is run.
    path = folder / ("data.json" if len(content) % 16 == 0 else "data.csv")
    path.write_bytes(content[1:])
    examples = read_examples(path, spec, labelled=len(content) % 2 == 0)
    parts = split(examples, 3)
    if len({example.input_key for example in examples}) == 1:
        assert parts == (examples, examples, []), "rows that all have one input both train and validate"
    else:
        assert sum(map(len, parts)) == len(examples), "the split lost a row, or dealt one twice"
    return "read"
