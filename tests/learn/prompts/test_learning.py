"""`severa train` with both methods, on stand-ins that follow advice."""

import json
import re
import shutil
from functools import partial

import pytest
from click.testing import CliRunner

import severa
from severa.agents.agent import Agent
from severa.agents.bundle import Bundle, read_bundle
from severa.api.training import tune
from severa.cli.main import main
from severa.errors import ModelError, UsageError
from severa.first_error.mistakes import open_finder
from severa.learn.method import TrainingJob
from severa.learn.prompts.method import PlaybookMethod
from severa.learn.prompts.settings import (
    BatchSettings,
    GepaRecipe,
    PlaybookRecipe,
    PromptRolloutSettings,
    ReflectionSettings,
)
from severa.models.chat import Call
from severa.models.meter import ModelOptions
from severa.progress import reporting
from severa.tasks.environments.interface import Task, ToolReply
from severa.tasks.environments.registry import open_environment
from severa.tasks.examples import Example, Split
from tests.learn.prompts import tickets
from tests.models.server import Server
from tests.support import assumed, program_of

RECIPES = {"playbook": PlaybookRecipe, "gepa": GepaRecipe}
NAMED = ReflectionSettings(model="python:standins:reflector")


def recording(standins, name):
    calls, function = [], getattr(standins, name)
    setattr(standins, name, lambda *args: (calls.append(args), function(*args))[1])
    return calls


def advice(done):
    return "".join(playbook.text for playbook in severa.load(done).bundle.playbooks.values())


def saying(text):
    return lambda prompt: json.dumps({"add": [text], "advice": text})


@pytest.mark.slow
@pytest.mark.parametrize("mode", [0o644, 0o600])
def test_what_is_learnt_from_private_rows_is_private(learn, method, router, tmp_path, usual_umask, mode):
    data = shutil.copy(router.data, tmp_path / "rows.jsonl")
    data.chmod(mode)
    agent = shutil.copytree(router.bundle, tmp_path / "agent")  # out of another test's private folder
    out, work = learn(method, agent=agent, data=data).path, tmp_path / "out.training"
    pages = [severa.write_report(place).path for place in (out, work)]
    files = [*(out / name for name in ("playbooks.json", "history.json", "test.jsonl")), *work.glob("*.jsonl"), *pages]
    assert [file.stat().st_mode & 0o777 for file in files] == [mode] * 7
    assert any(path.stat().st_mode & 0o077 for path in (work, *work.rglob("*"))) == (mode == 0o644)

    data.chmod(0o644)
    again = learn(method, "steps=1", agent=out, out="again", data=data).path
    assert (again / "playbooks.json").stat().st_mode & 0o777 == mode


@pytest.mark.slow
def test_the_shipped_recipe_learns_from_a_closed_model_that_also_reflects(method, router, tmp_path, monkeypatch):
    def reply(request):
        [*system, user] = [message["content"] for message in request["messages"]]
        return json.dumps(tickets.router(system[0], user)) if system else tickets.reflector(user)

    out = tmp_path / "out"
    with Server("openai") as server:
        server.replies = [reply]
        monkeypatch.setenv(server.url_name, server.url)
        command = ["train", router.bundle, "--recipe", f"trainers/{method}.toml", "--data", router.data, "--out", out]
        result = CliRunner().invoke(main, [*map(str, command), "--model", "Llm=openai:small", "--json"])
        found = json.loads(result.stdout)
        assert result.exit_code == 0 and "first try" in found["stopped"]
        assert [found[when]["test"]["first_try_rate"] for when in ("before", "after")] == [0, 1]
        assert json.loads(CliRunner().invoke(main, ["eval", str(out), "--json"]).stdout)["score"] == 1
    proofs = [read_bundle(path).manifest["proof"] for path in (router.bundle, out)]
    assert proofs[0] == proofs[1] and read_bundle(out).manifest["format"] == 3
    lines = [json.loads(line) for line in (tmp_path / "out.training" / "metrics.jsonl").read_text().splitlines()]
    assert [line["step"] for line in lines] == [*range(found["steps"] + 1)]
    assert lines[1]["batch/size"] == 4 and lines[1]["reflection/questions"] > 0 and lines[-1]["playbook/tokens"] > 0


def test_a_callable_of_texts_reflects_for_itself(method, learn):
    done = learn(method, "reflection.model=''", models={"Llm": tickets.both})
    assert done.tuned.after["test"]["score"] == 1


@pytest.mark.slow
@pytest.mark.dafny
def test_what_cannot_be_done_is_refused_before_any_call(learn, refund_bundle, tmp_path):
    with pytest.raises(UsageError, match="no model was given for `Llm`"):
        learn("gepa", models={})
    with pytest.raises(UsageError, match="`sites` names `Rout`"):
        learn("gepa", "sites=Rout")
    agent, row = severa.load(refund_bundle, {"Llm": lambda *_: 1 / 0}), Example({}, {}, 1)
    with pytest.raises(UsageError, match=r"reflection\.model"):
        tune(agent, PlaybookRecipe(), Split([row], [row], []), tmp_path / "work")


