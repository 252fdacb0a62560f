"""`severa route`: from an agent, its router and some questions to fitted routers and a table."""

from __future__ import annotations

import os
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from severa.agents.agent import Agent, open_agent
from severa.agents.bundle import json_bytes
from severa.agents.destinations import REPLACE_HELP
from severa.agents.origins import Origins
from severa.agents.outputs import check_not_used
from severa.errors import DataError, UsageError, explaining_exhaustion
from severa.files import restrict
from severa.lang.printer import show_program
from severa.learn.router.experiment import RouterExperiment, RouterFolder
from severa.learn.router.grid import PairGrid
from severa.learn.router.table import RouterComparison
from severa.models.local.chat import locate, require_installed
from severa.models.meter import Meter, ModelOptions
from severa.models.registry import ModelSource, open_models
from severa.models.routing import ROUTER
from severa.models.routing.files import RouterFile, TunedSettings, read_router, router_text
from severa.models.routing.router import Router
from severa.models.settings import reply_tokens
from severa.progress import Progress, log, reporting
from severa.store import digest
from severa.tasks.bundled import copy_notes
from severa.tasks.corpora import corpus_state, uses_corpus
from severa.tasks.examples import Example, admitted_examples, data_file, read_examples
from severa.tasks.inputs import agent_inputs
from severa.tasks.losses import loss_for
from severa.tasks.modules import imported_sources, module_files, python_modules

PathLike = str | os.PathLike[str]

CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
TABLE = "table.json"

_TRAINING_FREE = "training-free router"
_TUNED = "tuned router"
_ROUTER_FILES = {_TRAINING_FREE: "thresholds.toml", _TUNED: "tuned.toml"}
_LEAST_TRAINING_QUESTIONS = 2
"""One to time, and another to warm up on."""


@explaining_exhaustion()
def fit_router(
    agent: PathLike,
    out: PathLike = "out/router",
    *,
    models: Mapping[str, ModelSource] | None = None,
    data: PathLike | None = None,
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
    progress: Progress | None = None,
) -> RouterComparison:
    """Fit an agent's router on some questions, and compare it with every fixed pair on others.

    Args:
        agent: A bundle, or a `.dfy` program.
        out: The folder for the routers and the table. The same call resumes from there.
        models: A MODEL or a callable for each model method, by name. Exactly one must be a `router:`.
        data: The questions, in place of the spec's.
        train: How many questions to fit on; by default, all that are not for the test.
        test: How many to compare on; by default, a third.
        latency: The thresholds aim at the best score within this share of the best fixed pair's latency.
        tune: An `hf:` model to tune as a router too.
        epochs: How often that model sees each question.
        clock: `wall` or `cpu`.
        replace: Write over a router in `out` that was fitted from other runs, or that this one starts from.
        seed: Seeds the choice of questions, the models and the tuning.
        max_calls: A limit on the models' calls.
        max_tokens: A limit on their tokens.
        progress: Is called with each progress message.
    """
    counts = [count for count in (epochs, train, test) if count is not None]
    if clock not in CLOCKS or not latency > 0 or min(counts) < 1:
        raise UsageError("`clock` must be `wall` or `cpu`; `latency`, `epochs`, `train` and `test` must be above 0")
    if tune is not None:
        if not tune.startswith("hf:"):
            raise UsageError("only a local model can be tuned\n  help: for example, `--tune hf:distilbert/distilgpt2`")
        require_installed("`--tune`", "torch", "transformers", "llguidance", "peft")
    out = Path(out)
    data_path = Path(data) if data else None

    with reporting(progress):
        # There is no reply cache, since a reply from it would have no latency.
        loaded = open_agent(Path(agent), models or {}, ModelOptions(seed, Meter(max_calls, max_tokens)))
        routed_method, router_file, router = _router_of(loaded)
        questions_file = _questions_file(loaded, data_path)
        examples = read_examples(questions_file, loaded.program)
        examples = admitted_examples(loaded.machine, examples, questions_file)
        training_questions, test_questions = _split_questions(examples, train, test, seed)
        grid = PairGrid(loaded, routed_method, router, CLOCKS[clock])
        loss = loss_for(loaded.program, loaded.folder)

        # Refuse to write over anything before a model is paid for.
        modules = _RouterModules.find(router_file, loaded, out)
        fitted_files = [out / name for name in _ROUTER_FILES.values()]
        outputs = [out / name for name in (TABLE, *modules.to_copy)]
        if not replace:
            outputs += fitted_files
        check_not_used(outputs, [data_path, *agent_inputs(Path(agent), loaded, tune)])
        setup = [_setup_digest(grid, router_file, modules.sources), clock, seed]
        folder = RouterFolder(out, setup)
        experiment = RouterExperiment(grid, folder, loss, training_questions, test_questions)
        if not replace and any(path.exists() for path in fitted_files) and not experiment.has_runs():
            raise UsageError(f"{out} holds a router that was fitted from other runs\n  help: {REPLACE_HELP}")

        # Fit the routers on the training questions, and write them.
        runs = experiment.run_training_questions()
        thresholds = experiment.fit_thresholds(runs, latency)
        chooser = router.chooser.changed(thresholds=thresholds, tuned=TunedSettings())
        routers = {_TRAINING_FREE: Router(chooser, router.models, router.labels)}
        if tune is not None:
            tuned = experiment.tune(runs, tune, epochs, seed)
            routers[_TUNED] = Router(chooser.changed(tuned=tuned), router.models, router.labels)
            restrict(Path(tuned.adapter), [questions_file])  # it may have learnt them by heart
        _write_routers(folder, routers, modules.to_copy, router_file.path, questions_file)

        # Compare them with the fixed pairs on the test questions.
        files = {name: str(out / _ROUTER_FILES[name]) for name in routers}
        comparison = experiment.compare(routers, files, clock)
        folder.write({TABLE: json_bytes(comparison.to_json())}, Origins())
        return comparison


