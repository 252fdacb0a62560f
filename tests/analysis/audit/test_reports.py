"""What an audit says, beyond which line is at fault."""

import json
import shutil
from fractions import Fraction

import pytest

from severa.analysis.audit import quick_findings
from severa.api.audit import audit, findings_before_search
from severa.errors import DataError, UsageError
from severa.lang.loader import general_files
from severa.proof.gate import read_spec
from severa.tasks.examples import read_examples
from tests.analysis.audit.planted import audited, errors, only, write
from tests.support import EXAMPLES, ROOT

SQUARES = """function {:extern "severa.library.math", "sqrt"} Sqrt(x: real): real requires x >= 0.0
lemma {:axiom} Squares(x: real) requires x >= 0.0 ensures Sqrt(x) * Sqrt(x) == x
method {:agent} A(x: real) returns (y: real) requires x >= 0.0 ensures y > x
"""
DOUBLE = """method {:agent} {:data "train.csv"} A(x: int) returns (y: int)
  requires x >= 0
  ensures y >= 2 * x
"""


@pytest.mark.slow
def test_a_false_axiom_comes_with_a_small_input_and_what_the_extern_said(tmp_path):
    result = audited(tmp_path, SQUARES)
    finding = only(result, "false-axiom")
    assert finding.values == {"x": Fraction(2)}
    assert '{"x": 2.0}, where `Sqrt(x)` is' in finding.message and finding.help
    [file] = json.loads(json.dumps(result.to_json()))["results"]
    assert (file["verdict"], file["diagnostics"][0]["values"], bool(result)) == ("findings", {"x": 2}, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("signature", "clause", "body", "smallest"),
    [
        ("(x: int): (r: int)", "r < 5000", "x // 3", 15000),
        ("(x: seq<int>): (r: seq<int>)", "|r| == |x|", "list(set(x))", [0, 0]),
        ("(x: string): (r: string)", "|r| == |x|", "x.strip()", " "),
        ("(x: map<string, nat>): (r: nat)", "r < 2", "len(x)", {"": 0, "a": 0}),
    ],
)
def test_inputs_are_shrunk(tmp_path, signature, clause, body, smallest):
    spec = f'function {{:extern "shop", "f"}} F{signature} ensures {clause}'
    result = audited(tmp_path, spec, f"def f(x): return {body}")
    assert only(result, "extern-breaks-ensures").values == {"x": smallest}


def test_an_impossible_input_is_small_and_only_the_clauses_that_clash_are_named(tmp_path):
    spec = """method {:agent} A(x: nat, s: string) returns (r: int)
      ensures r >= x
      ensures r != 3
      ensures r <= 500"""
    finding = only(audited(tmp_path, spec), "impossible-ensures")
    assert finding.values == {"x": 501, "s": ""}
    assert [span.text for span in (*(span for span, _ in finding.related), finding.span)] == ["r >= x", "r <= 500"]


def test_a_contradiction_names_a_minimal_set_and_where_it_bites(tmp_path):
    spec = """function {:extern "absent", "pow"} Pow(x: real, d: real): real
      ensures x >= 0.0 ==> Pow(x, d) >= 0.0
      ensures d == 0.0 ==> Pow(x, d) == 1.0
    lemma {:axiom} One(x: real) ensures Pow(x, 1.0) == x
    lemma {:axiom} Zero(d: real) ensures Pow(0.0, d) == 0.0"""
    result = audited(tmp_path, spec)
    finding = only(result, "contradictory-axioms")
    assert (finding.span.line, [span.line for span, _ in finding.related], finding.values) == (5, [3], {"d": 0})
    assert "No module named 'absent'" in only(result, "extern-not-imported").message
    assert "`One` could not be tested: `Pow` cannot be imported" in only(result, "untested-axiom").message


@pytest.mark.slow
def test_an_extern_that_hangs_or_prints_costs_only_itself(tmp_path, capfd):
    spec = """function {:extern "shop", "spin"} Spin(x: int): (r: int) ensures r == x
    function {:extern "shop", "wrong"} Wrong(x: int): (r: int) ensures r == x"""
    python = "import time\ndef spin(x):\n  time.sleep(1e6 * (x == 1))\n  return x\ndef wrong(x): print(x); return 0"
    result = audited(tmp_path, spec, python)
    assert errors(result.diagnostics) == {(2, "extern-breaks-ensures")}
    assert only(result, "extern-no-answer").values == {"x": 1}
    assert capfd.readouterr().out == ""


def test_a_tool_that_cannot_be_reached_is_no_finding(tmp_path):
    spec = 'method {:extern "shop", "fetch"} Fetch(x: int) returns (r: int) ensures r > 0'
    result = audited(tmp_path, spec, "def fetch(x): raise ConnectionError('offline')")
    assert result.exit_status == 0 and "offline" in only(result, "extern-no-answer").message


def test_rows_that_break_the_spec_and_a_constant_are_warnings(tmp_path):
    (tmp_path / "train.csv").write_text("x,y\n1,2\n-1,-9\n2,3\n3,6\n4,1\n")
    result = audited(tmp_path, DOUBLE.replace("x >= 0", "0 <= x <= 10"))
    rows = [d for d in result.diagnostics if d.code == "row-breaks-spec"]
    assert [(d.span.source.name, d.span.line, d.span.text) for d in rows] == [
        (str(tmp_path / "train.csv"), 3, "-1,-9"),
        (str(tmp_path / "train.csv"), 4, "2,3"),
    ]
    assert "2 of 5 rows break `y >= 2 * x`, on lines 4, 6" in rows[1].message
    assert only(result, "constant-meets-spec").values["y"] >= 20
    assert result.exit_status == 0 and str(result).startswith(f"{tmp_path / 'spec.dfy'}: no findings, 3 warnings")


