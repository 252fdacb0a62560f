"""The progress of many slow calls."""

from severa.progress import reporting
from severa.rollouts.threads import with_progress


def test_progress_is_reported_only_once_it_is_due():
    messages = []
    with reporting(messages.append):
        assert list(with_progress("ab", "quick {}".format, every_seconds=3600)) == ["a", "b"]
        assert list(with_progress("ab", "slow {}".format, every_seconds=-1)) == ["a", "b"]
    assert messages == ["slow 1", "slow 2"]
