import json
import math
from statistics import variance

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.errors import UsageError
from severa.learn.rl.signals.snr import FilterSettings, SignalMonitor, filter_outlook, select_groups

GROUPS = [[1, 0, 1, 0], [1, 1, 1, 1], [1, 0, 0, 0], [0.5, 0.5, 0.5, 0.7], [0, 0, 0, 0], [0.2, 0.4, 0.6, 0.8]]
FLAT = [[1, 1], [0, 0], [0.3, 0.3]]
rewards = st.lists(st.lists(st.integers(0, 10).map(lambda n: n / 10), min_size=2, max_size=5), min_size=1, max_size=8)
shares = st.integers(1, 99).map(lambda n: n / 100)
quick = settings(max_examples=60, derandomize=True, deadline=None)


def kept(groups, **options):
    return select_groups(groups, FilterSettings(**options)).kept


def test_the_worked_examples_variances():
    assert select_groups(GROUPS, FilterSettings()).scores == pytest.approx(
        [1 / 3, 0, 0.25, 0.01, 0, 0.066667], abs=1e-6
    )
    assert filter_outlook(GROUPS).ratio == pytest.approx(1.205792, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (0, 2, 5)),
        ({"score": "std", "eps": 0.01}, (0, 2, 5)),
        ({"score": "std", "mass": "softmax"}, (0, 2, 5, 3)),
        ({"score": "std", "mass": "softmax", "include_zero": True}, (0, 2, 5, 3, 1, 4)),
        ({"strategy": "min_p", "value": 0.5}, (0, 2)),
        ({"include_zero": True}, (0, 2, 5)),
        ({"value": 1}, (0, 2, 5, 3)),
        ({"value": 1, "include_zero": True}, (0, 2, 5, 3, 1, 4)),
        ({"strategy": "top_k", "value": 0.5}, (0, 2, 5)),
        ({"strategy": "top_k", "value": 0.01}, (0,)),
        ({"strategy": "top_k_abs", "value": 2}, (0, 2)),
        ({"strategy": "top_k_abs", "value": 50}, (0, 2, 5, 3)),
        ({"strategy": "reverse_top_p", "value": 0.4, "include_zero": True}, (3, 5, 2)),
        ({"strategy": "top_k_abs", "value": 2, "score": "mean_reward"}, (1, 3)),
        ({"strategy": "top_k_abs", "value": 1, "score": "reward_sum"}, (1,)),
        ({"strategy": "off"}, (0, 1, 2, 3, 4, 5)),
    ],
)
def test_what_is_kept_of_the_worked_example(options, expected):
    assert kept(GROUPS, **options) == expected


def test_eps_swallows_small_rewards():
    small = [[reward / 10 for reward in group] for group in GROUPS]
    assert (kept(small, eps=0.01), kept(small)) == ((), (0, 2, 5))


def test_a_batch_with_no_variance():
    assert kept(FLAT) == kept(FLAT, include_zero=True) == kept(FLAT, strategy="top_k") == ()
    assert kept(FLAT, strategy="min_p", include_zero=True) == (0, 1, 2)


def test_ties_go_to_the_lower_index_and_rounding_adds_no_group():
    assert kept([[0, 0.1]] * 10, value=0.3) == (0, 1, 2)
    assert len(kept([[0, 1]] * 100, strategy="top_k", value=0.29)) == 29


@pytest.mark.parametrize(("name", "scale"), [("one", 1), ("p", 0.9), ("kept", 0.5), ("sqrt_kept", math.sqrt(0.5))])
def test_loss_scales(name, scale):
    assert select_groups(GROUPS, FilterSettings(loss_scale=name)).scales == (scale, 0, scale, 0, 0, scale)


def test_the_soft_filter_weighs_by_spread():
    selection = select_groups([[0, 1], [0, 0.5], [1, 1], [1, 1]], FilterSettings(strategy="soft"), must_keep=[3])
    assert selection.scales == pytest.approx([1, 0.5, 0, 1], abs=1e-5)


