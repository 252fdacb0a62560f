import os
import shutil
from functools import partial
from pathlib import Path

import pytest

from tests.learn.rl.tiny import save_model
from tests.support import ROOT, shipped_bundle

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
    return partial(shipped_bundle, "cited_qa")


@pytest.fixture(scope="session")
def cited_qa(bundled, tmp_path_factory):
    return bundled(tmp_path_factory.mktemp("bundle") / "cited_qa")


@pytest.fixture
def router(here):
    def write(text, name="own.toml"):
        (here / name).write_text(text, encoding="utf-8")
        return f"router:{name}"

    return write


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    pytest.importorskip("peft", reason="local models need `tools/install --train`")
    return save_model(tmp_path_factory.mktemp("tiny"), hidden_size=32, intermediate_size=64, head_dim=8)