def test_a_constant_that_one_rare_input_defeats_is_not_offered(tmp_path):
    spec = "method {:agent} A(x: int) returns (r: int) ensures 3 * x == 299997 <==> r == 1"
    assert audited(tmp_path, spec).diagnostics == ()


def test_missing_data_is_a_warning_unless_it_was_asked_for(tmp_path):
    assert only(audited(tmp_path, DOUBLE), "data-not-read").severity == "warning"
    with pytest.raises(DataError, match=r"other\.csv"):
        audited(tmp_path, DOUBLE, data=tmp_path / "other.csv")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "code"),
    [
        ("datatype Mood = Good | Bad\nmethod {:agent} A(s: string) returns (m: Mood)", "no-ensures"),
        ("method {:guard} G() returns (r: nat) ensures r >= 0 { r := Llm(); }", "vacuous-ensures"),
        (
            "method {:guard} G() returns (r: nat) ensures forall n: nat :: Odd(2 * n + 1, r) { r := Llm(); }\n"
            "predicate Odd(n: nat, r: nat) { if n < 2 then n == 1 else Odd(n - 2, r) }",
            "undecided-guard",
        ),
        ('ghost predicate Known(s: string)\nlemma {:axiom} Is() ensures Known("a")', "untested-axiom"),
    ],
)
def test_warnings_stop_nothing(tmp_path, spec, code):
    result = audited(tmp_path, 'method {:model "llm"} Llm() returns (r: nat)\n' + spec)
    assert (result.exit_status, only(result, code).severity) == (0, "warning")


@pytest.mark.slow
def test_what_is_undecided_is_said_and_is_no_finding(tmp_path):
    spec = """predicate {:extern "absent", "ok"} Ok(s: string)
    method {:agent} A(s: string) returns (r: string) ensures Ok(r)"""
    result = audited(tmp_path, spec)
    assert result.exit_status == 0
    assert "not decided: whether every input of `A` has an output that meets its `ensures`" in str(result)


def test_a_fault_in_an_included_file_is_reported_once(tmp_path):
    (tmp_path / "facts.dfy").write_text("lemma {:axiom} Small(x: nat) ensures x < 9")
    spec = write(tmp_path, 'include "facts.dfy"\nmethod {:agent} A(x: int) returns (r: int) ensures r > x')
    for path in (spec, tmp_path, [spec, tmp_path]):
        [finding] = audit(path).diagnostics
        assert (finding.span.source.name, finding.values) == (str(tmp_path / "facts.dfy"), {"x": 9})


def test_bad_paths_and_bad_files(tmp_path):
    for path in (tmp_path, tmp_path / "none.dfy", []):
        with pytest.raises(UsageError):
            audit(path)
    assert audited(tmp_path, "method {").exit_status == 2
    assert audited(tmp_path, "function F(): int { G() }").exit_status == 1


def test_a_candidate_is_audited_with_the_spec_beside_it(tmp_path):
    shutil.copytree(EXAMPLES / "refund", tmp_path / "refund")
    result = audit(tmp_path)
    assert [(file.path.name, file.verdict) for file in result.results] == [
        ("candidate.dfy", "no findings"),
        ("spec.dfy", "no findings"),
    ]


@pytest.mark.slow
@pytest.mark.dafny
def test_the_shipped_libraries_are_clean():
    assert audit([ROOT / name for name in general_files()]).diagnostics == ()


def quickly(path, examples=()):
    return [(d.code, d.severity) for d in findings_before_search(read_spec(path), path.parent, examples, 0)]


def test_quick_findings_stop_at_a_false_axiom_or_an_impossible_contract(tmp_path):
    assert quickly(write(tmp_path, SQUARES)) == [("false-axiom", "error")]
    assert quickly(write(tmp_path, DOUBLE + "ensures y < 100")) == [("impossible-ensures", "error")]


def test_quick_findings_only_warn_of_an_empty_clause_and_of_rows(tmp_path):
    (tmp_path / "train.csv").write_text("x,y\n1,2\n2,3\n")
    path = write(tmp_path, DOUBLE + "ensures y == y")
    examples = read_examples(tmp_path / "train.csv", read_spec(path))
    assert quickly(path, examples) == [("vacuous-ensures", "warning"), ("row-breaks-spec", "warning")]


def test_quick_findings_point_into_the_data_file_of_the_spec(tmp_path):
    (tmp_path / "train.csv").write_text("x,y\n1,2\n2,3\n")
    path = write(tmp_path, DOUBLE)
    spec = read_spec(path)
    [finding] = findings_before_search(spec, tmp_path, read_examples(tmp_path / "train.csv", spec))
    assert (finding.span.source.name, finding.span.line) == (str(tmp_path / "train.csv"), 3)


def test_quick_findings_cannot_be_run_without_what_a_higher_package_supplies(tmp_path):
    with pytest.raises(TypeError, match="'data' and 'checks'"):
        quick_findings(read_spec(write(tmp_path, DOUBLE)), tmp_path)


def test_quick_findings_call_no_tool(tmp_path):
    spec = 'method {:extern "shop", "search"} Search(q: string) returns (n: int) ensures n > 0\n' + DOUBLE
    path = write(tmp_path, spec, "import pathlib\ndef search(q): pathlib.Path(__file__ + '.called').touch(); return 1")
    assert quickly(path) == [] and not list(tmp_path.glob("*.called"))
    assert audit(path) and list(tmp_path.glob("*.called"))
