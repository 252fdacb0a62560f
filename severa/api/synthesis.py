"""`severa.synthesize`: the search, with the fitting, training and finding of first errors that it is handed."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from severa.agents.agent import Agent
from severa.api.audit import findings_before_search
from severa.api.loading import load
from severa.api.training import tune
from severa.errors import explaining_exhaustion
from severa.first_error.mistakes import first_error
from severa.learn.fit.fitting import fit
from severa.learn.method import TuningResult
from severa.learn.recipes import method_of, read_recipe, recipe_inputs, recipe_traces
from severa.models.registry import ModelSource
from severa.progress import Progress, reporting
from severa.search.driver import DEFAULT_BUDGET, DEFAULT_WIDTH, SynthesisRequest, run_synthesis
from severa.search.results import Synthesis
from severa.search.services import SearchServices
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Split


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
    progress: Progress | None = None,
) -> Synthesis:
    """Search for an agent that Dafny proves, fit it to the data, and write it as a bundle.

    If no candidate is proved, this raises `NoProgramError` and writes only their record, beside `out`. On Ctrl-C, or if
    a planner stops answering, the best so far is saved, though never over an existing bundle.

    Args:
        spec: The `.dfy` file of the spec.
        out: The bundle's folder; by default `out/NAME`. An earlier bundle of this spec is written over.
        data: Examples in place of the spec's, or an environment's files.
        planner: A MODEL or a callable that writes candidates, after the built-in planner has had its turn.
        models: A MODEL or a callable for each of the spec's language models, by name, so that candidates can be scored.
        recipe: A recipe by which the proved candidates are tuned before they are compared.
        replace: Write over another agent in `out`, or over anything that was learnt there.
        budget: How many candidates each planner may try.
        width: How many candidates `planner` is asked for in each round.
        workers: How many runs of a candidate are under way at once.
        seed: Seeds the planners, the fitting and the models.
        max_calls: A limit on the calls of all models. The search stops there, with the best that it has.
        max_tokens: A like limit on their tokens.
        cache: Whether models' replies and Dafny's verdicts are cached.
        progress: Is called with each progress message.
    """
    request = SynthesisRequest(
        spec=Path(spec),
        out=None if out is None else Path(out),
        data=Path(data) if data else None,
        planner=planner,
        models=dict(models or {}),
        recipe=None if recipe is None else Path(recipe),
        replace=replace,
        budget=budget,
        width=width,
        workers=workers,
        seed=seed,
        max_calls=max_calls,
        max_tokens=max_tokens,
        cache=cache,
    )
    services = SearchServices(
        fit=fit, open_tuner=_RecipeTuner, find_first_error=first_error, audit_spec=findings_before_search, load=load
    )
    with reporting(progress):
        return run_synthesis(request, services)


class _RecipeTuner:
    """A recipe of `severa train`, as the search's `Tuner`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # The search scores its winner on the test part itself, and tuning must not look at it.
        self._recipe = read_recipe(path, ["validation.test_size=0"])
        self.model = self._recipe.model
        self.learns_prompts = method_of(self._recipe).learns == "prompts"

    def trace_files(self) -> list[Path]:
        return recipe_traces(self._recipe)

    def input_files(self, folder: Path) -> Iterable[Path]:
        return recipe_inputs(self._path, self._recipe, folder)

    def tune(
        self,
        agent: Agent,
        material: Split | Environment,
        workspace: Path,
        *,
        seed: int,
        trained: Path | None,
        sources: Sequence[Path],
    ) -> TuningResult:
        return tune(agent, self._recipe, material, workspace, seed=seed, trained=trained, sources=sources)
