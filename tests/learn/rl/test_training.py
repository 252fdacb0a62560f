"""`severa train` from end to end, on a real model of random weights."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

import severa
from severa.api.evaluation import evaluate_agent
from severa.api.training import tune
from severa.domains.shop import Shop
from severa.errors import BundleError, DataError, ModelError, UsageError
from severa.learn.recipes import read_recipe
from severa.learn.workspace import TrainingWorkspace
from severa.proof.gate import read_program
from tests.learn.rl import tiny
from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.torch]

torch = pytest.importorskip("torch", reason="training needs `tools/install --train`")


def manifest(bundle):
    return json.loads((bundle / "manifest.json").read_text())


def tensors(file):
    from safetensors.torch import load_file

    return load_file(file)


def adapter(bundle, site):
    return tensors(bundle / manifest(bundle)["adapters"][site]["folder"] / "adapter_model.safetensors")


def last_weights(out):
    return tensors(out.with_name(f"{out.name}.training") / "checkpoint" / "weights.safetensors")


def has_moved(weights, name=""):
    """LoRA's second matrix starts at zero."""
    return any(weight.any() for key, weight in weights.items() if "lora_B" in key and name in key)


def interrupting(at):
    def progress(message):
        if message.startswith(at):
            raise KeyboardInterrupt

    return progress


@pytest.mark.dafny
def test_the_sites_that_were_asked_move_and_the_other_stays(trained):
    sites = (tiny.FIRST, tiny.RARE, tiny.SECOND)
    assert [has_moved(adapter(trained.path, site)) for site in sites] == [True, False, True]
    before, after = trained.tuned.before["validation"], trained.tuned.after["validation"]
    assert after["score"] > before["score"] and trained.tuned.violations == 0


@pytest.mark.dafny
def test_the_bundle_has_the_same_proof_and_runs_its_adapters_with_no_flag(trained, judge):
    assert manifest(trained.path)["proof"] == manifest(judge.bundle)["proof"]
    assert (manifest(judge.bundle)["format"], manifest(trained.path)["format"]) == (1, 2)
    assert {file.suffix for file in trained.path.rglob("*.*")} == {".dfy", ".json", ".jsonl", ".safetensors"}
    [history] = json.loads((trained.path / "history.json").read_text())["training"]
    assert history["after"] == trained.tuned.after and len(history["metrics"]) == 5
    assert evaluate_agent(trained).figures["score"] == trained.tuned.after["test"]["score"]
    tuned = evaluate_agent(trained, judge.data).figures
    untuned = evaluate_agent(judge.bundle, judge.data, models=trained.tuned.models).figures
    assert tuned["score"] > untuned["score"] + 0.2 and tuned["first_try_rate"] > untuned["first_try_rate"]


@pytest.mark.dafny
def test_adapters_are_never_dropped_in_silence(trained, tmp_path):
    run = severa.load(trained, {"Llm": lambda question: True}).run("7")
    assert "runs without its tuned adapters" in run.trace.notes[0]
    copy = shutil.copytree(trained.path, tmp_path / "copy")
    next(copy.rglob("*.safetensors")).unlink()
    with pytest.raises(BundleError, match="has lost its adapters/"):
        severa.load(copy)
    (copy / "manifest.json").write_text((copy / "manifest.json").read_text().replace('"adapters/', '"../'))
    with pytest.raises(BundleError, match="is damaged"):
        severa.load(copy)


@pytest.mark.dafny
def test_the_metrics(trained):
    start, first, *_ = lines = tiny.metrics(trained.metrics_file)
    assert [(line["format"], line["step"]) for line in lines] == [(1, step) for step in range(5)]
    assert [line["step"] for line in lines if "validation/score" in line] == [0, 2, 4] and start["phase"] == "start"
    assert {"loss", "entropy", "reward", "snr/kept", f"collapse/mi/{tiny.SECOND}"} <= first.keys()


