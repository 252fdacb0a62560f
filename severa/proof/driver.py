"""Runs Dafny on a text. It knows nothing of syntax trees: the caller prints the text for the version at hand."""

import tempfile
from pathlib import Path

from severa.errors import UsageError
from severa.proof.process import run_contained
from severa.proof.report import PROGRAM_FILE, Outcome, Report, read_messages, read_report
from severa.proof.toolchain import Dafny, dafny_environment


def run_dafny(dafny: Dafny, text: str, *, time_limit: int = 20, wall_limit: float | None = None) -> Report:
    """Have Dafny verify `text`. Safe to call from many threads.

    `time_limit` is the solver's, in seconds for each member. Dafny can overrun it, so `wall_limit` bounds the whole
    run; it defaults to a minute, five times `time_limit`, and a second for every 200 characters of the text.
    """
    check_time_limit(time_limit)
    if wall_limit is None:
        wall_limit = 60 + 5 * time_limit + len(text) // 200
    try:
        with tempfile.TemporaryDirectory(prefix="severa-dafny-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            (folder / PROGRAM_FILE).write_text(text, encoding="utf-8")
            done = run_contained(
                _command(dafny, time_limit), wall_limit=wall_limit, cwd=folder, env=dafny_environment()
            )
            log_file = folder / ("log.xml" if dafny.legacy else "log.csv")
            log = log_file.read_text(encoding="utf-8", errors="replace") if log_file.exists() else None
    except OSError as error:
        return Report(Outcome.TOOL_FAILURE, detail=f"Dafny could not be run: {error}")
    if done.status is None:
        return Report(
            Outcome.GAVE_UP, read_messages(done.stdout), f"Dafny was stopped after {round(wall_limit, 1):g} s"
        )
    return read_report(done.status, done.stdout, done.stderr, log)


def check_time_limit(time_limit: int) -> None:
    if time_limit < 1:
        raise UsageError(f"a time limit of {time_limit} s would leave the solver unbounded; pass 1 or more")


def _command(dafny: Dafny, time_limit: int) -> list[str]:
    if dafny.legacy:
        return [
            str(dafny.path),
            *("/compile:0", "/nologo", "/errorTrace:0", f"/timeLimit:{time_limit}", "/xml:log.xml"),
            f"/z3exe:{dafny.z3}",
            # These two make 2.3 as strict as 4 about arithmetic and about unassigned variables.
            *("/z3opt:smt.arith.solver=2", "/definiteAssignment:2"),
            PROGRAM_FILE,
        ]
    return [
        *(str(dafny.path), "verify"),
        *("--solver-path", str(dafny.z3)),
        "--allow-warnings",
        *("--show-snippets", "false"),
        *("--verification-time-limit", str(time_limit)),
        *("--cores", "2"),
        *("--log-format", "csv;LogFileName=log.csv"),
        PROGRAM_FILE,
    ]
