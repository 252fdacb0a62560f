import pytest

from severa.api.training import tune
from severa.learn.policy.settings import RolloutSettings
from severa.learn.rl.settings import CheckpointValidationSettings, GrpoRecipe, UpdateSettings, WarmStartSettings
from severa.learn.rl.signals.collapse import CollapseSettings
from severa.tasks.examples import Example, Split
from tests.learn.rl import tiny
from tests.support import program_of

PROGRAM = """
method {:model "llm"} Llm(question: string) returns (reply: string)
method {:agent} {:guard} Echo(question: string) returns (reply: string) { reply := Llm(question); }
"""


@pytest.mark.slow
@pytest.mark.torch
def test_the_watch_tells_a_model_that_ignores_its_input_from_one_that_reads_it_where_entropy_cannot(tmp_path):
    pytest.importorskip("trl", reason="training needs `tools/install --train`")
    model = tiny.save_model(tmp_path / "model", hidden_size=64, intermediate_size=64)
    rows = [Example({"question": letter}, {"reply": letter}, line=1) for letter in "abcd"]
    found = {}
    for policy in ("reads", "ignores"):
        recipe = GrpoRecipe(
            steps=1,
            rollouts=RolloutSettings(groups=4, group_size=16, max_tokens=3, attempts=1),
            update=UpdateSettings(precision="fp32"),
            warm_start=WarmStartSettings(
                steps=40,
                teacher=f"python:tests.learn.rl.signals.teachers:{policy}",
                tasks=20,
                min_score=0,
                learning_rate=0.005,
            ),
            collapse=CollapseSettings(patience=1),
            validation=CheckpointValidationSettings(every=100),
        )
        done = tune(tiny.unproved(program_of(PROGRAM), model), recipe, Split(rows, rows, []), tmp_path / policy)
        found[policy] = done.metrics[-1], any("template collapse" in note for note in done.notes)
    (reading, warned_of_reading), (ignoring, warned_of_ignoring) = found.values()
    assert (reading["collapse/regime"], ignoring["collapse/regime"]) == ("healthy", "template collapse")
    assert (warned_of_reading, warned_of_ignoring) == (False, True)
    assert reading["collapse/conditional_entropy"] == pytest.approx(ignoring["collapse/conditional_entropy"], rel=0.5)
    assert reading["collapse/retrieval_accuracy"] > 0.8 > 0.5 > ignoring["collapse/retrieval_accuracy"]
