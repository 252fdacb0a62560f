"""`Agent`, a proved program with its models, and the opening of one from a bundle or a `.dfy` file."""

from __future__ import annotations

import contextvars
import os
from collections.abc import Mapping
from contextlib import suppress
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
from severa.models.meter import ModelOptions
from severa.models.prompting.playbooks import with_playbooks
from severa.models.registry import ModelSource, adapter_fits, open_models, with_adapters, with_weights
from severa.proof.admission import trusted_list
from severa.proof.files import MANIFEST, PROGRAM, SPEC, is_bundle
from severa.proof.gate import read_as_placed
from severa.proof.report import ProofOutcome
from severa.proof.results import TrustedDeclaration
from severa.runtime.machine import Machine, Run
from severa.runtime.public import to_json


class Agent:
    """A proved program with its models.

    Call it with the agent's arguments: it returns a value that meets the `ensures`, or raises a `SeveraError`.
    It is safe to call from many threads. Get one from `severa.load`, which sees to the proof.
    """

    def __init__(self, bundle: Bundle, folder: Path, models: Mapping[str, ModelSource], options: ModelOptions) -> None:
        self.bundle = bundle
        self.program = bundle.program
        self.manifest = bundle.manifest
        self.weights = bundle.weights
        self.folder = folder
        """Where its externs, its corpus and its models' modules are looked for."""
        self.options = options
        self.meter = options.meter
        """Counts the calls and tokens that its language models have used."""
        self.machine = Machine(self.program, folder)
        self.name = self.machine.method().name

        # The caller's models override the bundle's. Each is then given what was learnt for it.
        recorded = {name: source for name, source in self.manifest.get("models", {}).items() if isinstance(source, str)}
        self.sources = {**recorded, **models}
        """The MODEL string or the callable behind each model method."""
        opened = open_models(self.program, self.sources, folder, options)
        opened = with_adapters(opened, self.sources, bundle.adapters, folder, options)
        advised = with_playbooks(opened, bundle.playbooks)
        self.models = with_weights(self.program, advised, self.weights)
        # The model methods with no source are numeric ones, which run on the bundle's weights.
        self._fitted_models = self.models.keys() - opened.keys()

        self.stale_copies = list(stale_copies(self.manifest, folder))
        """A note for each module or corpus in its bundle that differs from the user's own."""
        self.notes = self.stale_copies + self._unused_adapter_notes()
        """What a user should know of all of its runs."""

    def _unused_adapter_notes(self) -> list[str]:
        notes = [
            f"`{adapter.model}` runs without its tuned adapters, which fit only `{adapter.base}`"
            for adapter in self.bundle.adapters.values()
            if not adapter_fits(adapter, self.sources.get(adapter.model), self.folder)
        ]
        return list(dict.fromkeys(notes))

    @property
    def trusted(self) -> list[TrustedDeclaration]:
        """The externs and axioms on which the guarantee rests."""
        return trusted_list(self.program)

    def __call__(self, /, *args: object, **inputs: object) -> Any:
        """Run the agent, and return its result, or a tuple of several. Arguments may be given in their JSON form."""
        return self.run(*args, **inputs).output

    def run(self, /, *args: object, **inputs: object) -> Run:
        """Run the agent as a call does, and return the `output` together with its `trace`."""
        names = [param.name for param in self.machine.method().params]
        positional = dict(zip(names, args, strict=False))
        if len(args) > len(names) or positional.keys() & inputs.keys():
            raise InputError(f"`{self.name}` takes each of these once: {', '.join(names) or 'no arguments'}")
        run = self.machine.run(positional | inputs, self.models)
        run.trace.notes += self.notes
        for call in run.trace.calls:
            if call.model in self._fitted_models and call.site not in self.weights:
                run.trace.note(
                    f"`{call.model}` has not been fitted at {call.site}; `severa synthesize` fits it to data"
                )
        return run

    async def arun(self, /, *args: object, **inputs: object) -> Run:
        """Run the agent as `run` does, without blocking the event loop."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        loop = asyncio.get_running_loop()
        context = contextvars.copy_context()
        context.run(CALLERS_LOOP.set, loop)
        # Not the loop's own pool: it is small, and an async model that needs it would wait for ever.
        thread = ThreadPoolExecutor(1)
        try:
            return await loop.run_in_executor(thread, lambda: context.run(self.run, *args, **inputs))
        finally:
            thread.shutdown(wait=False)

    def conversation(self) -> Conversation:
        """Start a new conversation with an agent of the form `Step(history)`."""
        return Conversation(self.machine, self.models)

    def readable(self, inputs: Mapping[str, object], run: Run) -> Any:
        """Return a run's output as JSON for people: with reals as the nearest floats, if those meet the `ensures`."""
        outputs = to_json(run.outputs)
        rounded = to_json(run.outputs, rounded=True)
        with suppress(InputError):  # rounding made two keys of a map equal
            if rounded != outputs and not self.machine.breaches(inputs, rounded, undecided=True):
                outputs = rounded
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        return f"<severa agent {self.name} from {self.folder}>"