@pytest.mark.slow
@pytest.mark.parametrize("answers", [True, False])
def test_the_reflector_sees_rejections_and_first_errors_of_training_rows_alone(method, learn, standins, answers):
    asked = recording(standins, "reflector")
    done = learn(method, f"reflection.answers={str(answers).lower()}")
    seen = "\n".join(prompt for [prompt] in asked)
    assert 'Reply: {"queue": "help"}\nRejected: the queue must be billing' in seen and "First error: step 0" in seen
    assert ('expected {"routing"' in seen) == answers
    assert not any(json.loads(row)["ticket"] in seen for row in (done.path / "test.jsonl").read_text().splitlines())


@pytest.mark.slow
def test_advice_that_does_harm_is_never_returned(method, learn, standins):
    standins.reflector = saying("Send a parcel to shipping.")
    first = learn(method, "steps=1", out="first")
    standins.reflector = lambda prompt: json.dumps({"delete": ["misc-00001"], "advice": "Send a charge to login."})
    second = learn(method, "steps=2", agent=first.path)
    assert (second.tuned.best_step, second.tuned.after) == (0, second.tuned.before)
    assert advice(second) == advice(first) != "" and "the prompts are as they were" in str(second)


@pytest.mark.slow
def test_the_best_step_is_kept_and_can_be_gone_back_to(learn, standins):
    def reflector(prompt):
        if "[misc-00001]" in prompt:
            return json.dumps({"advice": "Forget it.", "delete": ["misc-00001"], "add": ["Be kind."]})
        return saying("Be calm." if "Be kind" in prompt else "Send a parcel to shipping.")(prompt)

    standins.reflector = reflector
    for revert, bullets in (("false", [0, 1, 1, 2]), ("true", [0, 1, 1, 1])):
        done = learn("playbook", "steps=3", "validation.every=1", f"validation.revert={revert}", out=revert)
        assert (done.tuned.best_step, advice(done)) == (1, "Other advice:\n- Send a parcel to shipping.")
        assert [line["playbook/bullets"] for line in done.tuned.metrics] == bullets


def test_each_method_keeps_what_the_other_learnt(learn, standins):
    standins.reflector = saying("Send a parcel to shipping.")
    first = learn("playbook", "steps=1", out="first")
    standins.reflector = saying("Send a password to login.")
    second = learn("gepa", "steps=1", agent=first.path)
    assert advice(second) == f"Send a password to login.\n\n{advice(first)}"


def test_a_reflector_that_copies_examples_gets_nothing_into_the_prompt(method, learn, standins):
    def copier(prompt):
        copied = [f"{ticket} goes to login." for ticket in re.findall(r"My \w+ is a problem, case \d+", prompt)]
        kept = ["Send a parcel to shipping.", *copied]
        return json.dumps({"add": kept, "advice": "\n".join(kept)})

    standins.reflector, prompts = copier, recording(standins, "router")
    done = learn(method, "steps=1")
    assert "Send a parcel" in advice(done) and not any("case" in instructions for instructions, _ in prompts)
    assert done.tuned.metrics[1]["playbook/refused"] > 0 and "kept out of the prompt" in str(done)


def test_the_budget_holds(method, learn):
    done = learn(method, "budget.tokens=16", "batch.size=1", "steps=4")
    assert 0 < max(line["playbook/tokens"] for line in done.tuned.metrics) <= 16


@pytest.mark.slow
@pytest.mark.parametrize("reflector", [lambda prompt: '{"advice": "cut', lambda prompt: 1 / 0, lambda prompt: None])
def test_a_faulty_reflector_changes_nothing_and_is_reported(method, learn, standins, reflector):
    standins.reflector = reflector
    done = learn(method)
    assert (advice(done), done.tuned.steps, read_bundle(done.path).manifest["format"]) == ("", 3, 1)
    assert "the reflector gave no usable reply" in str(done) and done.tuned.metrics[1]["reflection/faults"] > 0
    standins.reflector = tickets.reflector
    assert learn(method).tuned.best_step


@pytest.mark.slow
def test_a_misconfigured_reflector_is_an_error(method, learn, standins, tmp_path):
    def refused(prompt):
        raise ModelError("bad key")

    standins.reflector = refused
    with pytest.raises(ModelError, match="bad key"):
        learn(method)
    assert not (tmp_path / "out").exists()
    standins.other = tickets.reflector
    assert learn(method, "reflection.model=python:standins:other").tuned.best_step


