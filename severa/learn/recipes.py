"""Recipes: TOML files that say how to train. `method` picks the dataclass that holds the other settings."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from severa.errors import UsageError
from severa.lang.source import suggestion
from severa.learn.prompts.settings import GepaRecipe, PlaybookRecipe, PromptRecipe
from severa.learn.rl.settings import GrpoRecipe
from severa.learn.shorten.settings import ShortenRecipe
from severa.toml_files import TomlFile, shown

Recipe = GrpoRecipe | PromptRecipe
METHODS: dict[str, type[Recipe]] = {
    "grpo": GrpoRecipe,
    "shorten": ShortenRecipe,
    "playbook": PlaybookRecipe,
    "gepa": GepaRecipe,
}
RECIPE_FORMAT = 1

_PACKAGE = Path(__file__).resolve().parent.parent


def shipped_recipes() -> dict[str, Path]:
    folder = _PACKAGE / "trainers" if (_PACKAGE / "trainers").is_dir() else _PACKAGE.parent / "trainers"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_recipe(path: Path, overrides: Sequence[str] = ()) -> Recipe:
    """`path` may also be the name of one of severa's own recipes. Each override is `KEY=VALUE` or `TABLE.KEY=VALUE`."""
    file = TomlFile(_found(path), "recipes", RECIPE_FORMAT, overrides)
    method = file.take("method")
    if not isinstance(method, str) or method.lower() not in METHODS:
        cause = "the recipe does not say its `method`" if method is None else f"there is no method {shown(method)}"
        known = f"write {' or '.join(f'`method = {name!r}`' for name in METHODS)} above the first table"
        raise UsageError(file.fault(("method",), cause, suggestion(str(method), METHODS, known)))
    return file.settings(METHODS[method.lower()])


def _found(path: Path) -> Path:
    shipped = shipped_recipes()
    if path.parent in (Path(), Path("trainers")) and path.suffix in ("", ".toml") and not path.is_file():
        if path.stem not in shipped:
            known = f"severa's own recipes are {', '.join(f'`{name}`' for name in shipped)}"
            raise UsageError(f"there is no recipe {path}\n  help: {suggestion(path.stem, shipped, known)}")
        return shipped[path.stem]
    return path
