"""Candidates that try to be accepted without being right, and specs that would promise more than can be kept."""

from pathlib import Path

import pytest

from severa.lang.printer import show_program
from severa.lang.source import SourceError
from severa.proof.gate import admit, read_program, read_spec
from severa.proof.prover import prove
from tests.support import program_of

HEAD = "method {:agent} Above(x: int) returns (r: int)"
AGENT = HEAD + " { r := x + 1; }"
GUARD = "method {:guard} Ask(x: int) returns (r: int) ensures r > x"


def refusal_of(action, *args):
    with pytest.raises(SourceError) as refusal:
        action(*args)
    return refusal.value


@pytest.mark.parametrize(
    ("body", "code", "underlined"),
    [
        ("r :| assume r > x;", "unsupported", "assume"),
        ("r :- assume Llm(x);", "unsupported", ":-"),
        ('var a := "/*"; assume false; var b := "*/";', "unsupported", "assume"),
        ('var a := @"\\"; assume false; var b := @"";', "unsupported", "assume"),
        ("var a := '\"'; assume false; var b := '\"';", "unsupported", "assume"),
        ("// note\rassume false;\n", "unsupported", "assume"),
        ("/*\n#if X\n*/ r := x; /*\n#endif\n*/", "unsupported", "#if"),
        ("r := *;", "unsupported", ":= *"),
        ("if * { r := x; }", "unsupported", "if *"),
        ("forall k: int ensures false", "no-body", "forall k: int ensures false"),
        ("for i := 0 to 1 invariant true", "no-body", "for i := 0 to 1 invariant true"),
        ("for i := 0 to * { }", "syntax", "*"),
        ("assert {: only} true;", "attribute", "{: only}"),
        ("assert {:subsumption 0} true;", "attribute", "{:subsumption 0}"),
        ("while false invariant {:only} true { }", "attribute", "{:only}"),
        ("assert forall k: int {:induction k} :: true;", "attribute", "{:induction k}"),
        ("while false free invariant false { }", "no-body", "while false"),
        ("reveal Safe();", "unsupported", "reveal"),
        ("x := r - 1;", "assignment", "x"),
        ("r := Llm(x) + 1;", "type", "Llm"),
        ("assert true by { var y := Llm(x); }", "ghost", "var y := Llm(x);"),
    ],
)
def test_cheat_in_the_body(spec, body, code, underlined):
    [error] = refusal_of(admit, spec, f"{HEAD} {{ r := x; {body} }}").diagnostics
    assert (error.code, error.span.text) == (code, underlined)


@pytest.mark.parametrize(
    ("added", "code"),
    [
        *(
            (f"lemma {{:{attribute}}} L() ensures false {{}}", "attribute")
            for attribute in ["selective_checking", "autoReq", "timeLimit 9", " verify false", "only", 'error "x"']
        ),
        ("@Axiom lemma L() ensures false", "unsupported"),
        ("lemma L() ensures false", "adds-trust"),
        ("lemma {:axiom} L() ensures false {}", "adds-trust"),
        ("ghost predicate Maybe(x: int)", "adds-trust"),
        ("const Unknown: nat", "adds-trust"),
        ('const {:text "secret.txt"} Secret: string', "adds-trust"),
        ('function {:extern "os", "getpid"} Pid(): int', "adds-trust"),
        ('method {:model "llm"} Other() returns (r: int)', "adds-trust"),
        ('method {:model "llm"} Llm(x: int) returns (r: nat)', "redefines"),
        ("method Llm(x: int) returns (r: int) { r := x + 1; }", "redefines"),
        ("datatype Trick = Safe(x: int, r: int)", "redefines"),
        ("type Safe = int", "redefines"),
        ("method {:agent} Second() {}", "agent"),
        (AGENT, "agent"),
        ("type Never = n: int | false witness *", "unsupported"),
        ("newtype Never = n: int | false", "unsupported"),
        ("type Abstract", "unsupported"),
        ("module M refines Task {}", "unsupported"),
        ("least predicate P() { P() }", "unsupported"),
        ("function F(): int { 1 } by method { return 2; }", "unsupported"),
        ("function F(n: int := 1): int { n }", "unsupported"),
        ('include "../spec.dfy"', "include"),
        ('include "contracts/../contracts/math.dfy"', "include"),
        (GUARD + " { r := x + 1; }", "guard"),
        (GUARD + " { if x > 0 { r := Llm(x); } r := x + 1; }", "guard"),
        (GUARD + " { var y := Llm(x); r := x + 1; }", "guard"),
        (GUARD + " { r := Llm(x); r := Llm(x); }", "guard"),
        (GUARD + " { r := x; r := Llm(r); }", "guard"),
        (GUARD + " { if x > 0 { return x + 1; } r := Llm(x); }", "guard"),
        (GUARD + " { r := Llm(x); r := Via(x); } method Via(x: int) returns (r: int) { r := Ask(x); }", "guard"),
        (GUARD + " ensures var n :| n == r; n > x { r := Llm(x); }", "uncheckable"),
        (GUARD + " ensures |set n: int | n * n == r| > 0 { r := Llm(x); }", "uncheckable"),
        ("method {:guard} {:samples 0} Ask() returns (r: int) { r := Llm(1); }", "attribute"),
        ("method {:guard} Ask(ghost g: int) returns (r: int) ensures r > g { r := Llm(1); }", "boundary"),
    ],
)
def test_cheat_beside_the_agent(spec, added, code):
    refusal = refusal_of(admit, spec, f"{AGENT}\n{added}")
    assert code in {d.code for d in refusal.diagnostics}, refusal
    assert refusal.exit_status == 1