@pytest.mark.slow
@pytest.mark.parametrize("stopped", ["router", "reflector"])
def test_an_interrupted_run_resumes_and_pays_for_nothing_twice(method, learn, standins, stopped):
    settings, calls = ("batch.size=2", "steps=4"), recording(standins, stopped)
    whole, made, function = learn(method, *settings, out="whole"), len(calls), getattr(standins, stopped)

    def interrupted(*args):
        if len(calls) == made + made * 2 // 3:
            raise KeyboardInterrupt
        return function(*args)

    setattr(standins, stopped, interrupted)
    with pytest.raises(KeyboardInterrupt):
        learn(method, *settings)
    setattr(standins, stopped, function)
    with pytest.raises(UsageError, match="unfinished run that differs in `seed`"):
        learn(method, *settings, seed=1)
    resumed = learn(method, *settings)
    assert (advice(resumed), resumed.tuned.after) == (advice(whole), whole.tuned.after)
    assert len(resumed.metrics_file.read_text().splitlines()) == len(whole.tuned.metrics)
    assert 0 <= len(calls) - 2 * made <= 1  # the first sample of a run that was cut short


def test_the_controller_chooses_by_the_clock_and_a_resumed_run_keeps_its_choice(router, standins, tmp_path):
    now = [0.0]

    def reflector(prompt):
        """A step takes 10 seconds, and 1 more for each run."""
        now[0] += 1 if "A run of" in prompt else 10 * ("Merge" in prompt or prompt.count("- Hm") < 4)
        return saying("Hm.")(prompt)

    standins.reflector = reflector
    rows = [Example({"ticket": row["ticket"]}, {"routing": None}, 1) for row in tickets.ROWS]
    agent = severa.load(router.bundle, {"Llm": "python:standins:router"})
    job = TrainingJob(agent, Split(rows, rows[:1], []), tmp_path, seed=0, restart=False, open_finder=open_finder)
    recipe = PlaybookRecipe(
        steps=6,
        batch=BatchSettings(size=0, smallest=1, largest=16),
        reflection=NAMED,
        rollouts=PromptRolloutSettings(workers=1),
    )
    first = PlaybookMethod(lambda: now[0]).run(job, recipe).metrics[1:]
    assert [line["time/step"] for line in first[:5]] == [11, 12, 14, 18, 26]
    assert [line["batch/size"] for line in first] == [1, 2, 4, 8, 16, 12]
    longer = recipe.model_copy(update={"steps": 7})
    assert PlaybookMethod(lambda: 0.0).run(job, longer).metrics[-1]["batch/size"] == 12


TWO_SITES = """
method {:model "llm"} Llm(instructions: string, ticket: string) returns (r: string)
method {:guard} Ask(role: string, ticket: string) returns (r: string)
  ensures r == role
{ r := Llm("You are " + role, ticket); r := role; }
method {:agent} Both(ticket: string) returns (r: string) { r := Ask("first", ticket); r := Ask("second", ticket); }
"""


def test_each_site_gets_advice_of_its_own_from_rejections_alone(method, standins, tmp_path):
    standins.reflector = lambda prompt: saying(f"Say {re.search('(?:You are|Say) (first|second)', prompt)[1]}")(prompt)
    models = {"Llm": lambda instructions, ticket: instructions.partition("Say ")[2]}
    agent = Agent(Bundle(assumed(program_of(TWO_SITES)), {}, {}), tmp_path, models, ModelOptions())
    rows = [Example({"ticket": str(number)}, {"r": "second"}, number) for number in range(4)]
    tuned = tune(agent, RECIPES[method](reflection=NAMED), Split(rows, rows, []), tmp_path / "work")
    assert {site: own.text.split()[-1] for site, own in tuned.playbooks.items()} == {
        "Both/Ask#1": "first",
        "Both/Ask#2": "second",
    }
    assert [metrics["validation"]["first_try_rate"] for metrics in (tuned.before, tuned.after)] == [0, 1]


DESK = """
datatype Action = Say(text: string) | {:result "Done"} Close(id: string)
datatype Outcome = Heard(text: string) | Done | Failed
datatype Event = Event(action: Action, outcome: Outcome)
method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (a: Action)
method {:agent} {:guard} {:samples 2} Step(history: seq<Event>) returns (a: Action)
  ensures {:error "do not shout"} a != Say("WHAT")
{ a := Llm("Help.", history); a := Say("Sorry?"); }
"""


class Desk:
    name = "desk"

    def tasks(self, split):
        ids = [f"{split[:2]}{number}" for number in range(4)]
        return [Task(id, reference=(Call("Close", json.dumps({"id": id})),)) for id in ids]

    def start(self, task):
        return DeskWorld(task.id)


