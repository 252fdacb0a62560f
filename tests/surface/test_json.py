"""The exit status of each command, and the keys of what it prints and stores. More keys may be added."""

import pytest

from tests.surface.scenarios import key_paths, run_all
from tests.surface.test_names import SURFACE


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run_all(tmp_path_factory.mktemp("project"))


@pytest.mark.slow
@pytest.mark.dafny
def test_commands_keep_their_exit_statuses_and_keys(results):
    statuses = {name: result["status"] for name, result in results.items() if "status" in result}
    assert statuses == SURFACE["exit statuses"]
    lost = {name: set(keys) - key_paths(results[name]["json"]) for name, keys in SURFACE["JSON keys"].items()}
    assert {name: keys for name, keys in lost.items() if keys} == {}
