import math
import random

import pytest

from severa.errors import UsageError
from severa.learn.recipes import read_recipe
from severa.learn.rl.advantages import RolloutGroup
from severa.learn.rl.settings import RewardSettings
from severa.learn.shorten.objectives import (
    ReasoningSize,
    dpo_loss,
    is_better_checkpoint,
    length_penalties,
    preference_pair,
    redundancies,
)
from severa.learn.shorten.settings import LengthSettings
from tests.learn.rl.samples import rollout, sample

WORKED = [ReasoningSize(1, 10, 800), ReasoningSize(3, 12, 1000), ReasoningSize(8, 20, 1800)]


def test_the_worked_example_of_redundancy():
    assert redundancies(WORKED) == pytest.approx([0.766667, 1.083333, 1.9], abs=1e-6)
    assert preference_pair(WORKED) == (0, 2)


@pytest.mark.parametrize("sizes", [[], WORKED[:1], WORKED[:1] * 3, [ReasoningSize(0, 0, 0)] * 2])
def test_a_pair_needs_two_answers_that_differ(sizes):
    assert preference_pair(sizes) is None


@pytest.mark.parametrize(("power", "last"), [(1, 0.929545), (2, 0.950362)])
def test_the_worked_example_of_the_length_penalty(power, last):
    shares = length_penalties([True] * 3, [800, 1000, 1800], LengthSettings(power=power, slack_share=0))
    assert [1 - share for share in shares] == pytest.approx([1, 1, last], abs=1e-6)


def test_the_slack_shrinks_for_short_traces():
    assert length_penalties([True, True, True], [50, 55, 110], LengthSettings()) == pytest.approx([0, 0, 0.1])


def test_a_wrong_answer_pays_nothing_and_sets_no_standard():
    assert length_penalties([False, True, False], [1, 100, 9_999], LengthSettings()) == [0, 0, 0]
    assert length_penalties([False, False], [1, 500], LengthSettings()) == [0, 0]


def advantages(correct, lengths, length, scale="group"):
    runs = [
        rollout([sample(length=n)], right, length_penalty=share)
        for right, n, share in zip(correct, lengths, length_penalties(correct, lengths, length), strict=True)
    ]
    return [one.advantage for one in RolloutGroup(runs, RewardSettings(scale=scale), None).training_samples()]


def test_the_weight_is_not_cancelled_where_every_answer_is_right():
    light, heavy = (advantages([True] * 3, [20, 30, 60], LengthSettings(weight=weight)) for weight in (0.1, 0.3))
    assert light[0] > 0 > light[2] and heavy == pytest.approx([3 * one for one in light])


def test_right_outranks_wrong_and_short_outranks_long():
    chance = random.Random(0)
    for _ in range(300):
        size = chance.randint(2, 8)
        correct, lengths = [chance.random() < 0.6 for _ in range(size)], chance.sample(range(1, 400), size)
        length = LengthSettings(weight=chance.uniform(0, 5), power=chance.choice([1, 2]))
        found = advantages(correct, lengths, length, chance.choice(["group", "none"]))
        right = [one for _, one, ok in sorted(zip(lengths, found, correct, strict=True)) if ok]
        assert right == sorted(right, reverse=True)
        assert all(one < min(right, default=math.inf) for one, ok in zip(found, correct, strict=True) if not ok)


def test_a_huge_margin_overflows_nothing():
    assert dpo_loss(0, 0.1) == pytest.approx((math.log(2), 0.05))
    assert dpo_loss(-1e6, 0.1) == pytest.approx((1e5, 0.1)) and dpo_loss(1e6, 0.1) == (0, 0)


def measured(score, tokens, **others):
    return {"score": score, "reasoning_tokens": tokens, "score_error": 0.02, **others}


def test_a_checkpoint_never_buys_brevity_with_accuracy():
    start, top = measured(0.7, 100), measured(0.9, 90)
    assert is_better_checkpoint(measured(0.7, 50), start, start, start)
    assert not is_better_checkpoint(measured(0.69, 1), start, start, start)
    assert not is_better_checkpoint(start, start, start, start)
    assert is_better_checkpoint(top, measured(0.7, 50), start, top)
    assert not is_better_checkpoint(measured(0.8, 10), top, start, top) and is_better_checkpoint(
        measured(0.87, 80), top, start, top
    )
    writing = measured(0.7, 100, score_with_writes=0.5)
    assert not is_better_checkpoint(measured(0.7, 5, score_with_writes=0.4), writing, writing, writing)


@pytest.mark.parametrize(
    "override", ["length.cap=1", "length.power=0.5", "dpo.samples=1", "dpo.beta=0", "sft.tasks=0", "prune.split=x"]
)
def test_a_bad_setting_is_refused(override, tmp_path):
    (recipe := tmp_path / "recipe.toml").write_text('method = "shorten"')
    with pytest.raises(UsageError, match=f"--set {override}: `.*` must be"):
        read_recipe(recipe, [override])
