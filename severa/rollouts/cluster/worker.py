"""The Ray actor, which loads the payloads of jobs and makes their runs on its threads."""

from __future__ import annotations

import asyncio
import itertools
import os
import pickle
import shutil
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from severa.errors import SeveraError
from severa.models.meter import ModelOptions
from severa.models.secrets import scrub
from severa.rollouts.cluster.errors import ClusterError
from severa.rollouts.cluster.payload import JobPayload
from severa.rollouts.cluster.usage import RemoteCache, RemoteMeter, UsageAnswer, UsageOperation, UsageQuery
from severa.rollouts.cluster.worker_files import FileChunk, ModelFolder, install_files, new_scratch
from severa.rollouts.datasets import RunItem
from severa.rollouts.encoding import Nodes, encode
from severa.rollouts.fingerprint import model_identities
from severa.runtime.model import describe_error
from severa.version import __version__

T = TypeVar("T")

_MOST_LOADED = 8


@dataclass(frozen=True)
class _LoadedJob:
    run_item: RunItem
    threads: ThreadPoolExecutor


class RolloutWorker:
    """One process of the cluster. Its methods run on Ray's event loop, and leave all that may block to threads.

    They return errors and do not raise them: Ray would log a raised one with its causes, which may quote a key.
    """

    def __init__(self) -> None:
        self._scratch = new_scratch()
        self._jobs: dict[str, _LoadedJob] = {}
        self._thread_pools: dict[int, ThreadPoolExecutor] = {}
        self._queries: asyncio.Queue[UsageQuery] = asyncio.Queue()
        self._query_numbers = itertools.count()
        self._awaited_answers: dict[int, Future[UsageAnswer]] = {}

    async def start(self, variables: Mapping[str, str | None]) -> str:
        """Set or unset these environment variables, and return this machine's version of severa.

        Keys come as an argument and stay in memory. Ray would store and log those of a runtime environment.
        """
        for name, value in variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        return __version__

    async def has_job(self, key: str) -> bool:
        """Whether the payload of that key is loaded."""
        return key in self._jobs

    async def lacks_model(self, model: ModelFolder) -> bool:
        """Whether the driver must send a copy of that folder."""
        return not model.copy_in(self._scratch).exists() and not model.is_visible()

    async def receive_model(self, model: ModelFolder, chunk: FileChunk) -> None:
        """Add to the copy of a model's folder."""
        model.write(self._scratch, chunk)

    async def load_job(self, key: str, payload: JobPayload, threads: int) -> SeveraError | None:
        """Load a payload, whose runs are to be made on that many threads."""
        # With one thread, the user's code is imported on the thread that will run it, as some libraries demand.
        pool = self._thread_pools.setdefault(threads, ThreadPoolExecutor(threads))
        run_item = await _on_thread(pool, partial(self._unpack, payload, asyncio.get_running_loop()))
        if isinstance(run_item, SeveraError):
            return run_item
        self._jobs[key] = _LoadedJob(run_item, pool)
        if len(self._jobs) > _MOST_LOADED:
            oldest = next(iter(self._jobs))
            del self._jobs[oldest]
        return None

    async def run(self, key: str, packed_item: bytes, trial: int) -> Nodes | SeveraError | None:
        """Make one run, and return its encoded rollout. None if the payload of that key must be loaded first."""
        job = self._jobs.get(key)
        if job is None:
            return None

        def run_and_encode() -> Nodes:
            item = pickle.loads(packed_item)
            return encode(job.run_item(item, trial), known=[item])

        return await _on_thread(job.threads, run_and_encode)

    async def poll(self, answers: Sequence[UsageAnswer]) -> list[UsageQuery]:
        """Take the answers to earlier queries, and wait for one or more new ones."""
        for answer in answers:
            await self.deliver(answer)
        queries = [await self._queries.get()]
        while not self._queries.empty():
            queries.append(self._queries.get_nowait())
        return queries

    async def deliver(self, answer: UsageAnswer) -> None:
        """Hand an answer to the thread that waits for it."""
        self._awaited_answers.pop(answer.number).set_result(answer)

    async def clean_up(self) -> None:
        """Remove this worker's files."""
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _unpack(self, payload: JobPayload, loop: asyncio.AbstractEventLoop) -> RunItem:
        ask = partial(self._ask_driver, loop, payload.account)
        cache = RemoteCache(ask)
        options = ModelOptions(payload.seed, RemoteMeter(ask), cache if payload.cached else None)
        job = payload.unpack(install_files(self._scratch, payload.files), self._model_copies(payload), options)
        cache.identities = dict(zip(model_identities(job.agent, job.dataset), payload.identities, strict=True))
        return job.bind()

    def _model_copies(self, payload: JobPayload) -> dict[str, Path]:
        copies = {model.path: model.copy_in(self._scratch) for model in payload.model_folders}
        return {path: copy for path, copy in copies.items() if copy.exists()}

    def _ask_driver(
        self, loop: asyncio.AbstractEventLoop, account: int, operation: UsageOperation, args: tuple[Any, ...]
    ) -> Any:
        """On a run's thread: queue a query for the driver's next `poll`, and wait for its answer."""
        query = UsageQuery(next(self._query_numbers), account, operation, args)
        awaited = self._awaited_answers[query.number] = Future()
        loop.call_soon_threadsafe(self._queries.put_nowait, query)
        answer = awaited.result()
        if answer.error:
            raise answer.error
        return answer.value


async def _on_thread(pool: ThreadPoolExecutor, function: Callable[[], T]) -> T | SeveraError:
    """Call a function on a thread of the pool, and return its result or its error."""

    def caught() -> T | SeveraError:
        try:
            return function()
        except SeveraError as error:
            return error
        except BaseException as error:
            return ClusterError(f"a Ray worker failed: {scrub(describe_error(error))}")

    return await asyncio.wrap_future(pool.submit(caught))
