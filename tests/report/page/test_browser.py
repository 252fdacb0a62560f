"""The page of each job, as headless Chromium shows it."""

import json
import shutil

import pytest

import severa
from severa.errors import NoProgramError
from severa.runtime.model import Reply
from tests.support import ROOT, Scripted, shipped_bundle

pytestmark = pytest.mark.slow

HOSTILE = '</pre></details><script>alert(1)</script><img src="http://127.0.0.1:9/x" onerror=alert(2)> `<b>` {{ 7 * 7 }}'
THOUGHT = "Paid 3 + 4 = 7 dollars. Wait, let me check. 4 + 3 = 7. Correct. So the answer is 7."
LINE = """
method {:model "parameter"} Param() returns (p: real)
method {:agent} {:loss "nmse"} Line(x: real) returns (y: real)
  requires 0.0 <= x
  ensures x <= y
"""


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


@pytest.mark.dafny
def test_a_search_shows_each_candidate_and_the_fit_inside_its_bounds(show, tmp_path):
    (spec := tmp_path / "spec.dfy").write_text(LINE)
    (data := tmp_path / "data.csv").write_text("x,y\n" + "".join(f"{x},{2 * x}\n" for x in range(100)))
    wrong = "```dafny\nmethod Line(x: real) returns (y: real) { y := x - 1.0; } // <i>mine</i>\n```"
    done = severa.synthesize(spec, tmp_path / "line", data=data, planner=lambda _: wrong, budget=1)
    page = show(done.path)
    assert texts(page, "h1") == ["Line is proved"]
    assert "x is at most y." in texts(page, ".guarantee.proved")[0]
    verdicts = texts(page, "summary .badge:first-of-type")
    assert verdicts == [one["verdict"] for one in json.loads((done.path / "history.json").read_text())["search"]]
    assert verdicts[0] == "proved" != verdicts[-1] and texts(page, ".mark.bad")
    assert "<i>mine</i>" in page.inner_text("body")

    fit = page.locator("figure", has_text="The fit, the data and the bounds")
    assert fit.locator(".dots circle").count() == 10
    is_shaded = """(figure) => {
        const shade = figure.querySelector('.area path'), dots = [...figure.querySelectorAll('.dots circle')];
        const [x, y] = ['cx', 'cy'].map(name => dots.map(dot => +dot.getAttribute(name)));
        const last = x.indexOf(Math.max(...x)), zero = Math.max(...y) + (Math.max(...y) - y[last]) / 10;
        return [1, 0.7, 0.3].map(share => shade.isPointInFill({x: x[last] - 1, y: zero + share * (y[last] - zero)}));
    }"""
    assert fit.evaluate(is_shaded) == [False, False, True]  # the bound is at half of the data's height
    assert page.locator("figure", has_text="Loss on the validation part").locator(".ring circle").count() == 1


@pytest.mark.dafny
def test_a_failed_search_shows_why_and_promises_nothing(show, tmp_path):
    spec, wrong = tmp_path / "spec.dfy", "```dafny\nmethod Root(n: nat) returns (r: nat) { r := n; }\n```"
    spec.write_text("method {:agent} Root(n: nat) returns (r: nat) ensures r * r <= n < (r + 1) * (r + 1)")
    with pytest.raises(NoProgramError):
        severa.synthesize(spec, tmp_path / "line", planner=lambda _: wrong, budget=1)
    page = show(tmp_path / "line.search.jsonl")
    assert texts(page, "h1") == ["No agent was found"] and not (tmp_path / "line").exists()
    assert "nothing is guaranteed" in texts(page, ".guarantee.unproved")[0]
    assert any("r * r <= n" in mark for mark in texts(page, ".mark.bad"))


