import re
from pathlib import Path

import pytest

from severa.errors import UsageError
from severa.learn.recipes import read_recipe, shipped_recipes
from tests.support import severa

HEAD = 'method = "grpo"\n'


def read(tmp_path, text, *overrides):
    (tmp_path / "r.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_recipe(tmp_path / "r.toml", overrides)


def test_the_shipped_recipes_are_valid_and_found_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "grpo_cpu" in shipped_recipes()
    for name, path in shipped_recipes().items():
        assert read_recipe(Path(name)) == read_recipe(Path(f"trainers/{name}.toml")) == read_recipe(path)
    with pytest.raises(UsageError, match="did you mean `grpo_cpu`"):
        read_recipe(Path("grpo_cpo"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("steps = 3", "r.toml: the recipe does not say its `method`"),
        ('method = "grop"', "r.toml:1: there is no method 'grop'\n  help: did you mean `grpo`?"),
        (HEAD + "format = 2", "r.toml:2: this severa reads recipes of format 1"),
        (HEAD + "[lora]\n\nrnak = 4", "r.toml:4: there is no setting `lora.rnak`\n  help: did you mean `rank`?"),
        (HEAD + "rank = 4", "`rank` belongs under `[lora]`"),
        (HEAD + "[lora]\nmodel = 'hf:x'", "`model` goes above the first table"),
        (HEAD + "steps = '3'", "r.toml:2: `steps` must be a whole number, 0 or more, not '3'"),
        (HEAD + "steps = true", "not true"),
        (HEAD + "update.learning_rate = nan", "r.toml:2: `update.learning_rate` must be a number"),
        (HEAD + "[update]\nloss = 'dapp'", "did you mean `dapo`?"),
        (HEAD + "[rollouts]\ngroups = 2\ngroup_size = 1", "r.toml:4: `group_size` must be 2 or more"),
        (HEAD + "[filter]\nvalue = 2", "r.toml:3: `value` must be above 0 and at most 1"),
        (HEAD + "model = 'openai:gpt-5'", "`model` must be `hf:NAME-OR-FOLDER`"),
        (HEAD + "lora = 4", "`lora` must be a table"),
        (HEAD + "steps = ", "is not valid TOML"),
        (HEAD + "steps = 1\nSteps = 2", "given twice"),
        pytest.param(HEAD + "x = " + "[" * 100_000, "is not valid TOML", id="deep"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        read(tmp_path, text)


def test_other_spellings_read_the_same(tmp_path):
    clean = read(tmp_path, HEAD + "steps = 10\n[lora]\nlast_layers = 2\nmodules = ['q_proj']")
    other = 'Method = "GRPO"\r\nsteps = 1e1\r\n\r\n[LoRA]\r\nlast-layers = 2\r\nmodules = "q_proj"'
    assert read(tmp_path, other.encode("utf-8-sig")) == read(tmp_path, other.encode("utf-16")) == clean


def test_overrides(tmp_path):
    recipe = read(tmp_path, HEAD + "[lora]\nrank = 2\nalpha = 3", "lora.rank=8", "filter.strategy=off", "model=hf:a/b")
    assert (recipe.lora.rank, recipe.lora.alpha, recipe.filter.strategy, recipe.model) == (8, 3, "off", "hf:a/b")
    with pytest.raises(UsageError, match=re.escape("--set lora.rank=0: `rank` must be above 0")):
        read(tmp_path, HEAD + "[lora]\nrank = 2", "lora.rank=0")
    with pytest.raises(UsageError, match="is not KEY=VALUE"):
        read(tmp_path, HEAD, "steps")


@pytest.mark.slow
def test_the_command_refuses_a_bad_recipe_before_any_work(tmp_path):
    done = severa("train", "missing.dfy", "--recipe", "grpo_cpu", "--set", "step=3", cwd=tmp_path)
    assert done.returncode == 2 and "did you mean `steps`?" in done.stderr and not any(tmp_path.iterdir())
