import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.rollouts.cluster import running
from tests.rollouts.scenes import Scene
from tests.support import ROOT, shipped_bundle


@pytest.fixture(scope="session")
def ray_folder():
    """Not under pytest's, whose path is too long for a socket."""
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def cluster(ray_folder):
    """Its address."""
    if not find_spec("ray"):  # to import it now would fix its settings too early
        pytest.skip("a cluster needs severa's `ray` extra")
    with running(ray_folder) as address:
        yield address


@pytest.fixture
def scene(tmp_path, refund_bundle, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Scene(refund_bundle, tmp_path)


@pytest.fixture(scope="session")
def _desk_original(tmp_path_factory):
    files = {"front_desk.py": (ROOT / "tests/tasks/environments/desk.py").read_bytes()}
    return shipped_bundle(
        "desk", tmp_path_factory.mktemp("original") / "desk", files=files, Llm="python:front_desk:eager"
    )


@pytest.fixture
def desk(tmp_path, _desk_original):
    return shutil.copytree(_desk_original, tmp_path / "desk")
