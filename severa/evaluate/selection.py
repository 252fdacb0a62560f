"""Which of an environment's tasks an evaluation plays."""

from __future__ import annotations

from collections.abc import Sequence

from severa.errors import UsageError
from severa.tasks.environments.interface import SPLITS, Environment, Split, Task
from severa.tasks.tables import quote


def select_tasks(
    environment: Environment, split: str | None, ids: str | Sequence[str] | None, limit: int | None
) -> dict[Split, list[Task]]:
    """By their splits. The default is the test split, or for tasks that are named, any."""
    wanted = _items(ids or ())
    names = [name.lower() for name in _items(split or ("all" if wanted else "test"))]
    if not names or set(names) - {*SPLITS, "all"}:
        raise UsageError(f"there is no split {quote(split or '')}\n  help: write {', '.join(SPLITS)} or all")
    splits = [name for name in SPLITS if name in names or "all" in names]
    found = [(name, task) for name in splits for task in environment.tasks(name)]
    place, known = f"its {' or '.join(splits)} split", [task.id for _, task in found]
    if not found:
        raise UsageError(f"`{environment.name}` has no tasks in {place}\n  help: choose another with `--split`")
    if len(set(known)) < len(known):
        raise UsageError(f"`{environment.name}` has two tasks with the same id")
    if missing := [id for id in wanted if id not in known]:
        some = ", ".join(known[:10]) + ", ..." * (len(known) > 10)
        raise UsageError(f"`{environment.name}` has no task {quote(missing[0])} in {place}\n  help: it has {some}")
    chosen: dict[Split, list[Task]] = {}
    for name, task in [(name, task) for name, task in found if not wanted or task.id in wanted][:limit]:
        chosen.setdefault(name, []).append(task)
    return chosen


def _items(given: str | Sequence[str]) -> list[str]:
    parts = given.split(",") if isinstance(given, str) else map(str, given)
    return [part.strip() for part in parts if part.strip()]
