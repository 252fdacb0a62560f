"""A kill loses no finished run, and nothing stale is ever picked up."""

import os
import sys
from pathlib import Path

import pytest

import severa
from severa.evaluate.pool import open_pool
from severa.rollouts.journal import journal_folder
from tests.rollouts.scenes import ANSWERS, ROWS, journals, outcome
from tests.tasks.environments.desk import Desk


@pytest.fixture
def stopped(scene):
    """Rows 1 to 4 are finished."""
    assert scene.evaluate(workers=1, max_calls=8).figures["examples"] == 4
    scene.calls()
    return scene


@pytest.mark.slow
@pytest.mark.dafny
def test_after_a_kill_the_same_command_repeats_nothing_and_leaves_nothing(scene):
    expected = outcome(scene.evaluate())
    with scene.stuck([2, 7]) as command:
        command.kill()
    scene.calls()
    done = scene.evaluate()
    assert (outcome(done), done.figures["resumed"], scene.rows_asked()) == (expected, 10, {2, 7})
    assert (journals(), scene.evaluate().figures["resumed"], scene.rows_asked()) == ([], 0, set(ROWS))


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(
    ("damage", "lost"),
    [
        (lambda text: text[:-20], {4}),
        (lambda text: text.replace("Escalate", "Deny"), {1, 3}),
        (lambda text: "\0\xff\n[]\n{}\n" + "[" * 100_000 + "\n" + text, set()),
        (lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"), set()),
    ],
)
def test_only_a_damaged_line_is_run_again(stopped, damage, lost):
    [path] = journals()
    path.write_text(damage(path.read_text()))
    stopped.evaluate(workers=1, max_calls=12)
    assert stopped.rows_asked() & {1, 2, 3, 4} == lost
    stopped.evaluate()
    assert min(stopped.rows_asked()) > 4


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("settings", [{"seed": 1}, {"unguarded": True}, {"cache": False}, {"restart": True}])
def test_other_settings_start_afresh(stopped, settings):
    assert stopped.evaluate(**settings).figures["resumed"] == 0


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(("file", "text"), [("scripted_answers.py", ANSWERS + "#"), ("weights.json", '{"a": [1]}')])
def test_so_does_a_change_in_the_agent(stopped, file, text):
    (stopped.bundle / file).write_text(text)
    assert stopped.evaluate().figures["resumed"] == 0


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(
    ("home", "module", "imports"),
    [
        (".", "loose.clerk", "from . import rule"),
        (".", "loose.clerk", "from loose.rule import *"),
        ("src", "edited.clerk", "from edited import rule"),
        ("site-packages", "installed.clerk", ""),
    ],
)
def test_so_does_a_change_in_code_that_lies_elsewhere(scene, monkeypatch, home, module, imports):
    package = scene.folder / home / module.partition(".")[0]
    package.mkdir(parents=True)
    (package / "clerk.py").write_text(f"{imports}\ndef ask(*args):\n    return 'Escalate'")
    for name in ["rule.py", *["__init__.py"] * (home != ".")]:
        (package / name).touch()
    monkeypatch.setattr(sys, "path", [*sys.path, str(package.parent)])
    settings = {"models": {"Llm": f"python:{module}:ask"}, "workers": 1, "max_calls": 2}
    assert [scene.evaluate(**settings).figures["resumed"] for _ in range(2)] == [0, 2]
    (package / ("rule.py" if imports else "__init__.py")).write_text("# changed")
    assert scene.evaluate(**settings).figures["resumed"] == 0


@pytest.mark.slow
@pytest.mark.dafny
def test_a_run_whose_model_was_out_of_reach_is_made_again(scene):
    (scene.bundle / "flaky.py").write_text(
        "import os\ndef ask(instructions, ticket, paid):\n"
        "    assert paid != 2 or os.path.exists('mended')\n    return 'Escalate'"
    )
    settings = {"models": {"Llm": "python:flaky:ask"}, "workers": 1}
    assert scene.evaluate(**settings, max_calls=5).figures["fallback_rate"] == pytest.approx(1 / 3)
    Path("mended").touch()
    done = scene.evaluate(**settings).figures
    assert (done["resumed"], done["fallback_rate"]) == (2, 0)


@pytest.mark.slow
@pytest.mark.dafny
def test_a_changed_row_is_run_again(stopped):
    stopped.data.write_text(stopped.data.read_text().replace('"paid": 2,', '"paid": 22,'))
    assert stopped.evaluate().figures["resumed"] == 3
    assert 22 in stopped.rows_asked()


@pytest.mark.slow
@pytest.mark.dafny
def test_a_week_old_journal_is_dropped(stopped):
    os.utime(journals()[0], (0, 0))
    assert stopped.evaluate().figures["resumed"] == 0


@pytest.mark.slow
@pytest.mark.dafny
def test_an_unnamed_callable_is_never_taken_for_another(scene):
    scene.evaluate(models={"Llm": lambda *args: "Escalate"}, workers=1, max_calls=4)
    assert journals() == []


def test_episodes_resume_too(desk):
    settings = {"environment": "python:front_desk:Desk", "trials": 2, "workers": 1}
    expected = outcome(severa.evaluate_agent(desk, **settings))
    some = severa.evaluate_agent(desk, **settings, max_calls=12).figures["episodes"]
    assert severa.evaluate_agent(desk, **settings, max_steps=2).figures["resumed"] == 0
    done = severa.evaluate_agent(desk, **settings)
    assert outcome(done) == expected and 0 < some == done.figures["resumed"] < 6


@pytest.mark.slow
def test_episodes_start_afresh_after_a_change_in_the_environment(desk, tmp_path):
    (data := tmp_path / "orders.txt").touch()
    (code := desk / "stocked.py").write_text("from front_desk import Desk\ndef make(data):\n    return Desk()\n")

    def resumed():
        done = severa.evaluate_agent(desk, data, environment="python:stocked:make", trials=9, workers=1, max_calls=12)
        return done.figures["resumed"]

    for path in (data, code):
        resumed()
        assert resumed()
        path.write_text(f"{path.read_text()}#")
        assert not resumed()


def test_an_environment_with_no_origin_is_never_taken_for_another(desk, tmp_path):
    with open_pool(journals=tmp_path / "kept") as pool:
        assert list(pool.episodes(severa.load(desk), Desk(), Desk().tasks("train")))
        assert not (tmp_path / "kept").exists()


@pytest.mark.slow
@pytest.mark.dafny
def test_a_journal_that_cannot_be_written_only_warns(scene):
    journal_folder().touch()
    said = []
    assert scene.evaluate(progress=said.append).figures["examples"] == 12
    assert len([message for message in said if "finished runs cannot be kept" in message]) == 1
