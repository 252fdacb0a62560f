"""Runs Dafny on a text. It knows nothing of syntax trees: the caller prints the text for the version at hand."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

from severa.errors import UsageError
from severa.proof import dafny2
from severa.proof.process import run_contained
from severa.proof.report import PROGRAM_FILE, DafnyReport, ProofOutcome, read_messages, read_report
from severa.proof.toolchain import Dafny, dafny_environment

DEFAULT_TIME_LIMIT = 20
_LOG_FILE = "log.csv"
_RESOURCES_A_SECOND = 1_000_000
"""The least work that Z3 does in a second of a core to itself, in its own units. It may do six times as much."""
_MAX_RESOURCES = 2**31 - 1
"""Dafny reads the limit as a 32-bit integer."""
_CLOCK_MARGIN = 6
"""The seconds on the clock that a proof may take for each nominal second."""


def run_dafny(
    dafny: Dafny,
    text: str,
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    wall_limit: float | None = None,
    extra_options: Sequence[str] = (),
) -> DafnyReport:
    """Have Dafny verify `text`. Safe to call from many threads.

    `time_limit` is in nominal seconds for each member. The solver is given it as a resource limit, which the machine's
    load does not change, with a much longer limit on the clock behind that. Dafny can overrun both, so `wall_limit`
    bounds the whole run. `extra_options` are added to its command line.
    """
    check_time_limit(time_limit)
    if wall_limit is None:
        # A minute to start, two proofs that run to the clock's limit, and a second for each hundred characters.
        wall_limit = 60 + 2 * clock_limit(time_limit) + len(text) // 100
    try:
        # In an empty folder, no project file or old log has a say.
        with tempfile.TemporaryDirectory(prefix="severa-dafny-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            (folder / PROGRAM_FILE).write_text(text, encoding="utf-8")
            command = _command(dafny, time_limit, extra_options)
            done = run_contained(command, wall_limit=wall_limit, cwd=folder, env=dafny_environment())
            log_file = folder / (dafny2.LOG_FILE if dafny.legacy else _LOG_FILE)
            log = log_file.read_text(encoding="utf-8", errors="replace") if log_file.exists() else None
    except OSError as error:
        return DafnyReport(ProofOutcome.TOOL_FAILURE, detail=f"Dafny could not be run: {error}")
    if done.status is None:
        detail = f"Dafny was stopped after {round(wall_limit, 1):g} s"
        return DafnyReport(ProofOutcome.GAVE_UP, read_messages(done.stdout), detail)
    return read_report(done.status, done.stdout, done.stderr, log)


def clock_limit(time_limit: float) -> int:
    """The seconds after which the clock stops a proof whose work Z3 fails to count."""
    return math.ceil(_CLOCK_MARGIN * time_limit)


def check_time_limit(time_limit: float) -> None:
    """Raise `UsageError` for a limit that is not above zero. To Dafny, zero is no limit."""
    if time_limit <= 0:
        raise UsageError(f"a time limit of {time_limit} s would leave the solver unbounded; pass 1 or more")


def _command(dafny: Dafny, time_limit: float, extra_options: Sequence[str]) -> list[str]:
    seconds = clock_limit(time_limit)
    resources = min(math.ceil(time_limit * _RESOURCES_A_SECOND), _MAX_RESOURCES)
    options = dafny2.options if dafny.legacy else _options
    return [str(dafny.path), *options(dafny.z3, seconds, resources), *extra_options, PROGRAM_FILE]


def _options(z3: Path, seconds: int, resources: int) -> list[str]:
    """Dafny 4's command line, between the program's name and the file's."""
    return [
        "verify",
        *("--solver-path", str(z3)),
        "--allow-warnings",  # Admission has already refused what the serious ones are about.
        *("--show-snippets", "false"),
        *("--verification-time-limit", str(seconds)),
        *("--cores", "2"),
        *("--log-format", f"csv;LogFileName={_LOG_FILE}"),
        *("--resource-limit", str(resources)),
    ]
