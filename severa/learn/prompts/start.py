"""Checks a job of prompt learning, and runs it in a folder from which it can be resumed."""

from __future__ import annotations

import math
import shutil
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from severa.agents.agent import Agent
from severa.agents.bundle import as_json
from severa.agents.folders import replacing
from severa.errors import ModelError, UsageError
from severa.evaluate.pool import open_pool
from severa.first_error.mistakes import open_judge
from severa.lang.printer import show_program
from severa.learn.method import TrainingJob, TuningResult
from severa.learn.policy.sites import language_sites
from severa.learn.prompts.ace import grow_playbooks
from severa.learn.prompts.cases import Reporter
from severa.learn.prompts.course import Clock, Course
from severa.learn.prompts.journal import Journal
from severa.learn.prompts.reflector import Reflector, open_reflectors
from severa.learn.prompts.runs import Runner
from severa.learn.prompts.settings import PlaybookRecipe, PromptRecipe
from severa.learn.rl.start import work_for
from severa.learn.rl.work import Episodes, Work
from severa.learn.workspace import CHECKPOINT_FORMAT, METRICS, STATE, Workspace
from severa.models.accounts import AccountedChat
from severa.models.chat import Chat
from severa.models.meter import BudgetSpent
from severa.rollouts.fingerprint import environment_key, fingerprint
from severa.rollouts.work import Trials
from severa.store import digest
from severa.tasks.environments.registry import origin_of

_REFLECTORS_AT_ONCE = 16
_FREE_TO_CHANGE = ("steps", "rollouts.workers")


def learn_prompts(job: TrainingJob, recipe: PromptRecipe, clock: Clock = time.perf_counter) -> TuningResult:
    """`clock` times the steps, for the choice of a batch size."""
    agent, rollouts, reflection = job.agent, recipe.rollouts, recipe.reflection
    sites = language_sites(agent.machine, recipe.sites, "sites")
    if missing := [name for name in language_sites(agent.machine).values() if name not in agent.sources]:
        raise UsageError(f"no model was given for `{missing[0]}`\n  help: pass `--model {missing[0]}=MODEL`")
    work = work_for(agent, recipe, job.material, agent.options)
    chats = open_reflectors(agent, sites, reflection.model)
    judge = open_judge(reflection.judge, agent.folder, agent.options) if reflection.judge else None
    reporter = Reporter(agent.program, reflection, work.environment if isinstance(work, Episodes) else None, judge)
    space, kept = Workspace(job.workspace), job.workspace / "journal"
    identity = _identity(job, recipe, work, chats.values())

    def mark(step: int, finished: bool, identity: Mapping[str, str] = identity) -> None:
        state = {"format": CHECKPOINT_FORMAT, "identity": identity, "finished": finished, "course": {"step": step}}
        with replacing(space.checkpoint) as draft:
            (draft / STATE).write_bytes(as_json(state))

    with space.claimed(job.sources):
        state = None if job.restart else space.resumable(identity, recipe.steps, job.trained)
        if state:
            job.progress(f"resuming from {job.workspace}")
        else:
            space.begin([])
            shutil.rmtree(kept, ignore_errors=True)
        (job.workspace / METRICS).write_bytes(b"")  # a resumed run reports its earlier steps again
        space.describe(agent, {"method": _method(recipe), "seed": job.seed, "recipe": asdict(recipe)})
        journal, workers = Journal(kept), rollouts.workers or _REFLECTORS_AT_ONCE
        sizes = ", ".join(f"{len(items):,} for {part}" for part, items in work.parts.items())
        job.progress(
            f"learning advice for {', '.join(sites)}; {'tasks' if work.conversational else 'examples'}: {sizes}"
        )
        with open_pool(
            job.ray, workers=rollouts.workers or None, journals=kept / "runs", progress=job.progress
        ) as pool:
            runner = Runner(agent, work, pool, journal, reporter, rollouts.customer, workers, job.progress)
            course = Course(job, recipe, [*sites], runner, Reflector(chats, journal), clock, space.append)
            mark(0, finished=False)
            try:
                tuned = _learn(course, recipe)
            except KeyboardInterrupt:
                job.progress(f"repeat the command to resume from {job.workspace}")
                raise
            except ModelError:
                if course.step <= 1:  # nothing has been learnt, and the user may well want to name another model
                    mark(0, finished=True, identity=identity if course.before else {})
                raise
        # What failed may work next time, and a callable or an environment with no name may be another one.
        named = _fingerprint(agent) is not None and (not isinstance(work, Episodes) or origin_of(work.environment))
        repeatable = named and not (course.gave_up or course.troubles)
        mark(course.step, finished=True, identity=identity if repeatable else {})
        return tuned


