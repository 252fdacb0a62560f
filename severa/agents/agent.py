"""A proved program with its models: what `severa.load` returns."""

from __future__ import annotations

import contextvars
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from severa.agents.bundle import (
    Bundle,
    read_adapters,
    read_bundle,
    read_manifest,
    read_playbooks,
    read_weights,
)
from severa.agents.origins import stale_copies
from severa.conversations.conversation import Conversation
from severa.errors import BundleError, DafnyError, InputError, NotProvedError, UsageError
from severa.lang.source import render
from severa.models.callables import CALLERS_LOOP
from severa.models.prompting.playbooks import with_playbooks
from severa.models.registry import ModelOptions, ModelSource, fits, open_models, with_adapters, with_weights
from severa.proof.files import MANIFEST, PROGRAM, SPEC, is_bundle
from severa.proof.report import Outcome
from severa.proof.sources import read_as_placed
from severa.proof.trust import Trusted, trusted_list
from severa.runtime.machine import Machine, Run
from severa.runtime.public import to_json


class Agent:
    """Call it with the agent's arguments: it returns a value that meets the `ensures`, or raises a `SeveraError`.

    It is safe to call from many threads. Get one from `severa.load`, which sees to the proof.
    """

    def __init__(self, bundle: Bundle, folder: Path, models: Mapping[str, ModelSource], options: ModelOptions) -> None:
        self.program, self.manifest, self.weights, self.folder = bundle.program, bundle.manifest, bundle.weights, folder
        self.options, self.meter = options, options.meter
        """The `meter` counts the calls and tokens that its language models have used."""
        self.machine = Machine(self.program, folder)
        self.name = self.machine.method().name
        recorded = {name: source for name, source in self.manifest.get("models", {}).items() if isinstance(source, str)}
        self.bundle, self.sources = bundle, {**recorded, **models}
        given = open_models(self.program, self.sources, folder, options)
        given = with_adapters(given, self.sources, bundle.adapters, folder, options)
        self.models = with_weights(self.program, with_playbooks(given, bundle.playbooks), self.weights)
        self.stale_copies = list(stale_copies(self.manifest, folder))
        """A note for each module or corpus in its bundle that differs from the user's own."""
        self.notes = self.stale_copies + [
            f"`{name}` runs without its tuned adapters, which fit only `{base}`"
            for name, base in dict.fromkeys(
                (one.model, one.base)
                for one in bundle.adapters.values()
                if not fits(one, self.sources.get(one.model), folder)
            )
        ]
        """What a user should know of all of its runs."""
        self._fitted = self.models.keys() - given.keys()

    @property
    def trusted(self) -> list[Trusted]:
        """The externs and axioms on which the guarantee rests."""
        return trusted_list(self.program)

    def __call__(self, /, *args: object, **inputs: object) -> Any:
        """The agent's result, or a tuple of several. Arguments may be given in their JSON form."""
        return self.run(*args, **inputs).output

    def run(self, /, *args: object, **inputs: object) -> Run:
        """Like a call, but returns the `output` together with its `trace`."""
        names = [param.name for param in self.machine.method().params]
        if len(args) > len(names) or not inputs.keys().isdisjoint(names[: len(args)]):
            raise InputError(f"`{self.name}` takes each of these once: {', '.join(names) or 'no arguments'}")
        run = self.machine.run(dict(zip(names, args, strict=False)) | inputs, self.models)
        run.trace.notes += self.notes
        for call in run.trace.calls:
            if call.model in self._fitted and call.site not in self.weights:
                run.trace.note(
                    f"`{call.model}` has not been fitted at {call.site}; `severa synthesize` fits it to data"
                )
        return run

    async def arun(self, /, *args: object, **inputs: object) -> Run:
        """`run`, without blocking the event loop."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        context = contextvars.copy_context()
        context.run(CALLERS_LOOP.set, loop := asyncio.get_running_loop())
        # Not the loop's own pool: it is small, and an async model that needs it would wait for ever.
        thread = ThreadPoolExecutor(1)
        try:
            return await loop.run_in_executor(thread, lambda: context.run(self.run, *args, **inputs))
        finally:
            thread.shutdown(wait=False)

    def conversation(self) -> Conversation:
        """A new conversation with an agent of the form `Step(history)`."""
        return Conversation(self.machine, self.models)

    def readable(self, inputs: Mapping[str, object], run: Run) -> Any:
        """A run's output as JSON for people: with reals as the nearest floats, if those too meet the `ensures`."""
        exact, rounded = to_json(run.outputs), to_json(run.outputs, rounded=True)
        try:
            fits = exact != rounded and not self.machine.breaches(inputs, rounded, undecided=True)
        except InputError:  # rounding made two keys of a map equal
            fits = False
        outputs = rounded if fits else exact
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        return f"<severa agent {self.name} from {self.folder}>"


def load(path: str | os.PathLike[str], models: Mapping[str, ModelSource] | None = None, *, seed: int = 0) -> Agent:
    """Open a bundle, which needs no Dafny, or a `.dfy` program, which is proved first.

    `models` gives, by the name of each model method, a MODEL string or a callable. It overrides what a bundle records.
    """
    return open_agent(Path(path), models or {}, ModelOptions(seed))


def open_agent(place: Path, models: Mapping[str, ModelSource], options: ModelOptions) -> Agent:
    if not isinstance(models, Mapping):
        raise UsageError('`models` must be a dict by the names of the model methods, such as {"Llm": ...}')
    return Agent(*open_bundle(place), models, options)


def open_bundle(place: Path) -> tuple[Bundle, Path]:
    """A bundle, or a program that is proved now, and the folder that it lies in."""
    try:
        is_folder = place.is_dir()
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {place}: {getattr(error, 'strerror', None) or error}") from None
    if is_folder and (place / MANIFEST).exists():
        bundle = read_bundle(place)
        if (place / SPEC).exists():
            read_as_placed(place / PROGRAM)  # refuses a program that does not hold the spec beside it
        return bundle, place.absolute()
    if is_folder and not (place / PROGRAM).exists():
        raise BundleError(f"{place} is not a bundle: it has no {MANIFEST}\n  help: `severa synthesize` writes one")
    file = place / PROGRAM if is_folder else place
    return _proved(file), file.parent.absolute()


def _proved(file: Path) -> Bundle:
    from severa.proof.cache import VerdictCache
    from severa.proof.prover import prove

    program = read_as_placed(file)
    if program.agent is None:
        raise UsageError(f"{file} has no method marked `{{:agent}}`")
    if program.agent.body is None:
        raise NotProvedError(f"{file} is a spec: its agent has no body\n  help: run `severa synthesize {file}` first")
    cache = VerdictCache()
    verdict = prove(program, cache=None if cache.tree_around([file]) else cache)
    if verdict.outcome is Outcome.TOOL_FAILURE:
        raise DafnyError(f"Dafny failed:\n{render(verdict.diagnostics)}")
    if verdict.proof is None:
        raise NotProvedError(f"{file} cannot run, as it is not proved:\n{render(verdict.diagnostics)}")
    folder, own = file.parent, file.name == PROGRAM
    manifest = read_manifest(folder) if own and is_bundle(folder) else {}
    adapters, playbooks = read_adapters(folder, manifest), read_playbooks(folder, manifest, program) if manifest else {}
    return Bundle(verdict.proof, read_weights(folder) if own else {}, {}, adapters, playbooks)
