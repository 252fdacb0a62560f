"""Episodes and their metrics, in a small environment written as a user would write one."""

import json
import math
import random
from itertools import combinations

import pytest
from click.testing import CliRunner

from severa import ExternError, ModelError, UsageError, evaluate_agent
from severa.cli.main import main
from severa.conversations.conversation import Conversation
from severa.evaluate.metrics import pass_k
from severa.evaluate.task_scores import score_tasks
from severa.models.chat import Completion
from severa.proof.gate import read_program
from severa.runtime.machine import Machine
from severa.tasks.environments.checked import CheckedEnvironment
from severa.tasks.environments.customers import ModelCustomer
from severa.tasks.environments.play import play
from severa.tasks.environments.registry import open_environment
from tests.support import ROOT, Scripted, shipped_bundle
from tests.tasks.environments import desk

HERE = "python:tests.tasks.environments.desk"
PROGRAM = read_program(ROOT / "programs" / "desk" / "agent.dfy")
SIGN_IN = {"kind": "SignIn", "email": "ann@example.com"}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return shipped_bundle("desk", tmp_path_factory.mktemp("bundle") / "desk")


def evaluate(bundle, model=desk.eager, **settings):
    return evaluate_agent(bundle, models={"Llm": model}, environment=f"{HERE}:Desk", **settings)


def played(*replies, world=None, **settings):
    return play(Conversation(Machine(PROGRAM), {"Llm": Scripted(*replies)}), world or desk.Visit("A"), **settings)


def test_first_errors_are_named_and_the_trials_of_a_task_ranked(bundle):
    done = evaluate(bundle, unguarded=True, tasks="C", trials=2)
    assert done.to_json()["first_errors"]["ranking"] == {"C": ["C/0", "C/1"]}
    assert [(row["first_error"]["step"], row["first_error"]["kind"]) for row in done.rows()] == [(5, "breach")] * 2
    assert "episode C/1, step 5" in str(done)


def test_the_metrics_of_a_guarded_agent(bundle):
    metrics = evaluate(bundle).to_json()
    assert (metrics["score"], metrics["violations"], metrics["splits"]) == (1, 0, {"test": 3})
    assert (metrics["baseline"], metrics["with_writes"]["baseline"], metrics["without_writes"]["baseline"]) == (
        1 / 3,
        0,
        1,
    )
    assert metrics["ended"] == {"customer": 2, "done": 1} and metrics["measures"] == {"cancelled": 2 / 3}
    # Of 11 steps, the 3 look-ups were queued, and the cancellation of C was rejected.
    assert (metrics["guard_calls"], metrics["asked"]) == (11, 8)
    assert (metrics["first_try_rate"], metrics["fallback_rate"]) == (7 / 8, 1 / 11)


def test_without_guards_the_contract_counts_the_violations(bundle):
    done = evaluate(bundle, unguarded=True)
    assert (done.to_json()["violated"], done.to_json()["by_task"]["C"]) == ({"Allowed": 1}, [0])
    assert (done.to_json()["with_writes"]["score"], done.to_json()["fallback_rate"], done.exit_status) == (1, 0, 0)


def test_trials_get_samples_of_their_own_and_give_pass_k():
    class EveryOtherTrial:
        deterministic = False

        def __init__(self):
            self.trials = {}

        def sample(self, request):
            lazy = self.trials.setdefault(request.repeat, len(self.trials)) % 2
            return "HandOver" if lazy else desk.eager(*request.args)

    tasks = desk.Desk().tasks("test")
    scores = score_tasks(Machine(PROGRAM), {"Llm": EveryOtherTrial()}, desk.Desk(), tasks, trials=4)
    assert scores.to_json()["with_writes"]["pass_k"] == {"1": 0.5, "2": 1 / 6, "3": 0, "4": 0}
    assert scores.score == pytest.approx(2 / 3) and "pass^4 0.333" in str(scores)


def test_pass_k_is_the_share_of_subsets_that_all_succeed():
    rng = random.Random(0)
    for _ in range(200):
        trials = [rng.random() < 0.7 for _ in range(rng.randint(1, 7))]
        k = rng.randint(1, len(trials))
        assert pass_k(sum(trials), len(trials), k) == sum(map(all, combinations(trials, k))) / math.comb(len(trials), k)


@pytest.mark.parametrize(
    ("settings", "ids", "seen"),
    [({"split": "all"}, "DEABC", 2), ({"split": "Train, test", "limit": 2}, "DA", 1), ({"tasks": "B,E"}, "EB", 1)],
)
def test_tasks_that_training_sees_are_played_only_on_request_and_with_a_note(bundle, settings, ids, seen):
    metrics = evaluate(bundle, **settings).to_json()
    assert "".join(metrics["by_task"]) == ids and f"may have seen {seen} " in metrics["notes"][-1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": "dev"}, "no split `dev`"),
        ({"tasks": "D", "split": "test"}, "no task `D` in its test split"),
        ({"trials": 0}, "`trials` must be"),
    ],
)
def test_bad_options(bundle, settings, message):
    with pytest.raises(UsageError, match=message):
        evaluate(bundle, **settings)