def _learn(course: Course, recipe: PromptRecipe) -> TuningResult:
    course.begin()
    try:
        if isinstance(recipe, PlaybookRecipe):
            grow_playbooks(course, recipe)
        else:
            from severa.learn.prompts.evolution import evolve_instructions

            evolve_instructions(course)
    except BudgetSpent as limit:
        course.stopped = str(limit)
    after = course.before
    if course.best_step:
        test = course.examine(course.best)
        after = {"validation": course.best_figures, **({"test": test} if test else {})}
    return TuningResult(
        models={},
        adapters=course.job.agent.bundle.adapters,
        before=course.before,
        after=after,
        steps=course.step,
        updates=course.updates,
        best_step=course.best_step,
        violations=course.violations,
        stopped=course.stopped,
        notes=[*_notes(course), *course.work.notes],
        metrics=course.metrics,
        settings={"method": _method(recipe), "seed": course.job.seed, "recipe": asdict(recipe)},
        playbooks=course.best,
        learns="prompts",
    )


def _notes(course: Course) -> list[str]:
    notes, faults = [*course.job.agent.notes], course.reflector.faults
    if faults:
        commonest = max(sorted(faults), key=faults.__getitem__)
        asked = course.reflector.questions
        notes.append(f"the reflector gave no usable reply to {faults.total():,} of {asked:,} questions: {commonest}")
    if course.troubles:
        notes.append(
            f"{len(course.troubles):,} runs failed or got no reply, and count as they ended: {course.troubles[0]}"
        )
    if course.refused:
        reasons = "; ".join(f"{count:,}: {reason}" for reason, count in course.refused.most_common())
        notes.append(f"some advice was kept out of the prompt ({reasons})")
    return notes


def _method(recipe: PromptRecipe) -> str:
    return "playbook" if isinstance(recipe, PlaybookRecipe) else "gepa"


def _identity(job: TrainingJob, recipe: PromptRecipe, work: Work, chats: Iterable[Chat]) -> dict[str, str]:
    """What must be the same for a journal to be this run's."""
    agent = job.agent
    named = sorted((name, source) for name, source in agent.sources.items() if isinstance(source, str))
    found = {
        "method": _method(recipe),
        "program": digest(show_program(agent.program.written)),
        "data": work.identity(),
        "seed": repr(job.seed),
        "models": _fingerprint(agent) or digest(repr([named, agent.weights, agent.bundle.playbooks])),
        "reflector": digest(repr([chat.identity for chat in chats if isinstance(chat, AccountedChat)])),
    }
    if isinstance(work, Episodes):
        origin, tasks = origin_of(work.environment), [task for part in work.parts.values() for task in part]
        stated = [(task.scenario, task.needs_write, task.reference) for task in tasks]
        found["environment"] = digest(repr([origin and environment_key(origin, agent.folder), stated]))
        found["customer"] = digest(repr(getattr(work.customer, "identity", None)))
    for name, value in asdict(recipe).items():
        table = {f"{name}.{key}": value[key] for key in value} if isinstance(value, dict) else {name: value}
        found |= {key: repr(setting) for key, setting in table.items() if key not in _FREE_TO_CHANGE}
    return found


def _fingerprint(agent: Agent) -> str | None:
    return fingerprint(agent, Trials(unguarded=False, seconds=math.inf))