@pytest.mark.dafny
def test_the_trackers_get_the_metrics(judge, tmp_path, monkeypatch):
    from transformers import TrainerCallback
    from transformers.integrations import INTEGRATION_TO_CALLBACK

    logged = []
    tracker = type("Tracker", (TrainerCallback,), {"on_log": lambda *args, logs, **others: logged.append(logs)})
    monkeypatch.setitem(INTEGRATION_TO_CALLBACK, "own", tracker)
    judge.train(tmp_path / "out", "steps=1", "output.trackers=own")
    assert {"snr/kept_groups", "validation/score", "loss"} <= logged[0].keys()
    with pytest.raises(UsageError, match="trackers"):
        judge.train(tmp_path / "other", "output.trackers=unheard_of")


@pytest.mark.dafny
def test_a_tuned_bundle_is_tuned_further_at_one_site(trained, judge, tmp_path):
    more = tmp_path / "more.jsonl"
    more.write_text("".join(f"{json.dumps(row | {'yes': False})}\n" for row in tiny.ROWS))
    options = (f"lora.sites={tiny.FIRST}", "update.learning_rate=0.2", "rollouts.temperature=4", "steps=6")
    again = judge.train(tmp_path / "out", *options, agent=trained.path, data=more)
    assert again.tuned.best_step
    for site in (tiny.FIRST, tiny.SECOND):
        old, new = adapter(trained.path, site), adapter(again.path, site)
        assert all(torch.equal(old[key], new[key]) for key in old) == (site == tiny.SECOND)
    assert (again.path / "test.jsonl").read_text() == (trained.path / "test.jsonl").read_text()
    assert len(json.loads((again.path / "history.json").read_text())["training"]) == 2


@pytest.mark.dafny
def test_with_no_signal_it_says_so_stops_and_keeps_the_start(judge, tmp_path):
    done = judge.train(tmp_path / "out", "rollouts.max_tokens=2", "steps=30")
    assert (done.tuned.steps, done.tuned.updates) == (5, 0) and "no signal" in done.tuned.stopped
    assert "adapters" not in manifest(done.path) and "no checkpoint beat the start" in str(done)


@pytest.mark.dafny
def test_a_warm_start_on_its_own_samples_with_one_shared_adapter(judge, tmp_path):
    options = ("steps=0", "warm_start={steps=4, tasks=4, learning_rate=0.03}", "update.activation_checkpointing=true")
    done = judge.train(tmp_path / "out", *options, "lora.shared=true")
    losses = [line["warm_start/nll"] for line in tiny.metrics(done.metrics_file)[1:]]
    assert losses[-1] < losses[0] / 2 and len({one.folder for one in done.tuned.adapters.values()}) == 1


def test_episodes_with_a_teacher_and_critiques(model, recipe_file, tmp_path):
    (tmp_path / "eager.py").write_text("def teach(instructions, history):\n    return {'kind': 'cancel', 'id': 7}\n")
    warm = "warm_start={steps=2, tasks=2, min_score=0, learning_rate=0.03, teacher='python:eager:teach'}"
    small = ("steps=1", "validation={size=2, test_size=0}", "rollouts.max_steps=3", "rollouts.max_tokens=50")
    recipe = read_recipe(recipe_file, [warm, *small, "critiques.source=guards"])
    agent = tiny.unproved(read_program(ROOT / "programs" / "shop" / "agent.dfy"), model, tmp_path)
    tuned = tune(agent, recipe, Shop(), tmp_path / "out.training")
    _, first, second, last = tuned.metrics
    assert second["warm_start/nll"] < first["warm_start/nll"] and has_moved(last_weights(tmp_path / "out"))
    assert last["phase"] == "grpo" and "critiques/good" in last and last["rollouts/do_nothing_with_writes"] == 0
    assert "no better than one that does nothing" in tuned.remarks()[-1]


