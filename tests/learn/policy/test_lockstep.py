import random
import threading
import time

import pytest

from severa.learn.policy.lockstep import in_lockstep


@pytest.mark.parametrize("workers", [1, 4])
def test_rounds_do_not_depend_on_timing(workers):
    rounds = []

    def run(number):
        def asking(ask):
            time.sleep(random.random() / 200)
            return [ask((number, turn)) for turn in range(number % 3)]

        return asking

    def answer(questions):
        rounds.append(questions)
        return [sum(question) for question in questions]

    assert in_lockstep([run(number) for number in range(6)], answer, workers) == [[], [1], [2, 3], [], [4], [5, 6]]
    assert rounds == [[(1, 0), (2, 0), (4, 0), (5, 0)], [(2, 1), (5, 1)]]


@pytest.mark.parametrize("failing", ["run", "answer"])
def test_an_error_is_raised_and_no_run_is_left_waiting(failing):
    threads = []

    def fail(_):
        raise KeyboardInterrupt

    def run(ask):
        threads.append(threading.current_thread())
        while True:
            ask(0)

    with pytest.raises(KeyboardInterrupt):
        in_lockstep([run, run, fail if failing == "run" else run], fail, 2)
    for thread in threads:
        thread.join(60)
    assert not any(thread.is_alive() for thread in threads)