class DeskWorld:
    def __init__(self, id):
        self.id, self.closed = id, None

    def call(self, call):
        self.closed = json.loads(call.arguments)["id"]
        return ToolReply("{}", done=True)

    def customer(self):
        return self

    def reply(self, said):
        return None if said else self.id

    def score(self, said):
        return float(self.closed == self.id)


def test_an_environment(method, standins, tmp_path):
    def clerk(instructions, history):
        named = {"kind": "Close", "id": history[0].outcome.text}
        return named if "Close what is named" in instructions else {"kind": "Say", "text": "WHAT"}

    lines = ["Close what is named.", "The first is tr0."]
    standins.reflector = lambda prompt: json.dumps({"add": lines, "advice": "\n".join(lines)})
    asked = recording(standins, "reflector")
    agent = Agent(Bundle(assumed(program_of(DESK)), {}, {}), tmp_path, {"Llm": clerk}, ModelOptions())
    tuned = tune(agent, RECIPES[method](reflection=NAMED), Desk(), tmp_path / "work")
    assert [metrics["test"]["score"] for metrics in (tuned.before, tuned.after)] == [0, 1]
    assert "tr0" not in tuned.playbooks["Step"].text and tuned.before["test"]["do_nothing"] == 0
    assert "Rejected: do not shout\nagent: Sorry?" in asked[0][0]


@pytest.mark.slow
def test_a_finished_run_is_not_reused_after_its_environment_has_changed(standins, tmp_path):
    standins.reflector, standins.clerk = saying("Be calm."), lambda instructions, history: {"kind": "Close", "id": "x"}
    standins.Desk = Desk
    (code := tmp_path / "counter.py").write_text("from standins import Desk")
    agent = Agent(Bundle(assumed(program_of(DESK)), {}, {}), tmp_path, {"Llm": "python:standins:clerk"}, ModelOptions())

    def resumes(environment=None):
        said, recipe = [], PlaybookRecipe(steps=1, reflection=NAMED)
        environment = environment or open_environment("python:counter:Desk", tmp_path)
        with reporting(said.append):
            tune(agent, recipe, environment, tmp_path / "work")
        return any("resuming" in line for line in said)

    assert [resumes(), resumes()] == [False, True]
    code.write_text("from standins import Desk  # changed")
    assert [resumes(), resumes(Desk()), resumes(Desk())] == [False] * 3


def test_nor_after_its_model_was_out_of_reach(learn, standins):
    standins.router = lambda *args: 1 / 0 if "parcel" in args[1] else tickets.router(*args)
    assert "got no reply" in str(learn("playbook", "steps=1"))
    standins.router = tickets.router
    assert "got no reply" not in str(learn("playbook", "steps=1", replace=True))


@pytest.mark.slow
def test_only_the_run_that_learnt_a_playbook_may_write_over_it(learn, standins, router, tmp_path):
    standins.reflector = saying("Send a parcel to shipping.")
    file = learn("playbook", "steps=1").path / "playbooks.json"
    learnt = file.read_bytes()
    assert learn("playbook", "steps=1").path == file.parent
    spec = shutil.copy(router.bundle / "agent.dfy", tmp_path / "router.dfy")
    for attempt, cause in [
        (lambda: learn("gepa", "steps=1"), "differs in `method`"),
        (lambda: learn("playbook", "steps=1", seed=1), "differs in `seed`"),
        (lambda: learn("playbook", "steps=2", agent=file.parent), "is the input"),
        (lambda: severa.synthesize(spec, file.parent, data=router.data), "would be lost: a playbook"),
    ]:
        with pytest.raises(severa.UsageError, match=cause):
            attempt()
        assert file.read_bytes() == learnt
    file.write_bytes(learnt.replace(b"a parcel", b"any parcel"))
    with pytest.raises(severa.BundleError, match=r"your changes to playbooks\.json"):
        learn("playbook", "steps=1", restart=True)
    assert "any parcel" in advice(learn("playbook", "steps=1", agent=file.parent, replace=True))


@pytest.mark.slow
@pytest.mark.dafny
def test_a_search_learns_prompts_for_what_it_proves(router, standins, tmp_path):
    standins.both = tickets.both
    spec = shutil.copy(router.bundle / "agent.dfy", tmp_path / "router.dfy")
    models = {"Llm": "python:standins:both"}
    done = severa.synthesize(spec, tmp_path / "out", data=router.data, recipe="playbook", models=models)
    assert done.scores["test"].loss == 0 and "Send a parcel to shipping." in advice(done)
    again = partial(severa.synthesize, spec, done.path, data=router.data, models=models)
    with pytest.raises(severa.BundleError, match="would be lost: a playbook"):
        again()
    with pytest.raises(severa.BundleError, match="differs in `seed`"):
        again(recipe="playbook", seed=1)
    assert advice(again(recipe="playbook")) == advice(done)
