"""Symbolic execution must lead to failures that a run shows, although Dafny's conditions are not quite a run's."""

from pathlib import Path

import pytest

from severa.analysis.counterexamples import monitor
from severa.analysis.counterexamples.runs import CaseRunner
from severa.analysis.counterexamples.symbolic import solved_cases
from tests.support import program_of

# It fails only at x = 1234567, which random testing does not draw.
NEEDLE = "y := 10 / (3 * x - 3703701);"


def failing_inputs(body):
    program = program_of(f"datatype D = D(s: seq<nat>)\nmethod M(x: int) returns (y: int) {{ {body} }}")
    runner = CaseRunner(program, Path(), run_externs=False, seconds=60)
    entry = program.routines["M"]
    cases = solved_cases(runner, entry, unrollings=1, deadline=float("inf"))
    return [list(case.values()) for case in cases if runner.run(entry, case)]


@pytest.mark.parametrize(
    "harmless",
    [
        "var code := 57344 + x % 10; var c := code as char;",
        "var s := [-1 - x % 2]; var d := D(s);",
    ],
)
def test_a_condition_that_no_run_checks_hides_no_failure(harmless):
    assert failing_inputs(f"{harmless} {NEEDLE}") == [[1234567]]


def test_a_nat_is_not_taken_on_trust():
    body = "var s: seq<nat> := [if 3 * x == 3703701 then -1 else 0]; var n: nat := s[0];"
    assert failing_inputs(body) == [[1234567]]


@pytest.mark.parametrize(
    ("subclass", "methods"),
    [
        (monitor.Monitor, ["tick", "is_deep"]),
        (monitor.MonitoringCompiler, ["_expression", "_routine"]),
        (monitor._DecisiveGuard, ["_objection"]),
        (monitor._LocatedExpressions, ["expr", "_inlined", "_domain_values"]),
    ],
)
def test_the_monitor_overrides_methods_that_the_runtime_still_has(subclass, methods):
    """If one were renamed, nothing would fail, and the search would quietly see less."""
    for name in methods:
        assert name in vars(subclass) and hasattr(subclass.__base__, name)
