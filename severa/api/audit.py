"""`severa.audit`, and the quick audit before a search: `severa.analysis.audit`, given the data and conversations."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from severa.analysis.audit import Audit, audit_files, quick_findings
from severa.analysis.audit.files import DataReader
from severa.conversations.audit import unchecked_replies
from severa.errors import explaining_exhaustion
from severa.lang.program import Program
from severa.lang.source import Diagnostic
from severa.progress import Progress, reporting
from severa.tasks.examples import Example, data_file, read_examples

StrPath = str | os.PathLike[str]


@explaining_exhaustion()
def audit(
    path: StrPath | Iterable[StrPath],
    *,
    data: StrPath | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Audit:
    """Check the specs, programs and libraries at one path or several. This imports and runs their externs.

    `data` is a file of rows to check each agent against, in place of its own `{:data}`. `seed` fixes the test values.
    What is wrong with a file is in the result. A missing path, or `data` that does not fit, raises.
    """
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else list(map(Path, path))
    given = None if data is None else Path(data)
    reader = DataReader(named_file=data_file, read=partial(read_examples, labelled=False))
    with reporting(progress):
        return audit_files(paths, data=given, reader=reader, checks=[unchecked_replies], seed=seed)


def findings_before_search(
    program: Program, folder: Path, examples: Sequence[Example] = (), seed: int = 0, *, data: Path | None = None
) -> list[Diagnostic]:
    """Run the whole quick audit, which takes about a second, and return its errors and warnings.

    An error means that a search would be wasted, or its proof worthless. Externs are imported from `folder`. `data` is
    the file that the `examples` came from, if that is not the spec's own.
    """
    file = data or (data_file(program) if examples else None)
    return quick_findings(program, folder, examples, seed, data=file, checks=[unchecked_replies])
