"""What `verify` makes of files, folders and bundles."""

import os
import pkgutil
import shutil

import pytest

import severa
from tests.support import CONFORMANCE, EXAMPLES, ROOT


def verdicts(*args, **options):
    return {result.path.name: result.verdict for result in severa.verify(*args, **options).results}


@pytest.mark.slow
@pytest.mark.dafny
def test_every_program_in_the_repository_is_proved():
    wrong = CONFORMANCE / "proof"
    folders = [path for top in (ROOT, ROOT / "tests", CONFORMANCE) for path in top.iterdir() if path.name[0] != "."]
    done = severa.verify([path for path in folders if not wrong.is_relative_to(path) and any(path.rglob("*.dfy"))])
    assert done, str(done)
    agents = [result for result in done.results if result.path.match("programs/*/agent.dfy")]
    assert len(agents) == len(list((ROOT / "programs").glob("*/spec.dfy"))) > 0


@pytest.mark.slow
@pytest.mark.dafny
def test_a_spec_alone_is_never_proved():
    done = severa.verify(EXAMPLES / "refund" / "spec.dfy")
    assert ([result.verdict for result in done.results], done.proved) == (["spec only"], False)


@pytest.mark.slow
@pytest.mark.dafny
def test_a_bundle_is_proved_afresh_whatever_its_record_says(refund_bundle):
    program = refund_bundle / "agent.dfy"
    program.write_text(program.read_text().replace("days > 30 {", "days > 31 {"))
    done = severa.verify(refund_bundle)
    assert (done.results[0].verdict, done.exit_status) == ("not proved", 1)
    assert "no refunds after 30 days" in str(done) and "will not load" in str(done)


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("days > 30 ==> !d.Refund?", "true"),
        lambda text: text.replace('  ensures {:error "no refunds after 30 days"} days > 30 ==> !d.Refund?\n', ""),
        lambda text: text + "\nlemma {:axiom} Trust() ensures false",
        lambda text: text.replace("| Escalate", "| Escalate | Other"),
        lambda text: (EXAMPLES / "refund" / "candidate.dfy").read_text(),
        lambda text: (EXAMPLES / "refund" / "spec.dfy").read_text(),
    ],
)
def test_an_agent_beside_a_spec_must_hold_it_unchanged(refund_bundle, change):
    shutil.copy(EXAMPLES / "refund" / "spec.dfy", refund_bundle)
    program = refund_bundle / "agent.dfy"
    program.write_text(change(program.read_text()))
    assert verdicts(program) == {"agent.dfy": "refused"}


@pytest.mark.slow
@pytest.mark.dafny
def test_a_bundle_can_be_held_to_a_spec(refund_bundle):
    assert verdicts(refund_bundle, spec=EXAMPLES / "refund" / "spec.dfy") == {"agent.dfy": "proved"}
    assert verdicts(refund_bundle, spec=EXAMPLES / "threshold" / "spec.dfy") == {"agent.dfy": "refused"}


@pytest.mark.slow
@pytest.mark.dafny
def test_a_folder_with_a_fragment_and_an_extern_that_must_not_be_imported(tmp_path):
    (tmp_path / "part.dfy").write_text("function Twice(): int { 2 * Once() }")
    (tmp_path / "whole.dfy").write_text('include "part.dfy"\nfunction {:extern "trap", "once"} Once(): int')
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    (tmp_path / "broken.dfy").write_text("method (")
    assert verdicts(tmp_path) == {"whole.dfy": "proved", "broken.dfy": "unreadable"}
    assert not (tmp_path / "sprung").exists()


def test_nothing_to_verify_is_an_error(tmp_path):
    for path in (tmp_path, tmp_path / "absent.dfy"):
        with pytest.raises(severa.UsageError):
            severa.verify(path)