def test_a_group_that_must_be_kept_counts_in_the_scale():
    selection = select_groups(GROUPS, FilterSettings(loss_scale="kept"), must_keep=[4, 0])
    assert (selection.kept, selection.scales[4]) == ((0, 2, 5, 4), 4 / 6)


@pytest.mark.parametrize(("score", "best"), [("entropy", 0), ("entropy_variance", 1), ("length", 2)])
def test_scores_that_are_not_of_rewards(score, best):
    one = FilterSettings(strategy="top_k_abs", value=1, score=score)
    assert select_groups(FLAT, one, entropies=[[3, 3], [0, 2], [1, 1]], lengths=[[1, 1], [2, 2], [9, 9]]).kept == (
        best,
    )
    with pytest.raises(ValueError, match=score):
        select_groups(FLAT, one)


@pytest.mark.parametrize("groups", [[], [[1]], [[0, math.nan]], [[0, math.inf]]])
def test_rewards_that_cannot_be_ranked(groups):
    with pytest.raises(ValueError, match=r"two rollouts|finite"):
        kept(groups)


@pytest.mark.parametrize(
    "options",
    [
        *({"value": value} for value in (0, 1.5, -1, math.nan, "0.9", True)),
        {"strategy": "top-p"},
        {"strategy": "top_k_abs", "value": 1.5},
        {"strategy": "top_k_abs", "value": 2, "loss_scale": "p"},
        {"include_zero": 1},
        {"stop_window": 0},
        {"stop_after_empty": 2.5},
    ],
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(UsageError, match=f"^`{[*options][-1]}` must be"):
        FilterSettings.checked(**options)


@pytest.mark.slow
@quick
@given(rewards, shares)
def test_top_p_is_the_shortest_prefix_with_enough_variance(groups, p):
    variances, chosen = [variance(group) for group in groups], kept(groups, value=p)
    masses = [variances[group] for group in chosen]
    assert masses == sorted(variances, reverse=True)[: len(chosen)]
    assert sum(masses) >= p * sum(variances) - 1e-9
    assert not chosen or sum(masses[:-1]) < p * sum(variances)


@quick
@given(rewards, shares, shares)
def test_a_larger_p_only_adds_groups_and_the_rewards_unit_does_not_matter(groups, p, q):
    fewer, more = kept(groups, value=min(p, q)), kept(groups, value=max(p, q))
    assert more[: len(fewer)] == fewer
    assert kept([[reward * 64 for reward in group] for group in groups], value=min(p, q)) == fewer


@pytest.mark.parametrize(
    ("groups", "verdict"),
    [
        (GROUPS, "likely helps"),
        ([[0, 1], [1, 0], [0, 0.9]], "unlikely"),
        ([[0, 1], [1, 0], [0, 0]], "unclear"),
        ([[0, 1]], "unclear"),
        (FLAT, "no signal"),
    ],
)
def test_verdicts(groups, verdict):
    assert filter_outlook(groups).verdict == verdict


def steps_until_stop(batches, **options):
    """The watch goes through a checkpoint at every step."""
    chosen = FilterSettings.checked(**options)
    state = SignalMonitor(chosen).state()
    for step, groups in enumerate(batches, 1):
        watch = SignalMonitor(chosen)
        watch.restore(json.loads(json.dumps(state)))
        watch.observe(groups, select_groups(groups, chosen))
        if watch.reason_to_stop:
            return step
        state = watch.state()
    return None


def test_five_empty_steps_in_a_row_stop_training():
    batches = [*[FLAT] * 4, GROUPS, *[FLAT] * 6]
    assert (steps_until_stop(batches), steps_until_stop(batches, stop_after_empty=0)) == (10, None)


def test_rewards_that_have_faded_stop_training():
    faint = [[0, 0.05]]
    batches = [*[[[0, 1]]] * 10, *[faint] * 9, [[0, 0.5]], *[faint] * 12]
    assert steps_until_stop(batches) == 30
    assert steps_until_stop(batches, stop_below=0) is steps_until_stop(batches, strategy="off") is None