@dataclass(frozen=True)
class _RouterModules:
    """The user's Python modules behind a router's `python:` models."""

    sources: Mapping[str, bytes]
    """Their text, with that of what they import."""
    to_copy: dict[str, Path]
    """Those that a fitted router needs beside it, by their names there."""

    @staticmethod
    def find(router_file: RouterFile, agent: Agent, out: Path) -> _RouterModules:
        names = python_modules(_all_sources(router_file))
        folders = [router_file.path.parent, agent.folder, Path.cwd()]
        files = module_files(folders, names)
        to_copy = {name: path for name, path in files.items() if path.resolve() != (out / name).resolve()}
        return _RouterModules(imported_sources(folders, names), to_copy)


def _all_sources(router_file: RouterFile) -> list[str]:
    """Every MODEL that a router, or one that is nested in it, may talk to."""
    return [source for file in router_file.tree() for source in file.settings.sources()]


def _router_of(agent: Agent) -> tuple[str, RouterFile, Router]:
    """The name of the agent's one routed model method, its router's file, and the router."""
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


def _questions_file(agent: Agent, data: Path | None) -> Path:
    # A bundle does not hold the data that its spec names.
    if data is None and not agent.manifest:
        data = data_file(agent.program)
    if data is None:
        raise DataError(f"`{agent.name}` has no questions to fit on\n  help: name some with `--data FILE`")
    return data


def _split_questions(
    examples: Sequence[Example], train: int | None, test: int | None, seed: int
) -> tuple[list[Example], list[Example]]:
    """The training and the test questions. One that comes twice is used once, so that none is in both parts."""
    distinct = {example.input_key: example for example in reversed(examples)}  # the first of each wins
    # Sorted first, so that the order of the file does not matter.
    shuffled = sorted(distinct.values(), key=lambda example: repr(example.inputs))
    random.Random(seed).shuffle(shuffled)
    test_size = test or max(1, len(shuffled) // 3)
    needed = test_size + max(train or 0, _LEAST_TRAINING_QUESTIONS)
    if needed > len(shuffled):
        raise DataError(f"the data has {len(shuffled)} different questions, and {needed} are needed")
    end = len(shuffled) if train is None else needed
    return shuffled[test_size:end], shuffled[:test_size]


def _setup_digest(grid: PairGrid, router_file: RouterFile, modules: Mapping[str, bytes]) -> str:
    """A digest of all that a run with a fixed pair depends on, beside its question. Stored runs are found by it."""
    agent = grid.agent
    settings, *nested = [file.settings for file in router_file.tree()]
    # What is fitted is left out, so that a fitted router can be fitted again from the same runs.
    unfitted = settings.thresholds.changed(idf=(), perplexity=())
    settings = settings.changed(thresholds=unfitted, tuned=TunedSettings())
    other_models = {name: str(source) for name, source in agent.sources.items() if name != grid.routed_method}

    # A local model counts with the state of its files.
    sources = list(other_models.values())
    for router_settings in (settings, *nested):
        sources += router_settings.sources()
    local_models = [locate(source.removeprefix("hf:"), agent.folder) for source in sources if source.startswith("hf:")]

    corpus = uses_corpus(agent.program) and corpus_state(agent.folder)
    learnt = (agent.weights, agent.bundle.playbooks)
    facts = (settings, nested, other_models, local_models, corpus, sorted(modules.items()), learnt, reply_tokens())
    return digest(show_program(agent.program.written) + repr(facts))


def _write_routers(
    folder: RouterFolder, routers: Mapping[str, Router], modules: dict[str, Path], original: Path, questions: Path
) -> None:
    """Write each router's file, and copies of the `modules`. None is more readable than what it was made from."""
    files = {name: path.read_bytes() for name, path in modules.items()}
    files |= {_ROUTER_FILES[name]: _router_file_text(router) for name, router in routers.items()}
    made_from = {name: [modules.get(name, original)] for name in files}
    made_from[_ROUTER_FILES[_TUNED]] = [original, questions]  # a bundle's copy of the adapter follows this file
    folder.write(files, Origins(copies=modules, made_from=made_from))
    for note in copy_notes(modules, "the folder"):
        log.info(note)


def _router_file_text(router: Router) -> bytes:
    """A router's TOML. It names its adapter by a relative path, so the folder can be moved."""
    settings = router.chooser.settings
    tuned = settings.tuned.changed(adapter=Path(settings.tuned.adapter).name)
    return router_text(settings.changed(tuned=tuned)).encode()
