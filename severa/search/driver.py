"""`severa synthesize` from end to end: checks the request, sets up the loop, consults the planners, and delivers.

All that can be refused is refused before Dafny is started or a model is paid for.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from severa.agents.bundle import check_destination
from severa.agents.destinations import Destination
from severa.agents.origins import DataHash
from severa.errors import ModelError, NoProgramError, UsageError
from severa.lang.program import Program
from severa.lang.source import Diagnostic, render
from severa.models.cache import ReplyCache
from severa.models.meter import Meter, ModelOptions
from severa.models.registry import ModelSource, open_chat, open_models
from severa.models.retrievers import picks_retriever
from severa.progress import log
from severa.proof.cache import VerdictCache
from severa.proof.gate import read_spec
from severa.proof.toolchain import find_dafny
from severa.rollouts.executor import choose_workers
from severa.runtime.externs import find_extern
from severa.runtime.machine import Machine
from severa.search.delivery import SearchDelivery
from severa.search.llm.planner import LlmPlanner
from severa.search.loop import SearchLoop
from severa.search.problem import Planner, SynthesisProblem
from severa.search.refits import RefitCheck
from severa.search.results import Synthesis, explain_failure
from severa.search.services import SearchServices, Tuner
from severa.search.tuning import CandidateTuner
from severa.tasks.bundled import companion_files, origins_of
from severa.tasks.environments.interface import Environment
from severa.tasks.environments.registry import environment_name, open_environment
from severa.tasks.examples import Example, Split, admitted_examples, data_file, read_examples, split_for
from severa.tasks.inputs import program_inputs, row_inputs
from severa.tasks.losses import Loss, loss_for

DEFAULT_BUDGET = 12
DEFAULT_WIDTH = 3


@dataclass(frozen=True)
class SynthesisRequest:
    """The arguments of `severa.synthesize`, which explains them."""

    spec: Path
    out: Path | None
    data: Path | None
    planner: str | Callable[[str], str] | None
    models: Mapping[str, ModelSource]
    recipe: Path | None
    replace: bool
    budget: int
    width: int
    workers: int | None
    seed: int
    max_calls: int | None
    max_tokens: int | None
    cache: bool

    @property
    def folder(self) -> Path:
        """The spec's folder."""
        return self.spec.parent.absolute()

    @property
    def bundle(self) -> Path:
        """Where the bundle goes: by default in `out/`, named for the spec or, if its name says nothing, its folder."""
        if self.out is not None:
            return self.out
        if self.spec.stem in ("spec", "agent"):
            return Path("out") / (self.spec.resolve().parent.name or "agent")
        return Path("out") / self.spec.stem


@dataclass(frozen=True)
class _SearchData:
    """What candidates are fitted to and scored on: a file of examples, an environment, or nothing."""

    loss: Loss
    location: Path | None
    """What the user or the spec names: the file of examples, or an environment's folder."""
    file: Path | None = None
    examples: Sequence[Example] = ()
    environment: Environment | None = None


def run_synthesis(request: SynthesisRequest, services: SearchServices) -> Synthesis:
    """Search for an agent, and write its bundle. Raises `NoProgramError` if none is proved."""
    spec = _read_checked_spec(request)
    tuner = None if request.recipe is None else services.open_tuner(request.recipe)
    if tuner and tuner.model:
        # The recipe's model stands behind each language model for which the user gave none.
        from_recipe = dict.fromkeys(_language_models(spec), tuner.model)
        request = replace(request, models={**from_recipe, **request.models})
    data = _open_data(request, spec)
    destination = _checked_destination(request, spec, data, tuner)
    _report_audit(services.audit_spec(spec, request.folder, data.examples, request.seed, data=data.file))

    split = split_for(spec, data.examples)
    if data.examples and split.validation == split.train:
        log.info("warning: the data has too few different inputs to hold any out, so every score is of training rows")
    loss = data.loss if data.examples else None
    problem = SynthesisProblem(spec, request.folder, split.train, loss, request.seed, environment=data.environment)

    meter = Meter(request.max_calls, request.max_tokens)
    options = ModelOptions(request.seed, meter, ReplyCache() if request.cache else None)
    chat = None if request.planner is None else open_chat(request.planner, request.folder, options, retried=True)
    models = open_models(spec, request.models, request.folder, options)
    workers = choose_workers(spec, request.workers, request.max_calls)
    candidate_tuner = _candidate_tuner(tuner, problem, split, request.models, options, destination) if tuner else None
    loop = SearchLoop(
        problem,
        split.validation,
        models,
        find_dafny(),
        fit=services.fit,
        tuner=candidate_tuner,
        cache=_verdict_cache(request),
        workers=workers,
    )
    llm_planner = None
    if chat:
        llm_planner = LlmPlanner(chat, loop, services.find_first_error, budget=request.budget, width=request.width)
    delivery = SearchDelivery(loop, split, request.models, meter, destination, services.load)
    return _search_and_deliver(loop, llm_planner, request.budget, delivery)


