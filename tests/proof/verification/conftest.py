"""Ways to see what Dafny is asked, and a quick stand-in for it where only severa's bookkeeping is under test."""

import sys

import pytest

from severa.proof import schedule
from severa.proof.toolchain import identify

STAND_IN = """
import os, pathlib, re, sys, time
if sys.argv[1:] == ["--version"]:
    print(os.environ.get("STAND_IN_VERSION", "4.11.0"))
    sys.exit()
text = pathlib.Path("p.dfy").read_text()
pathlib.Path("log.csv").write_text("TestResult.DisplayName,TestResult.Outcome\\n")
if "crash" in text:
    os.kill(os.getpid(), 9)
if "hang" in text:
    time.sleep(600)
if "mistyped" in text and "{:axiom}" in text:
    print("p.dfy(1,1): Error: no such name\\n1 resolution/type errors detected in p.dfy")
    sys.exit(2)
if "slow" in text:
    print("p.dfy(1,1): Error: Verification of 'M' timed out after 1 seconds.")
    print("Dafny program verifier finished with 0 verified, 0 errors, 1 time out")
    sys.exit(4)
print("Dafny program verifier finished with 0 verified, 0 errors")
"""


@pytest.fixture
def stand_in(tmp_path_factory, monkeypatch):
    """A Dafny 4 that proves everything, unless a word in the text tells it to fail in some way."""
    path = tmp_path_factory.mktemp("tool") / "dafny"
    path.write_text(f"#!{sys.executable} -S\n{STAND_IN}")
    path.chmod(0o755)
    monkeypatch.setenv("SEVERA_DAFNY", str(path))
    yield path
    identify.cache_clear()


@pytest.fixture
def runs(monkeypatch):
    """The text and time limit of each run of Dafny that the prover makes."""
    seen, run_dafny = [], schedule.run_dafny

    def spy(dafny, text, **limits):
        seen.append((text, limits["time_limit"]))
        return run_dafny(dafny, text, **limits)

    monkeypatch.setattr(schedule, "run_dafny", spy)
    monkeypatch.setattr(schedule, "cores", lambda: 1)
    return seen
