"""What a search leaves in its bundle beside the program: its history, the test rows, and the spec's own modules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from severa.agents.bundle import HISTORY, TEST_ROWS, as_json
from severa.runtime.public import dumps, to_json
from severa.search.loop import Search
from severa.search.problem import Attempt
from severa.tasks.examples import Example

HISTORY_FORMAT = 1


def bundle_files(
    search: Search, chosen: Attempt, test: Sequence[Example], models: Iterable[str], cost: dict[str, int]
) -> dict[str, bytes]:
    problem = search.problem
    attempts = [_attempt(attempt, attempt is chosen) for attempt in search.attempts]
    history = {"seed": problem.seed, "cost": cost, "stopped": search.stopped, "search": attempts}
    files = {HISTORY: as_json({"format": HISTORY_FORMAT, **history})}
    if test:
        rows = [to_json({**example.extras, **example.inputs, **example.outputs}) for example in test]
        files[TEST_ROWS] = "".join(f"{dumps(row)}\n" for row in rows).encode()
    modules = {routine.setting("extern") or "" for routine in problem.spec.routines.values()}
    modules |= {model.split(":")[1] for model in models if model.startswith("python:")}
    for path in _beside(problem.folder, modules):
        files[path.relative_to(problem.folder).as_posix()] = path.read_bytes()
    return files


def _attempt(attempt: Attempt, chosen: bool) -> dict[str, Any]:
    candidate = attempt.candidate
    return {
        "planner": candidate.planner,
        "summary": candidate.summary,
        "text": candidate.text,
        "reply": candidate.reply,
        "verdict": attempt.verdict,
        "diagnostics": [d.to_json() for d in attempt.diagnostics],
        "scores": attempt.scores and attempt.scores.to_json(),
        "chosen": chosen,
    }


def _beside(folder: Path, modules: Iterable[str]) -> Iterator[Path]:
    """The source of each module that lies beside the spec, where the bundle could not otherwise find it."""
    for top in sorted({module.partition(".")[0] for module in modules} - {"", "severa"}):
        if (folder / f"{top}.py").is_file():
            yield folder / f"{top}.py"
        elif (folder / top / "__init__.py").is_file():
            yield from sorted((folder / top).rglob("*.py"))
