"""The whole command, on a tiny real model."""

import json
import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

import severa
from severa.agents.agent import Agent
from severa.agents.bundle import Bundle, write_bundle
from severa.api.training import prune_weights
from severa.cli.learning import prune as command
from severa.learn.prune_weights.target import plan_target
from severa.models import registry
from severa.models.local.adapters import Adapter
from severa.models.meter import ModelOptions
from severa.proof.prover import prove
from tests.learn.rl import tiny
from tests.support import assumed, program_of

pytestmark = [pytest.mark.slow, pytest.mark.torch]

SMALL = {"pairs": 3, "rollouts": 4, "reply_tokens": 20, "test_size": 4}
SITES = [tiny.FIRST, tiny.RARE, tiny.SECOND]
TALKER = """
datatype Action = Say(text: string)
datatype Outcome = Heard(text: string)
datatype Event = Event(action: Action, outcome: Outcome)

method {:model "llm"} Llm(history: seq<Event>) returns (yes: bool)

method {:guard} Ask(history: seq<Event>) returns (yes: bool)
{
  yes := Llm(history);
}

method {:agent} {:environment "python:my_bell:Bell"} Step(history: seq<Event>) returns (a: Action)
{
  var yes := Ask(history);
  a := Say(if yes then "Welcome" else "Closed");
}
"""
BELL = """
from severa.tasks.environments.interface import Task

class Bell:
    name = "bell"
    def tasks(self, split):
        return [Task(f"{split} {n}") for n in range(12)]
    def start(self, task):
        return self
    def customer(self):
        return self
    def reply(self, said):
        return None if said else "Hello"
    def score(self, said):
        return float("Welcome" in said)
"""


@pytest.fixture(scope="module")
def judge(tmp_path_factory, model):
    """Makes bundles of one proved program. Each site may be given the number of an adapter."""
    import peft
    import torch
    import transformers

    folder, program = tmp_path_factory.mktemp("judge"), program_of(tiny.PROGRAM)
    proof, data, base = prove(program).proof, folder / "data.jsonl", f"hf:{model}"
    data.write_text("".join(f"{json.dumps(row)}\n" for row in tiny.ROWS))
    for number in (1, 2):
        torch.manual_seed(number)
        config = peft.LoraConfig(r=2, lora_alpha=2, target_modules=["v_proj"], init_lora_weights=False)
        dense = transformers.AutoModelForCausalLM.from_pretrained(model)
        peft.get_peft_model(dense, config).save_pretrained(folder / f"lora_{number}")

    def bundle(*numbers):
        path = folder / f"bundle{''.join(map(str, numbers))}"
        adapters = {site: Adapter("Llm", base, folder / f"lora_{n}") for site, n in zip(SITES, numbers, strict=False)}
        write_bundle(path, proof, weights={}, models={"Llm": base}, scores={}, files={}, adapters=adapters)
        return path

    def prune(out, agent=None, **options):
        return prune_weights(agent or bare, out, **{"data": data, **SMALL, **options})

    bare = bundle()
    return SimpleNamespace(folder=folder, bundle=bundle, bare=bare, data=data, prune=prune)


def tensors(folder):
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(folder).state_dict()


def manifest(bundle):
    return json.loads((bundle / "manifest.json").read_text())


@pytest.mark.dafny
def test_the_command_writes_a_plain_model_and_a_bundle_that_can_move(judge, model, tmp_path):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
    arguments = [
        "weights",
        str(judge.bare),
        f"--out={tmp_path / 'out'}",
        f"--data={judge.data}",
        "--sparsity=2:4",
        "--json",
    ]
    result = CliRunner().invoke(command, [*arguments, *options, "--solver=ALPS"], catch_exceptions=False)
    found = json.loads(result.stdout)
    assert (result.exit_code, found["sparsity"], found["violations"], found["calibration"]["pairs"]) == (0, 0.5, 0, 3)
    assert 0 < found["reconstruction_error"]["calibration"] < 0.5 and found["after"]["reply_tokens"] > 0
    for key in ("score", "reply_tokens", "unterminated_rate"):
        low, high = found["after"][f"{key}_interval"]
        assert low <= found["after"][key] <= high
    spreads = found["calibration"]["token_weights"]
    assert spreads["wrong"]["max"] < 1 < spreads["right"]["min"]
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert [path.name for path in tmp_path.iterdir()] == ["moved"]
    assert "severa" not in (moved / "model/config.json").read_text()
    assert len({file.stat().st_mode for file in (moved / "model").iterdir()}) == 1
    dense = tensors(model)
    for name, tensor in tensors(moved / "model").items():
        pruned = ((tensor == 0).reshape(-1, 4).sum(1) == 2).all()
        assert pruned if "_proj" in name else tensor.equal(dense[name])
    assert manifest(moved)["proof"] == manifest(judge.bare)["proof"]
    assert json.loads((moved / "history.json").read_text())["pruning"][0]["after"] == found["after"]
    agent = severa.load(moved)
    assert agent.sources == {"Llm": f"hf:{moved / 'model'}"}
    assert agent.run(question="7").trace.calls[0].samples[0].usage.output_tokens


