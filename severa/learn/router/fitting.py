"""`severa route`: from an agent, its router and some questions to fitted routers and a table."""

from __future__ import annotations

import dataclasses
import os
import random
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from severa.agents.agent import Agent, open_agent
from severa.agents.bundle import as_json
from severa.agents.destinations import REPLACE_HELP
from severa.agents.origins import Origins
from severa.agents.outputs import check_not_used
from severa.errors import DataError, UsageError, explaining_exhaustion
from severa.files import restrict
from severa.lang.printer import show_program
from severa.learn.router.course import Course
from severa.learn.router.grid import Grid
from severa.learn.router.journal import Journal
from severa.learn.router.table import Comparison
from severa.models.local.chat import locate, require_installed
from severa.models.meter import Meter
from severa.models.registry import ModelOptions, ModelSource, open_models
from severa.models.routing import ROUTER
from severa.models.routing.files import RouterFile, Tuned, read_router, router_text
from severa.models.routing.router import Router
from severa.models.settings import reply_tokens
from severa.store import digest
from severa.tasks.bundled import copy_notes
from severa.tasks.corpora import corpus_state, uses_corpus
from severa.tasks.examples import Example, data_file, read_examples
from severa.tasks.inputs import agent_inputs
from severa.tasks.losses import loss_for
from severa.tasks.modules import imported_sources, module_files, python_modules
from severa.tasks.parts import admitted_examples

Place = str | os.PathLike[str]

CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
TABLE = "table.json"
_FILES = {"training-free router": "thresholds.toml", "tuned router": "tuned.toml"}


@explaining_exhaustion()
def fit_router(
    agent: Place,
    out: Place = "out/router",
    *,
    models: Mapping[str, ModelSource] | None = None,
    data: Place | None = None,
    train: int | None = None,
    test: int | None = None,
    latency: float = 0.5,
    tune: str | None = None,
    epochs: int = 6,
    clock: str = "wall",
    replace: bool = False,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    progress: Callable[[str], None] = lambda message: None,
) -> Comparison:
    """Fit the router among `models` on `train` questions, and compare it with every fixed pair on `test` others.

    The thresholds aim at the best score within `latency` times the best fixed pair's. `tune` is an `hf:` model to tune
    as a router too. Both go in the folder `out`, and the same call resumes from there. A router that was fitted there
    from other runs, or that this one starts from, is written over only with `replace`.
    """
    if clock not in CLOCKS or not latency > 0 or min(epochs, *(1 if n is None else n for n in (train, test))) < 1:
        raise UsageError("`clock` must be `wall` or `cpu`; `latency`, `epochs`, `train` and `test` must be above 0")
    if tune is not None:
        if not tune.startswith("hf:"):
            raise UsageError("only a local model can be tuned\n  help: for example, `--tune hf:distilbert/distilgpt2`")
        require_installed("`--tune`", "torch", "transformers", "llguidance", "peft")
    # A reply from the cache would have no latency.
    loaded = open_agent(Path(agent), models or {}, ModelOptions(seed, Meter(max_calls, max_tokens)))
    name, file, router = _router_of(loaded)
    questions = _questions(loaded, data)
    examples = admitted_examples(loaded.machine, read_examples(questions, loaded.program), questions, progress)
    parts = _split(examples, train, test, seed)
    grid, loss = Grid(loaded, name, router, CLOCKS[clock]), loss_for(loaded.program, loaded.folder)
    sources = [source for one in file.tree() for source in one.settings.sources()]
    folder, homes, named = Path(out), [file.path.parent, loaded.folder, Path.cwd()], python_modules(sources)
    found = module_files(homes, named)
    copies = {name: path for name, path in found.items() if path.resolve() != (folder / name).resolve()}
    used = [Path(data) if data else None, *agent_inputs(Path(agent), loaded, tune)]
    fitted = [folder / name for name in _FILES.values()]
    check_not_used([folder / name for name in (TABLE, *copies)] + ([] if replace else fitted), used)
    journal = Journal(folder, [_setup(grid, file, imported_sources(homes, named)), clock, seed])
    course = Course(grid, journal, loss, *parts, progress)
    if not replace and any(path.exists() for path in fitted) and not course.has_runs():
        raise UsageError(f"{folder} holds a router that was fitted from other runs\n  help: {REPLACE_HELP}")

    records = course.training_runs()
    choosers = [router.chooser.changed(thresholds=course.thresholds(records, latency), tuned=Tuned())]
    if tune is not None:
        choosers.append(choosers[0].changed(tuned=course.tune(records, tune, epochs, seed)))
        restrict(Path(choosers[1].settings.tuned.adapter), [questions])  # it may have learnt them by heart
    routers = {kind: Router(one, router.models, router.labels) for kind, one in zip(_FILES, choosers, strict=False)}
    texts = {_FILES[kind]: _text(one) for kind, one in routers.items()}
    made_from = {name: [copies.get(name, file.path)] for name in [*copies, *texts]}
    made_from[_FILES["tuned router"]] = [file.path, questions]  # a bundle's copy of the adapter follows this file
    origins = Origins(copies=copies, made_from=made_from)
    journal.write({name: path.read_bytes() for name, path in copies.items()} | texts, origins)
    for note in copy_notes(copies, "the folder"):
        progress(note)

    files = {kind: str(journal.folder / _FILES[kind]) for kind in routers}
    about = {"agent": loaded.name, "train": len(course.train), "test": len(course.test), "clock": clock, "files": files}
    done = course.compare(routers, about)
    journal.write({TABLE: as_json(done.to_json())}, Origins())
    return done


