import os
import shutil
import signal

import pytest

from severa.agents.bundle import write_bundle
from severa.proof.prover import prove
from tests.support import example


@pytest.fixture(scope="session", autouse=True)
def hears_ctrl_c():
    """A shell's background job ignores SIGINT, and so would every command that a test interrupts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test sees the replies that the user, or another test, has cached."""
    monkeypatch.setenv("SEVERA_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def usual_umask():
    """New files are readable by all."""
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(scope="session")
def proved_refund():
    return prove(example("refund")).proof


@pytest.fixture(scope="session")
def _refund_original(tmp_path_factory, proved_refund):
    path = tmp_path_factory.mktemp("original") / "refund"
    write_bundle(path, proved_refund, weights={}, models={}, scores={}, files={})
    return path


@pytest.fixture
def refund_bundle(tmp_path, _refund_original):
    """A bundle of the refund example, which the test may change."""
    return shutil.copytree(_refund_original, tmp_path / "refund")
