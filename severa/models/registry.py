"""From what the user names, such as `openai:gpt-5-mini`, to the models that guards and the planner call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from severa.errors import ModelError, UsageError
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.source import suggestion
from severa.models.accounts import AccountedChat, MeteredModel, ModelOptions
from severa.models.callables import CallableChat, CallableModel, fingerprint
from severa.models.chat import Chat
from severa.models.local.adapters import Adapter, Adapters, BySite
from severa.models.local.chat import LocalChat, locate
from severa.models.numeric.networks import Networks
from severa.models.numeric.parameters import Parameters
from severa.models.numeric.weights import Weights
from severa.models.prompting.language import LanguageModel
from severa.models.providers.anthropic_api import AnthropicApi
from severa.models.providers.openai_api import OpenAiApi
from severa.models.providers.remote import RemoteChat
from severa.models.routing import ROUTER
from severa.models.routing.router import ChatCascade, Router, with_pickers
from severa.models.secrets import scrub, scrub_reply
from severa.models.settings import timeout
from severa.runtime.imports import import_callable
from severa.runtime.model import Model

if TYPE_CHECKING:
    from severa.models.routing.files import RouterFile

__all__ = ["ModelOptions", "ModelSource", "fits", "open_chat", "open_models", "with_adapters", "with_weights"]

ModelSource = str | Callable[..., Any] | Model

GUARD_SECONDS, PLANNER_SECONDS = 120, 600


def open_models(
    program: Program, sources: Mapping[str, ModelSource], folder: Path, options: ModelOptions | None = None
) -> dict[str, Model]:
    """The models that the user gave, by the names of the program's model methods."""
    methods = {method.name: method for method in program.methods("model")}
    for name in sources:
        if name not in methods:
            known = f"its models are {', '.join(f'`{name}`' for name in methods)}" if methods else "it has none"
            raise UsageError(f"the program has no model called `{name}`\n  help: {suggestion(name, methods, known)}")
    options = options or ModelOptions()
    opened = {name: _open(source, methods[name], folder, options) for name, source in sources.items()}
    return with_pickers(program, opened)


def open_chat(
    source: str | Callable[[str], str], folder: Path, options: ModelOptions, *, retried: bool = False
) -> Chat:
    """A model to talk to. A callable gets the whole conversation as one string, and is cached only if it is named.

    `retried` tells a router that each earlier reply in a prompt was rejected.
    """
    if callable(source):
        return AccountedChat(CallableChat(source), None, options)
    if source.startswith(ROUTER):
        return ChatCascade(_chats(_read_router(source), folder, options), retried=retried)
    if source.startswith("python:"):
        function = _import(source, folder)
        return AccountedChat(CallableChat(function), f"{source} {fingerprint(function)}", options)
    return _open_back_end(source, folder, options, PLANNER_SECONDS)


def asks_language_model(program: Program) -> bool:
    return any(model.setting("model") == "llm" for model in program.methods("model"))


def with_weights(program: Program, given: Mapping[str, Model], weights: Weights) -> dict[str, Model]:
    """The given models, and for each other `parameter` or `network`, one that answers from `weights`."""
    models = dict(given)
    for method in program.methods("model"):
        if method.name not in models and (kind := method.setting("model")) != "llm":
            models[method.name] = Parameters(weights) if kind == "parameter" else Networks(weights)
    return models


def with_adapters(
    models: Mapping[str, Model],
    sources: Mapping[str, ModelSource],
    adapters: Adapters,
    folder: Path,
    options: ModelOptions,
) -> dict[str, Model]:
    """The models that were opened from `sources`, each with those adapters that were tuned on it."""
    adapted = dict(models)
    for name, model in models.items():
        own = {
            site: one for site, one in adapters.items() if one.model == name and fits(one, sources.get(name), folder)
        }
        sites = {site: _adapted(one, str(sources[name]), folder, options) for site, one in own.items()}
        adapted[name] = BySite(model, sites) if sites else model
    return adapted


