"""The training methods `playbook` and `gepa`. Each checks its job, and runs it in a workspace from which it resumes.

A run resumes by starting again from its first step, and finding in its memo every result that it has paid for. GEPA's
own checkpoints are not used: they are pickles, and hold nothing of a step that is under way.
"""

from __future__ import annotations

import shutil
import time
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, TypeVar

from severa.agents.agent import Agent
from severa.errors import ModelError, UsageError
from severa.lang.printer import show_program
from severa.learn.data import describe_dataset, training_dataset
from severa.learn.method import TrainingJob, TrainingMethod, TuningResult
from severa.learn.policy.sites import language_sites
from severa.learn.prompts.ace import grow_playbooks
from severa.learn.prompts.cases import CaseWriter
from severa.learn.prompts.loop import Clock, PromptLearningLoop
from severa.learn.prompts.reflector import PromptReflector, open_reflector_chats
from severa.learn.prompts.runs import BatchRunner
from severa.learn.prompts.settings import GepaRecipe, PlaybookRecipe, PromptRecipe
from severa.learn.workspace import METRICS, RunIdentity, TrainingWorkspace, recipe_identity
from severa.models.chat import Chat
from severa.models.meter import BudgetSpent, MeteredChat
from severa.progress import log
from severa.rollouts.datasets import AnyDataset, TaskDataset
from severa.rollouts.executor import open_executor
from severa.rollouts.fingerprint import environment_key, fingerprint
from severa.rollouts.memo import Memo
from severa.rollouts.threads import DEFAULT_WORKERS
from severa.store import digest

AnyPromptRecipe = TypeVar("AnyPromptRecipe", bound=PromptRecipe)

_MEMO_FOLDER = "journal"
_FREE_TO_CHANGE = ("steps", "rollouts.workers")
"""The settings in which a resumed run may differ."""


class PromptMethod(TrainingMethod[AnyPromptRecipe]):
    """A method that learns advice for an agent's prompts. `clock` times the steps, for the choice of a batch size."""

    learns = "prompts"
    sites_key = "sites"
    uses_ray = True

    def __init__(self, clock: Clock = time.perf_counter) -> None:
        self._clock = clock

    @abstractmethod
    def optimize(self, loop: PromptLearningLoop, recipe: AnyPromptRecipe) -> None:
        """Take steps until the loop is over. The loop keeps the best advice that is validated."""

    def run(self, job: TrainingJob, recipe: AnyPromptRecipe) -> TuningResult:
        agent, rollouts = job.agent, recipe.rollouts
        sites = self.sites(agent.machine, recipe)
        _check_models_given(agent)
        dataset = training_dataset(
            agent,
            job.material,
            agent.options,
            max_steps=rollouts.max_steps,
            write_share=rollouts.write_share,
            customer=rollouts.customer,
        )
        chats = open_reflector_chats(agent, sites, recipe.reflection.model)
        case_writer = _case_writer(job, recipe, dataset)
        identity = self._identity(job, recipe, dataset, chats.values())

        workspace = TrainingWorkspace(job.workspace)
        memo_folder = job.workspace / _MEMO_FOLDER
        with workspace.claimed(job.sources):
            if not job.restart and workspace.resumable(identity, recipe.steps, job.trained):
                log.info(f"resuming from {job.workspace}")
            else:
                workspace.begin([])
                shutil.rmtree(memo_folder, ignore_errors=True)
            (job.workspace / METRICS).write_bytes(b"")  # a resumed run reports its earlier steps again
            workspace.describe(agent, self._settings(job, recipe))
            log.info(f"learning advice for {', '.join(sites)}; {describe_dataset(dataset)}")

            memo = Memo(memo_folder)
            with open_executor(job.ray, workers=rollouts.workers or None, journals=memo_folder / "runs") as executor:
                workers = rollouts.workers or DEFAULT_WORKERS
                runner = BatchRunner(agent, dataset, executor, memo, case_writer, workers)
                reflector = PromptReflector(chats, memo)
                loop = PromptLearningLoop(job, recipe, list(sites), runner, reflector, self._clock, workspace.append)
                result = self._learn_resumably(loop, recipe, workspace, identity)
            # A checkpoint with no identity is never resumed from.
            _checkpoint(workspace, identity if _is_repeatable(loop) else {}, loop.step, finished=True)
            return result

    def _learn_resumably(
        self, loop: PromptLearningLoop, recipe: AnyPromptRecipe, workspace: TrainingWorkspace, identity: RunIdentity
    ) -> TuningResult:
        """Learn, with the workspace marked as this run's in case it stops."""
        _checkpoint(workspace, identity, step=0, finished=False)
        try:
            return self._learn(loop, recipe)
        except KeyboardInterrupt:
            log.info(f"repeat the command to resume from {workspace.folder}")
            raise
        except ModelError:
            if loop.step <= 1:  # nothing has been learnt, and the user may well want to name another model
                _checkpoint(workspace, identity if loop.before else {}, step=0, finished=True)
            raise

    def _learn(self, loop: PromptLearningLoop, recipe: AnyPromptRecipe) -> TuningResult:
        """Measure the agent, improve its advice until the loop or the budget ends, and measure the best advice."""
        loop.measure_start()
        try:
            self.optimize(loop, recipe)
        except BudgetSpent as limit:
            loop.stopped = str(limit)
        after = loop.measure_best()
        return TuningResult(
            models={},
            adapters=loop.job.agent.bundle.adapters,
            before=loop.before,
            after=after,
            steps=loop.step,
            updates=loop.updates,
            best_step=loop.best_step,
            violations=loop.violations,
            stopped=loop.stopped,
            notes=[*loop.job.agent.notes, *loop.notes(), *loop.dataset.notes],
            metrics=loop.metrics,
            settings=self._settings(loop.job, recipe),
            playbooks=loop.best_playbooks,
            learns=self.learns,
        )

    def _settings(self, job: TrainingJob, recipe: PromptRecipe) -> dict[str, Any]:
        return {"method": self.name, "seed": job.seed, "recipe": recipe.model_dump()}

    def _identity(
        self, job: TrainingJob, recipe: PromptRecipe, dataset: AnyDataset, reflectors: Iterable[Chat]
    ) -> RunIdentity:
        """What must be the same for a memo to be this run's."""
        agent = job.agent
        named_models = sorted((name, source) for name, source in agent.sources.items() if isinstance(source, str))
        identity = {
            "method": self.name,
            "program": digest(show_program(agent.program.written)),
            "data": dataset.identity(),
            "seed": repr(job.seed),
            "models": fingerprint(agent) or digest(repr([named_models, agent.weights, agent.bundle.playbooks])),
            "reflector": digest(repr([chat.identity for chat in reflectors if isinstance(chat, MeteredChat)])),
        }
        if isinstance(dataset, TaskDataset):
            code_and_data = environment_key(dataset.origin, agent.folder) if dataset.origin else None
            tasks = [task for split in dataset.splits.values() for task in split]
            statements = [(task.scenario, task.needs_write, task.reference) for task in tasks]
            identity["environment"] = digest(repr([code_and_data, statements]))
            identity["customer"] = digest(repr(getattr(dataset.customer, "identity", None)))
        return identity | recipe_identity(recipe, _FREE_TO_CHANGE)