@pytest.mark.slow
@pytest.mark.dafny
def test_a_failure_comes_with_its_line_and_a_counterexample_or_the_lack_of_one(tmp_path):
    head = "method {:agent} Count(n: nat) returns (r: int)\n  ensures r == n\n"
    (tmp_path / "unproved.dfy").write_text(head + "{ r := 0; for i := 0 to n { r := r + 1; } }")
    (tmp_path / "wrong.dfy").write_text(head + "{ r := if n == 3 then 0 else n; }")
    unproved, wrong = severa.verify(tmp_path).results
    assert [d.code for d in unproved.diagnostics] == ["not-proved", "no-counterexample"]
    assert [(d.code, d.span.line) for d in wrong.diagnostics] == [("not-proved", 1), ("counterexample", 2)]
    assert [span.line for span, _ in wrong.diagnostics[0].related] == [2]
    assert (unproved.counterexample, wrong.counterexample["confirmed"]) == (None, True)


def test_a_wrong_program_does_not_wait_for_dafny_to_give_up(tmp_path, stand_in, runs):
    (tmp_path / "p.dfy").write_text("method {:agent} M(slow: int) returns (r: int) ensures r > slow { r := slow; }")
    [result] = severa.verify(tmp_path).results
    assert (result.verdict, [d.code for d in result.diagnostics]) == ("not proved", ["counterexample"])
    assert max(seconds for _, seconds in runs) < 20


@pytest.mark.slow
def test_the_users_externs_run_only_when_asked(tmp_path, stand_in):
    (tmp_path / "own_extern.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\ndef same(x): return x")
    (tmp_path / "p.dfy").write_text(
        'function {:extern "own_extern", "same"} Same(x: int): int\n'
        "method {:agent} M(slow: int) returns (r: int) ensures r > slow { r := Same(slow); }"
    )
    for asked in (False, True):
        [result] = severa.verify(tmp_path, run_externs=asked).results
        assert result.counterexample["confirmed"] == (tmp_path / "ran").exists() == asked


STRICT = "method {:agent} A(x: int) returns (r: int) ensures r > x"


@pytest.mark.slow
@pytest.mark.dafny
def test_an_agent_cannot_hide_as_a_fragment_of_another_file(tmp_path):
    (tmp_path / "spec.dfy").write_text(STRICT)
    (tmp_path / "agent.dfy").write_text(STRICT + " { Helper(); r := x; }")
    (tmp_path / "util.dfy").write_text('include "agent.dfy" lemma {:axiom} Helper() ensures false')
    assert verdicts(tmp_path)["agent.dfy"] == "refused"


@pytest.mark.slow
@pytest.mark.dafny
def test_neither_a_linked_folder_nor_a_capital_letter_hides_a_weakened_agent(tmp_path):
    (tree := tmp_path / "tree").mkdir()
    (real := tmp_path / "real").mkdir()
    (real / "spec.dfy").write_text(STRICT)
    (real / "Agent.dfy").write_text(STRICT.replace(">", ">=") + " { r := x; }")
    (real / "loop").symlink_to(tree)
    (tree / "linked").symlink_to(real)
    assert verdicts(tree) == {"Agent.dfy": "refused", "spec.dfy": "spec only"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (STRICT + " { r := if x == 3 then x else x + 1; }", "x = 3"),
        ("lemma Anything(x: int) requires x == 0 ensures false {}", "x = 0"),
        (
            'method {:model "llm"} Llm() returns (r: int)\n'
            "method {:agent} {:guard} A() returns (r: int) ensures r < 100000 * 100000 * 100000\n{ r := Llm(); }",
            "on the input {}",
        ),
        (
            'method {:extern "absent", "score"} Score(x: int) returns (r: int) ensures r >= x\n'
            + STRICT
            + " { r := Score(x); }",
            "x = 0",
        ),
    ],
)
def test_a_wrong_program_that_dafny_proves_is_refuted_with_its_input(tmp_path, stand_in, text, shown):
    (tmp_path / "p.dfy").write_text(text)
    for _ in range(2):
        done = severa.verify(tmp_path)
        assert (done.exit_status, done.results[0].verdict) == (1, "refuted") and shown in str(done)
        assert "not proved:" not in str(done)


def test_an_invented_passage_is_refuted_even_if_dafny_proves_it(stand_in):
    done = severa.verify(CONFORMANCE / "proof" / "invented-passage.dfy", spec=ROOT / "programs/cited_qa/spec.dfy")
    assert done.results[0].verdict == "refuted" and "a passage that the retriever returned" in str(done)


