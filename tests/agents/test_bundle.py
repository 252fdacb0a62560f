"""Bundles are whole or absent, and only a proved program loads."""

import json
import os
import shutil
from dataclasses import replace

import pytest

import severa
from severa import files
from severa.agents.bundle import check_destination, write_bundle
from severa.proof.gate import read_spec
from severa.proof.report import ProofOutcome
from severa.proof.verdicts import Proved, Verdict
from tests.support import CONFORMANCE, EXAMPLES, ROOT, assumed

TICKET = {"ticket": "Broken.", "paid": 100, "days": 1}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rewrite(path, proved, **files):
    write_bundle(path, proved, weights={"new": 1}, models={}, scores={}, files=files)


@pytest.mark.slow
@pytest.mark.dafny
def test_a_bundle_runs_without_dafny(refund_bundle, monkeypatch):
    monkeypatch.setenv("SEVERA_DAFNY", "/nowhere")
    assert severa.to_json(severa.load(refund_bundle, {"Llm": lambda *_: "Escalate"})(**TICKET)) == "Escalate"


@pytest.mark.slow
@pytest.mark.dafny
def test_a_changed_program_is_refused_but_changed_line_ends_are_not(refund_bundle):
    program = refund_bundle / "agent.dfy"
    program.write_bytes(program.read_bytes().replace(b"\n", b"\r\n"))
    assert severa.load(refund_bundle).name == "Decide"
    program.write_bytes(program.read_bytes().replace(b"days > 30 {", b"days > 31 {"))
    with pytest.raises(severa.NotProvedError, match="has changed"):
        severa.load(refund_bundle)


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("manifest.json", "{", "damaged"),
        ("manifest.json", "[]", "damaged"),
        ("manifest.json", '{"format": 1, "proof": 3}', "damaged"),
        ("manifest.json", '{"format": 99}', "later severa"),
        ("weights.json", "\0", "damaged"),
        ("weights.json", None, "lost"),
        ("agent.dfy", None, "cannot read"),
    ],
)
def test_damage_is_named(refund_bundle, name, text, words):
    (refund_bundle / name).unlink() if text is None else (refund_bundle / name).write_text(text)
    with pytest.raises(severa.UsageError, match=words):
        severa.load(refund_bundle)


@pytest.mark.slow
@pytest.mark.dafny
def test_a_bundle_must_hold_a_spec_that_is_put_beside_it(refund_bundle):
    spec = (EXAMPLES / "refund" / "spec.dfy").read_text()
    (refund_bundle / "spec.dfy").write_text(spec)
    assert severa.load(refund_bundle).name == "Decide"
    (refund_bundle / "spec.dfy").write_text(spec.replace("days > 30", "days > 14"))
    with pytest.raises(severa.SeveraError, match="not the spec's"):
        severa.load(refund_bundle)


@pytest.mark.slow
@pytest.mark.dafny
def test_what_is_not_proved_cannot_be_written(tmp_path, proved_refund):
    program, claim = proved_refund.program, Verdict(ProofOutcome.PROVED, (), "4.11.0")
    assert not claim.proved
    for offered in (program, claim, claim.proof, assumed(read_spec(EXAMPLES / "refund" / "spec.dfy"))):
        with pytest.raises(severa.NotProvedError):
            rewrite(tmp_path / "out", offered)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.dafny
def test_a_proof_cannot_be_made_or_moved_to_another_program_outside_the_core(proved_refund):
    other = read_spec(EXAMPLES / "refund" / "spec.dfy")
    for forge in (lambda: Proved(other, "4.11.0", object()), lambda: replace(proved_refund, program=other)):
        with pytest.raises((TypeError, ValueError)):
            forge()
    sources = {path.relative_to(ROOT).as_posix(): path.read_text() for path in (ROOT / "severa").rglob("*.py")}
    makers = {name for name, text in sources.items() if "_SEAL" in text or "_verdict_of" in text}
    assert makers == {"severa/proof/verdicts.py", "severa/proof/prover.py"}


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("exchange", [True, False])
def test_replacing_keeps_the_users_files_and_drops_the_old_bundles(refund_bundle, proved_refund, monkeypatch, exchange):
    if not exchange:
        monkeypatch.setattr(files, "_exchange", lambda a, b: False)
    rewrite(refund_bundle, proved_refund, stale=b"old")
    (refund_bundle / "notes.txt").write_text("mine")
    rewrite(refund_bundle, proved_refund)
    assert sorted(map(str, contents(refund_bundle))) == ["agent.dfy", "manifest.json", "notes.txt", "weights.json"]
    assert severa.load(refund_bundle).weights == {"new": 1}
    assert list(refund_bundle.parent.iterdir()) == [refund_bundle]


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_write_that_fails_leaves_the_old_bundle_as_it_was(refund_bundle, proved_refund, monkeypatch, error):
    def fail(descriptor):
        raise error

    before = contents(refund_bundle.parent)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((severa.BundleError, KeyboardInterrupt)):
        rewrite(refund_bundle, proved_refund)
    assert contents(refund_bundle.parent) == before


def test_nothing_but_a_bundle_is_ever_replaced(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "manifest.json").write_text(json.dumps({"name": "a web app"}))
    for path in (tmp_path, tmp_path / "thesis.txt", tmp_path / "thesis.txt" / "below", tmp_path / "site"):
        with pytest.raises(severa.BundleError):
            check_destination(path)


def test_a_bundle_of_format_1_opens_and_runs():
    agent = severa.load(ROOT / "tests" / "agents" / "format_1")
    assert 2.1 < agent(x=4) < 2.3
    assert [item.name for item in agent.trusted] == ["Sqrt", "Pow", "SqrtIsPow", "PowInExponent"]


@pytest.mark.slow
@pytest.mark.torch
def test_a_bundle_of_format_2_opens_and_runs_with_its_adapter(monkeypatch):
    monkeypatch.setenv("SEVERA_REPLY_TOKENS", "12")
    pytest.importorskip("peft", reason="adapters need `tools/install --train`")
    agent = severa.load(ROOT / "tests" / "agents" / "format_2")
    run = agent.run(question="Ann has k pens and loses n. How many now?")
    assert (list(agent.bundle.adapters), run.trace.notes) == (["Solve"], [])
    assert run.output.startswith("<<") and run.trace.usage.output_tokens > 0


@pytest.mark.slow
def test_a_released_bundle_still_runs_although_a_newer_rule_refuses_its_program(tmp_path):
    bundle = shutil.copytree(CONFORMANCE / "proof" / "released-bundle", tmp_path / "bundle")
    assert severa.verify(bundle).results[0].verdict == "refused"
    assert severa.load(bundle)(x=1) == 2
    (bundle / "spec.dfy").write_text((bundle / "agent.dfy").read_text().rpartition("{")[0])
    assert severa.load(bundle)(x=1) == 2