class PlaybookMethod(PromptMethod[PlaybookRecipe]):
    """Learns a playbook of short bullets for each site, as in ACE."""

    name = "playbook"
    recipe_type = PlaybookRecipe

    def optimize(self, loop: PromptLearningLoop, recipe: PlaybookRecipe) -> None:
        grow_playbooks(loop, recipe.validation)


class GepaMethod(PromptMethod[GepaRecipe]):
    """Evolves one passage of advice for each site, by GEPA."""

    name = "gepa"
    recipe_type = GepaRecipe

    def optimize(self, loop: PromptLearningLoop, recipe: GepaRecipe) -> None:
        from severa.learn.prompts.evolution import evolve_instructions

        evolve_instructions(loop)


def _check_models_given(agent: Agent) -> None:
    for name in language_sites(agent.machine).values():
        if name not in agent.sources:
            raise UsageError(f"no model was given for `{name}`\n  help: pass `--model {name}=MODEL`")


def _case_writer(job: TrainingJob, recipe: PromptRecipe, dataset: AnyDataset) -> CaseWriter:
    assert job.open_finder is not None, "the reflector is shown each failed run's first error"
    agent = job.agent
    find_first_error = job.open_finder(recipe.reflection.judge or None, agent.folder, agent.options)
    environment = dataset.environment if isinstance(dataset, TaskDataset) else None
    return CaseWriter(agent.program, recipe.reflection, environment, find_first_error)


def _checkpoint(workspace: TrainingWorkspace, identity: RunIdentity, step: int, *, finished: bool) -> None:
    """Record whose workspace it is. The checkpoint has no files of its own, since the memo holds the run's state."""
    with workspace.checkpointing(identity, {"step": step}, finished=finished):
        pass


def _is_repeatable(loop: PromptLearningLoop) -> bool:
    """Whether the same command would give the same result, so that it may be read from the memo.

    What failed may work next time, and a callable or an environment with no name may be another one.
    """
    if loop.reflector_gave_up or loop.run_errors:
        return False
    if isinstance(loop.dataset, TaskDataset) and loop.dataset.origin is None:
        return False
    return fingerprint(loop.job.agent) is not None
