"""A well-formedness condition holds exactly where the runtime can evaluate the term."""

import pytest

from severa.analysis.generate import inputs
from severa.analysis.terms import tidy_names, types_of
from severa.analysis.wellformedness import WellFormedness
from severa.runtime.machine import Machine
from severa.runtime.values import Undefined
from tests.support import program_of

HEAD = "datatype D = A | B(n: int)\nmethod {:agent} F(s: seq<int>, m: map<int, int>, d: D, i: int) returns (r: int)"


@pytest.mark.slow
@pytest.mark.parametrize(
    "condition",
    [
        "s[i] > 0",
        "|s[1..i]| > 0",
        "m[i] > 0",
        "d.n > 0",
        "10 / i > 10 % (i - 1)",
        "i < 0 || s[i] > 0",
        "d.B? && s[d.n] > 0",
        "(if i > 1 then s[1] else m[0]) > 0",
        "var j := i + 1; s[j] > 0",
    ],
)
def test_the_condition_agrees_with_the_runtime(condition):
    program = program_of(f"{HEAD} ensures {condition}")
    machine, types = Machine(program), types_of(program.agent.params)
    term = program.agent.ensures[0].condition
    evaluate = machine.evaluator(term, types)
    is_well_formed = machine.evaluator(tidy_names(WellFormedness(program).condition(term), types), types)

    def can_evaluate(row):
        try:
            evaluate(row)
        except Undefined:
            return False
        return True

    outcomes = {(is_well_formed(row), can_evaluate(row)) for row in inputs(machine, 150)}
    assert outcomes == {(True, True), (False, False)}
