"""The Ray actor. The driver steps each run along, and every step ends in a question for it or in the result."""

from __future__ import annotations

import asyncio
import os
import pickle
import queue
import shutil
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from severa.errors import SeveraError
from severa.models.registry import ModelOptions
from severa.models.secrets import scrub
from severa.rollouts.cluster.accounts import ASK, DriversCache, DriversMeter, Question
from severa.rollouts.cluster.cargo import Cargo
from severa.rollouts.cluster.connection import ClusterError
from severa.rollouts.cluster.model_folders import ModelFolder
from severa.rollouts.cluster.scratch import new_scratch
from severa.rollouts.encoding import Nodes, encode
from severa.rollouts.fingerprint import files_key, model_identities
from severa.rollouts.jobs import RunItem
from severa.runtime.model import describe_error
from severa.version import __version__

Step = Question | Nodes | SeveraError
"""An error is returned and not raised: Ray would log it with its causes, which may quote a key."""

_MOST_LOADED = 8


@dataclass(frozen=True)
class _Loaded:
    do: RunItem
    threads: ThreadPoolExecutor


class _Line:
    """Between a run's thread and the driver."""

    def __init__(self) -> None:
        self.step: Future[Step] = Future()
        self._answers: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._lock = threading.Lock()

    def ask(self, question: Question) -> object:
        with self._lock:
            self.step.set_result(question)
            return self._answers.get()

    def answer(self, answer: object) -> Future[Step]:
        step = self.step = Future()
        self._answers.put(answer)
        return step


class Worker:
    def __init__(self) -> None:
        self._home = new_scratch()
        self._loaded: dict[str, _Loaded] = {}
        self._lines: dict[int, _Line] = {}
        self._executors: dict[int, ThreadPoolExecutor] = {}

    async def greet(self, variables: Mapping[str, str | None]) -> str:
        """Keys come as an argument and stay in memory. Ray would store and log those of a runtime environment."""
        for name, value in variables.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        return __version__

    async def has(self, key: str) -> bool:
        return key in self._loaded

    async def lacks(self, model: ModelFolder) -> bool:
        return model.place not in self._copies([model]) and not model.is_visible()

    async def receive(self, model: ModelFolder, name: str, offset: int, piece: bytes) -> None:
        model.write(self._home, name, offset, piece)

    async def load(self, cargo: Cargo, threads: int) -> SeveraError | None:
        """With one thread, the user's code is imported on the thread that will run it, as some libraries demand."""
        executor = self._executors.setdefault(threads, ThreadPoolExecutor(threads))
        loaded = await asyncio.wrap_future(executor.submit(_caught, self._unpack, cargo, executor))
        if isinstance(loaded, SeveraError):
            return loaded
        self._loaded = dict([*self._loaded.items(), (cargo.key, loaded)][-_MOST_LOADED:])
        return None

    async def begin(self, run: int, key: str, item: bytes) -> Step | None:
        """None if the cargo of that key must be loaded first."""
        if (loaded := self._loaded.get(key)) is None:
            return None
        line = self._lines[run] = _Line()
        step = line.step
        loaded.threads.submit(_serve, loaded, line, item)
        return await self._awaited(run, step)

    async def answer(self, run: int, answer: object) -> Step:
        return await self._awaited(run, self._lines[run].answer(answer))

    async def leave(self) -> None:
        shutil.rmtree(self._home, ignore_errors=True)

    async def _awaited(self, run: int, step: Future[Step]) -> Step:
        if not isinstance(found := await asyncio.wrap_future(step), Question):
            del self._lines[run]
        return found

    def _unpack(self, cargo: Cargo, threads: ThreadPoolExecutor) -> _Loaded:
        cache = DriversCache()
        options = ModelOptions(cargo.seed, DriversMeter(), cache if cargo.cached else None)
        job = cargo.unpack(self._folder_of(cargo.files), self._copies(cargo.model_folders), options)
        cache.identities = dict(zip(model_identities(job.agent, job.dataset), cargo.identities, strict=True))
        return _Loaded(job.bind(), threads)

    def _copies(self, models: list[ModelFolder]) -> dict[str, Path]:
        return {model.place: copy for model in models if (copy := model.copy_in(self._home)).exists()}

    def _folder_of(self, files: dict[str, bytes]) -> Path:
        """Modules stay imported for as long as the files are the same, and so do the models that they have loaded."""
        home = str(self._home)
        if not (folder := Path(home, files_key(files)[:16])).exists():
            folder.mkdir()
            for name, data in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(data)
        if sys.path[0] != str(folder):
            sys.path[:] = [str(folder), *(place for place in sys.path if not place.startswith(home))]
            for name, module in list(sys.modules.items()):
                if str(getattr(module, "__dict__", {}).get("__file__")).startswith(home):
                    del sys.modules[name]
        return folder


def _serve(loaded: _Loaded, line: _Line, packed: bytes) -> None:
    def result() -> Nodes:
        item, trial = pickle.loads(packed)
        return encode(loaded.do(item, trial), [item])

    ASK.set(line.ask)
    last = _caught(result)
    line.step.set_result(last)


def _caught(function: Callable[..., Any], *args: object) -> Any:
    try:
        return function(*args)
    except SeveraError as error:
        return error
    except BaseException as error:
        return ClusterError(f"a Ray worker failed: {scrub(describe_error(error))}")
