import pytest

from severa.proof.gate import read_program
from severa.runtime.machine import Machine
from tests.support import ROOT, shipped_bundle


@pytest.fixture(scope="session")
def program():
    return read_program(ROOT / "programs/inspect_first/agent.dfy")


@pytest.fixture(scope="session")
def machine(program):
    return Machine(program)


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return shipped_bundle("inspect_first", tmp_path_factory.mktemp("inspect_first") / "bundle")
