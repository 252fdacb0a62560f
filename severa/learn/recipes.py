"""The registry of training methods, and the reading of recipes: TOML files whose `method` names one of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from severa.errors import UsageError
from severa.lang.source import suggestion
from severa.learn.method import Recipe, TrainingMethod
from severa.runtime.machine import Machine
from severa.settings import SettingsFile, show_value
from severa.tasks.inputs import model_inputs

METHODS = [
    "severa.learn.rl.method:Grpo",
    "severa.learn.shorten.method:Shorten",
    "severa.learn.prompts.method:PlaybookMethod",
    "severa.learn.prompts.method:GepaMethod",
]
"""Every `TrainingMethod`, as `module:class`."""

RECIPE_FORMAT = 1

_PACKAGE = Path(__file__).resolve().parent.parent


def training_methods() -> dict[str, TrainingMethod[Any]]:
    """The registered methods, by name."""
    methods = [resolve_name(path)() for path in METHODS]
    return {method.name: method for method in methods}


def method_of(recipe: Recipe) -> TrainingMethod[Any]:
    """The method whose recipe this is."""
    [method] = [method for method in training_methods().values() if method.recipe_type is type(recipe)]
    return method


def shipped_recipes() -> dict[str, Path]:
    """The files of severa's own recipes, by name."""
    folder = _PACKAGE / "trainers"
    if not folder.is_dir():  # a checkout has them beside the package
        folder = _PACKAGE.parent / "trainers"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_recipe(path: Path, overrides: Sequence[str] = ()) -> Recipe:
    """Read a recipe from a file, or a shipped one by its name. Each override is `KEY=VALUE` or `TABLE.KEY=VALUE`."""
    file = SettingsFile(_locate(path), "recipes", RECIPE_FORMAT, overrides)
    name = file.take("method")
    methods = training_methods()
    if not isinstance(name, str) or name.lower() not in methods:
        cause = "the recipe does not say its `method`" if name is None else f"there is no method {show_value(name)}"
        choices = " or ".join(f"`method = {known!r}`" for known in methods)
        raise file.error(("method",), cause, suggestion(str(name), methods, f"write {choices} above the first table"))
    recipe_type: type[Recipe] = methods[name.lower()].recipe_type
    return file.parse(recipe_type)


def recipe_models(machine: Machine, recipe: Recipe) -> dict[str, str]:
    """The recipe's model, for each model method that it tunes."""
    model_methods = method_of(recipe).sites(machine, recipe).values()
    return dict.fromkeys(model_methods, recipe.model) if recipe.model else {}


def recipe_traces(recipe: Recipe | None) -> list[Path]:
    """The files of traces that the recipe learns from."""
    return [] if recipe is None else method_of(recipe).trace_files(recipe)


def recipe_inputs(path: Path, recipe: Recipe, folder: Path) -> Iterator[Path]:
    """The files that training reads for the recipe: its own, its traces, and those of the models that it names."""
    yield path
    yield from recipe_traces(recipe)
    tables = [table for table in recipe.model_dump().values() if isinstance(table, dict)]
    yield from model_inputs(folder, *(setting for table in tables for setting in table.values()))


def _locate(path: Path) -> Path:
    """A bare name, or one under `trainers/`, that is no file here means a shipped recipe."""
    may_be_shipped = path.parent in (Path(), Path("trainers")) and path.suffix in ("", ".toml")
    if not may_be_shipped or path.is_file():
        return path
    shipped = shipped_recipes()
    if path.stem not in shipped:
        known = f"severa's own recipes are {', '.join(f'`{name}`' for name in shipped)}"
        raise UsageError(f"there is no recipe {path}\n  help: {suggestion(path.stem, shipped, known)}")
    return shipped[path.stem]
