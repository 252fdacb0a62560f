import pytest

from severa.agents.bundle import write_bundle
from severa.proof.gate import prove, read_program
from severa.runtime.machine import Machine
from tests.support import ROOT


@pytest.fixture(scope="session")
def program():
    return read_program(ROOT / "programs/inspect_first/agent.dfy")


@pytest.fixture(scope="session")
def machine(program):
    return Machine(program)


@pytest.fixture(scope="session")
def bundle(program, tmp_path_factory):
    path = tmp_path_factory.mktemp("inspect_first") / "bundle"
    write_bundle(path, program, prove(program), weights={}, models={}, scores={}, files={})
    return path
