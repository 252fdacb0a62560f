"""The tasks of a τ² domain, their splits and their reward."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from severa.domains.tau2 import files
from severa.domains.tau2.airline import AirlineTools
from severa.domains.tau2.customer import ScriptedCustomer, scenario_text
from severa.domains.tau2.retail import RetailTools
from severa.domains.tau2.tools import Tools
from severa.errors import DataError
from severa.models.chat import Call
from severa.store import digest
from severa.tasks.environments.interface import SPLITS, Customer, SplitName, Task, ToolReply
from severa.tasks.tables import quote

TOOLS: Mapping[str, type[Tools]] = {"retail": RetailTools, "airline": AirlineTools}

# The splits that tasks are dealt to in turn. A fifth go to the test only if the data names no test tasks.
_CYCLE_WITH_OFFICIAL_TEST: tuple[SplitName, ...] = ("train", "train", "train", "validation", "train")
_CYCLE_WITHOUT_OFFICIAL_TEST: tuple[SplitName, ...] = ("train", "train", "train", "validation", "test")


@dataclass
class Tau2World:
    """One episode of a τ² task."""

    tools: Tools
    entry: files.TaskEntry
    target: Mapping[tuple[str, str], str]
    """What the reference calls change."""

    def call(self, call: Call) -> ToolReply:
        return self.tools(call)

    def customer(self) -> Customer:
        return ScriptedCustomer(self.entry.user_scenario, lambda: self.tools.transferred)

    def score(self, said: Sequence[str]) -> float:
        """Return 1 if the database ends as the reference leaves it, and every required fact was said."""
        # Commas are dropped, so that "1,200" says the fact "1200".
        plain = [text.lower().replace(",", "") for text in said]
        for fact in self.entry.evaluation_criteria.communicate_info or ():
            if not any(fact.lower() in text for text in plain):
                return 0.0
        return self.measures()["db_match"]

    def state(self) -> dict[tuple[str, str], str]:
        return self.tools.db.changes()

    def measures(self) -> dict[str, float]:
        return {"db_match": float(self.tools.db.changes() == self.target), "transferred": float(self.tools.transferred)}


class Tau2:
    """The `Environment` of `retail` or `airline`.

    `data` is a checkout of τ²-bench at any level, or a file of tasks, all of which are then tests.
    """

    replayable = True

    def __init__(self, domain: str, data: Path | None = None) -> None:
        folder, own_tasks = files.locate(domain, data)
        self.name = f"tau2:{domain}"
        self._tools = TOOLS[domain]
        self._tasks_file = own_tasks or folder / files.TASKS
        self.tables = files.read_tables(folder, self._tools)
        self._entries = files.read_tasks(self._tasks_file)
        self._targets: dict[str, dict[tuple[str, str], str]] = {}
        tasks = [self._task(entry) for entry in self._entries.values()]
        test_ids = set(self._entries)
        if not own_tasks:
            test_ids &= set(files.read_test_ids(folder))
        self._splits = _split(tasks, test_ids)
        self.notes = [
            "the reward is the final database times the facts that had to be said, with no LLM judge, "
            "so this is not a leaderboard score"
        ]
        if own_tasks:
            self.notes.append(f"every task of {own_tasks.name} counts as a test, whether or not training has seen it")
        elif not test_ids:
            sizes = ", ".join(f"{len(chosen)} {split}" for split, chosen in self._splits.items())
            self.notes.append(
                f"the data names none of τ²'s own test tasks, so its {len(tasks)} tasks are divided here: {sizes}; "
                "`--split all` plays them all"
            )

    def tasks(self, split: SplitName) -> Sequence[Task]:
        return self._splits[split]

    def start(self, task: Task) -> Tau2World:
        return Tau2World(self._tools(self.tables), self._entries[task.id], self._targets[task.id])

    def _task(self, entry: files.TaskEntry) -> Task:
        """Make a task, and play its reference calls to learn the database that it should end with."""
        actions = entry.evaluation_criteria.actions or ()
        tools = self._tools(self.tables)
        reference = tuple(Call(action.name, json.dumps(action.arguments)) for action in actions)
        for call in reference:
            if call.name not in tools:
                raise DataError(
                    f"task {entry.id} in {self._tasks_file} calls {quote(call.name)}, no tool of `{self.name}`"
                )
            tools(call)
        target = self._targets[entry.id] = tools.db.changes()
        return Task(entry.id, scenario_text(entry.user_scenario), needs_write=bool(target), reference=reference)


def _split(tasks: Sequence[Task], official_test: set[str]) -> dict[SplitName, list[Task]]:
    """Deal out the tasks that are not official tests, so that each split has its share of those needing a write."""
    others = [task for task in tasks if task.id not in official_test]
    # Stratified: those with no write come first, and within each kind a hash of the id stands in for a shuffle.
    others.sort(key=lambda task: (task.needs_write, digest(task.id), task.id))
    cycle = _CYCLE_WITH_OFFICIAL_TEST if len(others) < len(tasks) else _CYCLE_WITHOUT_OFFICIAL_TEST
    dealt = {task.id: cycle[position % len(cycle)] for position, task in enumerate(others)}
    splits: dict[SplitName, list[Task]] = {split: [] for split in SPLITS}
    for task in tasks:
        splits[dealt.get(task.id, "test")].append(task)
    return splits
