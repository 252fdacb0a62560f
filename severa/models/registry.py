"""From what the user names, such as `openai:gpt-5-mini`, to the models that guards and the planner call.

Such a name is a MODEL: a kind, a colon, and a name within that kind. `KINDS` is the one list of kinds.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from severa.errors import ModelError, UsageError
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.source import suggestion
from severa.models.callables import CallableChat, CallableModel, wrap_user_model
from severa.models.chat import Chat
from severa.models.kinds import LanguageModelKind, ModelKind, is_language_method
from severa.models.local.adapters import Adapter, Adapters
from severa.models.local.chat import LocalChat, locate
from severa.models.meter import MeteredChat, ModelOptions
from severa.models.numeric import NetworkModel, ParameterModel, Weights
from severa.models.prompting.language import LanguageModel
from severa.models.retrievers import with_pickers
from severa.models.secrets import holds_secret, protect_variables, scrub
from severa.models.wrapper import WrappedModel
from severa.runtime.model import Model, Request

KINDS = {
    "openai": "severa.models.providers.openai_api:OpenAiKind",
    "anthropic": "severa.models.providers.anthropic_api:AnthropicKind",
    "hf": "severa.models.local.chat:LocalKind",
    "python": "severa.models.callables:PythonKind",
    "router": "severa.models.routing.router:RouterKind",
}
"""The `ModelKind` for each prefix. Its module is imported only when it is needed, so that a command starts quickly."""

ModelSource = str | Callable[..., Any] | Model
"""What a user may give for a model method: a MODEL, a callable, or an object with the `Model` protocol."""


# One model


def open_model(source: ModelSource, method: t.Method, folder: Path, options: ModelOptions) -> Model:
    """Open the model that answers the guards of one model method. Files are looked for in `folder`."""
    if isinstance(source, str):
        kind, name = _parse(source)
        return kind.open_model(name, method, folder, options)
    if callable(source):
        return wrap_user_model(CallableModel(source, method), method, options)
    if hasattr(source, "sample") and hasattr(source, "deterministic"):
        return wrap_user_model(source, method, options)
    raise UsageError(f"the model for `{method.name}` must be a callable or a name, not a {type(source).__name__}")


def open_chat(
    source: str | Callable[[str], str], folder: Path, options: ModelOptions, *, retried: bool = False
) -> Chat:
    """Open a model to talk to. A callable gets the whole conversation as one string, and is cached only if it is named.

    `retried` tells a router that each earlier reply in a prompt was rejected.
    """
    if callable(source):
        return MeteredChat(CallableChat(source), None, options)
    kind, name = _parse(source)
    return kind.open_chat(name, folder, options, retried=retried)


def open_adapted_chat(source: str, adapter: Path, folder: Path, options: ModelOptions) -> Chat:
    """Open an `hf:` model with the LoRA adapter that is in the folder `adapter`."""
    chat = LocalChat(source.removeprefix("hf:"), folder, options.seed, adapter)
    return MeteredChat(chat, chat.identity, options)


def is_language_model(source: object) -> bool:
    """Whether a source is a MODEL that names one language model, and not a callable, a function or a router."""
    if not isinstance(source, str):
        return False
    prefix, colon, _ = source.partition(":")
    return bool(colon) and prefix in KINDS and isinstance(_kind(prefix), LanguageModelKind)


def _kind(prefix: str) -> ModelKind:
    kind_type: type[ModelKind] = pkgutil.resolve_name(KINDS[prefix])
    return kind_type()


def _parse(source: str) -> tuple[ModelKind, str]:
    """Split a MODEL into its kind and the name after the colon. Raises `ModelError`."""
    prefix, colon, name = source.partition(":")
    kind = _kind(prefix) if colon and prefix in KINDS else None
    if kind and not isinstance(kind, LanguageModelKind):
        return kind, name  # a file or a function, of which its kind can say what is wrong
    if kind:
        protect_variables(prefix)
    # Names go into bundles and reports.
    if holds_secret(source):
        raise ModelError(
            "a model's name must not hold a key or a URL\n"
            "  help: put them in OPENAI_API_KEY and OPENAI_BASE_URL, or in ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL"
        )
    if not (kind and name):
        raise ModelError(f"there is no model `{scrub(source)}`\n  help: write {_list_kinds()}")
    return kind, name


def _list_kinds() -> str:
    *others, last = [f"`{prefix}:{_kind(prefix).placeholder}`" for prefix in KINDS]
    return f"{', '.join(others)} or {last}"


# All the models of a program. An agent applies `open_models`, `with_adapters` and `with_weights` in this order.


def open_models(
    program: Program, sources: Mapping[str, ModelSource], folder: Path, options: ModelOptions | None = None
) -> dict[str, Model]:
    """Open the models that the user gave, by the names of the program's model methods."""
    methods = {method.name: method for method in program.methods("model")}
    for name in sources:
        if name not in methods:
            listed = ", ".join(f"`{method}`" for method in methods)
            known = f"its models are {listed}" if methods else "it has none"
            raise UsageError(f"the program has no model called `{name}`\n  help: {suggestion(name, methods, known)}")
    options = options or ModelOptions()
    opened = {name: open_model(source, methods[name], folder, options) for name, source in sources.items()}
    return with_pickers(program, opened)


def with_adapters(
    models: Mapping[str, Model],
    sources: Mapping[str, ModelSource],
    adapters: Adapters,
    folder: Path,
    options: ModelOptions,
) -> dict[str, Model]:
    """Give each model that was opened from `sources` those adapters that were tuned on it, each at its call site."""
    adapted = dict(models)
    for name, model in models.items():
        source = sources.get(name)
        tuned: dict[str, Model] = {}
        for site, adapter in adapters.items():
            if adapter.model == name and adapter_fits(adapter, source, folder):
                chat = open_adapted_chat(str(source), adapter.folder, folder, options)
                tuned[site] = LanguageModel(chat)
        if tuned:
            adapted[name] = _replaced_at_sites(model, tuned)
    return adapted


def with_weights(program: Program, given: Mapping[str, Model], weights: Weights) -> dict[str, Model]:
    """Add to the given models, for each other `parameter` or `network`, one that answers from `weights`."""
    models = dict(given)
    for method in program.methods("model"):
        if method.name in models or is_language_method(method):
            continue
        is_parameter = method.setting("model") == "parameter"
        models[method.name] = ParameterModel(weights) if is_parameter else NetworkModel(weights)
    return models


def adapter_fits(adapter: Adapter, source: ModelSource | None, folder: Path) -> bool:
    """Whether a source is the model that the adapter was tuned on."""
    if not (isinstance(source, str) and source.startswith("hf:")):
        return False
    place, _ = locate(source.removeprefix("hf:"), folder)
    return adapter.base in (source, f"hf:{place}")


def asks_language_model(program: Program) -> bool:
    """Whether any of the program's model methods is a language model's."""
    return any(is_language_method(method) for method in program.methods("model"))


def _replaced_at_sites(model: Model, replacements: Mapping[str, Model]) -> Model:
    """A model that hands a request to the replacement for its call site, if there is one."""

    def by_site(usual: Model, request: Request) -> object:
        return replacements.get(request.site, usual).sample(request)

    return WrappedModel(model, by_site)
