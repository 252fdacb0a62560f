"""An agent and its work, packed for a machine that has neither Dafny nor this one's files."""

from __future__ import annotations

import hashlib
import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from ray import cloudpickle

from severa.agents.agent import Agent
from severa.agents.bundle import HISTORY, TEST_ROWS
from severa.errors import UsageError
from severa.models.local.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from severa.models.local.chat import locate
from severa.models.registry import ModelOptions, fits
from severa.models.routing import ROUTER
from severa.models.routing.files import anchored
from severa.models.routing.packing import packed_name
from severa.models.secrets import scrub
from severa.rollouts.cluster.model_folders import ModelFolder
from severa.rollouts.datasets import AnyDataset, ExampleDataset, TaskDataset
from severa.rollouts.fingerprint import files_key, model_identities, model_names, own_files
from severa.rollouts.jobs import RolloutJob
from severa.runtime.model import describe_error
from severa.tasks.corpora import NAMES as CORPORA
from severa.tasks.environments.registry import Origin, open_environment

Source = TypeVar("Source")


@dataclass(frozen=True)
class Cargo:
    key: str
    """Changes with any of the rest."""
    packed: bytes
    files: dict[str, bytes]
    seed: int
    cached: bool
    identities: list[str]
    """The driver's `model_identities`."""
    model_folders: list[ModelFolder]

    def unpack(self, folder: Path, copies: Mapping[str, Path], options: ModelOptions) -> RolloutJob:
        """The files must be in `folder`, and that on `sys.path`. `copies` are of model folders, by their places."""

        def here(source: Any) -> Any:
            if isinstance(source, str) and source.startswith(ROUTER):
                return anchored(source, folder)
            place = source.removeprefix("hf:") if isinstance(source, str) else ""
            return f"hf:{copies[place]}" if place in copies else source

        try:
            bundle, sources, work, unguarded = (pickle.loads(part) for part in pickle.loads(self.packed))
            sources = {name: here(pickle.loads(source)) for name, source in sources.items()}
        except Exception as error:
            raise UsageError(
                f"a Ray worker cannot load a model or the environment: {scrub(describe_error(error))}\n"
                "  help: install what it imports on every node, or put that module beside the agent"
            ) from None
        adapters = {
            site: replace(one, base=here(one.base), folder=folder / one.folder) for site, one in bundle.adapters.items()
        }
        if isinstance(work, TaskDataset):
            work.customer_source = here(work.customer_source)
            if isinstance(work.environment, Origin):
                work.environment = open_environment(work.environment.name, folder, work.environment.data)
        return RolloutJob(Agent(replace(bundle, adapters=adapters), folder, sources, options), work, unguarded)


def pack(job: RolloutJob) -> Cargo:
    """It takes an `Agent`, which is only ever made of a proved program, and that program travels as it is."""
    agent, work = job.agent, job.dataset
    if agent.machine.assessor:
        raise UsageError(f"`{agent.name}` consults an experience bank as it runs, which a Ray worker cannot do")
    packer, files, adapters = _Packer(), _bundled_files(agent), {}
    sources = {name: _placed(source, agent.folder) for name, source in agent.sources.items()}
    for site, adapter in agent.bundle.adapters.items():
        if fits(adapter, agent.sources.get(adapter.model), agent.folder):
            place = Path(adapter.to_json()["folder"])
            adapters[site] = replace(adapter, base=str(sources[adapter.model]), folder=place)
            for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
                files[(place / name).as_posix()] = _read(adapter.folder / name)
    parts = [
        packer.dumps(replace(agent.bundle, adapters=adapters), f"`{agent.name}`"),
        pickle.dumps({name: packer.dumps(source, f"the model for `{name}`") for name, source in sources.items()}),
        _packed_work(packer, work, agent.folder),
        pickle.dumps(job.unguarded),
    ]
    files |= own_files(agent, work, packer.modules)
    local = [source.removeprefix("hf:") for source in model_names(agent, work) if source.startswith("hf:")]
    folders = [one for name in dict.fromkeys(local) if (one := ModelFolder(*locate(name, agent.folder))).version]
    settings = agent.options.seed, bool(agent.options.cache), model_identities(agent, work), folders
    key = hashlib.sha256(pickle.dumps([parts, files_key(files), settings])).hexdigest()
    return Cargo(key, pickle.dumps(parts), files, *settings)


def pack_item(item: object, name: str) -> bytes:
    return _Packer().dumps(item, name)


class _Packer:
    def __init__(self) -> None:
        self.modules: set[str] = set()
        """Those that are needed to load what it has packed."""

    def dumps(self, value: object, what: str) -> bytes:
        modules = self.modules

        class Noting(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, part: object) -> Any:
                if isinstance(part, type | FunctionType | ModuleType):
                    modules.add(part.__name__ if isinstance(part, ModuleType) else part.__module__ or "")
                return super().reducer_override(part)

        try:
            Noting(file := io.BytesIO()).dump(value)
        except Exception as error:
            raise UsageError(
                f"{what} cannot be sent to a Ray worker: {scrub(describe_error(error))}\n"
                "  help: keep that object at the top of a module, so that each worker makes its own"
            ) from None
        return file.getvalue()


def _packed_work(packer: _Packer, work: AnyDataset, folder: Path) -> bytes:
    """An environment travels with the data that it has read. One that holds a lock or a connection is opened anew."""
    if isinstance(work, ExampleDataset):
        return pickle.dumps(ExampleDataset(seconds=work.seconds))
    assert isinstance(work, TaskDataset)
    work = replace(work, splits={}, customer=None, customer_source=_placed(work.customer_source, folder))
    packer.dumps(work.customer_source, "the customer's model")
    try:
        return packer.dumps(work, "the environment")
    except UsageError:
        if (origin := work.origin) is None:
            raise
        anew: Any = origin._replace(data=origin.data and origin.data.absolute())
        return packer.dumps(replace(work, environment=anew), "the environment")


def _placed(source: Source, folder: Path) -> Source | str:
    """A worker's current folder is another, so a model's folder gets its whole path, and a router that of its copy."""
    if isinstance(source, str) and source.startswith("hf:"):
        return f"hf:{locate(source.removeprefix('hf:'), folder)[0]}"
    return packed_name(source) if isinstance(source, str) else source


def _bundled_files(agent: Agent) -> dict[str, bytes]:
    """Only what the manifest lists: another file in the folder may hold a key."""
    names = [name for name in agent.manifest.get("files", ()) if name not in (HISTORY, TEST_ROWS, *CORPORA)]
    inside = [name for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts]
    return {name: _read(agent.folder / name) for name in inside if (agent.folder / name).is_file()}


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
