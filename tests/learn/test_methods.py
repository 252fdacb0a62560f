"""A training method takes one module, which here is this one, and one line in the registry."""

import json
from dataclasses import replace

import pytest
from pydantic import Field

import severa
from severa.agents.bundle import write_bundle
from severa.learn import recipes
from severa.learn.data import training_dataset
from severa.learn.method import Recipe, TrainingMethod, TuningResult
from severa.learn.metrics import summarize
from severa.models.prompting.playbooks import Playbook, with_playbooks
from severa.settings import SettingsModel
from tests.support import assumed, program_of

PROGRAM = """
method {:model "llm"} Llm(question: string) returns (reply: string)
method {:agent} {:guard} Answer(question: string) returns (reply: string) { reply := Llm(question); }
"""


class AdviceRecipe(Recipe):
    advice: str = Field(default="", description="What to tell the model.")


class Advise(TrainingMethod[AdviceRecipe]):
    """Gives every call site the recipe's advice."""

    name = "advise"
    recipe_type = AdviceRecipe
    learns = "prompts"

    def run(self, job, recipe):
        agent = job.agent
        dataset = training_dataset(agent, job.material, agent.options, max_steps=1, write_share=1, customer="")
        playbooks = dict.fromkeys(self.sites(agent.machine, recipe), Playbook(recipe.advice))

        def validate(models):
            rollouts = [dataset.run(agent.machine, models, item) for item in dataset.splits["validation"]]
            return {"validation": summarize(dataset.grade(agent.machine, rollouts))}

        result = TuningResult(
            models={},
            adapters={},
            before=validate(agent.models),
            after=validate(with_playbooks(agent.models, playbooks)),
            steps=1,
            updates=1,
            best_step=1,
            violations=0,
            stopped="",
            notes=[],
            metrics=[],
            settings={"method": self.name, "seed": job.seed, "recipe": recipe.model_dump()},
        )
        return replace(result, playbooks=playbooks, learns=self.learns)


def obedient(question):
    return "yes" if "Say yes." in question else "no"


def test_a_new_method_trains_through_the_public_function(tmp_path, monkeypatch):
    monkeypatch.setattr(recipes, "METHODS", [*recipes.METHODS, f"{__name__}:Advise"])
    bundle, data, recipe = tmp_path / "bundle", tmp_path / "data.jsonl", tmp_path / "recipe.toml"
    write_bundle(bundle, assumed(program_of(PROGRAM)), weights={}, models={}, scores={}, files={})
    data.write_text("".join(json.dumps({"question": f"q{n}", "reply": "yes"}) + "\n" for n in range(20)))
    recipe.write_text('method = "advise"\nadvice = "Say yes."')
    models = {"Llm": obedient}

    done = severa.train(bundle, recipe, tmp_path / "out", data=data, models=models)
    assert (done.tuned.before["validation"]["score"], done.tuned.after["validation"]["score"]) == (0, 1)
    assert severa.load(done, models)(question="Well?") == "yes"
    [history] = json.loads((done.path / "history.json").read_text())["training"]
    assert (history["method"], history["recipe"]["advice"]) == ("advise", "Say yes.")
    with pytest.raises(severa.UsageError, match="did you mean `advice`"):
        severa.train(bundle, recipe, tmp_path / "other", overrides=["advise=x"])


def undescribed(model):
    for name, field in model.model_fields.items():
        if isinstance(field.get_default(call_default_factory=True), SettingsModel):
            yield from (f"{name}.{key}" for key in undescribed(field.annotation))
        elif not field.description:
            yield name


@pytest.mark.parametrize("method", recipes.training_methods())
def test_every_setting_has_a_description(method):
    assert not list(undescribed(recipes.training_methods()[method].recipe_type))