def test_training_shows_each_curve(show, tmp_path):
    start = {"step": 0, "phase": "start", "validation/score": 0.1, "validation/violations": 0}
    start |= {"validation/first_try_rate": 0.2, "validation/fallback_rate": 0.7}
    keys = ("reward", "rollouts/first_try_rate", "rollouts/fallback_rate", "snr/kept_share", "collapse/mi")
    steps = [
        {"step": n, "phase": "grpo", "collapse/conditional_entropy": 1 / n, **dict.fromkeys(keys, n / 5)}
        for n in range(1, 5)
    ]
    (run := tmp_path / "run.training").mkdir()
    (run / "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in [start, *steps]) + '{"step": 5, "ph')
    page = show(run, ROOT / "tests" / "agents" / "format_2")
    assert texts(page, "#part-1 figure h3") == [
        "Reward and score",
        "First-try and fallback rates",
        "Groups that the SNR filter kept",
        "Mutual information against entropy",
    ]
    assert "line 6" in texts(page, "#part-1 .note.warn")[0] and texts(page, "#part-1 .guarantee.unknown")
    assert "Reward and score" in texts(page, "#part-2 figure h3") and texts(page, "#part-2 .guarantee.proved")


@pytest.mark.dafny
def test_an_evaluation_marks_rejections_and_keeps_a_models_text_as_text(show, tmp_path, refund_bundle):
    rows = [{"ticket": HOSTILE, "paid": 700, "days": 1, "d": {"kind": "Refund", "cents": 700}}]
    (data := tmp_path / "data.json").write_text(json.dumps(rows))
    greedy = Reply({"kind": "Refund", "cents": 9999}, reasoning=f"{THOUGHT} {HOSTILE}")
    model = Scripted(greedy, Reply(None, f"{HOSTILE}\ud800", failure=HOSTILE, malformed=True), "Escalate")
    severa.evaluate_agent(refund_bundle, data, models={"Llm": model}, out=tmp_path / "eval")
    page = show(tmp_path / "eval")
    first, second = texts(page, ".mark.warn")
    assert "0 < d.cents <= paid" in first and "at most what was paid" in first and "9999" in first
    assert HOSTILE in second and "49" not in second
    [wrong] = texts(page, ".turn.first-error")
    assert "Result" in wrong and "wrong answer" in wrong and '"cents": 700' in wrong
    assert page.locator(".picture text[text-decoration]").text_content().startswith("Wait, let me check.")


def test_a_conversation_has_each_rejection_at_its_move_and_a_replay_each_breach(show, tmp_path):
    shop, models = shipped_bundle("shop", tmp_path / "shop"), {"Llm": lambda *_: {"kind": "cancel", "id": 1}}
    severa.evaluate_agent(shop, models=models, limit=1, out=tmp_path / "guarded")
    page = show(tmp_path / "guarded")
    assert "IsYes" in texts(page, ".guarantee.proved .trusted")[0]
    move = texts(page, ".turn.agent")[0]
    assert move.startswith("1 Agent Rejected SignedInFirst Log the customer in first.") and "Repair" in move

    bare = severa.evaluate_agent(shop, models=models, limit=1, unguarded=True, out=tmp_path / "bare")
    severa.replay(shop, bare.rows(), out=tmp_path / "replay")
    page = show(tmp_path / "bare", tmp_path / "replay")
    assert texts(page, "h1.bad") == [
        "Step without guards: 1 violation in 1 episode",
        "1 of 1 conversation broke the contract",
    ]
    assert len(texts(page, ".guarantee.unproved")) == 2
    [move] = texts(page, "#part-2 .turn.first-error")
    assert move.startswith('1 Agent cancel {"id": 1} Breach SignedInFirst') and "First error" in move


def test_pictures_lose_all_that_severa_would_not_draw(show, tmp_path):
    (traces := tmp_path / "traces.jsonl").write_text(json.dumps({"thinking": f"{THOUGHT} {HOSTILE}"}))
    severa.prune_traces(traces, tmp_path / "out.jsonl")
    [picture] = (folder := tmp_path / "out-graphs").iterdir()
    planted = '<script>alert(1)</script><rect onload="alert(2)" fill="url(http://127.0.0.1:9/x)"/></svg>'
    shutil.copy(picture, folder / "0002.svg").write_text(picture.read_text().replace("</svg>", planted))
    (folder / "0003.svg").write_text('<!DOCTYPE svg [<!ENTITY a "b">]><svg>&a;</svg>')
    page = show(folder)
    assert page.locator(".picture > svg").count() == 2 and "127.0.0.1:9/x)" not in page.content()
    assert "holds a declaration" in texts(page, ".note.warn")[0]