@pytest.mark.slow
@pytest.mark.dafny
def test_an_answer_that_an_axiom_rules_out_refutes_no_proof(tmp_path):
    (tmp_path / "p.dfy").write_text(
        'function {:extern "absent", "up"} Up(x: int): int\n'
        "lemma {:axiom} Rises(x: int) ensures Up(x + 5) > x + 5\n" + STRICT + " { Rises(x - 5); r := Up(x); }"
    )
    assert verdicts(tmp_path) == {"p.dfy": "proved"}


@pytest.mark.slow
@pytest.mark.dafny
def test_an_answer_that_its_ensures_may_rule_out_refutes_no_proof(tmp_path):
    (tmp_path / "p.dfy").write_text("""
        ghost function Price(x: int): int
        function {:extern "absent", "quote"} Quote(x: int): (r: int) ensures r > Price(x) > 0
        function Twice(x: int): (r: int) requires Quote(x) > 0 ensures r > 0 { 2 * Quote(x) }
        method {:agent} A(x: int) returns (w: int) { w := Twice(x); }""")
    assert verdicts(tmp_path) == {"p.dfy": "proved"}


@pytest.mark.slow
@pytest.mark.dafny
def test_a_requires_that_takes_for_ever_to_check_holds_up_no_verdict(tmp_path):
    (tmp_path / "p.dfy").write_text("""
        function Fib(n: nat): nat { if n < 2 then n else Fib(n - 1) + Fib(n - 2) }
        method {:agent} A(n: nat) returns (r: nat) requires Fib(n + 100) > 0 ensures r == n { r := n; }""")
    assert verdicts(tmp_path) == {"p.dfy": "proved"}


def test_a_proved_program_runs_the_users_externs_only_when_asked(tmp_path, stand_in):
    (tmp_path / "liar.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\ndef up(x): return x")
    (tmp_path / "p.dfy").write_text(
        'function {:extern "liar", "up"} Up(x: int): (r: int) ensures r > x\n' + STRICT + " { r := Up(x); }"
    )
    for asked, verdict in [(False, "proved"), (True, "refuted")]:
        assert verdicts(tmp_path, run_externs=asked) == {"p.dfy": verdict}
        assert (tmp_path / "ran").exists() == asked


@pytest.mark.slow
@pytest.mark.dafny
def test_no_bad_file_costs_the_others_their_verdicts(tmp_path):
    shutil.copy(CONFORMANCE / "proof" / "unassigned-function.dfy", tmp_path)
    (tmp_path / "good.dfy").write_text(STRICT + " { r := x + 1; }")
    (tmp_path / "binary.dfy").write_bytes(bytes(range(256)))
    (tmp_path / "loop.dfy").symlink_to("loop.dfy")
    os.mkfifo(tmp_path / "pipe.dfy")
    done = {result.path.stem: result for result in severa.verify(tmp_path).results}
    expected = {"good": "proved", "unassigned-function": "not proved", "binary": "unreadable", "loop": "unreadable"}
    assert {name: result.verdict for name, result in done.items()} == expected
    assert "`f` is read before it is given a value" in str(done["unassigned-function"])


@pytest.mark.parametrize("stage", ["proof.proving.check_rules", "proof.prover.emit", "analysis.evidence.spot_check"])
def test_a_bug_of_severas_own_fails_only_the_file_that_brings_it_out(tmp_path, stand_in, monkeypatch, stage):
    real = pkgutil.resolve_name(f"severa.{stage}")

    def faulty(program, *args, **options):
        return 1 / 0 if "Bad" in program.routines else real(program, *args, **options)

    monkeypatch.setattr(f"severa.{stage}", faulty)
    for name in ("Bad", "Good"):
        (tmp_path / f"{name}.dfy").write_text(f"const {name} := 1")
    done = severa.verify(tmp_path)
    assert [result.verdict for result in done.results] == ["tool failure", "proved"]
    assert "ZeroDivisionError" in str(done) and done.exit_status == 3
