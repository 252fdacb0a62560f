"""Who is credited with what. The models are scripted, since the exact sequence is the point."""

import random
from statistics import fmean, stdev

import pytest

from severa.agents.agent import Agent
from severa.agents.bundle import Bundle
from severa.domains.shop import Shop
from severa.learn.metrics import improves
from severa.learn.policy.samples import GradedRollout, no_critiques, policy_samples
from severa.learn.rl.advantages import RolloutGroup, sample_reward
from severa.learn.rl.settings import RewardSettings
from severa.learn.rl.signals.critiques import CritiqueSettings
from severa.models.meter import ModelOptions
from severa.proof.gate import read_program
from severa.rollouts.datasets import ExampleDataset, TaskDataset
from severa.tasks.examples import Example, Split
from tests.learn.rl.samples import rollout, sample, tokens
from tests.support import ROOT, Scripted, assumed, program_of

CAPPED = """
method {:model "llm"} Llm(x: int) returns (y: int)
method {:agent} {:guard} {:samples 2} {:loss "exact"} Cap(x: int) returns (y: int)
  ensures y >= 0
  ensures {:repair} y <= 9
{
  y := Llm(x);
  y := 9;
}
"""


def agent(program):
    return Agent(Bundle(assumed(program), {}, {}), ROOT, {}, ModelOptions())


def rewards(machine, dataset, item, *replies):
    run = dataset.run(machine, {"Llm": Scripted(*replies)}, item)
    [grade] = dataset.grade(machine, [run])
    samples = policy_samples(run.steps, lambda sample: tokens(), no_critiques, conversational=dataset.conversational)
    return grade.score, [sample_reward(one, GradedRollout(samples, grade), RewardSettings()) for one in samples]


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ((9,), (1, [1.2])),
        ((3,), (0, [0.2])),
        ((-1, 9), (1, [0, 1.2])),
        ((-1, "nonsense"), (1, [0, 0])),
        ((50,), (1, [0.2])),
    ],
)
def test_a_right_answer_is_credited_only_to_the_sample_that_gave_it(replies, expected):
    capped = agent(program_of(CAPPED))
    assert (
        rewards(capped.machine, ExampleDataset.of(capped, Split([], [], [])), Example({"x": 0}, {"y": 9}, 1), *replies)
        == expected
    )


@pytest.fixture(scope="module")
def shop():
    return TaskDataset.of(Shop(), max_steps=12, write_share=0.9)


@pytest.fixture(scope="module")
def clerk():
    return agent(read_program(ROOT / "programs" / "shop" / "agent.dfy")).machine


@pytest.fixture(scope="module")
def errand(shop):
    """A task in which the customer gives the right order and an address at once, and the write that solves it."""
    cases = ((task, shop.environment.start(task).case) for task in shop.splits["train"])
    task, case = next((t, c) for t, c in cases if t.needs_write and c.introduces_at_once and c.first_named == c.order)
    return task, {"kind": case.tool, "id": case.order}


def test_a_call_that_repairs_put_off_earns_the_episode(clerk, shop, errand):
    task, write = errand
    score, earned = rewards(clerk, shop, task, write)
    assert score == 1 and set(earned) == {1.2}


def test_a_call_that_a_repair_replaced_does_not(clerk, shop, errand):
    task, write = errand
    score, earned = rewards(clerk, shop, task, {"kind": "login", "email": "nobody"}, write)
    assert score == 1 and earned[:2] == [0.2, 1.2]


def test_refusing_earns_no_more_than_breaking_the_contract_and_less_than_trying(clerk, shop, errand):
    task, write = errand
    assert rewards(clerk, shop, task, {"kind": "Say", "text": "I cannot help."}) == (0, [0])
    score, earned = rewards(clerk, shop, task, write | {"id": 5})
    assert score == 0 and set(earned) == {0.2}


def test_tasks_that_need_a_write_get_their_share_and_each_comes_once_a_pass(shop):
    drawn = shop.draw(0, 100, seed=1)
    assert sum(task.needs_write for task in drawn) == 90 and len(set(drawn)) == 100
    assert shop.draw(40, 20, seed=1) == drawn[40:60] != shop.draw(40, 20, seed=2)


def test_with_one_sample_a_run_the_advantages_are_the_usual_ones():
    credits = [0.0, 1.0, 0.5, 0.25]
    group = RolloutGroup([rollout([sample()], credit) for credit in credits], RewardSettings(), None)
    expected = [(credit - fmean(credits)) / (stdev(credits) + 1e-4) for credit in credits]
    assert [one.advantage for one in group.training_samples()] == pytest.approx(expected)


def test_a_group_whose_runs_all_need_a_retry_has_something_to_teach():
    retried, direct = ([sample(verdict) for verdict in own] for own in (["rejected", "accepted"], ["accepted"]))
    groups = [[retried, retried], [direct, direct], [retried, direct]]
    found = [
        RolloutGroup([rollout(run) for run in runs], RewardSettings(), None).varies_only_within_rollouts
        for runs in groups
    ]
    assert found == [True, False, False]


@pytest.mark.parametrize("seed", range(200))
def test_a_sample_that_breaks_the_contract_never_outranks_one_that_keeps_it(seed):
    chance = random.Random(seed)

    def any_sample():
        verdict = chance.choice(["accepted", "replaced", "rejected"])
        return sample(
            verdict, chance.randint(1, 9), critique=chance.randint(-1, 1), made_no_progress=chance.random() < 0.3
        )

    runs = [rollout([any_sample() for _ in range(chance.randint(1, 5))], credit=chance.random()) for _ in range(4)]
    critiques = chance.choice([None, CritiqueSettings(source="environment", scale=5.0)])
    trained = RolloutGroup(
        runs, RewardSettings(conformance=chance.choice([0.0, 0.2]), scale=chance.choice(["group", "none"])), critiques
    ).training_samples()
    pairs = list(zip([one for run in runs for one in run.samples], trained, strict=True))
    broke, kept = ([one.advantage for a, one in pairs if (a.verdict == "rejected") == side] for side in (True, False))
    assert max(broke, default=-99) <= min(kept, default=99)


def test_a_checkpoint_must_beat_the_start_and_not_by_giving_up():
    start = {"score": 0.3, "conformance_rate": 0.5, "score_with_writes": 0.3}
    assert improves(start | {"score": 0.4}, start, start)
    assert not improves(start, start, start)
    assert not improves({"score": 0.5, "conformance_rate": 1.0, "score_with_writes": 0.0}, start, start)
