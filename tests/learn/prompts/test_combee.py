"""The shuffle, the two-level reduce and the controller, with the method's worked examples."""

import math
import random
import threading
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.learn.prompts.combee import BatchSizeController, aggregate, augmented_shuffle, fit_epoch_time


def reduce(count, propose=list, merge=list, **options):
    calls = []

    def noted(call):
        return lambda items: (calls.append(list(items)), call(items))[1]

    return aggregate(range(count), noted(propose), noted(merge), random.Random(0), **options), calls


@pytest.mark.parametrize(("count", "sizes"), [(10, [7, 7, 6]), (40, [14, 14, 13, 13, 13, 13]), (4, [4, 4])])
def test_the_worked_groups_and_one_more_call_to_merge_them(count, sizes):
    merged, calls = reduce(count)
    assert [len(call) for call in calls] == [*sizes, len(sizes)]
    assert merged == calls[:-1]


def test_fewer_than_four_make_one_plain_call_and_none_make_none():
    assert reduce(3) == ([0, 1, 2], [[0, 1, 2]])
    assert reduce(0) == (None, [])


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(4, 300), st.integers(1, 4), st.integers())
def test_every_item_is_dealt_once_for_each_copy_into_even_groups(count, copies, seed):
    dealt = augmented_shuffle(range(count), random.Random(seed), copies)
    assert len(dealt) == math.isqrt(count) and 0 <= len(dealt[0]) - len(dealt[-1]) <= 1
    assert Counter(item for group in dealt for item in group) == dict.fromkeys(range(count), copies)
    assert dealt == augmented_shuffle(range(count), random.Random(seed), copies)


def test_groups_run_at_once_and_are_merged_in_their_own_order():
    expected = augmented_shuffle(range(10), random.Random(0))
    done = [threading.Event() for _ in expected]

    def last_first(group):
        place = expected.index(group)
        assert all(later.wait(10) for later in done[place + 1 :])
        done[place].set()
        return group

    assert reduce(10, last_first, workers=3)[0] == expected


def test_a_failed_group_is_dropped_and_a_failed_merge_changes_nothing():
    assert [len(group) for group in reduce(10, lambda group: group if len(group) == 7 else None)[0]] == [7, 7]
    update, calls = reduce(10, lambda group: None)
    assert (update, len(calls)) == (None, 3)
    assert reduce(10, merge=lambda proposals: None)[0] is None


def tried(controller, delays):
    sizes = []
    for delay in delays:
        sizes.append(controller.size)
        controller.observe(delay)
    return sizes


def test_the_worked_controller_chooses_13():
    controller = BatchSizeController(1, 16, 160)
    assert tried(controller, [10, 12, 15, 20, 28, 1000, 1]) == [1, 2, 4, 8, 16, 13, 13]
    curve = fit_epoch_time(controller.step_seconds, 160)
    assert (curve.alpha, curve.scale, curve.tau, curve.plateau) == pytest.approx(
        (0.629218, 1519.0747, 15.293268, 12.655977), rel=1e-6
    )


@pytest.mark.parametrize(
    ("limits", "delays", "sizes"),
    [
        ((2, 8, 100), [2, 4, 8, 1], [2, 4, 8, 2]),
        ((2, 8, 100), [1, 4, 20, 1], [2, 4, 8, 2]),
        ((2, 8, 100), [None, 0, 5, 1], [2, 4, 8, 2]),
        ((4, 64, 11), [1, 1, 1, 1], [4, 8, 11, 11]),
        ((1, 64, 100), [None, 1, 1, 1, 1, 1, 1, 1], [1, 2, 4, 8, 16, 32, 64, 16]),
        ((4, 64, 3), [1, 1], [3, 3]),
    ],
    ids=["no faster", "slower", "one timing", "little data", "from the least size timed", "less data than a batch"],
)
def test_the_controller_keeps_within_its_bounds(limits, delays, sizes):
    assert tried(BatchSizeController(*limits), delays) == sizes
