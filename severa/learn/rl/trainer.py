"""TRL's GRPOTrainer, taking its samples from a `Course`. All that rests on TRL's private methods is here.

TRL expects a fixed number of rows, one for each completion of a prompt. A run of a guarded program has any number of
samples, each with a prompt and an adapter of its own, and the filter then drops some. So a step makes its own
micro-batches, and TRL has the loss, the optimizer, the loop and the trackers.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback
from transformers.trainer import TRAINER_STATE_NAME
from trl import GRPOConfig, GRPOTrainer

from severa.errors import ModelError, UsageError
from severa.learn.rl.course import Course
from severa.learn.rl.credit import Lesson
from severa.learn.rl.settings import GrpoRecipe

_NOT_METRICS = ("epoch", "step_time")


def configuration(recipe: GrpoRecipe, folder: Path, seed: int) -> Any:
    """Making it joins this process to the others that `accelerate launch` started."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    on_cpu = not torch.accelerator.is_available()
    return GRPOConfig(
        str(folder),
        seed=seed % 2**32,
        max_steps=recipe.total_steps,
        learning_rate=recipe.update.learning_rate,
        max_grad_norm=recipe.update.max_grad_norm,
        loss_type=recipe.update.loss,
        max_completion_length=recipe.rollouts.max_tokens,
        activation_checkpointing=recipe.update.activation_checkpointing,
        report_to=list(recipe.output.trackers),
        run_name=folder.name,
        logging_steps=1,
        save_steps=recipe.output.checkpoint_every,
        use_cpu=on_cpu,
        ddp_backend="gloo" if on_cpu and int(os.environ.get("WORLD_SIZE", "1")) > 1 else None,
        bf16=False,  # the base model's weights already are, and the adapters' should not be
        router_aux_loss_coef=0.0,
        disable_tqdm=True,
        # TRL's own batches only count the steps.
        per_device_train_batch_size=2,
        num_generations=2,
        ignore_data_skip=True,
        dataloader_pin_memory=False,
    )


