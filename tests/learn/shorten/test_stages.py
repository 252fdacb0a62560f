"""The three stages, on a tiny real model that reasons."""

import json

import pytest

import severa
from severa.errors import DataError
from severa.learn.policy.samples import PolicySample
from severa.learn.policy.sites import plan_adapters
from severa.learn.recipes import read_recipe
from severa.learn.shorten.traces import read_traced_examples
from severa.models.chat import Message, Prompt
from severa.rollouts.datasets import ExampleDataset
from severa.tasks.examples import Split
from tests.learn.rl import tiny
from tests.learn.rl.samples import rollout
from tests.learn.shorten import thinker
from tests.support import program_of

pytestmark = [pytest.mark.slow, pytest.mark.torch]

torch = pytest.importorskip("torch", reason="training needs `tools/install --train`")


@pytest.fixture
def trainer(adder, tmp_path):
    from severa.learn.rl.trainer import GuardedTrainer, trl_config
    from severa.learn.rl.tuning import open_policy
    from severa.learn.shorten.loop import ShorteningLoop

    recipe = read_recipe(adder.recipe)
    args = trl_config(recipe, tmp_path, 0)
    policy = open_policy(plan_adapters(adder.agent, recipe.lora), recipe, args.device, 0)
    loop = ShorteningLoop(
        adder.agent, ExampleDataset.of(adder.agent, adder.parts), policy, recipe, {}, 0, workspace=tmp_path
    )
    return GuardedTrainer(loop, args, print, print)


def teach(trainer, stage, groups):
    """The batch of a stage's first step, for groups of runs that each make so many checks and are right or wrong."""
    loop, policy = trainer.loop, trainer.policy
    [site] = policy.plan.adapters

    def run(row, checks, right):
        prompt = Prompt((Message("user", row["question"]),), 60)
        sample = PolicySample(
            site, policy.teacher_force(prompt, site, row["sum"], thinker.thinking(row, checks)), "accepted"
        )
        return rollout([sample], float(right))

    loop.state.step = next(step for step in range(1, 99) if loop.recipe.locate(step)[0].name == stage)
    return loop.make_batch(
        [[run(row, *one) for one in own] for row, own in zip(thinker.ROWS[12:], groups, strict=False)]
    )


def checks_in(trainer, samples):
    return [trainer.policy.engine.completion(sample.tokens).reasoning.count("Wait") for sample in samples]


def test_sft_teaches_the_right_runs_without_their_checks(trainer):
    [[sample]] = teach(trainer, "sft", [[(2, True), (0, False)], [(1, False)]])
    said, row = trainer.policy.engine.completion(sample.tokens), thinker.ROWS[12]
    assert (said.reasoning, said.text) == (thinker.thinking(row, 0), row["sum"])


def test_dpo_has_the_loss_and_gradient_of_trls_trainer(trainer, adder, tmp_path):
    from datasets import Dataset
    from peft import PeftModel
    from transformers import AutoModelForCausalLM
    from trl import DPOConfig, DPOTrainer

    policy = trainer.policy
    policy.load_weights({key: torch.randn_like(weight) / 20 for key, weight in policy.copy_weights().items()})
    pairs = teach(trainer, "dpo", [[(1, True), (3, True), (0, False)], [(2, True), (0, True)], [(1, True)] * 2])
    assert [checks_in(trainer, pair) for pair in pairs] == [[1, 3], [0, 2]]
    trainer.accumulate_gradient(pairs, supervised=True)
    ours = [p.grad.clone() for own in policy.parameters.values() for p in own.values()]

    [adapter] = policy.export(tmp_path / "now").values()
    model = PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(adder.model), adapter.folder, is_trainable=True
    )
    rows = [
        {"prompt_ids": a.tokens.prompt, "chosen_ids": a.tokens.written, "rejected_ids": b.tokens.written}
        for a, b in pairs
    ]
    config = DPOConfig(str(tmp_path), use_cpu=True, bf16=False, beta=trainer.recipe.dpo.beta, report_to=[])
    theirs = DPOTrainer(
        model,
        AutoModelForCausalLM.from_pretrained(adder.model),
        config,
        train_dataset=Dataset.from_list([{"prompt": "1", "chosen": "2", "rejected": "3"}]),
        processing_class=policy.engine.tokenizer,
    )
    (loss := theirs.compute_loss(model, theirs.data_collator(rows))).backward()
    assert trainer.loop.step_metrics["dpo/loss"] == pytest.approx(loss.item(), rel=1e-3)
    torch.testing.assert_close(ours, [p.grad for p in model.parameters() if p.requires_grad], rtol=1e-2, atol=1e-4)


def test_the_filter_keeps_a_group_that_teaches_only_brevity(trainer):
    mixed, lengths, alike = [(1, True), (1, False)], [(0, True), (1, True)], [(1, True), (1, True)]
    _, brevity = teach(trainer, "grpo", [mixed, lengths, alike])
    found = trainer.loop.step_metrics
    assert found["snr/kept"] == [0, 1]
    assert [found[f"length/{name}"] for name in ("groups", "rescued_groups", "dropped_groups")] == [1, 1, 0]
    assert checks_in(trainer, brevity) == [0, 1] and brevity[0].advantage > 0 > brevity[1].advantage


