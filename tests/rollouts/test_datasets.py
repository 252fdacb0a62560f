"""Examples and tasks are run, scored and drawn through one interface."""

import pytest

import severa
from severa.models.registry import open_chat
from severa.rollouts.datasets import ExampleDataset, TaskDataset
from severa.rollouts.executor import in_order, open_executor, run_on_threads
from severa.rollouts.fingerprint import RUN_VARIABLES, fingerprint
from severa.rollouts.metrics import RolloutCounts, TaskBaseline
from severa.tasks.environments.registry import open_environment
from severa.tasks.examples import Split, read_examples
from tests.rollouts.scenes import MODELS
from tests.support import ROOT
from tests.tasks.environments.desk import Desk


@pytest.mark.slow
@pytest.mark.dafny
def test_scores_and_grades_of_examples_agree_with_an_evaluation(scene):
    agent = severa.load(scene.bundle, MODELS)
    examples = read_examples(scene.data, agent.program)
    dataset = ExampleDataset.of(agent, Split(examples, [], []))
    rollouts = run_on_threads(dataset, agent.machine, agent.models, examples, workers=4)
    assert [rollout.item for rollout in rollouts] == examples

    scores, grades = dataset.scores(agent.machine, rollouts), dataset.grade(agent.machine, rollouts)
    assert scores.to_json().items() <= scene.evaluate().figures.items()
    assert [grade.reward for grade in grades] == [1 - loss for loss in scores.each]
    assert sum((grade.counts for grade in grades), RolloutCounts()) == RolloutCounts.of_rollouts(rollouts)


def test_refusing_a_needed_write_earns_nothing_and_makes_no_progress(desk):
    agent = severa.load(desk, {"Llm": lambda instructions, history: {"kind": "Say", "text": "No."}})
    dataset = TaskDataset.of(Desk())
    needed, _, refused = run_on_threads(dataset, agent.machine, agent.models, dataset.splits["test"])
    grades = dataset.grade(agent.machine, [needed, refused])
    assert [(grade.reward, grade.baseline) for grade in grades] == [
        (0, TaskBaseline(needs_write=True, score=0)),
        (1, TaskBaseline(needs_write=False, score=1)),
    ]
    assert [[step.made_no_progress for step in rollout.steps] for rollout in (needed, refused)] == [[True], [False]]


def test_the_trials_of_a_task_are_adjacent_and_the_same_with_an_executor(desk):
    agent, dataset = severa.load(desk), TaskDataset.of(Desk())
    tasks = dataset.splits["test"][:2]
    with open_executor(workers=3) as executor:
        rollouts = in_order(executor.run(agent, dataset, tasks, trials=2))
    assert [(rollout.task.id, rollout.trial) for rollout in rollouts] == [("A", 0), ("A", 1), ("B", 0), ("B", 1)]
    direct = run_on_threads(dataset, agent.machine, agent.models, tasks, trials=2)
    assert [rollout.to_json() for rollout in rollouts] == [rollout.to_json() for rollout in direct]


@pytest.mark.parametrize(("asked", "writes"), [(0.9, 27), (0.5, 20)])
def test_tasks_that_need_a_write_are_drawn_at_least_as_often_as_they_occur(asked, writes):
    dataset = TaskDataset(Desk(), {"train": Desk().tasks("test")}, write_share=asked)
    drawn = dataset.draw(0, 30, seed=1)
    assert sum(task.needs_write for task in drawn) == writes
    assert dataset.draw(10, 20, seed=1) == drawn[10:]


def test_a_customer_with_no_name_is_never_taken_for_another(desk):
    agent, environment = severa.load(desk), open_environment("python:front_desk:Desk", desk)
    chat = open_chat("python:front_desk:customer", desk, agent.options)
    assert fingerprint(agent, TaskDataset(environment, customer=chat)) is None
    assert fingerprint(agent, TaskDataset(environment, customer=chat, customer_source="python:front_desk:customer"))


def test_a_fingerprint_keeps_the_value_that_checkpoints_hold(monkeypatch):
    """It holds the `repr` of playbooks and of an environment's origin, so it would change with their classes' names."""
    monkeypatch.setattr("severa.rollouts.fingerprint.__version__", "0.1.0")
    for name in RUN_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    agent = severa.load(ROOT / "tests/agents/format_3", {"Llm": "python:posixpath:join"})
    tasks = TaskDataset(open_environment("shop", ROOT), customer_source="python:json:loads", max_steps=7)
    assert fingerprint(agent) == "c44f80e75e1914169914772459910acd972917a5a481c8f9ffd6437ac5249ac1"
    assert (
        fingerprint(agent, tasks, unguarded=True) == "7a537db870d99411ab56741f624b977dc20773e60a7be05d22a4751570c79cbe"
    )
