"""The examples in a data file, as values of the agent's types, and their fixed split."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from severa.errors import DataError
from severa.lang.program import Program
from severa.lang.source import suggestion
from severa.lang.types import BOOL, Type
from severa.models.registry import asks_language_model
from severa.progress import log
from severa.runtime.machine import Machine
from severa.runtime.public import dumps, to_json
from severa.tasks.cells import raise_together, typed_columns
from severa.tasks.signature import agent_of, loss_signature
from severa.tasks.tables import DataTable, data_error, quote, read_table

FEWEST_FOR_TEST = 50
"""With fewer rows than this, `split` holds none out for a test, unless it is told otherwise."""
# A formula needs its rows more than a language model does.
_FEWEST_FOR_FORMULA_TEST = 20
_FEWEST_FOR_LANGUAGE_MODEL_TEST = 3
_FEWEST_GROUPS_FOR_TEST = 5
_MAX_COLUMNS_SHOWN = 12


@dataclass(frozen=True)
class Example:
    """One row of a data file, as public values.

    `line` is where it starts in the file. `extras` holds the further columns that the spec's loss function takes.
    """

    inputs: dict[str, object]
    outputs: dict[str, object]
    line: int
    extras: dict[str, object] = field(default_factory=dict)

    @property
    def input_key(self) -> str:
        """A text that is equal for two rows exactly if their inputs are, however the file spells them."""
        return dumps(to_json(list(self.inputs.values())))

    @property
    def key(self) -> str:
        """The like of `input_key` for inputs and results. Splits are dealt by its hash, so it must not change."""
        return dumps(to_json([*self.inputs.values(), *self.outputs.values()]))


class Split(NamedTuple):
    """The three parts of a set of examples.

    Weights are fitted on `train` and programs chosen on `validation`. Nothing trains or selects on `test`.
    """

    train: list[Example]
    validation: list[Example]
    test: list[Example]

    @property
    def seen(self) -> list[Example]:
        """What a last fit can learn from, once a program is chosen: all but the test part."""
        return self.train if self.validation == self.train else [*self.train, *self.validation]


def data_file(program: Program) -> Path | None:
    """Return the file that the agent's `{:data}` names, relative to the file that says so."""
    agent = agent_of(program)
    for attribute in agent.attributes:
        if attribute.name == "data":
            return Path(attribute.span.source.name).parent / (agent.setting("data") or "")
    return None


def read_examples(path: Path, program: Program, *, labelled: bool = True) -> list[Example]:
    """Read a data file as examples for the program's agent. Raises a DataError with the first few problems.

    Unless it must be `labelled`, a file may lack all of the columns that only the loss needs, but not just some.
    """
    agent = agent_of(program)
    signature = loss_signature(program)
    inputs = [param.name for param in agent.params]
    outputs = [result.name for result in agent.results]
    agent_types = {binder.name: binder.type for binder in (*agent.params, *agent.results)}
    extra_types = signature.own_columns if signature else {}
    table = read_table(path, [*agent_types, *extra_types])

    needed_by = dict.fromkeys(inputs, agent.name)
    has_some_labels = any(name not in inputs for name in table.columns)
    if labelled or has_some_labels:
        if signature:
            needed_by |= dict.fromkeys(signature.needs(table.columns), signature.function.name)
        else:
            needed_by |= dict.fromkeys(outputs, agent.name)
    _require_columns(table, needed_by)
    columns = typed_columns(program, table, agent_types | extra_types)

    def cells(names: Iterable[str], row: int) -> dict[str, object]:
        return {name: columns[name][row] for name in names if name in columns}

    return [
        Example(cells(inputs, row), cells(outputs, row), line, extras=cells(extra_types, row))
        for row, line in enumerate(table.lines)
    ]


def _require_columns(table: DataTable, needed_by: Mapping[str, str]) -> None:
    """Refuse a table that lacks a column. `needed_by` gives, for each column, the routine that needs it."""
    unused = [name for name in table.header if name not in table.columns and name.isprintable()]
    present = ", ".join(map(quote, table.header[:_MAX_COLUMNS_SHOWN]))
    if len(table.header) > _MAX_COLUMNS_SHOWN:
        present += ", ..."
    errors = []
    for name, routine in needed_by.items():
        if name not in table.columns:
            fix = suggestion(name, unused, f"add it, or rename one of {present}" if present else "add it")
            message = f"there is no column `{name}`, which `{routine}` needs"
            errors.append(data_error(table.path, table.header_line, message, fix))
    raise_together(errors)


