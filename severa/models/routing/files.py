"""A router's TOML file: its settings, the routers that it names, and how it is written back."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import ClassVar, Self

from pydantic import Field, field_validator, model_validator

from severa.errors import UsageError
from severa.lang.source import suggestion
from severa.models.local.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from severa.models.registry import KINDS
from severa.models.retrievers import RETRIEVERS
from severa.models.routing import ROUTER
from severa.models.secrets import holds_secret
from severa.settings import SettingError, SettingsFile, SettingsModel, require

ROUTER_FORMAT = 1
MAX_MODELS = 8
MAX_NESTING = 3


class _RouterTable(SettingsModel):
    """A table of a router's file."""

    stored_name: ClassVar[str]
    """What `repr` calls it."""

    def changed(self, **values: object) -> Self:
        """A copy with these values, which are not checked."""
        return self.model_copy(update=values)

    def __repr__(self) -> str:
        # The keys of a router fit's stored runs hold this text, so it must not follow the class's name.
        values = ", ".join(f"{name}={value!r}" for name, value in self)
        return f"{self.stored_name}({values})"


class ThresholdSettings(_RouterTable):
    """The `[thresholds]` table: the training-free router."""

    stored_name = "Thresholds"

    idf: tuple[float, ...] = Field(
        default=(), description="A query moves up one retriever for each of these that its average IDF is below."
    )
    perplexity: tuple[float, ...] = Field(
        default=(), description="A call moves up one model for each of these that its context's perplexity is above."
    )
    scorer: str = Field(default="", description="The `hf:` model that measures perplexity.")
    scored_tokens: int = Field(default=128, gt=0, description="How many tokens of a context the scorer reads.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, numbers in (("idf", list(self.idf)), ("perplexity", list(self.perplexity))):
            require(numbers == sorted(numbers), name, "in ascending order", numbers)
        _check_model("scorer", self.scorer, ["hf"])
        if self.needs_perplexity and not self.scorer:
            raise SettingError(
                '`perplexity` needs a model to measure it, such as `scorer = "hf:distilbert/distilgpt2"`'
            )
        return self

    @property
    def needs_perplexity(self) -> bool:
        """Whether the choice of model depends on the perplexity, which is never below 1."""
        return any(threshold >= 1 for threshold in self.perplexity)


class TunedSettings(_RouterTable):
    """The `[tuned]` table: the fine-tuned router."""

    stored_name = "Tuned"

    model: str = Field(default="", description="The MODEL that names a retriever and a model for each query.")
    adapter: str = Field(default="", description="The folder of its LoRA adapter.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_model("model", self.model, ["hf"] if self.adapter else _kinds_but_router())
        require(bool(self.model or not self.adapter), "adapter", "given with its `model`", self.adapter)
        return self


class RouterSettings(_RouterTable):
    """All the settings of a router's file."""

    stored_name = "Settings"

    models: tuple[str, ...] = Field(default=(), description="The MODELs to choose from, cheapest first.")
    retrievers: tuple[str, ...] = Field(default=RETRIEVERS[:1], description="The retrievers, cheapest first.")
    decomposer: str = Field(default="", description="A MODEL that splits a query, for the retriever `decomposed`.")
    thresholds: ThresholdSettings = Field(default_factory=ThresholdSettings)
    tuned: TunedSettings = Field(default_factory=TunedSettings)

    @field_validator("retrievers")
    @classmethod
    def _in_lower_case(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name.strip().lower() for name in names)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0 < len(self.models) <= MAX_MODELS:
            raise SettingError(f"`models` must list 1 to {MAX_MODELS} models, cheapest first, not {len(self.models)}")
        for model in self.models:
            _check_model("models", model or " ", list(KINDS))  # here an empty name does not stand for none
        _check_model("decomposer", self.decomposer, _kinds_but_router())

        for name in self.retrievers:
            if name not in RETRIEVERS:
                help = suggestion(name[:80], RETRIEVERS, f"the retrievers are {', '.join(RETRIEVERS)}")
                raise SettingError(f"`retrievers` names {name[:80]!r}, which is no retriever\n  help: {help}")
        distinct = 0 < len(self.retrievers) == len(set(self.retrievers))
        require(distinct, "retrievers", "one or more, each named once", list(self.retrievers))

        # Each threshold is a step up its list.
        idf = list(self.thresholds.idf)
        require(len(idf) < len(self.retrievers), "thresholds.idf", "a shorter list than `retrievers`", idf)
        perplexity = list(self.thresholds.perplexity)
        require(len(perplexity) < len(self.models), "thresholds.perplexity", "a shorter list than `models`", perplexity)
        return self

    def sources(self) -> list[str]:
        """Every MODEL that the router may talk to."""
        return [source for source in (*self.models, self.decomposer, self.tuned.model) if source]


@dataclass(frozen=True)
class RouterFile:
    """A router's file that has been read, with all those that it names."""

    path: Path
    settings: RouterSettings
    """Its settings, with each folder and file as a whole path."""
    nested: dict[str, RouterFile]
    """The routers among its models, by their names there."""
    labels: tuple[str, ...]
    """Its models, as the file spells them."""

    def folder_of(self, source: str, otherwise: Path) -> Path:
        """Where the module of a `python:` model is looked for: beside this file, if it lies there."""
        if not source.startswith("python:"):
            return otherwise
        module = source.split(":")[1]
        package = module.partition(".")[0]
        found = PathFinder.find_spec(package, [str(self.path.parent)]) if package.isidentifier() else None
        # Any folder would be found as a namespace package, which has no origin.
        return self.path.parent if found and found.origin else otherwise

    def tree(self) -> Iterator[RouterFile]:
        """Yield this router, and then all that are nested in it."""
        yield self
        for router in self.nested.values():
            yield from router.tree()


def read_router(source: str, above: Sequence[Path] = ()) -> RouterFile:
    """Read the router that `router:FILE` names. `above` are the files that led to it. Raises `UsageError`."""
    name = source.removeprefix(ROUTER).strip()
    if not name:
        raise UsageError("`router:` names no file\n  help: for example, `router:cascade.toml`")
    file = SettingsFile(Path(os.path.expanduser(name)), "routers", ROUTER_FORMAT)  # noqa: PTH111 (never raises)
    written = file.parse(RouterSettings)
    path = file.path.resolve()
    settings = _with_whole_paths(written, path.parent)

    # Nested routers are read depth first. `chain` is the path to this one, so a file that is on it closes a cycle.
    chain = [*above, path]
    nested = {}
    routers = [model for model in settings.models if model.startswith(ROUTER)]
    for inner in dict.fromkeys(routers):
        target = Path(inner.removeprefix(ROUTER))
        names = " -> ".join(place.name for place in [*chain, target])
        if target in chain:
            raise file.error(("models",), f"these routers form a cycle: {names}")
        if len(chain) == MAX_NESTING:
            raise file.error(("models",), f"routers may be nested {MAX_NESTING} deep, not more: {names}")
        nested[inner] = read_router(inner, chain)

    if adapter := settings.tuned.adapter:
        # Without these files peft would look for a pickle, or on the hub.
        for needed in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
            if not os.path.isfile(Path(adapter, needed)):  # noqa: PTH113 (never raises)
                raise file.error(("tuned", "adapter"), f"there is no {needed} in {adapter}")
    return RouterFile(path, settings, nested, labels=written.models)


def router_text(settings: RouterSettings) -> str:
    """Write the TOML that reads back as these settings. Those that have their defaults are left out."""
    top_level: dict[str, object] = {"format": ROUTER_FORMAT}
    tables = []
    for name, value in _not_default(settings).items():
        if isinstance(value, _RouterTable):
            tables.append(f"[{name}]\n{_toml_lines(_not_default(value))}")
        else:
            top_level[name] = value
    return "\n\n".join([_toml_lines(top_level), *tables]) + "\n"


def anchored(source: str, folder: Path) -> str:
    """Rewrite a MODEL so that its router or local model is found from `folder`, whatever the current folder is."""
    kind, _, name = source.partition(":")
    place = os.path.realpath(folder / os.path.expanduser(name))  # noqa: PTH111 (never raises)
    # An `hf:` name that is no folder is on the hub.
    is_path = kind == "router" or (kind == "hf" and os.path.isdir(place))  # noqa: PTH112 (never raises)
    return f"{kind}:{place}" if is_path else source


def _with_whole_paths(settings: RouterSettings, folder: Path) -> RouterSettings:
    """Resolve every path in the settings from the `folder` of their file."""
    adapter = str(folder / settings.tuned.adapter) if settings.tuned.adapter else ""
    return settings.changed(
        models=tuple(anchored(model, folder) for model in settings.models),
        decomposer=anchored(settings.decomposer, folder),
        thresholds=settings.thresholds.changed(scorer=anchored(settings.thresholds.scorer, folder)),
        tuned=settings.tuned.changed(model=anchored(settings.tuned.model, folder), adapter=adapter),
    )


def _not_default(table: _RouterTable) -> dict[str, object]:
    fields = type(table).model_fields
    changed = {}
    for name, value in table:
        if value != fields[name].get_default(call_default_factory=True):
            changed[name] = value
    return changed


def _toml_lines(values: Mapping[str, object]) -> str:
    # For strings, numbers and lists of those, JSON's syntax is also TOML's.
    return "\n".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items())


def _kinds_but_router() -> list[str]:
    return [kind for kind in KINDS if f"{kind}:" != ROUTER]


def _check_model(setting: str, source: str, kinds: Sequence[str]) -> None:
    """Refuse a MODEL that is not of one of these kinds. An empty one stands for none."""
    if not source:
        return
    if holds_secret(source):
        raise SettingError(f"`{setting}` must not hold a key or a URL, since bundles record it")
    kind, _, name = source.partition(":")
    is_valid = kind in kinds and bool(name.strip()) and name.isprintable()
    expected = " or ".join(f"`{known}:...`" for known in kinds)
    require(is_valid, setting, f"written as {expected}", source[:80])