def _router_of(agent: Agent) -> tuple[str, RouterFile, Router]:
    routed = {name: source for name, source in agent.sources.items() if str(source).startswith(ROUTER)}
    if len(routed) != 1:
        raise UsageError(
            f"one router is fitted at a time, and `{agent.name}` has {len(routed) or 'none'}\n"
            "  help: name it with `--model NAME=router:FILE`"
        )
    [(name, source)] = routed.items()
    router = open_models(agent.program, routed, agent.folder, agent.options)[name]
    assert isinstance(router, Router)
    return name, read_router(str(source)), router


def _questions(agent: Agent, data: Place | None) -> Path:
    file = Path(data) if data else None if agent.manifest else data_file(agent.program)
    if file is None:
        raise DataError(f"`{agent.name}` has no questions to fit on\n  help: name some with `--data FILE`")
    return file


def _split(
    examples: Sequence[Example], train: int | None, test: int | None, seed: int
) -> tuple[list[Example], list[Example]]:
    """A question that comes twice is used once, so that none is in both parts."""
    distinct = {example.input_key: example for example in reversed(examples)}
    order = sorted(distinct.values(), key=lambda example: repr(example.inputs))
    random.Random(seed).shuffle(order)
    test = test or max(1, len(order) // 3)
    if (needed := test + max(train or 0, 2)) > len(order):
        raise DataError(f"the data has {len(order)} different questions, and {needed} are needed")
    return order[test:][: train and max(train, 2)], order[:test]


def _setup(grid: Grid, file: RouterFile, modules: Mapping[str, bytes]) -> str:
    """Thresholds are left out, so that a fitted router can be fitted again from the same runs."""
    agent, (own, *nested) = grid.agent, [one.settings for one in file.tree()]
    own = dataclasses.replace(own, thresholds=dataclasses.replace(own.thresholds, idf=(), perplexity=()), tuned=Tuned())
    others = {name: str(source) for name, source in agent.sources.items() if name != grid.name}
    named = [*others.values(), *(source for one in (own, *nested) for source in one.sources())]
    folders = [locate(source.removeprefix("hf:"), agent.folder) for source in named if source.startswith("hf:")]
    corpus = uses_corpus(agent.program) and corpus_state(agent.folder)
    learnt = agent.weights, agent.bundle.playbooks
    facts = own, nested, others, folders, corpus, sorted(modules.items()), learnt, reply_tokens()
    return digest(show_program(agent.program.written) + repr(facts))


def _text(router: Router) -> bytes:
    """Its adapter lies beside it, so the folder can be moved."""
    settings = router.chooser.settings
    tuned = dataclasses.replace(settings.tuned, adapter=Path(settings.tuned.adapter).name)
    return router_text(dataclasses.replace(settings, tuned=tuned)).encode()