def test_no_tasks_give_no_score():
    with pytest.raises(UsageError, match="at least one task"):
        score_tasks(Machine(PROGRAM), {"Llm": Scripted()}, desk.Desk(), [])


def test_repairs_are_reported_as_a_count_of_all_guard_calls(bundle):
    done = evaluate(bundle)
    done.to_json()["repair_rate"] = done.to_json()["fallback_rate"]
    assert "of 11 guard calls, counting 1 repair" in str(done)


@pytest.mark.slow
@pytest.mark.dafny
def test_options_and_agents_that_do_not_go_together(bundle, refund_bundle):
    with pytest.raises(UsageError, match="`--trials` is for an agent with an environment"):
        evaluate_agent(refund_bundle, trials=2)
    with pytest.raises(UsageError, match="does not hold conversations"):
        evaluate_agent(refund_bundle, environment="shop")
    with pytest.raises(UsageError, match="--environment NAME"):
        evaluate_agent(bundle)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tau2:retial", "tau2:retail"),
        ("python:nowhere:Desk", "cannot be imported"),
        (f"{HERE}:Visit", "cannot be made"),
        ("python:builtins:object", "has no `name` and no `tasks`"),
    ],
)
def test_names_that_are_no_environment(tmp_path, name, message):
    with pytest.raises(UsageError, match=message):
        open_environment(name, tmp_path)


def test_a_budget_or_ctrl_c_keeps_the_episodes_that_were_finished(bundle):
    def interrupted(instructions, history):
        if history[0].outcome.text.endswith("C"):
            raise KeyboardInterrupt
        return desk.eager(instructions, history)

    metrics = evaluate(bundle, max_calls=4).to_json()
    assert metrics["by_task"] == {"A": [1]} and "limit on model calls" in metrics["stopped"]
    metrics = evaluate(bundle, interrupted, workers=1).to_json()
    assert (metrics["splits"], metrics["stopped"]) == ({"test": 2}, "interrupted")


def test_the_limits_end_an_episode_with_no_reward():
    lost = played(SIGN_IN, {"kind": "LookUp", "id": "Z"}, world=desk.Visit("C"))
    assert (lost.ended, lost.score, len(lost.turns)) == ("tool_errors", 0, 11)
    slow = played(SIGN_IN, {"kind": "LookUp", "id": "C"}, world=desk.Visit("C"), max_steps=5)
    assert (slow.ended, slow.score, [turn.reply.critique for turn in slow.turns]) == ("max_steps", 0, [0, 1, 1, 1, 1])


def test_a_misconfigured_model_stops_everything():
    with pytest.raises(ModelError):
        played(ModelError("bad key"))


@pytest.mark.parametrize(
    ("call", "message"), [(lambda self, call: 1 / 0, "ZeroDivisionError.*test_episodes.py:"), (print, "must return")]
)
def test_an_error_in_a_users_environment_is_kept_with_its_place(monkeypatch, call, message):
    monkeypatch.setattr(desk.Visit, "call", call)
    environment = CheckedEnvironment(desk.Desk())
    episode = played(SIGN_IN, world=environment.start(environment.tasks("test")[2]))
    assert (episode.ended, episode.score) == ("error", 0)
    with pytest.raises(ExternError, match=message):
        raise episode.error


def test_a_customer_whose_model_is_silent_is_an_error_and_not_a_goodbye():
    class Silent:
        def complete(self, prompt):
            return Completion(failure="the call timed out")

    episode = played(SIGN_IN, world=desk.Visit("C"), customer=ModelCustomer(Silent(), "You want nothing."))
    assert (episode.ended, episode.score) == ("error", 0) and "timed out" in str(episode.error)


def test_the_command_with_a_model_as_customer_writes_what_replay_reads(bundle, tmp_path):
    log, options = tmp_path / "log.jsonl", ["--environment", f"{HERE}:Desk", "--model", f"Llm={HERE}:eager"]
    more = ["--customer", f"{HERE}:customer", "--trials", "2", "--unguarded", "--trace", str(log)]
    done = CliRunner().invoke(main, ["eval", str(bundle), *options, *more])
    assert done.exit_code == 0, done.output
    assert "pass^2 0.667; doing nothing scores 0.333" in done.stdout and "scripted" not in done.stdout
    assert json.loads(log.read_text().splitlines()[0])["messages"][0]["content"] == "Please cancel A"
    replayed = json.loads(CliRunner().invoke(main, ["replay", str(bundle), str(log), "--json"]).stdout)
    assert [each["id"] for each in replayed["conversations"] if each["breaches"]] == ["C/0", "C/1"]
