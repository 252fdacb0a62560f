"""Replays the recorded replies of a capable planner model through the real gate."""

from pathlib import Path

import pytest

from severa.first_error.mistakes import first_error
from severa.learn.fit.fitting import fit
from severa.models.meter import ModelOptions
from severa.models.registry import open_chat
from severa.proof.gate import read_spec
from severa.proof.toolchain import find_dafny
from severa.search.llm.planner import LlmPlanner
from severa.search.loop import SearchLoop
from severa.search.problem import SynthesisProblem
from tests.support import EXAMPLES

FOLDERS = sorted(path.parent for path in (Path(__file__).parent / "recorded").glob("*/reply-1.md"))


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_recorded_planner_is_proved_within_three_attempts(folder):
    replies = [path.read_text(encoding="utf-8") for path in sorted(folder.glob("reply-*.md"))]
    pending = iter(replies)
    spec = folder / "spec.dfy" if (folder / "spec.dfy").exists() else EXAMPLES / folder.name / "spec.dfy"
    search = SearchLoop(SynthesisProblem(read_spec(spec), spec.parent, [], None, 0), [], {}, find_dafny(), fit=fit)
    chat = open_chat(lambda prompt: next(pending), folder, ModelOptions())
    search.consult(LlmPlanner(chat, search, first_error, budget=len(replies), width=1), len(replies))
    assert len(replies) <= 3
    assert any(attempt.proved for attempt in search.attempts), search.attempts[-1].diagnostics
