"""Confidence intervals."""

import random
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from severa.rollouts import intervals
from severa.rollouts.intervals import bootstrap_intervals, cluster_mean_interval, mean_interval, share_interval


def test_intervals_cover_the_truth_about_95_times_in_100():
    rng = random.Random(0)
    shares = means = 0
    for _ in range(200):
        # The four calls of one example all go the same way.
        low, high = share_interval([4 * (rng.random() < 0.3) for _ in range(40)], [4] * 40)
        shares += low <= 0.3 <= high
        low, high = mean_interval([rng.expovariate(1) for _ in range(30)])
        means += low <= 1 <= high
    assert 180 <= shares <= 198 and 175 <= means <= 198


def test_copies_within_a_cluster_do_not_narrow_the_interval():
    values = [n / 10 for n in range(30)]
    assert cluster_mean_interval([[value] * 5 for value in values]) == pytest.approx(mean_interval(values))


def test_one_value_has_no_interval_and_equal_values_have_no_width():
    assert (mean_interval([1.0]), cluster_mean_interval([[1.0, 2.0]]), mean_interval([3, 3])) == (None, None, (3, 3))


def test_resamples_in_which_a_statistic_is_undefined_are_left_out():
    def statistics(drawn):
        return [np.where(drawn[:, 0] == 0, np.nan, 1.0), np.full(len(drawn), np.nan)]

    assert bootstrap_intervals(3, statistics) == [(1.0, 1.0), None]


def test_a_large_sample_is_resampled_in_batches():
    sizes = []

    def first(drawn):
        sizes.append(drawn.size)
        return [drawn[:, 0]]

    bootstrap_intervals(5_000, first)
    assert max(sizes) <= 1_000_000 and sum(sizes) >= 5_000_000


def test_intervals_that_need_no_bootstrap_do_not_wait_for_scipy():
    script = (
        "import sys; from severa.rollouts.intervals import mean_interval\n"
        "mean_interval([0, 0]), mean_interval(range(3000)); assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("count", "waited", "imported"), [(2, 1, True), (2, 0, False), (1, 1, False), (3000, 1, False)]
)
def test_scipy_is_preloaded_only_while_runs_wait_and_a_bootstrap_will_follow(monkeypatch, count, waited, imported):
    clock = SimpleNamespace(perf_counter=lambda: 0, process_time=lambda: 0)
    importers = []
    monkeypatch.setattr(intervals, "time", clock)
    monkeypatch.setattr(intervals, "_import_scipy", lambda: importers.append(threading.current_thread()))

    def runs():
        clock.perf_counter = lambda: 1 + waited
        clock.process_time = lambda: 1
        yield from range(count)

    preloader = intervals.BootstrapPreloader(count)
    assert list(preloader.during(runs())) == list(range(count))
    preloader.wait()
    assert len(importers) == imported and threading.current_thread() not in importers
