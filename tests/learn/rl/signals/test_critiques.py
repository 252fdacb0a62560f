import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.errors import UsageError
from severa.learn.rl.signals.critiques import CritiqueSettings, critique_bonuses
from severa.rollouts.records import GuardStep
from severa.runtime.machine import Machine
from severa.runtime.model import Reply
from tests.support import Scripted, program_of

LABELS, TOKENS = [1, 1, -1, 0, 0], [10, 20, 10, 20, 5]
CODE_MODES = ["minority_fixed", "fixed_pos", "fixed_neg", "abs_sum", "step_abs_sum"]
PROGRAM = """
method {:model "llm"} Llm() returns (n: int)
method {:agent} {:guard} {:samples 3} Pick() returns (n: int)
  ensures n >= 0
  ensures {:repair} n <= 9
{ n := Llm(); n := 0; }
"""


@pytest.mark.parametrize(
    ("mode", "advantages"),
    [
        ("paper", [0.6, 0.6, 0.3, 0.5, 0.5]),
        ("minority_fixed", [0.566667, 0.566667, 0.3, 0.5, 0.5]),
        ("fixed_pos", [0.7, 0.7, -0.1, 0.5, 0.5]),
        ("fixed_neg", [0.566667, 0.566667, 0.3, 0.5, 0.5]),
        ("abs_sum", [0.503333, 0.503333, 0.49, 0.5, 0.5]),
        ("step_abs_sum", [0.505, 0.5025, 0.49, 0.5, 0.5]),
    ],
)
def test_the_worked_example(mode, advantages):
    found = critique_bonuses(LABELS, TOKENS, CritiqueSettings(mode=mode))
    assert [0.5 + bonus for bonus in found] == pytest.approx(advantages, abs=1e-6)


@pytest.mark.parametrize(("mode", "expected"), [("minority_fixed", [1, -0.25]), ("fixed_neg", [4, -1])])
def test_where_the_good_tokens_are_fewer(mode, expected):
    assert critique_bonuses([1, -1], [5, 20], CritiqueSettings(mode=mode, scale=1)) == expected


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-1, 1), st.integers(0, 30)), max_size=8), st.sampled_from([*CODE_MODES, "paper"]))
def test_advantage_is_moved_from_bad_steps_to_good_ones_and_never_made(steps, mode):
    labels, tokens = [label for label, _ in steps], [count for _, count in steps]
    found = critique_bonuses(labels, tokens, CritiqueSettings(mode=mode))
    weights = [1] * len(steps) if mode == "paper" else tokens
    assert sum(bonus * weight for bonus, weight in zip(found, weights, strict=True)) == pytest.approx(0, abs=1e-9)
    real = [label * (count > 0) for label, count in steps]
    assert [(bonus > 0) - (bonus < 0) for bonus in found] == (real if {1, -1} <= set(real) else [0] * len(steps))


def test_neutral_steps_but_the_last_can_stand_in():
    chosen = CritiqueSettings(mode="step_abs_sum", scale=1, neutral_stands_in=True)
    assert critique_bonuses([1, 0, 0], [1, 2, 1], chosen) == [0.5, -0.25, 0]
    assert critique_bonuses([0, -1, 0], [1, 2, 1], chosen) == [0.5, -0.25, 0]
    assert critique_bonuses([1, 0], [1, 1], chosen) == critique_bonuses([0, 0], [1, 1], chosen) == [0, 0]


def test_the_window():
    window = CritiqueSettings(source="guards", first_step=2, last_step=3)
    assert [step for step in range(6) if window.applies(step)] == [2, 3]
    assert CritiqueSettings(source="guards").applies(10_000) and not CritiqueSettings().applies(1)


@pytest.mark.parametrize(
    ("replies", "of_guards", "of_environment"),
    [
        ([-1, "many", 4], [-1, -1, 1], [-1, -1, -1]),
        ([-1, 12], [-1, 0], [-1, 0]),
        ([OSError("down"), Reply(text="4 4 4 4", failure="cut off"), 4], [0, -1, 1], [0, -1, -1]),
    ],
    ids=["retries", "a repair is no fault", "a failed call is none either, but rambling is"],
)
def test_labels_from_a_real_guard(replies, of_guards, of_environment):
    [call] = Machine(program_of(PROGRAM)).run({}, {"Llm": Scripted(*replies)}).trace.calls
    assert CritiqueSettings(source="guards").label_samples(GuardStep(call, critique=-1)) == of_guards
    assert CritiqueSettings(source="environment").label_samples(GuardStep(call, critique=-1)) == of_environment
    assert not any(CritiqueSettings(source="off").label_samples(GuardStep(call, critique=-1)))


def test_praise_for_a_fallbacks_move_goes_to_no_sample():
    [call] = Machine(program_of(PROGRAM)).run({}, {"Llm": Scripted(-1)}).trace.calls
    assert CritiqueSettings(source="environment").label_samples(GuardStep(call, critique=1)) == [-1, -1, -1]


@pytest.mark.parametrize(
    "options", [{"source": True}, {"scale": 0}, {"neutral_stands_in": True}, {"first_step": 5, "last_step": 2}]
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(UsageError, match=f"^`{[*options][-1]}` must be"):
        CritiqueSettings.checked(**options)
