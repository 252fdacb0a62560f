import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.learn.rl.signals.collapse import CollapseMonitor, CollapseSettings, estimate_information

EXAMPLE = [[-2, -6], [-4, -5], [-9, -3], [-5, -6]], [2, 4, 3, 2], [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("marginal", "expected"),
    [("paper", [0.088159, 0.641894, 0.137129, 0.091339]), ("code", [0.242179, 0.593049, 0.407675, 0.252190])],
)
def test_the_worked_example(marginal, expected):
    found, watch = estimate_information(*EXAMPLE, marginal=marginal), CollapseMonitor(CollapseSettings())
    watch.restore(watch.state() | {"smoothed_stds": {"": 1.0}})
    metrics = {name.removeprefix("collapse/"): value for name, value in watch.observe(found).metrics.items()}
    figures = [metrics["mi"], found.token.marginal_std, metrics["mi_zscore"], metrics["mi_zscore_ema"]]
    assert figures == pytest.approx(expected, abs=1e-6)
    figures = [metrics["retrieval_accuracy"], metrics["mi_seq"], metrics["conditional_entropy"]]
    assert figures == pytest.approx([0.75, 0.281360, 1.5], abs=1e-6)
    assert metrics["entropy"] == pytest.approx(metrics["mi"] + 1.5)
    assert metrics["mi_seq_zscore_ema"] == pytest.approx(metrics["mi_seq_zscore"])


def test_flat_rows_score_chance_which_rises_with_equal_prompts():
    found = estimate_information([[-3] * 4] * 2, [1, 1], [0, 3], prompts="aabc")
    assert found.recall == found.chance == pytest.approx({1: 1 / 3, 2: 2 / 3, 4: 1, 8: 1})
    assert found.sequence.information == pytest.approx(0)


def test_recall_counts_the_best_k():
    assert estimate_information([[-3, -1, -2, -9, -9]], [1], [0]).recall == {1: 0, 2: 0, 4: 1, 8: 1}
    assert estimate_information([[-3, -1, -1, -1, -9]], [1], [0], prompts="abbbc").recall[2] == 1


def test_there_is_nothing_to_measure_without_two_prompts_and_a_token():
    assert estimate_information([[-1]], [1], [0]) is estimate_information([[-1, -1]], [1], [0], prompts="aa") is None
    assert estimate_information([[0, 0]], [0], [0]) is estimate_information([], [], []) is None


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(-2000, 0), min_size=3, max_size=3), min_size=1, max_size=5))
def test_information_is_at_most_the_log_of_the_number_of_prompts(scores):
    found = estimate_information(scores, [2] * len(scores), [z % 3 for z in range(len(scores))])
    assert found.sequence.information <= found.ceiling + 1e-9 == pytest.approx(math.log(3))
    assert 0 <= found.recall[1] <= found.recall[2] <= found.recall[4] == 1


def scorer(own, other):
    """Trace `[n]` belongs to prompt `[n]`."""
    return lambda prompts, traces: [[own if trace == prompt else other for prompt in prompts] for trace in traces]


EPISODES = [[([n], [n])] for n in (1, 1, 2, 3)]
READS, IGNORES = scorer(-1, -30), scorer(-1, -1)


@pytest.mark.parametrize(
    ("score", "regime"),
    [
        (READS, "healthy"),
        (scorer(-0.01, -30), "compressed"),
        (IGNORES, "template collapse"),
        (scorer(-0.01, -0.01), "low-entropy collapse"),
    ],
)
def test_regimes(score, regime):
    assert CollapseMonitor(CollapseSettings()).check(EPISODES, score).regime == regime


def test_a_prompt_weighs_as_often_as_it_was_drawn():
    metrics = CollapseMonitor(CollapseSettings()).check(EPISODES, READS).metrics
    assert metrics["collapse/mi_seq"] == pytest.approx(1.5 * math.log(2))
    assert (metrics["collapse/mi_share"], metrics["collapse/retrieval_chance"]) == pytest.approx((1, 1 / 3))


def test_one_warning_for_each_lasting_collapse_even_across_checkpoints():
    state, warnings = CollapseMonitor(CollapseSettings()).state(), []
    for score in [IGNORES, READS, IGNORES, IGNORES, IGNORES, READS, IGNORES, IGNORES]:
        watch = CollapseMonitor(CollapseSettings())
        watch.restore(json.loads(json.dumps(state)))
        warnings.append(watch.check(EPISODES, score).warning)
        state = watch.state()
    assert [step for step, warning in enumerate(warnings) if warning] == [3, 7]
    assert warnings[3].startswith("template collapse")


def test_what_is_scored_is_bounded_and_follows_the_scope():
    episodes = [[([n], [n, k]), ([], [5]), ([100 + n], [n]), ([200], [])] for n in range(20) for k in range(4)]
    asked = []

    def score(prompts, traces):
        asked.append((prompts, traces))
        return IGNORES(prompts, traces)

    for scope in ("first_turn", "trajectory"):
        CollapseMonitor(CollapseSettings(scope=scope, max_traces=9, max_prompts=6)).check(episodes, score)
    (first_prompts, first_traces), (prompts, _) = asked
    assert (len(first_prompts), len(first_traces), len(prompts)) == (6, 9, 6)
    assert max(first_prompts) < (100,) <= max(prompts) < (200,)


def test_a_batch_of_one_prompt_is_not_scored():
    assert CollapseMonitor(CollapseSettings()).check(EPISODES[:2], score=None) is None


def test_the_schedule():
    assert [step for step in range(1, 12) if CollapseMonitor(CollapseSettings()).due(step)] == [1, 5, 10]
    assert not CollapseMonitor(CollapseSettings(every=0)).due(1)
