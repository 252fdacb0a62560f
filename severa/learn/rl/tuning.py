"""Tunes an agent's adapters, in a folder from which the work can be resumed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import broadcast_object_list
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from severa.agents.agent import Agent
from severa.agents.bundle import as_json
from severa.agents.folders import replacing
from severa.errors import ModelError, UsageError
from severa.lang.printer import show_program
from severa.learn.method import TrainingJob, TuningResult
from severa.learn.policy.model import Policy
from severa.learn.policy.rollouts import Runner
from severa.learn.policy.sites import Plan
from severa.learn.quiet import quiet
from severa.learn.rl.course import Course
from severa.learn.rl.settings import GrpoRecipe
from severa.learn.rl.trainer import GuardedTrainer, configuration
from severa.learn.rl.work import Work
from severa.learn.workspace import CHECKPOINT_FORMAT, STATE, Workspace
from severa.models.local.adapters import ADAPTER_WEIGHTS
from severa.runtime.guards import Model
from severa.store import digest

_FREE_TO_CHANGE = ("steps", "output.", "update.batch_tokens", "update.activation_checkpointing", "rollouts.vllm_memory")


@dataclass(frozen=True)
class Tuning:
    agent: Agent
    work: Work
    plan: Plan
    recipe: GrpoRecipe
    teachers: Mapping[str, Model]
    seed: int
    course: Callable[..., Course] = Course
    further_data: str = ""
    """What else the course learns from."""

    def run(self, job: TrainingJob) -> TuningResult:
        folder, progress = job.workspace, job.progress
        with quiet():
            space, args = Workspace(folder), configuration(self.recipe, folder, self.seed)
            main = args.process_index == 0
            with space.claimed(job.sources) if main else nullcontext():
                resumes = main and not job.restart
                state = space.resumable(self._identity, self.recipe.total_steps, job.trained) if resumes else None
                [state] = broadcast_object_list([state])
                try:
                    return self._run(space, args, state, progress if main else lambda message: None)
                except KeyboardInterrupt:
                    if main and space.checkpoint.exists():
                        progress(f"repeat the command to resume from {space.checkpoint}")
                    raise
                except torch.OutOfMemoryError:
                    raise ModelError(
                        "the device ran out of memory\n  help: lower `update.batch_tokens` or `rollouts.vllm_memory`, "
                        "or set `update.activation_checkpointing`"
                    ) from None

    def _run(self, space: Workspace, args: Any, state: Any, progress: Callable[[str], None]) -> TuningResult:
        policy, main = Policy(self.plan, self.recipe, args.device, args.seed), args.process_index == 0
        course = self.course(Runner(self.agent, self.work, policy, self.recipe, self.seed), self.teachers, progress)
        sizes = ", ".join(f"{len(items):,} for {part}" for part, items in self.work.parts.items())
        progress(f"tuning {policy}; {'tasks' if self.work.conversational else 'examples'}: {sizes}")

        def report(metrics: dict[str, Any]) -> None:
            course.record.metrics.append(metrics)
            if main:
                space.append(metrics)

        def save() -> None:
            if main:
                with replacing(space.checkpoint) as draft:
                    trainer.write_state(draft)
                    for name, weights in {"weights": policy.weights(), **course.held}.items():
                        save_file(weights, draft / f"{name}.safetensors")
                    about = {"format": CHECKPOINT_FORMAT, "identity": self._identity, "finished": course.over}
                    (draft / STATE).write_bytes(as_json(about | course.state()))

        trainer = GuardedTrainer(course, args, report, save)
        if state:
            _restore(course, state, space.checkpoint)
            progress(f"resuming after step {course.record.step}, from {space.checkpoint}")
        if main:
            space.begin(course.record.metrics)
            space.describe(self.agent, self._settings(course))
        if not state:
            report(course.begin())
        if not course.over:
            trainer.train(str(space.checkpoint) if state else None)
        return self._finish(course, space, main)

    def _finish(self, course: Course, space: Workspace, main: bool) -> TuningResult:
        record, after, adapters = course.record, course.record.before, dict(self.agent.bundle.adapters)
        if record.best_step:
            course.policy.restore(course.held["best"])
            test = course.examine("test")
            after = {"validation": record.best, **({"test": test} if test else {})}
            adapters |= course.policy.export(space.adapters) if main else {}
        tests = [figures["test"]["violations"] for figures in (record.before, after) if "test" in figures]
        return TuningResult(
            models=dict.fromkeys(course.policy.methods, self.plan.base),
            adapters=adapters,
            before=record.before,
            after=after,
            steps=record.step,
            updates=record.updates,
            best_step=record.best_step,
            violations=record.violations + int(sum(tests)),
            stopped=record.stopped,
            notes=[*record.notes, *self.work.notes],
            metrics=record.metrics,
            settings=self._settings(course),
            leads=main,
            stages=record.stages,
            playbooks=self.agent.bundle.playbooks,
        )

    def _settings(self, course: Course) -> dict[str, Any]:
        return {"method": course.method, "seed": self.seed, "recipe": self.recipe.model_dump()}

    @cached_property
    def _identity(self) -> dict[str, str]:
        """What must be the same for a checkpoint to be this run's."""
        sources = {name: source for name, source in self.agent.sources.items() if isinstance(source, str)}
        earlier = [sha256((folder / ADAPTER_WEIGHTS).read_bytes()).digest() for folder in self.plan.earlier.values()]
        found = {
            "program": digest(show_program(self.agent.program.written)),
            "data": self.work.identity() + (self.further_data and digest(self.further_data)),
            "models": digest(repr([self.plan.base, sorted(sources.items()), earlier])),
            "seed": repr(self.seed),
        }
        if playbooks := self.agent.bundle.playbooks:
            found["playbooks"] = digest(repr(playbooks))
        for name, value in self.recipe.model_dump().items():
            table = {f"{name}.{key}": value[key] for key in value} if isinstance(value, dict) else {name: value}
            found |= {key: repr(setting) for key, setting in table.items() if not key.startswith(_FREE_TO_CHANGE)}
        return found


def _restore(course: Course, state: Mapping[str, Any], checkpoint: Path) -> None:
    try:
        course.restore(state)
        course.policy.restore(load_file(checkpoint / "weights.safetensors"))
        course.held = {name: load_file(checkpoint / f"{name}.safetensors") for name in course.held}
    except (OSError, SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise UsageError(
            f"{checkpoint} cannot be read: {error}\n  help: pass `--restart` to discard it. Several machines need "
            "`--out` on a file system that they share"
        ) from None
