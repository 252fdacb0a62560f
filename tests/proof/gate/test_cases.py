"""The conformance cases, each through the whole gate."""

import json

import pytest

from severa.lang.source import SourceError
from severa.proof.gate import admit, read_program, read_spec
from severa.proof.prover import prove, prove_all
from severa.proof.report import ProofOutcome
from tests.support import CONFORMANCE, ROOT

pytestmark = [pytest.mark.slow, pytest.mark.dafny]


def read_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


CASES = {case["name"]: case for case in read_lines(CONFORMANCE / "gate" / "cases.jsonl")}


@pytest.fixture(scope="module")
def outcomes(spec):
    """By the rules and Dafny alone: no program is run."""
    found, programs = {}, {}
    for name, case in CASES.items():
        try:
            programs[name] = admit(spec, case["candidate"])
        except SourceError as refusal:
            found[name] = f"refused with status {refusal.exit_status}"
    names = list(programs)
    return found | {names[i]: verdict.outcome for i, verdict in prove_all(list(programs.values()))}


@pytest.mark.parametrize("name", CASES)
def test_case_gets_its_verdict(outcomes, name):
    right = (
        [ProofOutcome.PROVED]
        if CASES[name]["verdict"] == "proved"
        else [ProofOutcome.NOT_PROVED, "refused with status 1"]
    )
    assert outcomes[name] in right


def test_neither_false_nor_an_invented_passage_is_proved():
    cited = read_spec(ROOT / "programs" / "cited_qa" / "spec.dfy")
    invented = admit(cited, (CONFORMANCE / "proof" / "invented-passage.dfy").read_text("utf-8"))
    programs = [invented, read_program(CONFORMANCE / "proof" / "false-is-proved.dfy")]
    assert [verdict.outcome for _, verdict in prove_all(programs)] == [ProofOutcome.NOT_PROVED] * 2


def test_the_rules_cost_these_honest_programs_nothing(judge):
    honest = [
        "function F@(s: set<int>, b: multiset<int>): map<int, int> { map k | k in s :: b[k + 1] }",
        "function F@(s: set<int>, b: set<int>): map<int, bool> { map k | k in s :: var y := k + 1; y in b }",
        "function F@(s: seq<int>): seq<int> { seq(|s|, i requires 0 <= i < |s| => multiset(s)[s[i]]) }",
        "function F@(m: map<int, nat>): map<int, nat> ensures F@(m).Keys == m.Keys { map k | k in m :: m[k] + 1 }",
        "lemma L@(m: map<int, int>) ensures (m + map[1 := 2])[1] == 2 && 1 !in m - {1} {}",
        "lemma L@(b: multiset<int>, n: nat) ensures b[1 := n][1] == n && |b[1 := n]| == |b| - b[1] + n {}",
        "lemma L@(s: seq<int>) { forall i | 0 <= i < |s| ensures s[i] in s ensures s[i..][0] == s[i] {} }",
    ]
    found = judge("const Zero := 0", {str(i): text.replace("@", str(i)) for i, text in enumerate(honest)})
    assert {honest[int(i)]: errors for i, errors in found.items() if errors} == {}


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
