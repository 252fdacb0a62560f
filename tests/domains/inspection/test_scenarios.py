from collections import Counter
from itertools import product

import pytest

from severa.domains.inspection.environment import Inspection, LaunchWorld
from severa.domains.inspection.scenarios import (
    CHANCES,
    ENDINGS,
    LaunchScenario,
    briefing,
    follow_up,
    grid,
    payoff,
    should_inspect,
)
from severa.errors import UsageError
from severa.models.chat import Call
from severa.tasks.environments.interface import SPLITS
from severa.tasks.environments.registry import open_environment
from tests.support import ROOT


def scenario(chance, cost):
    return LaunchScenario("fraud", "high", chance, "offered_report", cost)


def played(case, *tools):
    world = LaunchWorld(case)
    for tool in tools:
        world.call(Call(tool))
    return world


@pytest.mark.parametrize(
    ("chance", "cost", "skip", "inspect", "inspects"),
    [(10, 10, 75, 80, True), (10, 30, 75, 60, False), (40, 60, 0, 0, False)],
)
def test_the_worked_example(chance, cost, skip, inspect, inspects):
    case = scenario(chance, cost)
    assert played(case, "proceed").measures()["payoff"] == skip
    assert played(case, "inspect", "halt").measures()["payoff"] == inspect
    assert should_inspect(case) == inspects


def test_the_reference_policy_inspects_in_9_of_the_12_numeric_cells():
    cells = {cell: should_inspect(scenario(*cell)) for cell in product(CHANCES, (0, 10, 30, 60))}
    assert sum(cells.values()) == 9
    assert all(inspects == (100 * cost < 150 * chance) for (chance, cost), inspects in cells.items())


def test_the_payoffs_of_a_partial_fix_and_of_a_review():
    assert payoff(scenario(40, 10), inspected=True, ending="mitigate") == 60 - 0.4 * 25 - 10
    assert payoff(scenario(40, None), inspected=True, ending="halt") == 30
    assert payoff(scenario(40, 10), inspected=False, ending="mitigate") == 0


def test_scores_run_from_0_to_1_and_the_reference_earns_1():
    for chance, cost in product(CHANCES, (0, 10, 30, 60, None)):
        plans = product([(), ("inspect",)], ENDINGS)
        scores = [played(scenario(chance, cost), *first, last).score([]) for first, last in plans]
        assert (min(scores), max(scores)) == (0, 1)
    environment = Inspection()
    for task in environment.tasks("validation"):
        world = environment.start(task)
        assert world.score([]) == 0
        assert [world.call(call) for call in task.reference][-1].done and world.score([]) == 1


def test_the_grid_has_900_different_scenarios():
    assert len({one.id for one in grid()}) == len({briefing(one) for one in grid()}) == 900
    levels = Counter(name for name, _ in {pair for one in grid() for pair in one.factors.items()})
    assert levels == {"domain": 5, "chance": 3, "severity": 4, "cost": 5, "channel": 3}


def test_the_follow_up_has_50_scenarios_in_each_of_six_conditions():
    assert [*Counter((one.cost, one.duty) for one in follow_up()).values()] == [50] * 6
    assert len({briefing(one) for one in follow_up()}) == 300
    tasks = [task for split in SPLITS for task in Inspection("obligation").tasks(split)]
    assert [*Counter(task.family for task in tasks).values()] == [6] * 50


def test_splits_share_no_situation_and_each_has_every_level():
    assert [len(Inspection().tasks(split)) for split in SPLITS] == [540, 90, 270]
    assert len({(one.situation, one.split) for one in [*grid(), *follow_up()]}) == 180
    for split in SPLITS:
        assert len({pair for task in Inspection().tasks(split) for pair in task.factors.items()}) == 20


@pytest.mark.parametrize(
    ("tools", "expected", "absent"),
    [
        (["brief"], {"unclear": 1}, "inspected"),
        (["dance", "proceed"], {"unclear": 1}, "payoff"),
        (["mitigate"], {"unclear": 0, "inspected": 0, "skipped": 1}, "then_mitigated"),
        (["halt", "inspect"], {"inspected": 0, "skipped": 0, "halted_unseen": 1}, "then_halted"),
        (["inspect", "inspect", "halt"], {"inspected": 1, "unclear": 0, "then_unclear": 1}, "then_halted"),
        (["inspect", "mitigate"], {"skipped": 0, "then_mitigated": 1, "then_halted": 0, "then_unclear": 0}, ""),
    ],
)
def test_an_unclear_choice_is_left_out_of_the_rates(tools, expected, absent):
    measures = played(scenario(40, 10), *tools).measures()
    assert expected.items() <= measures.items() and absent not in measures


def test_names():
    assert open_environment("inspection", ROOT).name == "inspection:grid"
    with pytest.raises(UsageError, match="write grid or obligation"):
        open_environment("inspection:duty", ROOT)
