import shutil

import pytest

import severa
from tests.confidence import quiz


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """What the built-in planner makes of the manual's spec, proved by Dafny."""
    folder = tmp_path_factory.mktemp("quiz")
    (folder / "spec.dfy").write_text(quiz.SPEC)
    severa.synthesize(folder / "spec.dfy", out=folder / "ask", cache=False)
    return folder / "ask"


@pytest.fixture(scope="session")
def banked(tmp_path_factory, bundle):
    """An evaluation on 200 questions, and the bank that it made."""
    folder = tmp_path_factory.mktemp("banked")
    data = quiz.write_rows(folder / "rows.jsonl", quiz.questions(200))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEVERA_CACHE", str(folder / "cache"))
        return severa.evaluate_agent(
            bundle, data, models={"Llm": quiz.ask}, bank=folder / "bank.db"
        ), folder / "bank.db"


@pytest.fixture
def bank(tmp_path, banked):
    """A copy, which the test may change."""
    return shutil.copy(banked[1], tmp_path / "bank.db")
