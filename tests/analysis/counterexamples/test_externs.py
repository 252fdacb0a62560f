import sys

import pytest

from severa.analysis.counterexamples.search import find_counterexample
from tests.support import program_of

SCORE = """
function {:extern "scoring_tools", "score"} {:axiom} Score(x: int): (s: int) ensures 0 <= s <= 10
method {:agent} A(x: int) returns (y: int) ensures y < LIMIT { y := Score(x); }
"""


@pytest.fixture
def search(tmp_path):
    (tmp_path / "scoring_tools.py").write_text(
        "import pathlib\npathlib.Path(__file__).with_name('imported').touch()\n"
        "def score(x):\n    return min(abs(x), 7)\n"
    )
    yield lambda text, **options: find_counterexample(program_of(text), folder=tmp_path, **{"seconds": 120, **options})
    sys.modules.pop("scoring_tools", None)


def test_without_leave_an_extern_is_stood_in_for_and_never_imported(search, tmp_path):
    found = search(SCORE.replace("LIMIT", "9"))
    assert not found.confirmed
    assert found.to_json()["stand_ins"] == [{"extern": "Score", "args": [0], "value": 9}]
    diagnostic = found.diagnostic()
    assert "unconfirmed" in diagnostic.message
    assert "wrong" not in diagnostic.message
    assert "--run-externs" in diagnostic.help
    assert not (tmp_path / "imported").exists()


@pytest.mark.slow
def test_with_leave_the_real_extern_decides(search, tmp_path):
    assert search(SCORE.replace("LIMIT", "9"), run_externs=True, seconds=2) is None
    found = search(SCORE.replace("LIMIT", "7"), run_externs=True)
    assert (found.confirmed, found.to_json()["inputs"]) == (True, {"x": 7})
    assert (tmp_path / "imported").exists()


@pytest.mark.slow
def test_a_stand_in_meets_the_ensures_and_the_axioms(search):
    assert search(SCORE.replace("LIMIT", "11"), seconds=2) is None
    assert search(SCORE.replace("LIMIT", "9") + "lemma {:axiom} Low(x: int) ensures Score(x) < 9", seconds=2) is None


def test_a_clause_that_needs_no_extern_is_confirmed_without_it(search, tmp_path):
    text = SCORE.replace("ensures y < LIMIT { y := Score(x); }", "ensures Score(y) > 0 ensures y != 3 { y := x; }")
    found = search(text)
    assert (found.confirmed, found.diagnostic().span.text) == (True, "y != 3")
    assert not (tmp_path / "imported").exists()


def test_a_tool_may_answer_differently_each_time(search):
    found = search(
        'method {:extern "scoring_tools", "score"} {:axiom} Read(x: int) returns (s: nat)\n'
        "method {:agent} A() returns (y: int) ensures y != 73914"
        "{ var a := Read(0); var b := Read(0); y := 2 * a - 2 * b; }"
    )
    first, second = (answer["value"] for answer in found.to_json()["stand_ins"])
    assert (found.confirmed, first - second) == (False, 36957)


@pytest.mark.slow
def test_an_extern_that_breaks_its_own_ensures_is_no_evidence_against_the_program(search):
    text = SCORE.replace("s <= 10", "s <= 3").replace("LIMIT", "4")
    assert search(text, run_externs=True, seconds=2) is None


def test_severas_mathematics_always_runs(search):
    found = search('include "contracts/math.dfy"\nfunction F(x: real): real { Sqrt(x) }')
    assert found.confirmed
    assert "`Sqrt` was called where `x >= 0.0` is false" in found.diagnostic().message


def test_what_the_mathematics_module_merely_imports_does_not_run(search):
    found = search(
        'function {:extern "severa.library.math", "Fraction"} {:axiom} Same(x: real): real\n'
        "function F(x: real): (y: real) ensures y > 0.0 { Same(x) }"
    )
    assert not found.confirmed
