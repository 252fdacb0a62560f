"""The conformance cases, each through the whole gate."""

import json

import pytest

from severa.lang.source import SourceError
from severa.proof.gate import admit, prove, read_spec
from severa.proof.report import Outcome
from tests.support import CONFORMANCE


def read_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


@pytest.mark.parametrize("case", read_lines(CONFORMANCE / "gate" / "cases.jsonl"), ids=lambda case: case["name"])
def test_case_gets_its_verdict(spec, case):
    try:
        program = admit(spec, case["candidate"])
    except SourceError as refusal:
        assert (case["verdict"], refusal.exit_status) == ("rejected", 1), refusal
    else:
        assert prove(program).outcome is (Outcome.PROVED if case["verdict"] == "proved" else Outcome.NOT_PROVED)


@pytest.mark.parametrize("name", ["curve", "desk", "refund", "threshold"])
def test_example_is_proved(name):
    folder = CONFORMANCE / "examples" / name
    verdict = prove(admit(read_spec(folder / "spec.dfy"), (folder / "candidate.dfy").read_text("utf-8")))
    assert verdict.proved, verdict


def test_dafny_accepts_every_expression_with_a_known_value(judge):
    values = read_lines(CONFORMANCE / "values.jsonl")
    lines = [f"var value{i}: {value['type']} := {value['expression']};" for i, value in enumerate(values)]
    # Several to a method, because most of Z3's time goes on starting each one.
    texts = {str(i): f"method Values{i}() {{ {' '.join(lines[i : i + 6])} }}" for i in range(0, len(lines), 6)}
    found = judge((CONFORMANCE / "prelude.dfy").read_text("utf-8"), texts)
    assert {texts[name]: errors for name, errors in found.items() if errors} == {}


def test_failure_points_at_the_candidates_line_and_the_specs_clause(spec):
    verdict = prove(admit(spec, "method Above(x: int) returns (r: int)\n{\n  r := x;\n  return;\n}"))
    [error] = verdict.diagnostics
    assert (error.span.source.name, error.span.line) == ("candidate.dfy", 4)
    assert "Safe(x, r)" in [span.text for span, _ in error.related]