def _search_and_deliver(
    loop: SearchLoop, llm_planner: Planner | None, budget: int, delivery: SearchDelivery
) -> Synthesis:
    """Run the search, and save what there is to save however it ends."""
    try:
        reasons = _consult_planners(loop, llm_planner, budget)
        chosen = loop.best()
        if chosen is None:
            raise NoProgramError(explain_failure(loop.attempts, reasons, loop.stopped))
        return delivery.finish(chosen)
    except NoProgramError as error:
        delivery.record_failure(error)
        raise
    except KeyboardInterrupt:
        delivery.rescue()
        raise
    except ModelError:
        # A planner model that never replied is misconfigured, and its search is not worth saving.
        if any(attempt.candidate.reply for attempt in loop.attempts):
            delivery.rescue()
        raise


def _consult_planners(loop: SearchLoop, llm_planner: Planner | None, budget: int) -> list[str]:
    """Give each planner its turn. Returns what the built-in planners have to say if they found nothing."""
    spec = loop.problem.spec
    if spec.agent and spec.agent.body:
        loop.try_own_body()
        return []

    if llm_planner and loop.tuner:
        # The planner model goes first, since tuning takes too long to spend on a program that was not asked for.
        loop.check_spec()
        loop.consult(llm_planner, budget)
        if any(attempt.proved and attempt.tuned for attempt in loop.attempts):
            return []
        llm_planner = None

    reasons = []
    for planner in _built_in_planners(spec):
        loop.consult(planner, budget)
        if loop.best():
            break
        if reason := planner.explain():
            reasons.append(reason)
    else:
        loop.check_spec()  # no planner got anywhere, which may be the spec's own doing
    if llm_planner:
        loop.consult(llm_planner, budget)
    return reasons


def _built_in_planners(spec: Program) -> list[Planner]:
    """The one that suits the spec's models comes first. The other is asked only if it finds nothing."""
    from severa.search.fallbacks.planner import FallbackPlanner
    from severa.search.formulas.planner import FormulaPlanner

    if _language_models(spec):
        return [FallbackPlanner(), FormulaPlanner()]
    return [FormulaPlanner(), FallbackPlanner()]


# Setting up


def _read_checked_spec(request: SynthesisRequest) -> Program:
    """Read the spec, and refuse a request that is wrong whatever the data."""
    if request.budget < 1 or request.width < 1 or request.seed < 0:
        raise UsageError("the budget and the width must be 1 or more, and the seed 0 or more")
    spec = read_spec(request.spec)
    if request.planner is not None and spec.agent and spec.agent.body:
        raise UsageError(f"`{spec.agent.name}` already has a body, so a planner has nothing to write")
    check_destination(request.bundle)
    # An extern that cannot be imported is refused now, and not after a proof.
    for routine in spec.routines.values():
        if routine.has("extern"):
            find_extern(routine, request.folder)
    return spec


def _language_models(spec: Program) -> list[str]:
    """The names of the spec's language models, less those that only pick a retriever."""
    declared = [model for model in spec.methods("model") if model.setting("model") == "llm"]
    return [model.name for model in declared if not picks_retriever(spec, model)]


