import os
import shutil
from pathlib import Path

import pytest

from severa.agents.bundle import write_bundle
from severa.agents.sources import read_as_placed
from severa.proof.gate import Verdict
from severa.proof.report import Outcome
from severa.tasks.bundled import companions
from tests.support import ROOT

CITED_QA = ROOT / "programs" / "cited_qa"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """The current folder, with a copy of the kept routers."""
    for name in ("SEVERA_CORPUS", "SEVERA_EMBEDDER", "SEVERA_RERANKER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "here"))
    return Path(os.curdir)


@pytest.fixture(scope="session")
def bundled():
    """Writes programs/cited_qa as a bundle. The test of every Dafny file in the repository proves it."""
    program = read_as_placed(CITED_QA / "agent.dfy")

    def write(path, **models):
        files = companions(program, CITED_QA, (), models.values())
        write_bundle(
            path, program, Verdict(Outcome.PROVED, (), "2.3.0"), weights={}, models=models, scores={}, files=files
        )
        return path

    return write


@pytest.fixture(scope="session")
def cited_qa(bundled, tmp_path_factory):
    return bundled(tmp_path_factory.mktemp("bundle") / "cited_qa")


@pytest.fixture
def router(here):
    def write(text, name="own.toml"):
        (here / name).write_text(text, encoding="utf-8")
        return f"router:{name}"

    return write
