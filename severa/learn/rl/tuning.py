"""Runs a training loop in a workspace: it loads the policy, resumes or begins, saves checkpoints, and reports."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cached_property
from hashlib import sha256
from typing import Any

import torch
from accelerate.utils import broadcast_object_list
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from severa.errors import ModelError, UsageError
from severa.lang.printer import show_program
from severa.learn.data import describe_dataset
from severa.learn.method import TrainingJob, TuningResult, silenced
from severa.learn.policy.model import TrainablePolicy, quiet
from severa.learn.policy.sites import AdapterPlan
from severa.learn.rl.loop import GrpoLoop
from severa.learn.rl.settings import GrpoRecipe
from severa.learn.rl.trainer import GuardedTrainer, trl_config
from severa.learn.successors import named_models
from severa.learn.workspace import TrainingWorkspace, recipe_identity
from severa.models.local.adapters import ADAPTER_WEIGHTS
from severa.progress import log
from severa.rollouts.datasets import AnyDataset
from severa.store import digest

_FREE_KEYS = ("steps", "output", "update.batch_tokens", "update.activation_checkpointing", "rollouts.vllm_memory")
"""The settings that may change when a run is resumed, since they do not change what a step learns."""


def open_policy(plan: AdapterPlan, recipe: GrpoRecipe, device: torch.device, seed: int) -> TrainablePolicy:
    """Load the base model, and give it the adapters that the recipe asks for."""
    return TrainablePolicy(
        plan,
        recipe.lora,
        recipe.rollouts,
        device=device,
        precision=recipe.update.precision,
        batch_tokens=recipe.update.batch_tokens,
        seed=seed,
    )


class AdapterTuning:
    """One run of a loop, in this process. Of several processes, only the first reads or writes the workspace's state.

    `make_loop` is given the loaded policy. `extra_data` stands for whatever the loop learns from beside the dataset.
    """

    def __init__(
        self,
        job: TrainingJob,
        recipe: GrpoRecipe,
        dataset: AnyDataset,
        plan: AdapterPlan,
        make_loop: Callable[[TrainablePolicy], GrpoLoop],
        extra_data: str = "",
    ) -> None:
        self._job = job
        self._recipe = recipe
        self._dataset = dataset
        self._plan = plan
        self._make_loop = make_loop
        self._extra_data = extra_data
        self._workspace = TrainingWorkspace(job.workspace)
        with quiet():
            self._args = trl_config(recipe, job.workspace, job.seed)
        self._is_main = self._args.process_index == 0

    def run(self) -> TuningResult:
        """Train to the end, from the workspace's checkpoint if that is this run's."""
        job, workspace = self._job, self._workspace
        claim = workspace.claimed(job.sources) if self._is_main else nullcontext()
        with quiet(), silenced(not self._is_main), claim:
            checkpoint = None
            if self._is_main and not job.restart:
                checkpoint = workspace.resumable(self._identity, self._recipe.total_steps, job.trained)
            [checkpoint] = broadcast_object_list([checkpoint])  # from the first process to the others
            try:
                return self._result(self._train(checkpoint))
            except KeyboardInterrupt:
                if workspace.checkpoint.exists():
                    log.info(f"repeat the command to resume from {workspace.checkpoint}")
                raise
            except torch.OutOfMemoryError:
                raise ModelError(
                    "the device ran out of memory\n  help: lower `update.batch_tokens` or `rollouts.vllm_memory`, "
                    "or set `update.activation_checkpointing`"
                ) from None

    def _train(self, checkpoint: Mapping[str, Any] | None) -> GrpoLoop:
        """Load the policy, and run the loop to its end: from the checkpoint's state, or else from the start."""
        workspace = self._workspace
        loop = self._make_loop(open_policy(self._plan, self._recipe, self._args.device, self._args.seed))
        log.info(f"tuning {loop.policy}; {describe_dataset(self._dataset)}")

        def report(metrics: dict[str, Any]) -> None:
            loop.state.metrics.append(metrics)
            if self._is_main:
                workspace.append(metrics)

        trainer: GuardedTrainer = GuardedTrainer(loop, self._args, report, lambda: self._save(loop, trainer))
        if checkpoint:
            self._restore(loop, checkpoint)
            log.info(f"resuming after step {loop.state.step}, from {workspace.checkpoint}")
        if self._is_main:
            workspace.begin(loop.state.metrics)
            workspace.describe(self._job.agent, self._settings(loop))
        if not checkpoint:
            report(loop.begin())
        if not loop.finished:
            trainer.train(str(workspace.checkpoint) if checkpoint else None)
        return loop

    def _save(self, loop: GrpoLoop, trainer: GuardedTrainer) -> None:
        """Write a checkpoint: the loop's state, the optimizer's, the policy's weights and the loop's snapshots."""
        if not self._is_main:
            return
        with self._workspace.checkpointing(
            self._identity, vars(loop.state), finished=loop.finished, **loop.monitor_states()
        ) as folder:
            trainer.write_state(folder)
            for name, weights in {"weights": loop.policy.copy_weights(), **loop.snapshots}.items():
                save_file(weights, folder / f"{name}.safetensors")

    def _restore(self, loop: GrpoLoop, checkpoint: Mapping[str, Any]) -> None:
        folder = self._workspace.checkpoint
        try:
            loop.restore(checkpoint)
            loop.policy.load_weights(load_file(folder / "weights.safetensors"))
            loop.snapshots = {name: load_file(folder / f"{name}.safetensors") for name in loop.snapshots}
        except (OSError, SafetensorError, KeyError, TypeError, RuntimeError) as error:
            raise UsageError(
                f"{folder} cannot be read: {error}\n  help: pass `--restart` to discard it. Several machines need "
                "`--out` on a file system that they share"
            ) from None

    def _result(self, loop: GrpoLoop) -> TuningResult:
        """Go back to the best weights, if any beat the start, to test and export them."""
        state = loop.state
        bundle = self._job.agent.bundle
        after = state.before
        adapters = dict(bundle.adapters)
        if state.best_step:
            loop.policy.load_weights(loop.snapshots["best"])
            after = {"validation": state.best}
            if test := loop.evaluate("test"):
                after["test"] = test
            if self._is_main:
                adapters |= loop.policy.export(self._workspace.adapters)

        # The loop has counted the violations of all its other rollouts.
        test_violations = sum(metrics["test"]["violations"] for metrics in (state.before, after) if "test" in metrics)
        return TuningResult(
            models=dict.fromkeys(loop.policy.methods, self._plan.base),
            adapters=adapters,
            before=state.before,
            after=after,
            steps=state.step,
            updates=state.updates,
            best_step=state.best_step,
            violations=state.violations + int(test_violations),
            stopped=state.stopped,
            notes=[*state.notes, *self._dataset.notes],
            metrics=state.metrics,
            settings=self._settings(loop),
            leads=self._is_main,
            stages=state.stages,
            playbooks=bundle.playbooks,
        )

    def _settings(self, loop: GrpoLoop) -> dict[str, Any]:
        return {"method": loop.method, "seed": self._job.seed, "recipe": self._recipe.model_dump()}

    @cached_property
    def _identity(self) -> dict[str, str]:
        """What must be the same for a checkpoint to be this run's. Checkpoints store it, so its form is fixed."""
        agent = self._job.agent
        data = self._dataset.identity()
        if self._extra_data:
            data += digest(self._extra_data)
        adapters = [sha256((folder / ADAPTER_WEIGHTS).read_bytes()).digest() for folder in self._plan.saved.values()]
        identity = {
            "program": digest(show_program(agent.program.written)),
            "data": data,
            "models": digest(repr([self._plan.base, sorted(named_models(agent).items()), adapters])),
            "seed": repr(self._job.seed),
        }
        if agent.bundle.playbooks:
            identity["playbooks"] = digest(repr(agent.bundle.playbooks))
        return identity | recipe_identity(self._recipe, _FREE_KEYS)
