"""What the trainer does to a real model, against the formulas written out plainly."""

import random
from dataclasses import replace

import pytest

from severa.learn.policy.sites import plan_adapters
from severa.learn.recipes import read_recipe
from severa.learn.rl.advantages import TrainingSample
from severa.models.chat import Message, Prompt
from severa.models.local.sequences import SamplingParameters
from severa.models.prompting.language import LanguageModel
from severa.rollouts.datasets import ExampleDataset
from severa.tasks.examples import Example, split
from tests.learn.rl import tiny
from tests.support import program_of

pytestmark = [pytest.mark.slow, pytest.mark.torch]

torch = pytest.importorskip("torch", reason="training needs `tools/install --train`")
EXAMPLES = [Example({"question": row["question"]}, {"yes": row["yes"]}, n) for n, row in enumerate(tiny.ROWS)]


@pytest.fixture
def trainer(model, recipe_file, tmp_path):
    from severa.learn.rl.loop import GrpoLoop
    from severa.learn.rl.trainer import GuardedTrainer, trl_config
    from severa.learn.rl.tuning import open_policy

    def make(*overrides):
        recipe, agent = read_recipe(recipe_file, overrides), tiny.unproved(program_of(tiny.PROGRAM), model)
        args = trl_config(recipe, tmp_path, 0)
        policy = open_policy(plan_adapters(agent, recipe.lora), recipe, args.device, 0)
        policy.load_weights({key: torch.randn_like(weight) / 5 for key, weight in policy.copy_weights().items()})
        loop = GrpoLoop(agent, ExampleDataset.of(agent, split(EXAMPLES)), policy, recipe, {}, 0)
        return GuardedTrainer(loop, args, print, print)

    return make


def gradient(policy):
    parameters = policy.trainable_parameters().values()
    found = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in parameters])
    policy.model.zero_grad()
    return found


def plain_logs(policy, row, adapter):
    policy.engine.forward_pass(adapter)
    logits = policy.model(torch.tensor([row.prompt + row.written], device=policy.engine.device)).logits
    logs = (logits[0, len(row.prompt) - 1 : -1] / row.sampling.temperature).log_softmax(1)
    return logs[range(len(row.written)), row.written]


@pytest.mark.parametrize("loss", ["dapo", "grpo", "dr_grpo"])
@pytest.mark.parametrize(("beta", "batch_tokens"), [(0, 4096), (0.3, 40)])
def test_the_gradient_is_the_formulas_whatever_the_batches(trainer, loss, beta, batch_tokens):
    made = trainer(f"update.loss={loss}", f"update.beta={beta}", f"update.batch_tokens={batch_tokens}")
    policy, chance = made.policy, random.Random(0)
    prompts = [Prompt((Message("user", f"Question {n % 3}"),), 1 + n % 4) for n in range(12)]
    rows = [policy.engine.encode(prompt, n, policy.tuned[n % 2]) for n, prompt in enumerate(prompts)]
    policy.engine.generate(rows := [row.with_sampling(SamplingParameters(0.8)) for row in rows])
    samples = [TrainingSample(row, chance.gauss(0, 1)) for row in rows]
    made.accumulate_gradient([samples[:4], samples[4:]])
    found = gradient(policy)
    for sample in samples:
        with torch.no_grad():
            reference = plain_logs(policy, sample.tokens, None)
        logs = plain_logs(policy, sample.tokens, sample.tokens.adapter)
        ratio, gap = (logs - logs.detach()).exp(), reference - logs
        each = ratio * (beta * (gap.exp() - gap - 1) - sample.advantage)
        divisors = {"dapo": sum(len(row.written) for row in rows), "grpo": len(logs) * 12, "dr_grpo": 20 * 12}
        (each.sum() / divisors[loss]).backward()
    assert found.abs().max() > 1e-3
    torch.testing.assert_close(found, gradient(policy), atol=1e-5, rtol=1e-3)


def test_a_sample_is_scored_under_the_grammar_that_it_was_drawn_under(trainer):
    made = trainer()
    [runs] = made.loop.runner.sample_groups({0: EXAMPLES[0]}, 24, step=1).values()
    rows = list({tuple(run.samples[0].tokens.written): run.samples[0].tokens for run in runs}.values())
    logs, entropies = made.policy.token_logprobs(rows, rows[0].adapter)
    assert len(rows) == 2 and logs.sum(1).exp().sum().item() == pytest.approx(1)
    assert entropies.sum(1).tolist() == pytest.approx([row.entropy for row in rows], abs=1e-5)


def test_every_sample_is_trained_on_with_the_prompt_that_inference_uses(trainer):
    made = trainer()
    runner, engine, example = made.loop.runner, made.policy.engine, Example({"question": "long"}, {"yes": True}, 1)
    [runs] = runner.sample_groups({0: example}, 16, step=1).values()
    samples = next(run.samples for run in runs if run.samples[0].verdict == "rejected")
    asked, replies = [], iter(samples)

    class Replaying:
        def complete(self, prompt):
            asked.append(engine.encode(replace(prompt, max_tokens=20), 0).prompt)
            return engine.completion(next(replies).tokens)

    runner.agent.machine.run(example.inputs, {"Llm": LanguageModel(Replaying())})
    assert asked == [sample.tokens.prompt for sample in samples]
    assert "say yes to a long question" in engine.tokenizer.decode(asked[1])


def test_a_dropped_group_costs_no_pass(trainer):
    def cost(*overrides):
        made, read = trainer("rollouts.groups=6", *overrides), []
        groups = made.loop.next_batch()
        made.policy.engine.model.register_forward_pre_hook(lambda module, args: read.append(args[0].numel()))
        made.accumulate_gradient([])
        assert not read and all(p.grad is None for p in made.policy.model.parameters())
        made.accumulate_gradient(groups)
        rows = [sample.tokens for group in groups for sample in group]
        held = {(r.adapter, *(r.prompt + r.written)[:end]) for r in rows for end in range(len(r.prompt + r.written))}
        assert sum(read) <= len(held)
        return len(groups), sum(read)

    kept, every = cost("filter.strategy=top_k_abs", "filter.value=2"), cost("filter.strategy=off")
    assert (kept[0], every[0]) == (2, 6) and kept[1] < every[1]


def test_the_private_methods_that_are_overridden_are_still_the_libraries_own(trainer):
    from trl import GRPOTrainer

    overridden = {"_get_per_token_logps_and_entropies", "_load_from_checkpoint"}
    own = {name for name in vars(type(trainer())) if name.startswith("_") and not name.startswith("__")}
    assert {name for name in own if hasattr(GRPOTrainer, name)} == overridden