class GuardedTrainer(GRPOTrainer):  # type: ignore[misc]
    def __init__(
        self, course: Course, args: Any, report: Callable[[dict[str, Any]], None], save: Callable[[], None]
    ) -> None:
        self.course, self.policy, self.recipe, self._save_all = course, course.policy, course.recipe, save
        self.clocks = ExitStack()
        try:
            super().__init__(
                self.policy.model,
                _no_reward,
                args,
                Dataset.from_dict({"prompt": [""] * args.max_steps * args.world_size}),
                processing_class=self.policy.engine.tokenizer,
                callbacks=[_Steps(self, report)],
            )
        except (RuntimeError, ValueError, ImportError) as error:
            if not args.report_to:
                raise
            raise UsageError(f"`output.trackers` cannot be used: {error}") from None
        self.remove_callback(PrinterCallback)
        parameters = [p for own in self.policy.parameters.values() for p in own.values()]
        self.optimizer = torch.optim.AdamW(parameters, args.learning_rate, weight_decay=0.0)
        self.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(
            self.optimizer, lambda done: self.recipe.locate(done + 1)[0].learning_rate / args.learning_rate
        )

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        self.clocks.enter_context(self.course.timing("step"))
        groups = self.course.next_lessons()
        self.clocks.enter_context(self.course.timing("update"))
        if self.course.stage_step == 1:
            self.optimizer.state.clear()  # the last stage's gradients were of another size
        return self.learn(groups, self.course.stage.name != "grpo")

    def learn(self, groups: Sequence[Sequence[Lesson]], supervised: bool = False) -> torch.Tensor:
        """Leave the gradient of the mean loss over these groups, which are the same in every process."""
        update, processes = self.recipe.update, self.accelerator.num_processes
        self.loss_type, self.beta = ("dapo", 0.0) if supervised else (update.loss, update.beta)
        self.current_gradient_accumulation_steps = 1
        self.model.train()
        rows = [lesson.row for group in groups for lesson in group]
        tokens = torch.tensor(float(sum(len(row.written) for row in rows)), device=self.args.device)
        shares = [self._batches([one for own in groups[rank::processes] for one in own]) for rank in range(processes)]
        total, likelihood = torch.zeros((), device=self.args.device), torch.zeros((), device=self.args.device)
        for turn in range(max(map(len, shares))):
            # The loss gathers statistics, so every process must call it as often, and with as many rows.
            batches = [share[turn] if turn < len(share) else [] for share in shares]
            height = max(map(len, batches))
            inputs = self._inputs(batches[self.accelerator.process_index], height)
            loss = self._compute_loss(self.model, {**inputs, "num_items_in_batch": tokens})
            if self.loss_type != "dapo":  # the others are means over a micro-batch's rows
                loss = loss * height * processes / len(rows)
            if loss.requires_grad:
                self.accelerator.backward(loss)
            total, likelihood = total + loss.detach(), likelihood + self._scored[0].detach().sum()
        self._join_gradients({row.adapter for row in rows})
        if supervised and rows:
            nll = -float(self.accelerator.reduce(likelihood, "sum") / tokens)
            self.course.measured[f"{self.course.stage.name}/nll"] = nll
        if not math.isfinite(self.accelerator.reduce(total, "sum")):
            raise ModelError("the loss is no longer a number\n  help: lower the learning rate, and pass `--restart`")
        return total

    def write_state(self, folder: Path) -> None:
        """What `train` needs to resume, but for the weights."""
        self._save_optimizer_and_scheduler(str(folder))
        self.state.save_to_json(str(folder / TRAINER_STATE_NAME))

    def _batches(self, lessons: Sequence[Lesson]) -> list[list[Lesson]]:
        return [[lessons[i] for i in batch] for batch in self.policy.batches([lesson.row for lesson in lessons])]

    def _inputs(self, lessons: Sequence[Lesson], height: int) -> dict[str, torch.Tensor]:
        """Only what the model wrote is in the loss. A prompt holds every other token: the program's and the world's."""
        rows, device = [lesson.row for lesson in lessons], self.args.device
        width, blanks = max((len(row.written) for row in rows), default=1), [0] * (height - len(rows))

        def scored(adapter: str | None) -> list[torch.Tensor]:
            parts = self.policy.score(rows, adapter) if rows else [torch.zeros(0, width, device=device)] * 2
            return [torch.nn.functional.pad(part, (0, 0, 0, len(blanks))) for part in parts]

        lengths = torch.tensor([len(row.written) for row in rows] + blanks, device=device)
        mask = (torch.arange(width, device=device) < lengths[:, None]).long()
        inputs = {
            **dict.fromkeys(("prompt_ids", "prompt_mask"), mask[:, :0]),
            **dict.fromkeys(("completion_ids", "completion_mask"), mask),
            "advantages": torch.tensor([lesson.advantage for lesson in lessons] + blanks, device=device),
        }
        if self.beta:
            with torch.no_grad():
                inputs["ref_per_token_logps"] = scored(None)[0]
        self._scored = scored(rows[0].adapter if rows else None)
        return inputs

    def _get_per_token_logps_and_entropies(self, *args: Any, **options: Any) -> tuple[Any, ...]:
        return *self._scored, None

    def _join_gradients(self, adapters: set[str | None]) -> None:
        """DDP would wait for a process that kept nothing. An adapter with no sample gets no gradient, and stays put."""
        for name, own in self.policy.parameters.items():
            if name in adapters and self.accelerator.num_processes > 1:
                grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in own.values()]
                mean = self.accelerator.reduce(torch.cat([grad.flatten() for grad in grads]), "mean")
                for parameter, part in zip(own.values(), mean.split([grad.numel() for grad in grads]), strict=True):
                    parameter.grad = part.view_as(parameter)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        self.model.train()  # TRL picks its metrics by the mode, which validation changes
        numbers = {name: value for name, value in self.course.measured.items() if isinstance(value, int | float)}
        super().log({**logs, **numbers} if "loss" in logs else logs, start_time)
        self.state.log_history.clear()  # the course has it

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        self._save_all()

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        """The weights are restored with the course, since TRL would load only one adapter as trainable."""


class _Steps(TrainerCallback):  # type: ignore[misc]
    def __init__(self, trainer: GuardedTrainer, report: Callable[[dict[str, Any]], None]) -> None:
        self.trainer, self.report = trainer, report

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self.trainer.clocks.close()
        self.trainer.course.end_step()
        if self.trainer.course.over:
            control.should_training_stop = control.should_save = True

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **others: Any) -> None:
        if "loss" in logs:
            own = {name: value for name, value in logs.items() if name not in _NOT_METRICS and "clip_ratio" not in name}
            self.report(self.trainer.course.measured | own)


def _no_reward(**columns: Any) -> list[float]:
    raise AssertionError("TRL asks for a reward function, but the course gives the rewards")
