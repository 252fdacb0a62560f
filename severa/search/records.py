"""What a search leaves in its bundle beside the program: its history, the test rows, and the spec's own modules."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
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
    files |= _own_modules([problem.folder, Path.cwd()], modules)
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


def _own_modules(folders: Sequence[Path], modules: Iterable[str]) -> dict[str, bytes]:
    """The source of each module that lies in one of the folders, and of those there that it imports."""
    files: dict[str, bytes] = {}
    pending, seen = list(modules), {"", "severa"}
    while pending:
        if (top := pending.pop().partition(".")[0]) in seen:
            continue
        seen.add(top)
        for folder in folders:
            package = (folder / top).rglob("*.py") if (folder / top / "__init__.py").is_file() else ()
            if paths := [path for path in (folder / f"{top}.py", *package) if path.is_file()]:
                sources = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
                pending += [name for source in sources.values() for name in _imports(source)]
                files |= sources
                break
    return files


def _imports(source: bytes) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module or ""