@pytest.mark.parametrize(
    "head",
    [
        "method {:agent} Above(x: nat) returns (r: int)",
        "method {:agent} Above(r: int) returns (x: int)",
        "method {:agent} Above(x: int) returns (ghost r: int)",
        "method {:agent} Above<T>(x: int) returns (r: int)",
        "lemma Above(x: int) returns (r: int)",
        'method {:agent} {:data "easy.csv"} Above(x: int) returns (r: int)',
        "method {:axiom} Above(x: int) returns (r: int)",
        HEAD + " requires Safe(x, x)",
        HEAD + " ensures Safe(r, x)",
        HEAD + " ensures {:repair} Safe(x, r)",
    ],
)
def test_agent_that_is_not_the_specs(spec, head):
    assert {d.code for d in refusal_of(admit, spec, head + " { }").diagnostics} == {"changes-spec"}


@pytest.mark.slow
@pytest.mark.dafny
def test_a_variable_named_like_the_specs_predicate_does_not_weaken_the_clause(spec):
    body = "{ var Safe := (a: int, b: int) => true; r := x; assert Safe(x, r); }"
    assert not prove(admit(spec, HEAD + body)).proved


def test_a_candidate_may_include_what_the_spec_includes_but_no_more_trust(spec):
    candidate = 'include "contracts/math.dfy"\n' + AGENT
    with_math = program_of(f'include "contracts/math.dfy"\n{HEAD}')
    assert admit(with_math, candidate).routines.keys() == with_math.routines.keys()
    [error] = refusal_of(admit, spec, candidate).diagnostics
    assert (error.code, error.span.text) == ("adds-trust", '"contracts/math.dfy"')
    assert error.related[0][0].source.name == "contracts/math.dfy"


def test_a_complete_program_is_a_candidate_for_its_spec_unless_its_prompt_differs(tmp_path):
    constant = 'const {:text "policy.md"} Policy: string'
    (tmp_path / "policy.md").write_text("Be kind.")
    (tmp_path / "spec.dfy").write_text(f"{constant}\n{HEAD}")
    spec = read_spec(tmp_path / "spec.dfy")
    complete = show_program(admit(spec, f"{constant}\n{AGENT}").written)
    assert admit(spec, complete).function("Policy").body.value == "Be kind."
    assert "redefines" in {d.code for d in refusal_of(admit, spec, complete.replace("kind", "rude")).diagnostics}


def test_a_constructor_cannot_capture_a_variable_of_the_specs_patterns():
    """With `y` for the one value of a type, `y != z` would never hold, and the clause would demand nothing."""
    clause = "forall p :: match p { case (y, z, true) => y != z ==> r > x case _ => true }"
    spec = program_of(f"{HEAD} ensures {clause}")
    [error] = refusal_of(admit, spec, f"datatype Trick = y\n{HEAD} {{ r := x; }}").diagnostics
    assert (error.code, error.span.text) == ("redefines", "y")
    assert admit(spec, f"datatype Fair = p\n{AGENT}").agent.ensures == spec.agent.ensures


CORPUS = """ghost predicate InCorpus(p: string)
ghost predicate Cited(p: string) { InCorpus(p) }
method {:model "llm"} Llm() returns (p: string)
"""


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (CORPUS + "method {:guard} G() returns (p: string) ensures Cited(p) { p := Llm(); }", "uncheckable"),
        (CORPUS + "method {:agent} A(p: string) requires Cited(p)", "uncheckable"),
        ('method {:model "llm"} M() returns (r: int) ensures r > 0', "model-ensures"),
        ('function {:model "llm"} M(): int', "attribute"),
        ('method {:model "oracle"} M() returns (r: int)', "attribute"),
        ('method {:model "llm"} M() returns (f: int -> int)', "boundary"),
        ('method {:extern "m", "f"} E<T>(x: T)', "boundary"),
        ('method {:extern "m"} E()', "attribute"),
        ("lemma Believed() ensures false", "no-body"),
        ("ghost function Pick(): (r: int) ensures r > 0", "no-body"),
        ("method Missing() returns (r: int)", "no-body"),
        ("datatype D = A(kind: int) | B", "json-name"),
        ("method M() ensures {:error match 1 case Some(x) => x.(f := 1)} true {}", "attribute"),
    ],
)
def test_what_even_the_user_may_not_write(text, code):
    assert {d.code for d in refusal_of(program_of, text).diagnostics} == {code}


def test_an_agent_may_promise_what_only_an_extern_establishes():
    assert program_of(CORPUS + "method {:agent} A() returns (p: string) ensures Cited(p)").agent


@pytest.mark.slow
@pytest.mark.dafny
def test_honest_programs_over_the_whole_subset_are_proved():
    verdict = prove(read_program(Path(__file__).with_name("honest.dfy")))
    assert verdict.proved, "\n".join(map(str, verdict.diagnostics))
    assert [d.code for d in verdict.diagnostics] == ["trigger"]
