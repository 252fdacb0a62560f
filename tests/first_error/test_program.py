"""programs/judge: its loss is the reward, and what `severa train` makes of it is a judge."""

import json
import random
import runpy
from pathlib import Path

import pytest

import severa
from severa.agents.bundle import write_bundle
from severa.conversations.run_text import RunText, StepText
from severa.first_error.judges import open_judge
from severa.first_error.metrics import StepLabels, reward
from severa.learn.policy.teaching import Demonstration, check_teachable
from severa.models.meter import ModelOptions
from severa.models.prompting.language import LanguageModel
from severa.models.registry import open_chat
from severa.proof.gate import read_program
from severa.proof.prover import prove
from severa.runtime.machine import Machine
from severa.runtime.public import to_json
from severa.tasks.examples import Example
from severa.tasks.losses import loss_for
from tests.learn.rl import tiny
from tests.support import ROOT, program_of

FOLDER = ROOT / "programs" / "judge"
PROGRAM = read_program(FOLDER / "agent.dfy")
RUN = RunText("Add.", [StepText(0, "1 + 1 = 2"), StepText(1, "2 + 2 = 5")])


def talking(function):
    return LanguageModel(open_chat(function, Path(), ModelOptions()))


def test_its_data_is_what_its_script_writes():
    assert runpy.run_path(str(FOLDER / "make_data.py"))["text"](0) == (FOLDER / "train.jsonl").read_text()


def test_its_score_is_the_reward():
    rng, loss = random.Random(0), loss_for(PROGRAM)
    cases = [(6, [2, 3, 5], [1, 2, 5]), (2, [], None)]
    for steps in rng.choices(range(1, 7), k=100):
        cases.append((steps, *(rng.choices(range(steps), k=rng.randrange(steps + 2)) for _ in range(2))))
    for steps, wrong, flagged in cases:
        [one] = loss.each([Example({"steps": [""] * steps}, {"wrong": wrong}, 1)], [{"wrong": flagged}])
        assert loss.score(one) == pytest.approx(reward(StepLabels(steps, wrong), flagged))


def test_it_asks_as_any_judge_is_asked_and_names_only_steps():
    prompts = []

    def model(prompt):
        prompts.append(prompt)
        return '{"analysis": "", "wrong": [2]}'

    assert to_json(Machine(PROGRAM).run(RUN.to_json(), {"Llm": talking(model)}).outputs)["wrong"] is None
    open_judge(model, Path(), ModelOptions())(RUN)
    assert prompts[0].partition("Reply with")[0] == prompts[2].partition("Reply with")[0]


def test_a_teacher_sees_the_labels_and_writes_only_the_analysis():
    prompts = []
    teachers = {"Llm": talking(lambda prompt: prompts.append(prompt) or '{"analysis": "2 + 2 is 4.", "wrong": [0]}')}

    def taught(teachers, analysis):
        show = Demonstration(teachers, None, 99, {"analysis": analysis, "wrong": [1]})
        return to_json(Machine(PROGRAM).run(RUN.to_json(), {"Llm": show}).outputs)

    assert taught(teachers, "") == {"analysis": "2 + 2 is 4.", "wrong": [1]} and '{"wrong": [1]}' in prompts[0]
    assert (taught(teachers, "Given.")["analysis"], taught({}, "")["analysis"], len(prompts)) == ("Given.", "", 1)


def test_expected_results_cannot_teach_a_model_that_returns_others():
    program = program_of(
        'method {:model "llm"} Llm() returns (s: string)\nmethod {:agent} A() returns (n: int) { n := 0; }'
    )
    with pytest.raises(severa.UsageError, match="`Llm` returns others"):
        check_teachable(program.agent, program.methods("model")[0])


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.torch
def test_the_recipe_teaches_the_labels_and_its_bundle_is_a_judge(tmp_path, monkeypatch):
    pytest.importorskip("trl", reason="training needs `tools/install --train`")
    monkeypatch.setenv("SEVERA_REPLY_TOKENS", "8")
    write_bundle(tmp_path / "judge", prove(PROGRAM).proof, weights={}, models={}, scores={}, files={})
    rows = [{"task": str(n), "steps": ["a", "b"], "analysis": "", "wrong": [1]} for n in range(6)]
    (data := tmp_path / "data.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    sizes = ["steps=1", "warm_start.steps=3", "warm_start.tasks=2", "rollouts.groups=1", "rollouts.max_tokens=34"]
    models = {"Llm": f"hf:{tiny.save_model(tmp_path / 'model')}"}
    severa.train(tmp_path / "judge", "judge_cpu", tmp_path / "out", data=data, models=models, overrides=sizes)
    lines = tiny.metrics(tmp_path / "out.training" / "metrics.jsonl")
    assert [line["phase"] for line in lines] == ["start", *["warm_start"] * 3, "grpo"]
    assert lines[1]["update/samples"] == 2 and lines[3]["warm_start/nll"] < lines[1]["warm_start/nll"]
    assert "cut off" in open_judge(tmp_path / "out", Path(), ModelOptions())(RUN).reason
