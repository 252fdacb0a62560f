"""Limits are on work, so that a run ends, and ends in the same way whatever else the machine is doing."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from severa.errors import LimitError, UsageError
from severa.proof.gate import read_program
from severa.runtime import state
from severa.runtime.machine import Machine
from tests.support import CONFORMANCE, Scripted, program_of

GUARD = """
method {:model "llm"} Llm() returns (r: int)
method {:guard} Ask() returns (r: int) ensures forall i :: 0 <= i < r ==> i % 2 < 2 { r := Llm(); r := 0; }
"""


@pytest.mark.parametrize(
    "body",
    ["while true {}", "while true { var n := Ask(); }", "for i := 0 to 1000000000000 {}", "var n := Twice(200);"],
)
def test_a_program_that_would_never_end_is_stopped(body, monkeypatch):
    monkeypatch.setenv("SEVERA_MAX_STEPS", "200000")
    twice = "function Twice(n: int): int { if n <= 0 then 0 else Twice(n - 1) + Twice(n - 1) }"
    machine, model = Machine(program_of(f"{GUARD} {twice} method {{:agent}} A() {{ {body} }}")), Scripted(1)
    with pytest.raises(LimitError, match=r"too many steps\n.*SEVERA_MAX_STEPS above 200000"):
        machine.run({}, {"Llm": model})
    assert len(model.requests) <= 200


def test_a_run_has_a_budget_by_default(monkeypatch):
    monkeypatch.delenv("SEVERA_MAX_STEPS", raising=False)
    monkeypatch.setattr(state, "MAX_STEPS", 100_000)
    with pytest.raises(LimitError, match="too many steps"):
        Machine(program_of("method {:agent} A() { while true {} }")).run({}, {})


def test_a_limit_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("SEVERA_MAX_STEPS", "lots")
    with pytest.raises(UsageError, match="SEVERA_MAX_STEPS is `lots`"):
        Machine(program_of("method {:agent} A() {}")).run({}, {})


def test_few_but_slow_steps_are_stopped_by_cpu_time():
    body = "var s := seq(20000, i => i); while true { var bag := multiset(s); }"
    with pytest.raises(LimitError, match="out of time"):
        Machine(program_of(f"method {{:agent}} A() {{ {body} }}")).run({}, {}, seconds=0.05)


def test_samples_cannot_use_up_the_budget_of_the_run(monkeypatch):
    monkeypatch.setenv("SEVERA_MAX_STEPS", "50000")
    program = program_of(GUARD + "method {:agent} A() returns (r: int) { r := Ask(); for i := 0 to 9 {} }")
    assert Machine(program, check_seconds=0.02).run({}, {"Llm": Scripted(10**30)}).output == 0


@pytest.mark.slow
def test_a_check_gets_the_same_verdict_however_fast_the_wall_clock_runs(monkeypatch):
    monkeypatch.setattr(state, "monotonic", lambda: time.monotonic() * 1000)
    machine = Machine(read_program(CONFORMANCE / "proof" / "slow-check.dfy"))

    def length(n):
        return len(machine.run({"n": n}, {"Llm": Scripted(list(range(n)))}).output)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(length, range(400, 408))) == list(range(400, 408))


def test_the_limit_of_a_check_falls_at_one_exact_size():
    machine = Machine(program_of(GUARD), check_seconds=0.025)
    limit = int(0.025 * state.STEPS_A_SECOND)
    assert [machine.run({}, {"Llm": Scripted(n)}, "Ask").output for n in (limit, limit + 1)] == [limit, 0]