def _open_data(request: SynthesisRequest, spec: Program) -> _SearchData:
    loss = loss_for(spec, request.folder)
    location = request.data or data_file(spec)
    name = environment_name(spec)
    if name and (location is None or location.is_dir()):
        # Without a model no candidate could play, so the environment is not opened.
        environment = _try_environment(name, request.folder, location) if request.models else None
        return _SearchData(loss, location, environment=environment)
    if location is None:
        return _SearchData(loss, location)
    examples = admitted_examples(Machine(spec, request.folder), read_examples(location, spec), location)
    log.info(f"read {len(examples)} examples from {location}")
    return _SearchData(loss, location, file=location, examples=examples)


def _try_environment(name: str, folder: Path, data: Path | None) -> Environment | None:
    """An agent can be written and proved without its environment, unless the user has said where that is."""
    try:
        return open_environment(name, folder, data)
    except UsageError as error:
        if data:
            raise
        log.info(f"warning: candidates will not be scored: {error}")
        return None


def _checked_destination(
    request: SynthesisRequest, spec: Program, data: _SearchData, tuner: Tuner | None
) -> Destination:
    """Plan the bundle, and refuse to write it over an input, another agent, or what was learnt."""
    folder = request.folder
    named_models = [source for source in request.models.values() if isinstance(source, str)]
    environment = environment_name(spec) if data.environment else None
    row_files = list(row_inputs(spec, folder, data.location, environment))
    if tuner:
        row_files += tuner.trace_files()
    origins = origins_of(spec, folder, request.spec, row_files, named_models)
    files = companion_files(spec, folder, (), named_models)
    origins = replace(origins, data=data.file, data_hash=DataHash.of(data.file) if data.file else None)
    refit = RefitCheck(spec, folder, data.file, data.examples, data.loss) if data.file else None
    destination = Destination(
        request.bundle,
        spec,
        origins,
        files,
        weights=None,
        replace=request.replace,
        has_data_of=refit.has_data_of if refit else None,
    )

    inputs = [data.file, *program_inputs(request.spec, spec, request.planner, *named_models)]
    if tuner:
        inputs += tuner.input_files(folder)
    destination.check(inputs, retrains=tuner is not None and destination.workspace.exists())
    return destination


def _report_audit(findings: Sequence[Diagnostic]) -> None:
    """An error in the spec itself ends the search, and a warning is passed on."""
    errors = [finding for finding in findings if finding.severity == "error"]
    if errors:
        raise NoProgramError(f"the spec has a fault, so no bundle was written:\n{render(errors)}")
    for warning in findings:
        log.info(f"warning: {warning.span}: {warning.message}")


def _verdict_cache(request: SynthesisRequest) -> VerdictCache | None:
    """A cache that lies in the spec's own tree may have come with it, so its verdicts are not believed."""
    if not request.cache:
        return None
    cache = VerdictCache()
    return None if cache.tree_around([request.spec]) else cache


def _candidate_tuner(
    tuner: Tuner,
    problem: SynthesisProblem,
    split: Split,
    models: Mapping[str, ModelSource],
    options: ModelOptions,
    destination: Destination,
) -> CandidateTuner:
    """Set a recipe to work on this search, or refuse one that has no model to tune or nothing to train on."""
    given = [models[name] for name in _language_models(problem.spec) if name in models]
    if tuner.learns_prompts and not given:
        raise UsageError(
            "the recipe has no model to advise\n"
            '  help: declare a `{:model "llm"}` in the spec, and give it a model in the recipe or with `--model`'
        )
    if not tuner.learns_prompts and not any(str(source).startswith("hf:") for source in given):
        raise UsageError(
            "the recipe has no model to tune\n"
            '  help: declare a `{:model "llm"}` in the spec, and give it an `hf:` model in the recipe or with `--model`'
        )
    if not (problem.environment or (split.train and split.validation)):
        raise UsageError("the recipe has nothing to train on\n  help: name examples with `--data`, or an environment")
    # A file of traces may hold test rows, which can be left out only if they are known. None of them is run.
    withheld = split.test if tuner.trace_files() else []
    return CandidateTuner(
        tuner,
        problem,
        material=problem.environment or Split(split.train, split.validation, withheld),
        models=models,
        options=options,
        workspace=destination.workspace,
        trained=destination.path if destination.trained() else None,
        sources=destination.origins.quoted,
    )
