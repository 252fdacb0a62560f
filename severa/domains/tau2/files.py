"""Finds and reads τ²'s data files."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from severa.domains.tau2.tools import JsonRecord, Tables, Tools
from severa.errors import DataError
from severa.store import cache_folder

COMMIT = "a2c024725189473d2d7cea3a5cfdbcc67478e41f"
"""Version 1.0.1 of sierra-research/tau2-bench."""
VARIABLE = "SEVERA_TAU2_DATA"
DATABASE = "db.json"
TASKS = "tasks.json"
SPLIT = "split_tasks.json"
DOMAINS_FOLDER = "data/tau2/domains"
MAX_BYTES = 64 * 2**20

_HELP = f"run `severa fetch tau2`, or name a checkout of tau2-bench with `--data FOLDER` or {VARIABLE}"
_Shape = TypeVar("_Shape")


class _TaskFileModel(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Instructions(_TaskFileModel):
    """What a customer wants, knows and does not know."""

    reason_for_call: str
    known_info: str | None = None
    unknown_info: str | None = None
    task_instructions: str | None = None


class Scenario(_TaskFileModel):
    """The part that a task's customer plays."""

    persona: str | None = None
    instructions: Instructions | str


class Action(_TaskFileModel):
    """One call of a task's reference solution."""

    name: str
    arguments: dict[str, Any]


class Criteria(_TaskFileModel):
    """What a task is scored by: the effect of its reference calls, and the facts that must be said."""

    actions: list[Action] | None = None
    communicate_info: list[str] | None = None


class TaskEntry(_TaskFileModel):
    """One task of `tasks.json`, with only the fields that severa reads."""

    id: str
    user_scenario: Scenario
    evaluation_criteria: Criteria
    initial_state: None = None
    """No retail or airline task has one, and to ignore it would give wrong scores."""


class OfficialSplit(_TaskFileModel):
    """The ids of τ²'s own train and test tasks."""

    train: list[str]
    test: list[str]


def fetched_folder() -> Path:
    """Return where `severa fetch tau2` puts the data."""
    return cache_folder() / "tau2" / COMMIT


def locate(domain: str, data: Path | None) -> tuple[Path, Path | None]:
    """Return the folder of the database, and the file of tasks if `data` is one. That need not lie beside it."""
    data = data.expanduser() if data else None
    if data is None or not os.path.isfile(data):  # noqa: PTH113 (it never raises)
        return _domain_folder(domain, data), None
    is_beside_database = data.with_name(DATABASE).exists()
    return _domain_folder(domain, data.parent if is_beside_database else None), data


def _domain_folder(domain: str, data: Path | None) -> Path:
    """Find a domain's folder in `data`, or else where the variable points, or else in the cache.

    Any level of the repository will do.
    """
    named = data or os.environ.get(VARIABLE)
    root = Path(named).expanduser() if named else fetched_folder()
    parts = [*DOMAINS_FOLDER.split("/"), domain]
    for depth in range(len(parts) + 1):
        folder = root.joinpath(*parts[depth:])
        if os.path.isfile(folder / DATABASE):  # noqa: PTH113 (it never raises)
            return folder
    where = f"{root} has no {domain}/{DATABASE}" if named else f"the {DATABASE} of `tau2:{domain}` has not been fetched"
    raise DataError(f"{where}\n  help: {_HELP}")


def read_tables(folder: Path, tools: type[Tools]) -> Tables:
    """Read a domain's database, with the fields that its file leaves out set to null."""
    tables = read_json(folder / DATABASE, dict[str, dict[str, JsonRecord]])
    if missing := [name for name in tools.TABLES if name not in tables]:
        raise DataError(f"{folder / DATABASE} has no `{missing[0]}`: is it another domain's?\n  help: {_HELP}")
    for table, fields in tools.UNSET.items():
        for record in tables[table].values():
            record.update({field: record.get(field) for field in fields})
    return tables


def read_tasks(path: Path) -> Mapping[str, TaskEntry]:
    """Read a file of tasks, by their ids."""
    entries = read_json(path, list[TaskEntry])
    tasks = {entry.id: entry for entry in entries}
    if not tasks or len(tasks) < len(entries):
        raise DataError(f"{path} must hold at least one task, and each id once")
    return tasks


def read_test_ids(folder: Path) -> list[str]:
    """Return the ids of τ²'s own test tasks, if the data names them."""
    return read_json(folder / SPLIT, OfficialSplit).test if (folder / SPLIT).exists() else []


def read_json(path: Path, shape: type[_Shape]) -> _Shape:
    """Read a JSON file as a value of the type `shape`. Raises DataError."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
        return TypeAdapter(shape).validate_python(json.loads(raw))
    except OSError as error:
        cause = error.strerror
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"at /{'/'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise DataError(f"cannot read {path}: {cause}\n  help: {_HELP}")
