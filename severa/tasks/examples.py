"""The examples in a data file, as values of the agent's types, and their fixed split."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from severa.errors import DataError
from severa.lang.program import Program
from severa.lang.source import suggestion
from severa.lang.types import REAL, Type
from severa.runtime.boundary import Boundary, Mismatch
from severa.runtime.public import dumps, to_json
from severa.tasks.cells import NUMBERS, held_type, read_cell
from severa.tasks.numerals import ambiguous_mark, decimal_marks
from severa.tasks.signature import agent_of, loss_signature
from severa.tasks.tables import Table, data_error, quote, read_table

MAX_FAULTS = 10
FEWEST_FOR_TEST = 50
_FEWEST_GROUPS_FOR_TEST = 5


@dataclass(frozen=True)
class Example:
    """One row, as public values. `extras` holds the further columns that the spec's loss function takes."""

    inputs: dict[str, object]
    outputs: dict[str, object]
    line: int
    extras: dict[str, object] = field(default_factory=dict)

    @property
    def input_key(self) -> str:
        """Equal for two rows exactly if their inputs are, however the file spells or orders them."""
        return dumps(to_json(list(self.inputs.values())))

    @property
    def key(self) -> str:
        """Likewise for their inputs and results. Splits are dealt by its hash, so it must not change."""
        return dumps(to_json([*self.inputs.values(), *self.outputs.values()]))


class Split(NamedTuple):
    """Weights are fitted on `train` and programs chosen on `validation`. Nothing trains or selects on `test`."""

    train: list[Example]
    validation: list[Example]
    test: list[Example]

    @property
    def seen(self) -> list[Example]:
        """What a last fit can learn from, once a program is chosen: all but the test part."""
        return self.train if self.validation == self.train else [*self.train, *self.validation]


def data_file(program: Program) -> Path | None:
    """The file that the agent's `{:data}` names, relative to the file that says so."""
    agent = agent_of(program)
    for attribute in agent.attributes:
        if attribute.name == "data":
            return Path(attribute.span.source.name).parent / (agent.setting("data") or "")
    return None


def read_examples(path: Path, program: Program, *, labelled: bool = True) -> list[Example]:
    """Raises DataError, which lists the first few faults, if the file does not fit the agent.

    Unless it must be `labelled`, a file may lack all of the columns that only the loss needs, but not just some.
    """
    agent, signature = agent_of(program), loss_signature(program)
    types = {binder.name: binder.type for binder in (*agent.params, *agent.results)}
    extras = signature.own_columns if signature else {}
    table = read_table(path, [*types, *extras])
    inputs, outputs = [param.name for param in agent.params], [result.name for result in agent.results]
    needed = dict.fromkeys(inputs, agent.name)
    if labelled or table.columns.keys() - inputs:
        user, labels = (signature.function, signature.needs(table.columns)) if signature else (agent, outputs)
        needed |= dict.fromkeys(labels, user.name)
    _refuse(list(_missing(table, needed)))
    columns = _typed(program, table, types | extras)

    def row(names: Sequence[str], index: int) -> dict[str, object]:
        return {name: columns[name][index] for name in names if name in columns}

    return [Example(row(inputs, i), row(outputs, i), line, row([*extras], i)) for i, line in enumerate(table.lines)]


def split(examples: Sequence[Example], fewest_for_test: int = FEWEST_FOR_TEST) -> Split:
    """Deal the rows into parts. Rows with the same inputs stay together, or a held-out row would not be unseen.

    The groups are ordered by a hash of their values, so neither a seed nor the order of the rows changes the parts.
    """
    groups: dict[str, list[int]] = {}
    for index, example in enumerate(examples):
        groups.setdefault(example.input_key, []).append(index)
    if len(groups) < 2:
        return Split(list(examples), list(examples), [])
    order = sorted(groups.values(), key=lambda group: _hash(examples[index] for index in group))
    has_test = len(examples) >= fewest_for_test and len(order) >= max(3, min(fewest_for_test, _FEWEST_GROUPS_FOR_TEST))
    test = max(1, round(len(order) / 10)) if has_test else 0
    held = test + max(1, round(len(order) / 5))
    parts = order[held:], order[test:held], order[:test]
    return Split(*([examples[index] for index in sorted(chain.from_iterable(part))] for part in parts))


