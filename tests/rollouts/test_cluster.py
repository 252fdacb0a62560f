"""A real Ray cluster of two workers gives what threads give."""

import json
import os
import shutil
import signal
import socket
import sys
from importlib.util import find_spec

import pytest
from click.testing import CliRunner

import severa
from severa.cli.main import main
from severa.errors import UsageError
from severa.evaluate.pool import open_pool
from severa.rollouts.cluster.errors import ClusterError
from severa.rollouts.cluster.worker_files import new_scratch
from tests.learn.prompts import tickets
from tests.rollouts.scenes import MODELS, journals, outcome
from tests.support import ROOT


@pytest.mark.slow
@pytest.mark.dafny
def test_the_results_are_those_of_threads_though_a_worker_is_killed(scene, cluster):
    expected, said = outcome(scene.evaluate()), []
    scene.calls()
    (scene.folder / "kill-once-9").touch()
    assert outcome(scene.evaluate(ray=cluster, workers=4, progress=said.append)) == expected
    calls = scene.calls()
    assert len({process for row, process in calls if row == 9}) == 2
    assert os.getpid() not in {process for _, process in calls}
    assert said.count("warning: a Ray worker was lost; its unfinished runs are made again") == 1


@pytest.mark.slow
@pytest.mark.dafny
def test_after_a_kill_of_the_driver_no_finished_run_is_repeated(scene, cluster):
    expected = outcome(scene.evaluate())
    with scene.stuck([5, 11], "--ray", cluster) as command:
        command.kill()
    scene.calls()
    assert outcome(scene.evaluate(ray=cluster, workers=1)) == expected
    assert (scene.rows_asked(), journals()) == ({5, 11}, [])


@pytest.mark.slow
@pytest.mark.dafny
def test_ctrl_c_gives_the_figures_so_far(scene, cluster):
    with scene.stuck([12], "--ray", cluster, "--workers", "1") as command:
        command.send_signal(signal.SIGINT)
        out, err = command.communicate(timeout=120)
    figures = json.loads(out)
    assert (command.returncode, figures["examples"], figures["stopped"]) == (130, 11, "interrupted")
    # On a slow machine there are lines of progress too, each of which starts with its time.
    assert [line for line in err.splitlines() if not line.startswith("[")] == ["interrupted"]


@pytest.mark.slow
def test_prompts_are_learned_as_on_threads(tmp_path, cluster):
    bundle = shutil.copytree(ROOT / "tests/agents/format_3", tmp_path / "in")
    shutil.copy(tickets.__file__, bundle / "pupil.py")
    (bundle / "playbooks.json").write_text('{"format": 1, "sites": {}}')
    (data := tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, tickets.ROWS)))
    overrides = ["reflection.model=python:pupil:reflector", "batch.size=9", "steps=2", "rollouts.workers=1"]
    for out, ray in (("threads", None), ("ray", cluster)):
        models = {"Llm": "python:pupil:router"}
        severa.train(bundle, "playbook", tmp_path / out, data=data, models=models, overrides=overrides, ray=ray)
    learned = [(tmp_path / out / "playbooks.json").read_text() for out in ("threads", "ray")]
    assert learned[0] == learned[1] and json.loads(learned[1])["sites"]


@pytest.mark.slow
@pytest.mark.dafny
def test_a_run_that_kills_every_worker_is_named_and_the_others_are_kept(scene, cluster):
    (scene.folder / "kill-12").touch()
    with pytest.raises(ClusterError, match="line 12 was tried 3 times"):
        scene.evaluate(ray=cluster, workers=1)
    (scene.folder / "kill-12").unlink()
    assert scene.evaluate().figures["resumed"] == 11


@pytest.fixture
def silent():
    """The address of a port that is ours, and at which nothing listens."""
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{taken.getsockname()[1]}"


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.skipif(not find_spec("ray"), reason="this needs severa's `ray` extra")
def test_an_address_where_nothing_listens_is_refused(scene, silent):
    with pytest.raises(ClusterError, match="no Ray cluster answers at"):
        scene.evaluate(ray=silent)


@pytest.mark.parametrize("address", ["", "local", "head", "head:port", "head:99999", "http://head:8265", "[:1"])
def test_what_is_no_address_is_refused(address, monkeypatch):
    monkeypatch.setattr(socket, "create_connection", lambda *args: pytest.fail("it tried to connect"))
    with pytest.raises(UsageError, match="is not the address of a Ray cluster"), open_pool(address):
        pass


def test_without_ray_the_extra_is_named(monkeypatch, silent):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ClusterError, match=r"severa\[ray\]"), open_pool(silent):
        pass


def test_a_new_worker_removes_the_folders_of_dead_ones_only(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    alive, dead = new_scratch(), tmp_path / "severa-worker-dead"
    dead.mkdir()
    for folder in (alive, dead):
        os.utime(folder, (0, 0))
    new = new_scratch()
    assert set(tmp_path.iterdir()) == {alive, new}


@pytest.mark.slow
@pytest.mark.dafny
def test_tuning_weights_refuses_a_cluster(scene, silent):
    args = ["train", scene.bundle, "--recipe", ROOT / "trainers/grpo_cpu.toml", "--data", scene.data, "--ray", silent]
    done = CliRunner().invoke(main, [*map(str, args), "--model", f"Llm={MODELS['Llm']}"])
    assert done.exit_code == 2 and "accelerate launch" in done.stderr
