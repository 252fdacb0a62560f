"""What the trainer does to a real model, against the formulas written out plainly."""

import random
from dataclasses import replace

import pytest

from severa.learn.policy.rollouts import Runner
from severa.learn.policy.sites import plan_sites
from severa.learn.recipes import read_recipe
from severa.learn.rl.credit import Lesson
from severa.learn.rl.work import Examples
from severa.models.chat import Message, Prompt
from severa.models.local.sequences import SamplingParameters
from severa.models.prompting.language import LanguageModel
from severa.tasks.examples import Example, split
from tests.learn.rl import tiny
from tests.support import program_of

torch = pytest.importorskip("torch", reason="training needs `tools/install --train`")
EXAMPLES = [Example({"question": row["question"]}, {"yes": row["yes"]}, n) for n, row in enumerate(tiny.ROWS)]


@pytest.fixture
def trainer(model, recipe_file, tmp_path):
    from severa.learn.policy.model import Policy
    from severa.learn.rl.course import Course
    from severa.learn.rl.trainer import GuardedTrainer, configuration

    def make(*overrides):
        recipe, agent = read_recipe(recipe_file, overrides), tiny.unproved(program_of(tiny.PROGRAM), model)
        args = configuration(recipe, tmp_path, 0)
        policy = Policy(plan_sites(agent, recipe.lora), recipe, args.device, 0)
        policy.restore({key: torch.randn_like(weight) / 5 for key, weight in policy.weights().items()})
        course = Course(Runner(agent, Examples(agent, split(EXAMPLES)), policy, recipe, 0), {}, print)
        return GuardedTrainer(course, args, print, print)

    return make


def gradient(policy):
    parameters = [p for own in policy.parameters.values() for p in own.values()]
    found = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in parameters])
    policy.model.zero_grad()
    return found


def plain_logs(policy, row, adapter):
    policy.engine.reader(adapter)
    logits = policy.model(torch.tensor([row.prompt + row.written], device=policy.engine.device)).logits
    logs = (logits[0, len(row.prompt) - 1 : -1] / row.drawing.temperature).log_softmax(1)
    return logs[range(len(row.written)), row.written]


@pytest.mark.parametrize("loss", ["dapo", "grpo", "dr_grpo"])
@pytest.mark.parametrize(("beta", "batch_tokens"), [(0, 4096), (0.3, 40)])
def test_the_gradient_is_the_formulas_whatever_the_batches(trainer, loss, beta, batch_tokens):
    made = trainer(f"update.loss={loss}", f"update.beta={beta}", f"update.batch_tokens={batch_tokens}")
    policy, chance = made.policy, random.Random(0)
    prompts = [Prompt((Message("user", f"Question {n % 3}"),), 1 + n % 4) for n in range(12)]
    rows = [policy.engine.row(prompt, n, policy.tuned[n % 2]) for n, prompt in enumerate(prompts)]
    policy.engine.write(rows := [replace(row, drawing=SamplingParameters(0.8)) for row in rows])
    lessons = [Lesson(row, chance.gauss(0, 1)) for row in rows]
    made.learn([lessons[:4], lessons[4:]])
    found = gradient(policy)
    for lesson in lessons:
        with torch.no_grad():
            reference = plain_logs(policy, lesson.row, None)
        logs = plain_logs(policy, lesson.row, lesson.row.adapter)
        ratio, gap = (logs - logs.detach()).exp(), reference - logs
        each = ratio * (beta * (gap.exp() - gap - 1) - lesson.advantage)
        divisors = {"dapo": sum(len(row.written) for row in rows), "grpo": len(logs) * 12, "dr_grpo": 20 * 12}
        (each.sum() / divisors[loss]).backward()
    assert found.abs().max() > 1e-3
    torch.testing.assert_close(found, gradient(policy), atol=1e-5, rtol=1e-3)


def test_a_sample_is_scored_under_the_grammar_that_it_was_drawn_under(trainer):
    made = trainer()
    [runs] = made.course.runner.explore({0: EXAMPLES[0]}, 24, step=1).values()
    rows = list({tuple(run.attempts[0].row.written): run.attempts[0].row for run in runs}.values())
    logs, entropies = made.policy.score(rows, rows[0].adapter)
    assert len(rows) == 2 and logs.sum(1).exp().sum().item() == pytest.approx(1)
    assert entropies.sum(1).tolist() == pytest.approx([row.entropy for row in rows], abs=1e-5)


def test_every_attempt_is_trained_on_with_the_prompt_that_inference_uses(trainer):
    made = trainer()
    runner, engine, example = made.course.runner, made.policy.engine, Example({"question": "long"}, {"yes": True}, 1)
    [runs] = runner.explore({0: example}, 16, step=1).values()
    attempts = next(run.attempts for run in runs if run.attempts[0].verdict == "broke")
    asked, replies = [], iter(attempts)

    class Replaying:
        def complete(self, prompt):
            asked.append(engine.row(replace(prompt, max_tokens=20), 0).prompt)
            return engine.completion(next(replies).row)

    runner.agent.machine.run(example.inputs, {"Llm": LanguageModel(Replaying())})
    assert asked == [attempt.row.prompt for attempt in attempts]
    assert "say yes to a long question" in engine.tokenizer.decode(asked[1])


def test_a_dropped_group_costs_no_pass(trainer):
    def cost(*overrides):
        made, read = trainer("rollouts.groups=6", *overrides), []
        groups = made.course.next_lessons()
        made.policy.engine.model.register_forward_pre_hook(lambda module, args: read.append(args[0].numel()))
        made.learn([])
        assert not read and all(p.grad is None for p in made.policy.model.parameters())
        made.learn(groups)
        rows = [lesson.row for group in groups for lesson in group]
        held = {(r.adapter, *(r.prompt + r.written)[:end]) for r in rows for end in range(len(r.prompt + r.written))}
        assert sum(read) <= len(held)
        return len(groups), sum(read)

    kept, every = cost("filter.strategy=top_k_abs", "filter.value=2"), cost("filter.strategy=off")
    assert (kept[0], every[0]) == (2, 6) and kept[1] < every[1]
