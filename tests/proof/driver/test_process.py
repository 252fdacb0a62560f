"""No Dafny or Z3 process outlives a run, however it ends."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from severa.proof.driver import run_dafny
from severa.proof.report import ProofOutcome
from severa.proof.toolchain import Dafny

pytestmark = pytest.mark.skipif(not Path("/proc/self/environ").exists(), reason="processes are found through /proc")

# Like the real one, this Dafny leaves the work to a child. Neither heeds a polite signal.
STUBBORN = """
    import signal, subprocess, time
    for polite in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(polite, signal.SIG_IGN)
    subprocess.Popen(["sleep", "600"])
    print("p.dfy(1,0): Error: found early", flush=True)
    if pathlib.Path("p.dfy").read_text() != "exit":
        time.sleep(600)
"""

SEVERA = """
    from concurrent.futures import ThreadPoolExecutor
    from severa.proof.driver import run_dafny
    from severa.proof.process import worker_pool
    from severa.proof.toolchain import Dafny, find_dafny

    caller, path = sys.argv[1:]
    dafny = find_dafny() if path == "real" else Dafny(pathlib.Path(path), "4.11.0", pathlib.Path("z3"))
    hard = "lemma L(a: int, b: int, c: int) requires a > 0 && b > 0 && c > 0 ensures a*a*a + b*b*b != c*c*c { }"
    def prove(_):
        return run_dafny(dafny, hard, time_limit=600)
    if caller == "main thread":
        prove(0)
    else:
        with (worker_pool if caller == "worker_pool" else ThreadPoolExecutor)(2) as pool:
            list(pool.map(prove, range(2)))
"""


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Lists the names of the live processes that this test started, which inherit a mark in their environment."""
    monkeypatch.setenv("SEVERA_TEST_MARK", str(tmp_path))
    mark = f"SEVERA_TEST_MARK={tmp_path}\0".encode()

    def names():
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if mark in (process / "environ").read_bytes():
                    found.append((process / "comm").read_text().strip())
            except OSError:
                continue
        return found

    return names


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "wall_limit", "outcome"), [("exit", 600, ProofOutcome.TOOL_FAILURE), ("hang", 2, ProofOutcome.GAVE_UP)]
)
def test_nothing_outlives_a_run_or_a_time_out(text, wall_limit, outcome, program, started):
    report = run_dafny(Dafny(program("dafny", STUBBORN), "4.11.0", Path("z3")), text, wall_limit=wall_limit)
    assert report.outcome == outcome
    assert eventually(lambda: not started()), started()


def test_nothing_is_left_when_dafny_cannot_start(tmp_path, started):
    assert run_dafny(Dafny(tmp_path / "gone", "4.11.0", Path("z3")), "").outcome == ProofOutcome.TOOL_FAILURE
    assert eventually(lambda: not started()), started()


def interrupt(command, solver, solvers, send, number, started, tmp_path):
    severa = subprocess.Popen(
        command, start_new_session=True, stderr=subprocess.DEVNULL, env={**os.environ, "TMPDIR": str(tmp_path)}
    )
    try:
        assert eventually(lambda: started().count(solver) >= solvers)
        send(severa.pid, number)
        assert eventually(lambda: not started()), started()
    finally:
        severa.kill()
        severa.wait()


@pytest.mark.slow
@pytest.mark.parametrize("caller", ["main thread", "worker_pool"])
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to severa", "to its group"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_nothing_outlives_a_signal(caller, send, number, program, started, tmp_path):
    command = [program("caller", SEVERA), caller, program("dafny", STUBBORN)]
    interrupt(command, "sleep", 1 if caller == "main thread" else 2, send, number, started, tmp_path)


def test_ctrl_c_at_a_terminal_reaches_runs_in_any_thread(program, started, tmp_path):
    command = [program("caller", SEVERA), "plain pool", program("dafny", STUBBORN)]
    interrupt(command, "sleep", 2, os.killpg, signal.SIGINT, started, tmp_path)


@pytest.mark.slow
@pytest.mark.dafny
def test_real_dafny_and_z3_die_with_severa(program, started, tmp_path):
    command = [sys.executable, program("caller", SEVERA), "main thread", "real"]
    interrupt(command, "z3", 1, os.kill, signal.SIGKILL, started, tmp_path)
