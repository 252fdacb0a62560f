"""A solver that ignores its limits cannot hold up a run."""

import threading

import pytest
import z3

from severa.lang.checker import check_expression
from severa.logic.solve import decide
from tests.support import program_of


@pytest.mark.slow
def test_a_solver_that_hangs_is_undecided(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(z3.Solver, "check", lambda self: released.wait() and z3.unsat)
    program = program_of("const unused := 0")
    try:
        assert decide(program, check_expression(program, "forall n: int :: n * n >= 0", {}), 0.2) is None
    finally:
        released.set()