def load_agent(
    path: str | os.PathLike[str], models: Mapping[str, ModelSource] | None = None, *, seed: int = 0
) -> Agent:
    """Open a bundle, which needs no Dafny, or a `.dfy` program, which is proved first.

    `models` gives, by the name of each model method, a MODEL string or a callable. It overrides what a bundle records.
    The public `severa.load` is this, with an experience bank added.
    """
    return open_agent(Path(path), models or {}, ModelOptions(seed))


def open_agent(place: Path, models: Mapping[str, ModelSource], options: ModelOptions) -> Agent:
    """Open an agent as `load_agent` does, with full `options` for its models."""
    if not isinstance(models, Mapping):
        raise UsageError('`models` must be a dict by the names of the model methods, such as {"Llm": ...}')
    return Agent(*open_bundle(place), models, options)


def open_bundle(place: Path) -> tuple[Bundle, Path]:
    """Return the bundle at `place`, or one for the program there, which is proved now; and its folder."""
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


def never_abstains_notes(agent: Agent, cause: str) -> list[str]:
    """Return a note for each guard that is marked `{:abstain}`. `cause` completes "`G` never abstains, as ..."."""
    marked = [guard.name for guard in agent.program.methods("guard") if guard.has("abstain")]
    return [f"`{name}` never abstains, as {cause}" for name in marked]


def _proved(file: Path) -> Bundle:
    """Prove a program, and make a bundle of it in memory."""
    from severa.proof.cache import VerdictCache
    from severa.proof.prover import prove

    program = read_as_placed(file)
    if program.agent is None:
        raise UsageError(f"{file} has no method marked `{{:agent}}`")
    if program.agent.body is None:
        raise NotProvedError(f"{file} is a spec: its agent has no body\n  help: run `severa synthesize {file}` first")
    cache = VerdictCache()
    # A cache inside the program's own tree could have come with it, and so is not believed.
    verdict = prove(program, cache=None if cache.tree_around([file]) else cache)
    if verdict.outcome is ProofOutcome.TOOL_FAILURE:
        raise DafnyError(f"Dafny failed:\n{render(verdict.diagnostics)}")
    if verdict.proof is None:
        raise NotProvedError(f"{file} cannot run, as it is not proved:\n{render(verdict.diagnostics)}")
    if file.name != PROGRAM:
        return Bundle(verdict.proof, weights={}, manifest={})
    # A bundle's own program keeps what was learnt for it, even if it has been edited since.
    folder = file.parent
    if not is_bundle(folder):
        return Bundle(verdict.proof, read_weights(folder), manifest={})
    manifest = read_manifest(folder)
    adapters = read_adapters(folder, manifest)
    playbooks = read_playbooks(folder, manifest, program)
    return Bundle(verdict.proof, read_weights(folder), manifest={}, adapters=adapters, playbooks=playbooks)
