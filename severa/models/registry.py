"""From what the user names, such as `python:module:callable`, to the models that a program's guards call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from severa.errors import ModelError, UsageError
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.source import suggestion
from severa.models.callables import CallableModel
from severa.models.networks import Networks
from severa.models.parameters import Parameters
from severa.models.weights import Weights
from severa.runtime.guards import Model
from severa.runtime.imports import import_callable

ModelSource = str | Callable[..., Any] | Model


def open_models(program: Program, sources: Mapping[str, ModelSource], folder: Path) -> dict[str, Model]:
    """The models that the user gave, by the names of the program's model methods."""
    methods = {method.name: method for method in program.methods("model")}
    for name in sources:
        if name not in methods:
            known = f"its models are {', '.join(f'`{name}`' for name in methods)}" if methods else "it has none"
            raise UsageError(f"the program has no model called `{name}`\n  help: {suggestion(name, methods, known)}")
    return {name: _open(source, methods[name], [folder, Path()]) for name, source in sources.items()}


def with_weights(program: Program, given: Mapping[str, Model], weights: Weights) -> dict[str, Model]:
    """The given models, and for each other `parameter` or `network`, one that answers from `weights`."""
    models = dict(given)
    for method in program.methods("model"):
        if method.name not in models and (kind := method.setting("model")) != "llm":
            models[method.name] = Parameters(weights) if kind == "parameter" else Networks(weights)
    return models


def _open(source: ModelSource, method: t.Method, folders: Sequence[Path]) -> Model:
    if not isinstance(source, str):
        if callable(source):
            return CallableModel(source, method)
        if hasattr(source, "sample") and hasattr(source, "deterministic"):
            return source
        raise UsageError(f"the model for `{method.name}` must be a callable or a name, not a {type(source).__name__}")
    scheme, _, rest = source.partition(":")
    module, _, name = rest.partition(":")
    if scheme != "python":
        raise ModelError(f"there is no model `{source}`\n  help: write `python:module:callable`")
    try:
        return CallableModel(import_callable(module, name, folders), method)
    except ImportError as error:
        raise ModelError(f"the model `{source}` cannot be imported: {error}") from error
