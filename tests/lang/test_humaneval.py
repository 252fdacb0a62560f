"""Programs that other people wrote. tools/bench_humaneval.py also has Dafny prove them, and runs them all."""

import json
from contextlib import suppress

import pytest

from severa.analysis.generate import inputs
from severa.errors import LimitError
from severa.lang import tree as t
from severa.lang.checker import check
from severa.lang.parser import parse
from severa.lang.printer import show_program
from severa.lang.source import Source, SourceError
from severa.runtime.machine import Machine
from tests.support import ROOT

PROGRAMS = ROOT.parent / "shared" / "data" / "humaneval-dafny" / "programs.jsonl"
pytestmark = pytest.mark.skipif(not PROGRAMS.exists(), reason="the HumanEval-Dafny programs are not on this machine")


@pytest.fixture(scope="module")
def programs():
    """Each program checked, or None if it is refused."""

    def checked(row):
        with suppress(SourceError):
            return check(parse(Source(row["id"], row["program"])))

    return [checked(json.loads(line)) for line in PROGRAMS.read_text("utf-8").strip().split("\n")]


@pytest.mark.slow
def test_nine_in_ten_are_read_and_print_back_to_the_same_tree(programs):
    read = [program.written for program in programs if program]
    assert len(read) >= 0.9 * len(programs)
    for written in read:
        assert parse(Source("printed", show_program(written))) == written


@pytest.mark.slow
def test_a_sample_keep_their_ensures_on_generated_inputs(programs):
    """Their authors had Dafny prove them all, so a `ContractError` here is a fault in severa."""
    checked = 0
    for program in filter(None, programs[::4]):
        machine = Machine(program, check_seconds=0.1)
        methods = [r for r in program.routines.values() if isinstance(r, t.Method) and not (r.ghost or r.type_params)]
        for method in methods:
            for row in inputs(machine, 5, 0, method.name):
                with suppress(LimitError):
                    checked += not machine.run(row, {}, method.name, seconds=0.1).trace.notes
    assert checked >= 40