@pytest.mark.dafny
def test_one_synthesis_plans_proves_tunes_and_shortens(adder, tmp_path):
    (spec := tmp_path / "spec.dfy").write_text(thinker.SPEC)
    done = severa.synthesize(
        spec,
        tmp_path / "out",
        data=adder.data,
        planner=lambda prompt: f"```dafny\n{thinker.CANDIDATE}```",
        models={"Llm": f"hf:{adder.model}"},
        recipe=adder.recipe,
        budget=1,
    )
    tuned = done.chosen.tuned
    before, after = tuned.before["validation"], tuned.after["validation"]
    assert done.chosen.candidate.planner == "llm" and list(tuned.stages) == ["sft", "dpo", "grpo"]
    assert {line["phase"] for line in tuned.metrics if line.get("grad_norm")} == {"sft", "dpo", "grpo"}
    assert any(line.get("snr/kept_share", 1) < 1 for line in tuned.metrics)
    assert after["score"] >= before["score"] > 0.5 and tuned.violations == 0
    assert after["reasoning_tokens"] < 0.8 * before["reasoning_tokens"] and "reasoning -" in str(done)
    # Which sums so small a model gets wrong depends on the processor's rounding.
    agent = severa.load(done)
    runs = [(row, agent.run(question=row["question"])) for row in thinker.ROWS[::3]]
    reasoned = [
        run.output == row["sum"] and f"{row['question']}={row['sum']}" in run.trace.calls[0].samples[0].reasoning
        for row, run in runs
    ]
    assert sum(reasoned) > len(runs) / 2


def test_a_run_that_is_stopped_within_dpo_resumes_exactly(adder, tmp_path):
    def interrupt(message):
        if message.startswith("step 4 of"):
            raise KeyboardInterrupt

    short, said = ("sft.steps=2", "sft.tasks=6", "steps=1", "rollouts.groups=2", "validation={size=4, test_size=4}"), []
    whole = adder.shorten(tmp_path / "whole", *short)
    with pytest.raises(KeyboardInterrupt):
        adder.shorten(tmp_path / "parts", *short, progress=interrupt)
    resumed = adder.shorten(tmp_path / "parts", *short, progress=said.append)
    assert any(message.startswith("resuming after step 3") for message in said)
    assert tiny.metrics(tmp_path / "parts" / "metrics.jsonl") == tiny.metrics(tmp_path / "whole" / "metrics.jsonl")
    assert resumed.stages == whole.stages and whole.stages["dpo"].keys() == {"validation", "test"}


def test_a_model_that_fails_to_build_graphs_prunes_nothing(adder, tmp_path):
    only = ("sft.steps=1", "sft.tasks=4", "dpo.steps=0", "steps=0", "validation.size=2", "validation.test_size=0")
    step = adder.shorten(tmp_path, *only, "prune.model=python:string:capwords").metrics[1]
    assert step["update/samples"] > 0 and step["sft/cut_share"] == 0


def write_traces(path, examples, **first):
    rows = [{**one.inputs, **one.outputs} for one in examples]
    lines = [{**row, "thinking": thinker.thinking(row, 9)} for row in rows]
    lines[0] |= first
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path


def test_a_file_of_traces_is_judged_and_never_teaches_what_is_held_out(adder, tmp_path):
    def taught(examples):
        traces = write_traces(tmp_path / "traces.jsonl", examples, response="x")
        only = ("sft.steps=1", "sft.tasks=3", "dpo.steps=0", "steps=0", "validation.size=2", "validation.test_size=0")
        return adder.shorten(tmp_path / "out", *only, f"sft.traces={traces}").metrics[1]

    step = taught([*adder.parts.train[:3], *adder.parts.validation])
    assert step["update/samples"] == 2 and step["rollouts/tokens"] < 3 * 20
    with pytest.raises(DataError, match="other than those held out"):
        taught(adder.parts.test)


@pytest.mark.dafny
def test_a_synthesis_keeps_its_test_rows_out_of_a_file_of_traces(adder, tmp_path):
    (program := tmp_path / "agent.dfy").write_text(thinker.PROGRAM)
    traces = write_traces(tmp_path / "traces.jsonl", adder.parts.test)
    (recipe := tmp_path / "recipe.toml").write_text(f'method = "shorten"\nsft.traces = "{traces}"')
    with pytest.raises(DataError, match="other than those held out"):
        severa.synthesize(program, tmp_path / "out", data=adder.data, models=adder.agent.sources, recipe=recipe)


def test_an_input_that_is_named_like_a_reply_is_not_taken_for_one(tmp_path):
    agent = tiny.unproved(program_of(thinker.PROGRAM.replace("question", "text")), "unused")
    rows = [
        {"text": "1+2", "sum": "3", "thinking": "So 3."},
        {"text": "2+2", "sum": "4", "thinking": "Hm.", "response": "5"},
    ]
    (traces := tmp_path / "traces.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    traced = read_traced_examples(traces, agent, Split([], [], []))
    assert [row.replies for row in traced] == [[("So 3.", "3")], [("Hm.", "5")]]
