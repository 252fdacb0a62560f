"""The commands, options, Python names and recipe keys that users rely on. More may be added, but none may go.

`surface.json` lists them. A parameter with a `*` is keyword-only.
"""

import inspect
import json
import pkgutil
from pathlib import Path

import pytest

import severa
from severa.cli.main import main
from severa.learn.recipes import read_recipe

SURFACE = json.loads((Path(__file__).parent / "surface.json").read_text(encoding="utf-8"))

DOCUMENTED_PATHS = """
    api.audit.findings_before_search confidence.bank.Bank
    domains.tau2.harness.agent_class domains.tau2.harness.register
    evaluate.pool.open_pool evaluate.task_scores.score_tasks first_error.mistakes.first_error
    learn.prune_traces.pruning.prune library.dafny.annotation_fault proof.toolchain.find_dafny serve.create_app
    tasks.environments.interface.Task tasks.environments.interface.ToolReply tasks.environments.play.play
    tasks.examples.Example tasks.examples.split
"""
# Bundles name these in their `{:extern}` attributes, inside the text that was proved.
STORED_EXTERNS = {
    "library.assent": "is_yes is_yes_to is_no",
    "library.dafny": "annotation_fault verifier_errors verifies last_code_block",
    "library.expressions": "is_formula last_marked names_in same_formula",
    "library.math": "asin atan cos exp log pow sin sqrt tanh",
    "library.retrieval.words": "same_answer",
    "tasks.corpora": "retrieve average_idf",
}


@pytest.mark.parametrize("command", SURFACE["options"])
def test_a_command_keeps_its_options(command):
    found = main
    for word in command.split():
        found = found.get_command(found.make_context("severa", [], resilient_parsing=True), word)
    options = {name for parameter in found.params for name in (*parameter.opts, *parameter.secondary_opts)}
    assert options >= set(SURFACE["options"][command].split())


def test_the_package_keeps_its_names():
    assert set(severa.__all__) >= set(SURFACE["names"].split())
    assert [name for name in severa.__all__ if not hasattr(severa, name)] == []


@pytest.mark.parametrize("function", SURFACE["parameters"])
def test_a_function_keeps_its_parameters(function):
    parameters = inspect.signature(pkgutil.resolve_name(f"severa.{function}")).parameters
    pinned = SURFACE["parameters"][function].split()
    positional = [name for name in pinned if not name.startswith("*")]
    assert list(parameters)[: len(positional)] == positional
    assert set(parameters) >= {name.removeprefix("*") for name in pinned}


@pytest.mark.parametrize("path", DOCUMENTED_PATHS.split())
def test_a_documented_path_leads_to_its_object(path):
    assert callable(pkgutil.resolve_name(f"severa.{path}"))


@pytest.mark.parametrize("module", STORED_EXTERNS)
def test_an_extern_that_bundles_name_stays(module):
    for name in STORED_EXTERNS[module].split():
        assert callable(pkgutil.resolve_name(f"severa.{module}:{name}"))


@pytest.mark.parametrize("method", SURFACE["recipe keys"])
def test_a_method_keeps_its_recipe_keys(method, tmp_path):
    (tmp_path / "recipe.toml").write_text(f'method = "{method}"')
    keys = set()
    for key, value in read_recipe(tmp_path / "recipe.toml").model_dump().items():
        keys |= {f"{key}.{inner}" for inner in value} if isinstance(value, dict) else {key}
    assert keys >= set(SURFACE["recipe keys"][method].split())
