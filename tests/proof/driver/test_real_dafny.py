"""The driver against whichever Dafny is installed, on text that both 4 and 2.3 read."""

from dataclasses import replace

import pytest

from severa.errors import UsageError
from severa.proof.driver import run_dafny
from severa.proof.report import ProofOutcome
from severa.proof.toolchain import find_dafny

ABOVE = "method Above(x: int) returns (r: int)\n  ensures r > x\n{{\n  {}\n}}\n"
CUBES = """lemma Cubes(a: int, b: int, c: int)
  requires a > 0 && b > 0 && c > 0
  ensures a * a * a + b * b * b != c * c * c
{
}
"""


@pytest.mark.slow
@pytest.mark.dafny
def test_right_program_is_proved():
    report = run_dafny(find_dafny(), ABOVE.format("r := x + 1;"))
    assert (report.outcome, report.messages) == (ProofOutcome.PROVED, ())


@pytest.mark.slow
@pytest.mark.dafny
def test_wrong_program_points_at_the_clause():
    report = run_dafny(find_dafny(), ABOVE.format("r := x;"))
    [message] = report.messages
    assert (report.outcome, message.line, message.related[0][0]) == (ProofOutcome.NOT_PROVED, 3, 2)


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("body", ["r := x +;", "r := x + 1.0;", "var y: int; r := x + 1 + 0 * y;"])
def test_syntax_type_and_assignment_errors_are_not_proved(body):
    report = run_dafny(find_dafny(), ABOVE.format(body))
    assert (report.outcome, report.messages[0].line) == (ProofOutcome.NOT_PROVED, 4)


@pytest.mark.slow
@pytest.mark.dafny
def test_hard_lemma_is_given_up():
    report = run_dafny(find_dafny(), CUBES, time_limit=1)
    assert report.outcome == ProofOutcome.GAVE_UP
    assert report.messages[0].timed_out


@pytest.mark.slow
@pytest.mark.dafny
def test_the_limit_is_on_work_and_not_on_the_clock(monkeypatch):
    monkeypatch.setattr("severa.proof.driver._CLOCK_MARGIN", 3600)
    report = run_dafny(find_dafny(), CUBES, time_limit=1, wall_limit=120)
    assert report.outcome == ProofOutcome.GAVE_UP and report.is_repeatable(3600)


@pytest.mark.slow
@pytest.mark.dafny
def test_a_limit_too_small_to_read_the_text_is_no_failure_of_the_tool():
    assert run_dafny(find_dafny(), ABOVE.format("r := x + 1;"), time_limit=0.00001).outcome == ProofOutcome.GAVE_UP


@pytest.mark.slow
@pytest.mark.dafny
def test_wall_clock_ends_a_run():
    report = run_dafny(find_dafny(), CUBES, time_limit=600, wall_limit=1)
    assert (report.outcome, report.detail) == (ProofOutcome.GAVE_UP, "Dafny was stopped after 1 s")


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("missing", ["z3", "path"])
def test_missing_program_is_a_tool_failure(missing, tmp_path):
    report = run_dafny(replace(find_dafny(), **{missing: tmp_path / "gone"}), ABOVE.format("r := x + 1;"))
    assert report.outcome == ProofOutcome.TOOL_FAILURE
    assert "gone" in report.detail


def test_time_limit_of_zero_is_refused():
    with pytest.raises(UsageError, match="1 or more"):
        run_dafny(find_dafny(), "", time_limit=0)