def fits(adapter: Adapter, source: ModelSource | None, folder: Path) -> bool:
    """Whether a source is the model that the adapter was tuned on."""
    if not (isinstance(source, str) and source.startswith("hf:")):
        return False
    return adapter.base in (source, f"hf:{locate(source.removeprefix('hf:'), folder)[0]}")


def _adapted(adapter: Adapter, source: str, folder: Path, options: ModelOptions) -> Model:
    return LanguageModel(_adapted_chat(adapter.folder, source, folder, options))


def _adapted_chat(adapter: Path, source: str, folder: Path, options: ModelOptions) -> Chat:
    chat = LocalChat(source.removeprefix("hf:"), folder, options.seed, adapter)
    return AccountedChat(chat, chat.identity, options)


def _read_router(source: str) -> RouterFile:
    from severa.models.routing.files import read_router

    return read_router(source)


def _open_router(file: RouterFile, method: t.Method, folder: Path, options: ModelOptions) -> Router:
    from severa.models.routing.chooser import Chooser

    def model(source: str) -> Model:
        if source in file.nested:
            return _open_router(file.nested[source], method, folder, options)
        return _open(source, method, file.folder_of(source, folder), options)

    def chat(source: str, adapter: Path | None) -> Chat:
        home = file.folder_of(source, folder)
        return _adapted_chat(adapter, source, home, options) if adapter else open_chat(source, home, options)

    return Router(Chooser(file.settings, chat), [*map(model, file.settings.models)], file.labels)


def _chats(file: RouterFile, folder: Path, options: ModelOptions) -> list[Chat]:
    chats: list[Chat] = []
    for source in file.settings.models:
        inner, home = file.nested.get(source), file.folder_of(source, folder)
        chats += _chats(inner, folder, options) if inner else [open_chat(source, home, options)]
    return chats


def _open(source: ModelSource, method: t.Method, folder: Path, options: ModelOptions) -> Model:
    model: Model
    if isinstance(source, str):
        if source.startswith(ROUTER):
            return _open_router(_read_router(source), method, folder, options)
        if not source.startswith("python:"):
            chat = _open_back_end(source, folder, options, GUARD_SECONDS)
            return LanguageModel(chat, deterministic=method.setting("model") != "llm")
        model = CallableModel(_import(source, folder), method)
    elif callable(source):
        model = CallableModel(source, method)
    elif hasattr(source, "sample") and hasattr(source, "deterministic"):
        model = source
    else:
        raise UsageError(f"the model for `{method.name}` must be a callable or a name, not a {type(source).__name__}")
    return MeteredModel(model, options.meter) if method.setting("model") == "llm" else model


def _open_back_end(source: str, folder: Path, options: ModelOptions, seconds: float) -> Chat:
    scheme, _, name = source.partition(":")
    # Names go into bundles and reports.
    if scrub_reply(source) != source or "://" in source:
        raise ModelError(
            "a model's name must not hold a key or a URL\n"
            "  help: put them in OPENAI_API_KEY and OPENAI_BASE_URL, or in ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL"
        )
    chat: RemoteChat | LocalChat
    if name and scheme == "openai":
        chat = RemoteChat(OpenAiApi(name, options.seed), timeout(seconds))
    elif name and scheme == "anthropic":
        chat = RemoteChat(AnthropicApi(name), timeout(seconds))
    elif name and scheme == "hf":
        chat = LocalChat(name, folder, options.seed)
    else:
        raise ModelError(
            f"there is no model `{scrub(source)}`\n"
            "  help: write `openai:NAME`, `anthropic:NAME`, `hf:NAME-OR-FOLDER`, "
            "`python:module:callable` or `router:FILE`"
        )
    return AccountedChat(chat, chat.identity, options)


def _import(source: str, folder: Path) -> Callable[..., Any]:
    module, _, name = source.removeprefix("python:").partition(":")
    try:
        return import_callable(module, name, [folder, Path()])
    except ImportError as error:
        raise ModelError(f"the model `{source}` cannot be imported: {error}") from error