@pytest.mark.dafny
def test_rollouts_and_scores_outlive_ctrl_c_and_serve_other_settings(judge, tmp_path, monkeypatch):
    def stop(message):
        if message.startswith("pruned block"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        judge.prune(tmp_path / "out", progress=stop)
    assert not any(tmp_path.iterdir())
    said = []
    with monkeypatch.context() as patch:
        patch.delattr("severa.learn.prune_weights.causal.torch")
        first = judge.prune(tmp_path / "out", sparsity="25%", softmax_temperature=0.5, progress=said.append)
        weighted = tensors(first.model)
        judge.prune(tmp_path / "out", sparsity="25%", softmax_temperature=0.5)
        with pytest.raises(severa.BundleError, match="would be lost: a pruned model"):
            judge.prune(tmp_path / "out", sparsity="25%", weighted=False)
        second = judge.prune(tmp_path / "out", sparsity="25%", weighted=False, replace=True, progress=said.append)
    assert not [message for message in said if message.startswith(("rolling out", "running the dense"))]
    assert first.pruned.calibration["tokens"] == second.pruned.calibration["tokens"]
    assert "25.0% of 14 layers" in str(second) and "weighting:  all 1" in str(second)
    assert any(not tensor.equal(weighted[name]) for name, tensor in tensors(second.model).items())
    judge.prune(tmp_path / "out", judge.bundle(1), solver="wanda", replace=True, progress=said.append)
    assert [message for message in said if message.startswith("rolling out")]


@pytest.mark.dafny
def test_an_adapter_that_every_site_has_is_merged_before_pruning(judge, model, tmp_path):
    import peft
    import transformers

    done = judge.prune(tmp_path / "out", judge.bundle(1, 1, 1), solver="wanda")
    dense = transformers.AutoModelForCausalLM.from_pretrained(model)
    merged = peft.PeftModel.from_pretrained(dense, judge.folder / "lora_1").merge_and_unload().state_dict()
    found, name = tensors(done.model), "model.layers.1.self_attn.v_proj.weight"
    assert (found[name] == 0).float().mean() == 0.5 and not merged[name].equal(tensors(model)[name])
    assert found[name].equal(merged[name] * (found[name] != 0))
    assert "adapters" not in manifest(done.path)


@pytest.mark.dafny
def test_different_adapters_stay_apart_on_a_pruned_base(judge, model, tmp_path, monkeypatch):
    done = judge.prune(tmp_path / "out", judge.bundle(1, 1, 2), solver="wanda", pairs=99, max_problems=4)
    assert "merging one would fill in its zeros" in str(done) and "and 99 were wanted" in str(done)
    dense = tensors(model)
    assert all(tensor.equal(dense[name] * (tensor != 0)) for name, tensor in tensors(done.model).items())
    assert done.to_json()["sparsity"] == 0.5
    monkeypatch.setattr(registry, "open_adapted_chat", opened := Mock(wraps=registry.open_adapted_chat))
    agent = severa.load(moved := done.path.rename(tmp_path / "moved"))
    assert not agent.notes and agent.bundle.adapters.keys() == set(SITES)
    assert [call.args[1] for call in opened.call_args_list] == [one.folder for one in agent.bundle.adapters.values()]
    assert {adapter.base for adapter in agent.bundle.adapters.values()} == {f"hf:{moved / 'model'}"}


def test_of_two_models_the_one_that_is_named_is_pruned(model, tmp_path):
    text = (
        tiny.PROGRAM.replace("var second := Ask(", "var second := Again(")
        + """
    method {:model "llm"} Other(question: string) returns (yes: bool)
    method {:guard} Again(question: string) returns (yes: bool) { yes := Other(question); }
    """
    )
    models = {"Llm": f"hf:{model}", "Other": f"hf:{shutil.copytree(model, tmp_path / 'other')}"}
    agent = Agent(Bundle(assumed(program_of(text)), {}, {}), tmp_path, models, ModelOptions())
    with pytest.raises(severa.UsageError, match="pass `--only Llm` or `--only Other`"):
        plan_target(agent, None)
    plan = plan_target(agent, "Other")
    assert (plan.base, plan.methods) == (models["Other"], {"Judge/Again#1": "Other"})


@pytest.mark.dafny
def test_without_mixed_outcomes_nothing_is_written(judge, tmp_path):
    with pytest.raises(severa.DataError, match=r"none of 2 problems has both(.|\n)*raise `--reply-tokens`"):
        judge.prune(tmp_path / "out", reply_tokens=1, max_problems=2)
    assert not any(tmp_path.iterdir())


def test_an_environment_gives_the_rollouts(model, tmp_path):
    bell = tmp_path / "bell"
    files = {"my_bell.py": BELL.encode()}
    write_bundle(bell, assumed(program_of(TALKER)), weights={}, models={"Llm": f"hf:{model}"}, scores={}, files=files)
    done = severa.prune_weights(bell, tmp_path / "out", solver="wanda", **SMALL)
    found = done.to_json()
    assert (found["calibration"]["pairs"], found["sparsity"], found["after"]["runs"]) == (3, 0.5, 4)
    assert "do_nothing" in found["after"] and (done.path / "my_bell.py").is_file()


@pytest.mark.dafny
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rollouts": 1}, "`rollouts` must be from 2"),
        ({"softmax_temperature": float("nan")}, "`softmax_temperature` must be a number"),
        ({"solver": "magnitude"}, "`solver` must be one of"),
        ({"solvr": "alps"}, "did you mean `solver`"),
        ({"only": "Other"}, "pass `--only Llm`"),
        ({"models": {"Llm": lambda question: True}}, "only a model that runs in this process"),
        ({"data": None}, "name examples with `--data FILE`"),
    ],
)
def test_bad_options(judge, tmp_path, options, message):
    with pytest.raises(severa.UsageError, match=message):
        judge.prune(tmp_path / "out", **options)


@pytest.mark.dafny
def test_neither_the_source_nor_a_users_model_is_replaced(judge, model, tmp_path):
    with pytest.raises(severa.BundleError, match="is the agent that is to be pruned"):
        judge.prune(judge.bare)
    shutil.copytree(model, shutil.copytree(judge.bare, tmp_path / "out") / "model")
    with pytest.raises(severa.BundleError, match="is not a pruned model"):
        judge.prune(tmp_path / "out")
