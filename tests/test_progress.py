"""Each call hears its own progress and no other's, whatever its threads and the application's logging do."""

import contextvars
import logging
import threading
from contextlib import ExitStack

import pytest

from severa.progress import log, reporting

LOGGER = logging.getLogger("severa.progress")


def in_thread(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(30)
    assert not thread.is_alive()


def test_a_call_without_a_callback_is_not_heard_by_another_threads():
    def quiet_call():
        with reporting(None):
            log.info("theirs")

    said = []
    with reporting(said.append):
        in_thread(quiet_call)
        log.info("mine")
    assert said == ["mine"]


def test_a_slow_callback_holds_up_no_other_call():
    said = []

    def other_call():
        with reporting(said.append):
            log.info("theirs")

    with reporting(lambda message: in_thread(other_call)):
        log.info("mine")
    assert said == ["theirs"]


def test_a_thread_with_the_calls_context_is_heard_until_the_call_ends():
    said = []
    with reporting(said.append):
        context = contextvars.copy_context()
        in_thread(lambda: context.run(log.info, "during"))
    in_thread(lambda: context.run(log.info, "after"))
    assert said == ["during"]


def test_the_innermost_callback_hears():
    outer, inner = [], []
    with reporting(outer.append):
        with reporting(inner.append):
            log.info("a")
        with reporting(None):
            log.info("b")
    assert (outer, inner) == (["b"], ["a"])


def test_blocks_may_end_out_of_order_or_in_another_thread():
    said = []
    first, second = ExitStack(), ExitStack()
    first.enter_context(reporting(pytest.fail))
    second.enter_context(reporting(said.append))
    first.close()
    log.info("open")
    in_thread(second.close)
    log.info("closed")
    assert said == ["open"]


def test_a_callback_hears_although_the_logger_is_disabled(monkeypatch):
    monkeypatch.setattr(LOGGER, "disabled", True)  # as `logging.config.dictConfig` leaves it by default
    said = []
    with reporting(said.append):
        log.info("100% done")
    assert said == ["100% done"]


@pytest.mark.parametrize(("level", "logged"), [(logging.INFO, ["a"]), (logging.WARNING, [])])
def test_the_applications_level_decides_what_is_logged_and_is_left_alone(caplog, level, logged):
    caplog.set_level(level, LOGGER.name)
    with reporting(lambda message: None):
        log.info("a")
    assert caplog.messages == logged
    assert LOGGER.level == level and LOGGER.propagate


def test_a_silenced_process_says_nothing(caplog, monkeypatch):
    caplog.set_level(logging.INFO, LOGGER.name)
    monkeypatch.setattr(log, "disabled", True)
    with reporting(pytest.fail):
        log.info("a")
    assert not caplog.messages


def test_an_exception_from_the_callback_stops_the_work():
    with pytest.raises(ZeroDivisionError), reporting(lambda message: 1 / 0):
        log.info("a")