@pytest.mark.dafny
def test_a_killed_run_resumes_exactly(trained, judge, tmp_path):
    out, said = tmp_path / "out", []
    with subprocess.Popen([sys.executable, *judge.arguments, "--out", out], stderr=subprocess.PIPE, text=True) as child:
        assert any("step 2 of" in line for line in child.stderr)
        child.kill()
    with pytest.raises(UsageError, match="unfinished run that differs in `seed`"):
        judge.train(out, seed=1)
    done = judge.train(out, progress=said.append)
    assert any(message.startswith("resuming after step") for message in said)
    assert tiny.metrics(done.metrics_file) == tiny.metrics(trained.metrics_file)
    torch.testing.assert_close(last_weights(out), last_weights(trained.path), atol=0, rtol=0)
    assert done.tuned.to_json() == trained.tuned.to_json()


@pytest.mark.dafny
def test_a_finished_run_goes_on_for_more_steps_and_restart_discards_one(trained, judge, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        judge.train(out, seed=1, progress=interrupting("step 2"))
    judge.train(out, "steps=2", restart=True)
    assert tiny.metrics(judge.train(out).metrics_file) == tiny.metrics(trained.metrics_file)


@pytest.mark.dafny
def test_two_processes_keep_the_same_groups_as_one_even_if_one_keeps_none(judge, tmp_path):
    overrides = ("filter.value=0.4", "steps=8", "update.loss=grpo", "update.beta=0.01", "filter.stop_after_empty=0")
    alone = judge.train(tmp_path / "alone", *overrides)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--main_process_port", port]
    launch += ["--config_file", ROOT / "trainers" / "accelerate" / "one_machine.yaml"]
    options = ["--out", tmp_path / "both", *(f"--set={override}" for override in overrides)]
    with subprocess.Popen([*launch, *judge.arguments, *options], stdout=subprocess.PIPE, start_new_session=True) as run:
        try:
            result = json.loads(run.communicate(timeout=900)[0])
        finally:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGTERM)
    one, two = (tiny.metrics(tmp_path / f"{name}.training" / "metrics.jsonl")[1:] for name in ("alone", "both"))
    assert [line["snr/kept"] for line in two] == [line["snr/kept"] for line in one]
    assert {0, 1} <= {len(line["snr/kept"]) for line in two}
    assert [line["grad_norm"] for line in two] == pytest.approx([line["grad_norm"] for line in one], rel=1e-2)
    assert result["after"] == alone.tuned.after


@pytest.mark.dafny
@pytest.mark.parametrize(
    ("overrides", "options", "error", "said"),
    [
        (["model=''"], {}, UsageError, "only a model that runs in this process can be tuned"),
        ([], {"models": {"Llm": lambda question: True}}, UsageError, "only a model that runs in this process"),
        (["model=hf:./nowhere"], {}, ModelError, "not a folder"),
        (["lora.sites=Judge/Ask#4"], {}, UsageError, "which is no call site"),
        (["lora.modules=query"], {}, UsageError, "it has `down_proj`"),
        (["warm_start={steps=1, teacher='nobody'}"], {}, ModelError, "there is no model `nobody`"),
        ([], {"data": None}, DataError, "nothing to train on"),
        ([], {"data": None, "environment": "shop"}, UsageError, "does not hold conversations"),
    ],
)
def test_mistakes(judge, tmp_path, overrides, options, error, said):
    with pytest.raises(error, match=re.escape(said)):
        judge.train(tmp_path / "out", *overrides, **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.dafny
def test_a_workspace_is_one_runs_own(judge, tmp_path):
    with (
        TrainingWorkspace(tmp_path / "out.training").claimed(),
        pytest.raises(UsageError, match="another run is training"),
    ):
        judge.train(tmp_path / "out")
    (tmp_path / "mine.training" / "checkpoint").mkdir(parents=True)
    with pytest.raises(UsageError, match="not a training run's"):
        judge.train(tmp_path / "mine", restart=True)
    (tmp_path / "out.training" / "checkpoint").mkdir()
    with pytest.raises(UsageError, match="is damaged"):
        judge.train(tmp_path / "out")
