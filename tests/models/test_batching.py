import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from severa.models.local.batching import Batcher


def test_calls_that_wait_are_done_together_and_each_gets_its_own_result():
    sizes, started = [], threading.Semaphore(0)

    def work(jobs):
        if not sizes:
            assert all(started.acquire(timeout=30) for _ in range(10))
            time.sleep(0.05)
        sizes.append(len(jobs))
        return [-job for job in jobs]

    def call(job):
        started.release()
        return batcher(job)

    batcher = Batcher(work, 4)
    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(call, range(10))) == [-job for job in range(10)]
    assert max(sizes) == 4 and sum(sizes) == 10


def test_a_failed_batch_does_not_stop_the_next():
    batcher = Batcher(lambda jobs: [1 / job for job in jobs], 4)
    with pytest.raises(ZeroDivisionError):
        batcher(0)
    assert batcher(2) == 0.5
