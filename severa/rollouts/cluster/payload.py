"""A job's payload: its agent and dataset, packed for a machine that has neither Dafny nor this one's files."""

from __future__ import annotations

import hashlib
import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

from ray import cloudpickle

from severa.agents.agent import Agent
from severa.agents.bundle import HISTORY, TEST_ROWS, Bundle
from severa.errors import UsageError
from severa.models.local.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from severa.models.local.chat import locate
from severa.models.meter import ModelOptions
from severa.models.registry import adapter_fits
from severa.models.routing import ROUTER
from severa.models.routing.files import anchored
from severa.models.routing.packing import packed_name
from severa.models.secrets import scrub
from severa.rollouts.cluster.worker_files import ModelFolder
from severa.rollouts.datasets import AnyDataset, ExampleDataset, RolloutJob, TaskDataset
from severa.rollouts.fingerprint import files_key, model_identities, model_names, own_files
from severa.rollouts.records import item_name
from severa.runtime.model import describe_error
from severa.tasks.corpora import NAMES as CORPORA
from severa.tasks.environments.interface import Task
from severa.tasks.environments.registry import open_environment
from severa.tasks.examples import Example

SourceT = TypeVar("SourceT")


class _PackedTasks(NamedTuple):
    """A `TaskDataset` without its tasks. Each part is pickled alone, so that an error can name the one at fault."""

    environment: bytes | None
    """None if it cannot be pickled, and is to be opened anew from its origin."""
    settings: bytes
    """Its `customer_source`, `max_steps` and `origin`."""


@dataclass(frozen=True)
class JobPayload:
    """All that a worker needs to make the runs of a job.

    The user's objects stay pickled until `unpack`, since the modules that define them may be among the `files`.
    """

    bundle: bytes
    sources: dict[str, bytes]
    """The source of each model."""
    dataset: ExampleDataset | _PackedTasks
    unguarded: bool
    files: dict[str, bytes]
    seed: int
    account: int
    """Which of the driver's meters and caches the job's models use."""
    cached: bool
    identities: list[str]
    """The driver's `model_identities`."""
    model_folders: list[ModelFolder]

    def key(self) -> str:
        """A digest that changes with any of its fields."""
        parts = vars(self) | {"files": files_key(self.files)}
        return hashlib.sha256(repr(parts).encode(errors="surrogatepass")).hexdigest()

    def unpack(self, folder: Path, model_copies: Mapping[str, Path], options: ModelOptions) -> RolloutJob:
        """On a worker, make the job again.

        Args:
            folder: Where the `files` are. It must be on `sys.path`.
            model_copies: This machine's copy of each model folder that it cannot see, by the driver's path.
            options: What the job's models are opened with.
        """

        def on_this_machine(source: Any) -> Any:
            if not isinstance(source, str):
                return source
            if source.startswith(ROUTER):
                return anchored(source, folder)
            path = source.removeprefix("hf:")
            return f"hf:{model_copies[path]}" if path in model_copies else source

        bundle = _unpickle(self.bundle)
        sources = {name: on_this_machine(_unpickle(source)) for name, source in self.sources.items()}
        adapters = {
            site: replace(adapter, base=on_this_machine(adapter.base), folder=folder / adapter.folder)
            for site, adapter in bundle.adapters.items()
        }
        agent = Agent(replace(bundle, adapters=adapters), folder, sources, options)
        if isinstance(self.dataset, ExampleDataset):
            return RolloutJob(agent, self.dataset, self.unguarded)

        customer, max_steps, origin = _unpickle(self.dataset.settings)
        if self.dataset.environment is None:
            environment = open_environment(origin.name, folder, origin.data)
        else:
            environment = _unpickle(self.dataset.environment)
        tasks = TaskDataset(environment, customer_source=on_this_machine(customer), max_steps=max_steps, origin=origin)
        return RolloutJob(agent, tasks, self.unguarded)


def pack_job(job: RolloutJob, account: int) -> JobPayload:
    """The payload of a job. An `Agent` is only ever made of a proved program, and that program travels as it is."""
    agent, dataset = job.agent, job.dataset
    if agent.machine.assessor:
        raise UsageError(f"`{agent.name}` consults an experience bank as it runs, which a Ray worker cannot do")
    files = _bundled_files(agent)
    sources = {name: _portable(source, agent.folder) for name, source in agent.sources.items()}
    bundle, adapter_files = _portable_bundle(agent, sources)

    pickler = _Pickler()
    packed_bundle = pickler.dumps(bundle, f"`{agent.name}`")
    packed_sources = {name: pickler.dumps(source, f"the model for `{name}`") for name, source in sources.items()}
    packed_dataset = _pack_dataset(pickler, dataset, agent.folder)
    return JobPayload(
        bundle=packed_bundle,
        sources=packed_sources,
        dataset=packed_dataset,
        unguarded=job.unguarded,
        files=files | adapter_files | own_files(agent, dataset, pickler.modules),
        seed=agent.options.seed,
        account=account,
        cached=bool(agent.options.cache),
        identities=model_identities(agent, dataset),
        model_folders=_model_folders(agent, dataset),
    )