def _hash(group: Iterable[Example]) -> bytes:
    """Bundles' test rows and checkpoints depend on this order, so the text that is hashed must not change."""
    text = min(example.key for example in group)
    return hashlib.sha256(f"1 {text}".encode()).digest()


def _missing(table: Table, needed: Mapping[str, str]) -> Iterator[DataError]:
    """`needed` gives, for each column, the routine that needs it."""
    spare = [name for name in table.header if name not in table.columns and name.isprintable()]
    found = ", ".join(map(quote, table.header[:12])) + ", ..." * (len(table.header) > 12)
    for name, user in needed.items():
        if name not in table.columns:
            fix = suggestion(name, spare, f"add it, or rename one of {found}" if found else "add it")
            yield data_error(table.path, table.header_line, f"there is no column `{name}`, which `{user}` needs", fix)


def _typed(program: Program, table: Table, types: Mapping[str, Type]) -> dict[str, list[object]]:
    boundary = Boundary(program)
    marks = _marks(program, table, types)
    columns: dict[str, list[object]] = {name: [] for name in table.columns}

    def faults() -> Iterator[DataError]:
        for index, line in enumerate(table.lines):
            for name, cells in table.columns.items():
                cell, type = cells[index], types[name]
                if cell == "" and table.separator and boundary.is_nullable(type):
                    cell = None  # CSV has no other way to say so, even for text
                try:
                    value = read_cell(program, type, cell, marks.get(name)) if isinstance(cell, str) else cell
                    columns[name].append(boundary.encode(boundary.decode(value, type), type))
                except ValueError as error:
                    fix = f"write a value of type `{type}` there, or remove the row"
                    yield data_error(table.path, line, f"column `{name}`: {_cause(cell, error)}", fix)

    _refuse(list(islice(faults(), MAX_FAULTS + 1)))
    return columns


def _cause(cell: object, error: ValueError) -> str:
    if cell is None:
        return "the value is missing"
    return str(error) if isinstance(error, Mismatch) else f"{quote(str(cell)) if cell else 'the cell'} {error}"


def _marks(program: Program, table: Table, types: Mapping[str, Type]) -> dict[str, str | None]:
    """Each number column's decimal mark: that which its cells show, else the other columns', else the format's."""
    held = {name: held_type(program, types[name]) for name in table.columns}
    texts = {
        name: [c for c in cells if isinstance(c, str)] for name, cells in table.columns.items() if held[name] in NUMBERS
    }
    shown = {name: decimal_marks(cells) for name, cells in texts.items()}
    elsewhere = sorted({mark for marks in shown.values() for mark in marks})

    def mark(name: str) -> str | None:
        if shown[name]:
            return shown[name][0]
        usual = "." if table.separator in (",", None) else None
        likely = elsewhere[0] if len(elsewhere) == 1 else usual
        if held[name] != REAL:
            # Few write a whole number with three decimals, so only its own column can show that `25.000` is 25.
            return None if any(ambiguous_mark(cell) == likely for cell in texts[name] if likely) else likely
        # A real that is written `1,234` is in doubt in any format.
        return None if len(elsewhere) != 1 and any("," in cell for cell in texts[name]) else likely

    return {name: mark(name) for name in texts}


def _refuse(faults: Sequence[DataError]) -> None:
    if faults:
        more = [f"Only the first {MAX_FAULTS} faults are shown."] * (len(faults) > MAX_FAULTS)
        raise DataError("\n".join([*map(str, faults[:MAX_FAULTS]), *more]))
