"""`severa synthesize`: from a spec and its data to a bundle."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from severa.agents.bundle import check_destination
from severa.agents.destinations import Destination
from severa.agents.origins import DataHash
from severa.analysis.audit import quick_findings
from severa.errors import ModelError, NoProgramError, UsageError, explaining_exhaustion
from severa.lang.program import Program
from severa.lang.source import render
from severa.learn.method import Recipe
from severa.learn.prompts.settings import PromptRecipe
from severa.learn.recipes import read_recipe, recipe_inputs, recipe_traces
from severa.models.cache import ReplyCache
from severa.models.chat import Chat
from severa.models.meter import Meter
from severa.models.registry import ModelOptions, ModelSource, open_chat, open_models
from severa.models.routing.queries import picks_retriever
from severa.proof.cache import VerdictCache
from severa.proof.gate import read_spec
from severa.proof.toolchain import find_dafny
from severa.rollouts.executor import choose_workers
from severa.runtime.externs import find_extern
from severa.runtime.machine import Machine
from severa.search.account import why_none
from severa.search.delivery import Delivery, Synthesis
from severa.search.llm.planner import DEFAULT_WIDTH, LlmPlanner
from severa.search.loop import Search
from severa.search.problem import Planner, SynthesisProblem
from severa.search.refits import Refit
from severa.search.tuning import Tuner
from severa.tasks.bundled import companions, origins_of
from severa.tasks.environments.interface import Environment
from severa.tasks.environments.registry import environment_name, open_environment
from severa.tasks.examples import Example, Split, data_file, read_examples
from severa.tasks.inputs import program_inputs, row_inputs
from severa.tasks.losses import loss_for
from severa.tasks.parts import admitted_examples, split_for

DEFAULT_BUDGET = 12


@explaining_exhaustion()
def synthesize(
    spec: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    data: str | os.PathLike[str] | None = None,
    planner: str | Callable[[str], str] | None = None,
    models: Mapping[str, ModelSource] | None = None,
    recipe: str | os.PathLike[str] | None = None,
    replace: bool = False,
    budget: int = DEFAULT_BUDGET,
    width: int = DEFAULT_WIDTH,
    workers: int | None = None,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    cache: bool = True,
    progress: Callable[[str], None] = lambda message: None,
) -> Synthesis:
    """Search for an agent that Dafny proves, fit it to the data, and write it to the folder `out`.

    The built-in planner goes first; then `planner`, if given, is asked for `width` candidates a round. Each may try
    `budget` candidates. If none is proved, this raises `NoProgramError` and writes only their record, beside `out`. On
    Ctrl-C, or if a planner stops answering, the best so far is saved, though never over an existing bundle. With a
    `recipe`, the proved candidates are tuned before they are compared.

    An earlier bundle of this spec is written over. Another agent, or anything learnt, is so only with `replace`.
    """
    if min(budget, width) < 1 or seed < 0:
        raise UsageError("the budget and the width must be 1 or more, and the seed 0 or more")
    path, sources = Path(spec), dict(models or {})
    program, folder = read_spec(path), path.parent.absolute()
    if planner is not None and program.agent and program.agent.body:
        raise UsageError(f"`{program.agent.name}` already has a body, so a planner has nothing to write")
    target = Path(out) if out is not None else _default_destination(path)
    check_destination(target)
    for routine in program.routines.values():
        if routine.has("extern"):
            find_extern(routine, folder)
    # The search scores its winner on the test part itself, and tuning must not look at it.
    settings = None if recipe is None else read_recipe(Path(recipe), ["validation.test_size=0"])
    if settings and settings.model:
        sources = dict.fromkeys(_language_models(program), settings.model) | sources
    loss, examples, place = loss_for(program, folder), [], Path(data) if data else data_file(program)
    environment, file = None, place
    if (name := environment_name(program)) and (file is None or file.is_dir()):
        environment, file = _environment(name, folder, file, progress) if sources else None, None
    if file:
        examples = admitted_examples(Machine(program, folder), read_examples(file, program), file, progress)
        progress(f"read {len(examples)} examples from {file}")
    named = [source for source in sources.values() if isinstance(source, str)]
    rows = [*row_inputs(program, folder, place, name if environment else None), *recipe_traces(settings)]
    origins, files = origins_of(program, folder, path, rows, named), companions(program, folder, (), named)
    origins = dataclasses.replace(origins, data=file, data_hash=DataHash.of(file) if file else None)
    has_data_of = Refit(program, folder, file, examples, loss).has_data_of if file else None
    destination = Destination(target, program, origins, files, None, replace, has_data_of)
    used = [file, *program_inputs(path, program, planner, *named)]
    used += recipe_inputs(Path(recipe), settings, folder) if recipe and settings else []
    destination.check(used, retrains=bool(settings) and destination.workspace.exists())
    _audit(program, folder, examples, seed, file, progress)
    parts = split_for(program, examples)
    if examples and parts.validation == parts.train:
        progress("warning: the data has too few different inputs to hold any out, so every score is of training rows")
    options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache else None)
    chat = None if planner is None else open_chat(planner, folder, options, retried=True)
    problem = SynthesisProblem(program, folder, parts.train, loss if examples else None, seed, progress, environment)
    opened, workers = open_models(program, sources, folder, options), choose_workers(program, workers, max_calls)
    verdicts = VerdictCache() if cache and not VerdictCache().tree_around([path]) else None
    tuner = _tuner(problem, settings, parts, sources, options, destination) if settings else None
    search = Search(problem, parts.validation, opened, find_dafny(), cache=verdicts, workers=workers, tuner=tuner)
    delivery = Delivery(search, parts, sources, options.meter)
    try:
        reasons = _explore(search, chat, budget, width)
        if (chosen := search.best()) is None:
            raise NoProgramError(why_none(search, reasons))
        return delivery.finish(chosen, destination)
    except NoProgramError as error:
        delivery.give_up(destination, error)
        raise
    except KeyboardInterrupt:
        delivery.rescue(destination)
        raise
    except ModelError:
        if any(attempt.candidate.reply for attempt in search.attempts):
            delivery.rescue(destination)
        raise


def _language_models(spec: Program) -> list[str]:
    asked = [model for model in spec.methods("model") if model.setting("model") == "llm"]
    return [model.name for model in asked if not picks_retriever(spec, model)]


def _environment(name: str, folder: Path, data: Path | None, progress: Callable[[str], None]) -> Environment | None:
    """An agent can be written and proved without its environment, unless the user has said where that is."""
    try:
        return open_environment(name, folder, data)
    except UsageError as error:
        if data:
            raise
        progress(f"warning: candidates will not be scored: {error}")
        return None


def _tuner(
    problem: SynthesisProblem,
    recipe: Recipe,
    parts: Split,
    sources: Mapping[str, ModelSource],
    options: ModelOptions,
    out: Destination,
) -> Tuner:
    """Refuses, before any candidate is proved, what could not be tuned."""
    given = [sources[name] for name in _language_models(problem.spec) if name in sources]
    if isinstance(recipe, PromptRecipe):
        if not given:
            raise UsageError(
                "the recipe has no model to advise\n"
                '  help: declare a `{:model "llm"}` in the spec, and give it a model in the recipe or with `--model`'
            )
    elif not any(str(source).startswith("hf:") for source in given):
        raise UsageError(
            "the recipe has no model to tune\n"
            '  help: declare a `{:model "llm"}` in the spec, and give it an `hf:` model in the recipe or with `--model`'
        )
    if not (problem.environment or (parts.train and parts.validation)):
        raise UsageError("the recipe has nothing to train on\n  help: name examples with `--data`, or an environment")
    # A file of traces may hold test rows, which can be left out only if they are known. None of them is run.
    withheld = parts.test if recipe_traces(recipe) else []
    material = problem.environment or Split(parts.train, parts.validation, withheld)
    trained = out.path if out.trained() else None
    return Tuner(problem, recipe, material, sources, options, out.workspace, trained, out.origins.quoted)


def _audit(
    spec: Program,
    folder: Path,
    examples: Sequence[Example],
    seed: int,
    data: Path | None,
    progress: Callable[[str], None],
) -> None:
    """The quick checks of the spec itself, before any model is paid for."""
    findings = quick_findings(spec, folder, examples, seed, data=data)
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise NoProgramError(f"the spec has a fault, so no bundle was written:\n{render(errors)}")
    for warning in findings:
        progress(f"warning: {warning.span}: {warning.message}")


def _default_destination(spec: Path) -> Path:
    return Path("out") / (spec.resolve().parent.name or "agent" if spec.stem in ("spec", "agent") else spec.stem)


def _explore(search: Search, chat: Chat | None, budget: int, width: int) -> list[str]:
    """Fill the pool. Returns what the built-in planners have to say if they found nothing."""
    spec, reasons = search.problem.spec, list[str]()
    if spec.agent and spec.agent.body:
        search.try_own()
        return []
    writer = LlmPlanner(chat, search, budget=budget, width=width) if chat else None
    if writer and search.tuner:  # tuning takes too long to spend on a program that was not asked for
        search.check_spec()
        search.consult(writer, budget)
        if any(attempt.proved and attempt.tuned for attempt in search.attempts):
            return []
        writer = None
    for planner in _built_in(spec):
        search.consult(planner, budget)
        if search.best():
            break
        reasons += filter(None, [planner.explain()])
    else:
        search.check_spec()
    if writer:
        search.consult(writer, budget)
    return reasons


def _built_in(spec: Program) -> list[Planner]:
    """The one that suits the spec's models comes first. The other is asked only if it finds nothing."""
    from severa.search.fallbacks.planner import FallbackPlanner
    from severa.search.formulas.planner import FormulaPlanner

    planners: list[Planner] = [FormulaPlanner(), FallbackPlanner()]
    return planners[::-1] if _language_models(spec) else planners
