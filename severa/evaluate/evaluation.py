"""`severa eval`: measures an agent on examples or tasks, with its guards or without. It writes no bundle."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from severa.agents.agent import Agent, open_agent
from severa.agents.bundle import BANK
from severa.agents.outputs import Output, check_not_used, json_lines
from severa.agents.records import EVALUATION, RecordFile, program_json
from severa.confidence.loading import Experience, Place, ReflectorSource
from severa.confidence.options import Calibrating
from severa.errors import UsageError, explaining_exhaustion
from severa.evaluate.on_examples import Evaluation, on_examples
from severa.evaluate.on_tasks import Plan, on_tasks
from severa.evaluate.pool import open_pool
from severa.evaluate.task_scores import TaskScores
from severa.first_error.judges import JudgeSource, open_judge
from severa.first_error.reports import INTERRUPTED, decide, of_attempts, of_trials
from severa.models.cache import ReplyCache
from severa.models.meter import Meter
from severa.models.registry import ModelOptions, ModelSource
from severa.rollouts.gathering import Progress, gather
from severa.rollouts.journal import journal_folder
from severa.tasks.environments.registry import environment_name, open_environment
from severa.tasks.inputs import agent_inputs, environment_inputs, judge_inputs

__all__ = ["INTERRUPTED", "Evaluation", "evaluate_agent", "gather"]

_TRACE = json_lines(
    "a trace of `severa eval`",
    "line inputs expected outputs loss violated error trace first_error",
    "format id task_id trial needs_write factors score measures ended error violated messages steps first_error",
)


@explaining_exhaustion()
def evaluate_agent(
    path: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    models: Mapping[str, ModelSource] | None = None,
    unguarded: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    restart: bool = False,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    cache: bool = True,
    progress: Progress = lambda message: None,
    judge: JudgeSource | None = None,
    bank: str | os.PathLike[str] | None = None,
    learn: bool = True,
    reflector: ReflectorSource | None = None,
    embedder: str | None = None,
    coverage: float | None = None,
    tolerance: float | None = None,
    environment: str | None = None,
    customer: str | Callable[[str], str] | None = None,
    split: str | None = None,
    tasks: str | Sequence[str] | None = None,
    limit: int | None = None,
    trials: int | None = None,
    max_steps: int | None = None,
    out: str | os.PathLike[str] | None = None,
    trace: str | os.PathLike[str] | None = None,
) -> Evaluation | TaskScores:
    """Measure a bundle or a program on `data`, or else on the part of its spec's data that nothing learns from.

    An agent with an environment plays its tasks instead, as the arguments from `environment` on say, and `data` is
    where that environment's files are. docs/confidence.md explains the arguments from `bank` to `tolerance`.

    At a limit on calls or tokens, or on Ctrl-C, the figures are those of the examples or episodes that were finished.
    After that, or a kill, the same call goes on from them unless it is to `restart`. `ray` is a cluster's address.
    The folder `out` gets a record for a report, and the file `trace` gets every run as JSON Lines.
    """
    if isinstance(path, Agent):
        raise UsageError("pass the path of the bundle, and its models as `models`, not a loaded agent")
    options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache else None)
    plan, place = Plan(customer, split, tasks, limit, trials, max_steps), Path(data) if data else None
    loaded = open_agent(Path(path), models or {}, options)
    for note in loaded.notes:
        progress(f"warning: {note}")
    judging = open_judge(judge, loaded.folder, options) if judge else None
    name = environment or environment_name(loaded.program)
    used: list[Path | None] = []
    if bank or out or trace:
        used += [place, *judge_inputs(loaded.folder, judge)]
        used += agent_inputs(Path(path), loaded, name, customer, reflector, embedder)
        used += environment_inputs(name, place) if name else []
    record, traced = _checked_outputs(bank, out, trace, used)
    if record:
        program = program_json(loaded.bundle.proof, Path(path))
    if not name and (given := [option for option, value in vars(plan).items() if value is not None]):
        raise UsageError(
            f"`--{given[0].replace('_', '-')}` is for an agent with an environment, and `{loaded.name}` has none\n"
            "  help: name one with `--environment NAME`"
        )
    calibrating = Calibrating(Experience(bank, reflector, embedder), coverage, tolerance, learn)
    if unguarded or name:
        for note in calibrating.without_guards(loaded) if unguarded else calibrating.in_episodes(loaded, ray):
            progress(f"warning: {note}")
    done: Evaluation | TaskScores
    with open_pool(ray, workers=workers, journals=journal_folder(), restart=restart, progress=progress) as pool:
        if name:
            loaded.conversation()  # refuses an agent that holds none
            opened = open_environment(name, loaded.folder, place)
            done = on_tasks(pool, loaded, unguarded, opened, plan, progress)
            noun, subjects = "episode", of_attempts(done.attempts, opened)
        else:
            done = on_examples(pool, loaded, unguarded, place, calibrating, workers, progress)
            noun, subjects = "line", of_trials(done.trials, done.losses if done.counts_mistakes else ())
        found = decide(noun, subjects, None if done.figures["stopped"] == INTERRUPTED else judging, workers, progress)
    done = replace(done, first_errors=found)
    done.figures["first_errors"] = found.to_json()
    done.figures.update(calls=options.meter.calls, cached=options.meter.cached, resumed=pool.resumed)
    if record:
        record.write(program, done.to_json(), done.rows())
    if traced:
        traced.write_lines(done.rows())
    return done


def _checked_outputs(
    bank: Place | None, out: Place | None, trace: Place | None, used: Sequence[Path | None]
) -> tuple[RecordFile | None, Output | None]:
    """The record and the trace. Each output is checked against the inputs, and against the outputs before it."""
    if bank and Path(bank).name != BANK:  # a bundle's own bank may be added to
        check_not_used([Path(bank)], used)
    inputs = [Path(bank), *used] if bank else used
    record = RecordFile(Path(out) / EVALUATION, "evaluation", inputs) if out else None
    traced = Output(Path(trace), _TRACE, inputs) if trace else None
    if record:
        record.check()
    if traced:
        traced.check(record.path if record else None)
    return record, traced