def pack_item(item: Example | Task) -> bytes:
    """An example or a task, pickled."""
    return _Pickler().dumps(item, item_name(item))


class _Pickler:
    """Pickles the user's objects, and notes which modules are needed to load them."""

    def __init__(self) -> None:
        self.modules: set[str] = set()

    def dumps(self, value: object, what: str) -> bytes:
        modules = self.modules

        class NotingPickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, part: object) -> Any:
                if isinstance(part, ModuleType):
                    modules.add(part.__name__)
                elif isinstance(part, type | FunctionType):
                    modules.add(part.__module__ or "")
                return super().reducer_override(part)

        file = io.BytesIO()
        try:
            NotingPickler(file).dump(value)
        except Exception as error:
            raise UsageError(
                f"{what} cannot be sent to a Ray worker: {scrub(describe_error(error))}\n"
                "  help: keep that object at the top of a module, so that each worker makes its own"
            ) from None
        return file.getvalue()


def _unpickle(data: bytes) -> Any:
    try:
        return pickle.loads(data)
    except Exception as error:
        raise UsageError(
            f"a Ray worker cannot load a model or the environment: {scrub(describe_error(error))}\n"
            "  help: install what it imports on every node, or put that module beside the agent"
        ) from None


def _pack_dataset(pickler: _Pickler, dataset: AnyDataset, folder: Path) -> ExampleDataset | _PackedTasks:
    """What a worker needs of a dataset. Items travel one by one, and losses are computed on the driver."""
    if isinstance(dataset, ExampleDataset):
        return ExampleDataset(seconds=dataset.seconds)
    assert isinstance(dataset, TaskDataset)
    assert dataset.customer_source or not dataset.customer, "a worker opens the customer's model from its source"

    origin = dataset.origin
    if origin and origin.data:
        origin = origin._replace(data=origin.data.absolute())
    customer = _portable(dataset.customer_source, folder)
    settings = pickler.dumps((customer, dataset.max_steps, origin), "the customer's model")
    # An environment travels with the data that it has read. One that holds a lock or a connection is opened anew.
    try:
        return _PackedTasks(pickler.dumps(dataset.environment, "the environment"), settings)
    except UsageError:
        if origin is None:
            raise
        return _PackedTasks(None, settings)


def _portable(source: SourceT, folder: Path) -> SourceT | str:
    """A model's source as a worker can use it, whose current folder is another.

    A model's folder gets its whole path, and a router the path of its copy.
    """
    if not isinstance(source, str):
        return source
    if source.startswith("hf:"):
        path, _ = locate(source.removeprefix("hf:"), folder)
        return f"hf:{path}"
    return packed_name(source)


def _portable_bundle(agent: Agent, sources: Mapping[str, object]) -> tuple[Bundle, dict[str, bytes]]:
    """The agent's bundle with only the adapters that fit its models, at relative paths, and those adapters' files."""
    adapters = {}
    files = {}
    for site, adapter in agent.bundle.adapters.items():
        if adapter_fits(adapter, agent.sources.get(adapter.model), agent.folder):
            relative = Path(adapter.to_json()["folder"])
            adapters[site] = replace(adapter, base=str(sources[adapter.model]), folder=relative)
            for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
                files[(relative / name).as_posix()] = _read(adapter.folder / name)
    return replace(agent.bundle, adapters=adapters), files


def _model_folders(agent: Agent, dataset: AnyDataset) -> list[ModelFolder]:
    """The `hf:` models that are folders. One that is named on the hub has no version, and each worker fetches it."""
    names = dict.fromkeys(name.removeprefix("hf:") for name in model_names(agent, dataset) if name.startswith("hf:"))
    folders = [ModelFolder(*locate(name, agent.folder)) for name in names]
    return [folder for folder in folders if folder.version]


def _bundled_files(agent: Agent) -> dict[str, bytes]:
    """The files that the manifest lists and a run may need. Another file in the folder may hold a key."""
    files = {}
    for name in agent.manifest.get("files", ()):
        is_needed = name not in (HISTORY, TEST_ROWS, *CORPORA)
        is_inside = not Path(name).is_absolute() and ".." not in Path(name).parts
        if is_needed and is_inside and (agent.folder / name).is_file():
            files[name] = _read(agent.folder / name)
    return files


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