def admitted_examples(machine: Machine, examples: Sequence[Example], path: Path) -> list[Example]:
    """Return the examples from the file `path` that meet the agent's `requires`, and warn of any others."""
    admitted = [machine.admits(example.inputs) for example in examples]
    if not any(admitted):
        raise DataError(f"{path}: no row meets the agent's `requires`\n  help: check the spec against the data")
    if not all(admitted):
        first_line = examples[admitted.index(False)].line
        count = admitted.count(False)
        log.info(f"warning: {path}:{first_line}: leaving out {count} of the rows, which break the agent's `requires`")
    return [example for example, fits in zip(examples, admitted, strict=True) if fits]


def is_labelled(spec: Program, examples: Sequence[Example]) -> bool:
    """Return whether the examples hold all that the loss needs."""
    first = examples[0]
    signature = loss_signature(spec)
    if signature is None:
        return bool(first.outputs)
    present = {*first.inputs, *first.outputs, *first.extras}
    return all(name in present for name in signature.needs(present))


def split(examples: Sequence[Example], fewest_for_test: int = FEWEST_FOR_TEST) -> Split:
    """Deal the rows into parts. Rows with the same inputs stay together, or a held-out row would not be unseen.

    The groups are ordered by a hash of their values, so neither a seed nor the order of the rows changes the parts.
    """
    groups: dict[str, list[int]] = {}
    for index, example in enumerate(examples):
        groups.setdefault(example.input_key, []).append(index)
    if len(groups) < 2:
        return Split(list(examples), list(examples), [])
    order = sorted(groups.values(), key=lambda group: _group_hash(examples[index] for index in group))

    # A test part needs at least three groups, one for each part.
    fewest_groups = max(3, min(fewest_for_test, _FEWEST_GROUPS_FOR_TEST))
    has_test = len(examples) >= fewest_for_test and len(order) >= fewest_groups
    # A tenth of the groups are for the test, and a fifth for validation.
    test_end = max(1, round(len(order) / 10)) if has_test else 0
    validation_end = test_end + max(1, round(len(order) / 5))

    def rows(part: Sequence[list[int]]) -> list[Example]:
        return [examples[index] for index in sorted(chain.from_iterable(part))]

    return Split(
        train=rows(order[validation_end:]),
        validation=rows(order[test_end:validation_end]),
        test=rows(order[:test_end]),
    )


def _group_hash(group: Iterable[Example]) -> bytes:
    """Return the key by which groups of rows are ordered.

    Bundles' test rows and checkpoints depend on this order, so the text that is hashed must not change.
    """
    text = min(example.key for example in group)
    return hashlib.sha256(f"1 {text}".encode()).digest()


def split_for(spec: Program, examples: Sequence[Example]) -> Split:
    """Split examples as suits this spec. Where none can be spared, all of them both train and validate."""
    if asks_language_model(spec):
        return split(examples, _FEWEST_FOR_LANGUAGE_MODEL_TEST)
    if _is_needed_whole(spec, examples):
        return Split(list(examples), list(examples), [])
    return split(examples, _FEWEST_FOR_FORMULA_TEST)


def _is_needed_whole(spec: Program, examples: Sequence[Example]) -> bool:
    """Whether the rows repeat so few inputs that a formula could not be found without any one of them.

    One point gives no slope, and nothing can be said of a category that was never seen.
    """
    distinct = len({example.input_key for example in examples})
    if distinct == len(examples) or distinct >= _FEWEST_FOR_FORMULA_TEST:
        return False
    return distinct < 3 or all(_is_category(spec, param.type) for param in agent_of(spec).params)


def _is_category(spec: Program, type: Type) -> bool:
    """Whether a type is `bool` or an enumeration."""
    constructors = spec.constructors(type).values()
    return type == BOOL or (bool(constructors) and not any(constructor.fields for constructor in constructors))
