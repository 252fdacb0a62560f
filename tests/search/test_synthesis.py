"""The search from end to end, on programs that the user wrote."""

import json
import random
import signal
import subprocess
import sys

import pytest

import severa
from tests.support import EXAMPLES, ROOT

pytestmark = [pytest.mark.slow, pytest.mark.dafny]


def test_an_agent_with_a_body_is_fitted_and_its_test_rows_are_kept_apart(tmp_path):
    spec = (EXAMPLES / "curve" / "spec.dfy").read_text()
    helpers, _, body = (EXAMPLES / "curve" / "candidate.dfy").read_text().rpartition("returns (y: real)")
    (tmp_path / "mine.dfy").write_text(spec + body + helpers.rpartition("method {:agent}")[0])
    done = severa.synthesize(tmp_path / "mine.dfy", tmp_path / "out", data=ROOT / "programs" / "curve" / "train.csv")
    assert done.agent(x=4) == pytest.approx((1.23 * 4) ** 0.5, rel=0.01)
    assert [done.scores[part].examples for part in ("train", "validation", "test")] == [540, 120, 60]
    seen = {trial.example.line for trial in done.scores["train"].trials}
    assert seen.isdisjoint(trial.example.line for trial in done.scores["test"].trials)
    assert severa.evaluate_agent(done).figures["loss"] == done.scores["test"].loss


def test_a_proof_that_rests_on_a_false_promise_is_refuted_by_running_it(tmp_path):
    (tmp_path / "spec.dfy").write_text("""
        method {:extern "builtins", "abs"} Shrink(n: int) returns (small: int) ensures small < 100
        method {:model "llm"} Llm() returns (r: int)
        method {:agent} {:guard} Pick() returns (r: int) ensures r < 100 { r := Llm(); r := Shrink(r); }
    """)
    with pytest.raises(severa.NoProgramError, match="1 refuted"):
        severa.synthesize(tmp_path / "spec.dfy", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_bundle_needs_none_of_the_specs_files(tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "policy.md").write_text('Say "hello" \\ */ \U0001f600\n')
    (home / "loud.py").write_text("def shout(text): return text.upper()")
    (home / "part.dfy").write_text('function {:extern "loud", "shout"} Shout(s: string): string')
    (home / "spec.dfy").write_text("""
        include "part.dfy"
        const {:text "policy.md"} POLICY: string
        method {:agent} Greet() returns (r: string) { r := Shout(POLICY); }
    """)
    severa.synthesize(home / "spec.dfy", tmp_path / "out")
    home.rename(tmp_path / "moved")
    done = subprocess.run([sys.executable, "-m", "severa", "run", tmp_path / "out"], capture_output=True, check=True)
    assert json.loads(done.stdout) == 'SAY "HELLO" \\ */ \U0001f600\n'


def test_ctrl_c_saves_the_best_so_far_beside_an_existing_bundle(tmp_path, refund_bundle):
    (tmp_path / "slow.py").write_text(
        "import sys, time\ndef plan(prompt):\n    print('waiting', flush=True); time.sleep(600)"
    )
    before = (refund_bundle / "agent.dfy").read_bytes()
    (tmp_path / "refund-interrupted").symlink_to(refund_bundle)
    args = "synthesize", EXAMPLES / "refund" / "spec.dfy", "--out", refund_bundle, "--planner", "python:slow:plan"
    with subprocess.Popen(
        [sys.executable, "-m", "severa", *args],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert any("waiting" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130 and "Traceback" not in said
    assert (refund_bundle / "agent.dfy").read_bytes() == before
    assert severa.load(tmp_path / "refund-interrupted-2").name == "Decide"


def test_the_formula_is_printed_and_reported_with_the_constants_that_ship(tmp_path):
    rng = random.Random(0)
    rows = [(x, 300 - 17 * x + rng.gauss(0, 9)) for x in (rng.uniform(1, 9) for _ in range(60))]
    (tmp_path / "d.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in rows))
    (tmp_path / "spec.dfy").write_text("""
        method {:model "parameter"} Param() returns (p: real)
        method {:agent} {:data "d.csv"} Fall(x: real) returns (y: real) requires 1.0 <= x <= 9.0
    """)
    done = severa.synthesize(tmp_path / "spec.dfy", tmp_path / "out", budget=1)
    formula = done.to_json()["summary"]
    assert formula != done.attempts[0].candidate.summary
    for x in (1, 4, 9):
        printed = eval(formula.removeprefix("y = ").replace("^", "**"), {"x": x})
        assert printed == pytest.approx(float(done.agent(x=x)), rel=1e-5)
    [chosen] = json.loads((tmp_path / "out" / "history.json").read_text())["search"]
    assert chosen["summary"] == formula and formula in str(done)
    assert formula in severa.write_report(done).path.read_text()
