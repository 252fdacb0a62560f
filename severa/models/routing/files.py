"""A router's file: its settings, the routers that it names, and how it is written."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, ClassVar

from severa.errors import UsageError
from severa.lang.source import suggestion
from severa.models.local.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from severa.models.registry import KINDS
from severa.models.retrievers import RETRIEVERS
from severa.models.routing import ROUTER
from severa.models.secrets import scrub_reply
from severa.toml_files import SettingError, TomlFile, require

ROUTER_FORMAT = 1
MOST_MODELS, MOST_NESTED = 8, 3


class _Table:
    stored_name: ClassVar[str]

    def changed(self: Any, **values: Any) -> Any:
        return replace(self, **values)

    def __repr__(self) -> str:
        return f"{self.stored_name}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def _unrouted_kinds() -> list[str]:
    return [kind for kind in KINDS if f"{kind}:" != ROUTER]


@dataclass(frozen=True, repr=False)
class ThresholdSettings(_Table):
    stored_name = "Thresholds"

    idf: tuple[float, ...] = ()
    perplexity: tuple[float, ...] = ()
    scorer: str = ""
    scored_tokens: int = 128

    def __post_init__(self) -> None:
        for name in ("idf", "perplexity"):
            numbers = list(getattr(self, name))
            require(numbers == sorted(numbers), name, "in ascending order", numbers)
        require(self.scored_tokens > 0, "scored_tokens", "above 0", self.scored_tokens)
        _check_model("scorer", self.scorer, ("hf",))
        if self.needs_perplexity and not self.scorer:
            raise SettingError(
                '`perplexity` needs a model to measure it, such as `scorer = "hf:distilbert/distilgpt2"`'
            )

    @property
    def needs_perplexity(self) -> bool:
        """No perplexity is below 1."""
        return any(threshold >= 1 for threshold in self.perplexity)


@dataclass(frozen=True, repr=False)
class TunedSettings(_Table):
    stored_name = "Tuned"

    model: str = ""
    adapter: str = ""

    def __post_init__(self) -> None:
        _check_model("model", self.model, ("hf",) if self.adapter else _unrouted_kinds())
        require(bool(self.model or not self.adapter), "adapter", "given with its `model`", self.adapter)


@dataclass(frozen=True, repr=False)
class RouterSettings(_Table):
    stored_name = "Settings"
    models: tuple[str, ...] = ()
    retrievers: tuple[str, ...] = RETRIEVERS[:1]
    decomposer: str = ""
    thresholds: ThresholdSettings = field(default_factory=ThresholdSettings)
    tuned: TunedSettings = field(default_factory=TunedSettings)

    def __post_init__(self) -> None:
        if not 0 < len(self.models) <= MOST_MODELS:
            raise SettingError(f"`models` must list 1 to {MOST_MODELS} models, cheapest first, not {len(self.models)}")
        for model in self.models:
            _check_model("models", model or " ", list(KINDS))
        _check_model("decomposer", self.decomposer, _unrouted_kinds())
        object.__setattr__(self, "retrievers", tuple(name.strip().lower() for name in self.retrievers))
        for name in self.retrievers:
            if name not in RETRIEVERS:
                help = suggestion(name[:80], RETRIEVERS, f"the retrievers are {', '.join(RETRIEVERS)}")
                raise SettingError(f"`retrievers` names {name[:80]!r}, which is no retriever\n  help: {help}")
        distinct = 0 < len(self.retrievers) == len(set(self.retrievers))
        require(distinct, "retrievers", "one or more, each named once", list(self.retrievers))
        for name, among in (("idf", "retrievers"), ("perplexity", "models")):
            numbers, most = list(getattr(self.thresholds, name)), len(getattr(self, among)) - 1
            require(len(numbers) <= most, f"thresholds.{name}", f"a shorter list than `{among}`", numbers)

    def sources(self) -> list[str]:
        return [source for source in (*self.models, self.decomposer, self.tuned.model) if source]


@dataclass(frozen=True)
class RouterFile:
    path: Path
    settings: RouterSettings
    """With each folder and file as a whole path."""
    nested: dict[str, RouterFile]
    """The routers among its models, by their names there."""
    labels: tuple[str, ...]
    """Its models, as the file spells them."""

    def folder_of(self, source: str, otherwise: Path) -> Path:
        """Where the module of a `python:` model is looked for: beside this file, if it lies there."""
        top, folder = source.partition(":")[2].partition(":")[0].partition(".")[0], self.path.parent
        beside = source.startswith("python:") and top.isidentifier() and PathFinder.find_spec(top, [str(folder)])
        return folder if beside and beside.origin else otherwise

    def tree(self) -> Iterator[RouterFile]:
        yield self
        for router in self.nested.values():
            yield from router.tree()


def read_router(source: str, above: Sequence[Path] = ()) -> RouterFile:
    """`source` is `router:FILE`. `above` are the files that led to it."""
    if not (name := source.removeprefix(ROUTER).strip()):
        raise UsageError("`router:` names no file\n  help: for example, `router:cascade.toml`")
    file = TomlFile(Path(os.path.expanduser(name)), "routers", ROUTER_FORMAT)  # noqa: PTH111 - which never raises
    written, path = file.settings(RouterSettings), file.path.resolve()
    settings, chain, nested = _placed(written, path.parent), [*above, path], {}
    for inner in dict.fromkeys(model for model in settings.models if model.startswith(ROUTER)):
        target = Path(inner.removeprefix(ROUTER))
        names = " -> ".join(place.name for place in [*chain, target])
        if target in chain:
            raise UsageError(file.fault(("models",), f"these routers form a cycle: {names}"))
        if len(chain) == MOST_NESTED:
            raise UsageError(file.fault(("models",), f"routers may be nested {MOST_NESTED} deep, not more: {names}"))
        nested[inner] = read_router(inner, chain)
    # Without these files peft would look for a pickle, or on the hub.
    for needed in (ADAPTER_CONFIG, ADAPTER_WEIGHTS) if settings.tuned.adapter else ():
        if not os.path.isfile(Path(settings.tuned.adapter, needed)):  # noqa: PTH113 - which never raises
            raise UsageError(file.fault(("tuned", "adapter"), f"there is no {needed} in {settings.tuned.adapter}"))
    return RouterFile(path, settings, nested, written.models)


def router_text(settings: RouterSettings) -> str:
    """The TOML that reads back as these settings."""

    def lines(given: dict[str, object], usual: dict[str, object]) -> list[str]:
        changed = {key: value for key, value in given.items() if value != usual.get(key)}
        return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in changed.items()]

    top = asdict(settings)
    tables = {name: lines(top.pop(name), asdict(type(getattr(settings, name))())) for name in ("thresholds", "tuned")}
    parts = [lines({"format": ROUTER_FORMAT, **top}, {"retrievers": RouterSettings.retrievers, "decomposer": ""})]
    parts += [[f"[{name}]", *own] for name, own in tables.items() if own]
    return "\n\n".join("\n".join(part) for part in parts) + "\n"


def anchored(source: str, folder: Path) -> str:
    """A MODEL whose router or local model is found from `folder`, whatever the current folder is."""
    scheme, _, name = source.partition(":")
    place = os.path.realpath(folder / os.path.expanduser(name))  # noqa: PTH111
    return f"{scheme}:{place}" if scheme == "router" or (scheme == "hf" and os.path.isdir(place)) else source  # noqa: PTH112


def _placed(settings: RouterSettings, folder: Path) -> RouterSettings:
    thresholds, tuned = settings.thresholds, settings.tuned
    return replace(
        settings,
        models=tuple(anchored(model, folder) for model in settings.models),
        decomposer=anchored(settings.decomposer, folder),
        thresholds=replace(thresholds, scorer=anchored(thresholds.scorer, folder)),
        tuned=TunedSettings(anchored(tuned.model, folder), tuned.adapter and str(folder / tuned.adapter)),
    )


def _check_model(setting: str, source: str, schemes: Sequence[str]) -> None:
    """An empty one stands for none."""
    if scrub_reply(source) != source or "://" in source:
        raise SettingError(f"`{setting}` must not hold a key or a URL, since bundles record it")
    scheme, _, name = source.partition(":")
    fits = not source or (scheme in schemes and bool(name.strip()) and name.isprintable())
    require(fits, setting, f"written as {' or '.join(f'`{one}:...`' for one in schemes)}", source[:80])


Settings = RouterSettings  # MOVED
Thresholds = ThresholdSettings  # MOVED
Tuned = TunedSettings  # MOVED
