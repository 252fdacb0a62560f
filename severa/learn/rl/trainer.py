"""TRL's GRPOTrainer, taking its samples from a `GrpoLoop`. All that depends on TRL is here.

TRL expects a fixed number of rows, one for each completion of a prompt. A rollout of a guarded program has any number
of samples, each with a prompt and an adapter of its own, and the filter then drops some. So a step makes its own
micro-batches, and TRL has the loss, the optimizer, the outer loop and the trackers.

Two private methods are overridden, for want of a public way. A test fails if either is renamed.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback
from transformers.trainer import OPTIMIZER_NAME, SCHEDULER_NAME, TRAINER_STATE_NAME
from trl import GRPOConfig, GRPOTrainer

from severa.errors import ModelError, UsageError
from severa.learn.policy.samples import count_written
from severa.learn.rl.advantages import TrainingSample
from severa.learn.rl.loop import GrpoLoop
from severa.learn.rl.settings import GrpoRecipe
from severa.models.local.sequences import TokenSequence

_NOT_METRICS = ("epoch", "step_time")
"""What TRL logs that is left out of the metrics file, as are its clip ratios: no importance ratio differs from 1."""


class _MicroBatch(NamedTuple):
    """One process's samples for one forward pass."""

    samples: list[TrainingSample]
    padded_rows: int
    """The most samples that any process has in this pass."""


def trl_config(recipe: GrpoRecipe, folder: Path, seed: int) -> Any:
    """Make TRL's configuration. That also joins this process to the others that `accelerate launch` started."""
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
        save_strategy="no",  # `_LoopCallback` has severa's own checkpoints saved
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
    """Updates a loop's policy. After each step it passes the metrics to `report`, and calls `save` if that is due."""

    def __init__(
        self, loop: GrpoLoop, args: Any, report: Callable[[dict[str, Any]], None], save: Callable[[], None]
    ) -> None:
        self.loop = loop
        self.policy = loop.policy
        self.recipe = loop.recipe
        # A step's timers start here and stop in the callback, since the optimizer runs outside `training_step`.
        self._timers = ExitStack()
        try:
            super().__init__(
                self.policy.model,
                _no_reward,
                args,
                Dataset.from_dict({"prompt": [""] * args.max_steps * args.world_size}),
                processing_class=self.policy.engine.tokenizer,
                callbacks=[_LoopCallback(loop, self._timers, report, save)],
            )
        except (RuntimeError, ValueError, ImportError) as error:
            if not args.report_to:
                raise
            raise UsageError(f"`output.trackers` cannot be used: {error}") from None
        self.remove_callback(PrinterCallback)
        parameters = list(self.policy.trainable_parameters().values())
        self.optimizer = torch.optim.AdamW(parameters, args.learning_rate, weight_decay=0.0)
        # Each stage has its own constant learning rate.
        self.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(
            self.optimizer, lambda done: self.recipe.locate(done + 1)[0].learning_rate / args.learning_rate
        )

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        """Run one step's rollouts, and leave their gradient for the optimizer. TRL's `inputs` are placeholders."""
        self._timers.enter_context(self.loop.timing("step"))
        batch = self.loop.next_batch()
        self._timers.enter_context(self.loop.timing("update"))
        if self.loop.stage_step == 1:
            self.optimizer.state.clear()  # the last stage's gradients were of another size
        return self.accumulate_gradient(batch, supervised=self.loop.stage.name != "grpo")

    def accumulate_gradient(self, batch: Sequence[Sequence[TrainingSample]], supervised: bool = False) -> torch.Tensor:
        """Leave the gradient of the mean loss over a batch, which is the same in every process. Returns the loss.

        A `supervised` step takes a mean over tokens, and has no KL term.
        """
        # TRL's loss reads these attributes of its trainer.
        self.loss_type = "dapo" if supervised else self.recipe.update.loss
        self.beta = 0.0 if supervised else self.recipe.update.beta
        self.current_gradient_accumulation_steps = 1
        self.model.train()
        device = self.args.device
        processes = self.accelerator.num_processes
        sequences = [sample.tokens for group in batch for sample in group]
        token_count = torch.tensor(float(count_written(sequences)), device=device)

        total_loss = torch.zeros((), device=device)
        log_likelihood = torch.zeros((), device=device)
        for samples, padded_rows in self._micro_batches(batch):
            inputs = self._loss_inputs(samples, padded_rows)
            # DAPO's loss is a sum over tokens divided by this count, so the micro-batches add up to the batch's mean.
            loss = self.compute_loss(self.model, {**inputs, "num_items_in_batch": token_count})
            if self.loss_type != "dapo":
                # The others are means over a micro-batch's rows. Make that a sum, and divide by the whole batch's
                # rows. The gradients are later averaged over the processes, which the factor `processes` undoes.
                loss = loss * padded_rows * processes / len(sequences)
            if loss.requires_grad:  # it does not with only padding, or if a grammar forced every token
                self.accelerator.backward(loss)
            total_loss += loss.detach()
            log_likelihood += self._logprobs.detach().sum()
        self._average_gradients({sequence.adapter for sequence in sequences})

        if supervised and sequences:
            nll = -float(self.accelerator.reduce(log_likelihood, "sum") / token_count)
            self.loop.step_metrics[f"{self.loop.stage.name}/nll"] = nll
        if not math.isfinite(self.accelerator.reduce(total_loss, "sum")):
            raise ModelError("the loss is no longer a number\n  help: lower the learning rate, and pass `--restart`")
        return total_loss

    def write_state(self, folder: Path) -> None:
        """Write what `train` needs in order to resume, but for the weights, under the names that it looks for."""
        torch.save(self.optimizer.state_dict(), folder / OPTIMIZER_NAME)
        torch.save(self.lr_scheduler.state_dict(), folder / SCHEDULER_NAME)
        self.state.save_to_json(str(folder / TRAINER_STATE_NAME))

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Send the loop's metrics to the trackers along with TRL's."""
        self.model.train()  # TRL picks its metrics by the mode, which validation changes
        if "loss" in logs:
            numbers = {name: value for name, value in self.loop.step_metrics.items() if isinstance(value, int | float)}
            logs = logs | numbers
        super().log(logs, start_time)

    def _micro_batches(self, batch: Sequence[Sequence[TrainingSample]]) -> list[_MicroBatch]:
        """This process's micro-batches.

        The loss gathers statistics, so every process must compute it as often, and with as many rows. Each therefore
        works out how all of them divide their groups, and pads its own micro-batches to match.
        """
        processes = self.accelerator.num_processes
        by_process = []
        for rank in range(processes):
            samples = [sample for group in batch[rank::processes] for sample in group]
            parts = []
            for indices in self.policy.micro_batches([sample.tokens for sample in samples]):
                parts.append([samples[index] for index in indices])
            by_process.append(parts)

        micro_batches = []
        for turn in range(max(map(len, by_process))):
            concurrent = [parts[turn] if turn < len(parts) else [] for parts in by_process]
            samples = concurrent[self.accelerator.process_index]
            micro_batches.append(_MicroBatch(samples, padded_rows=max(map(len, concurrent))))
        return micro_batches

    def _loss_inputs(self, samples: Sequence[TrainingSample], padded_rows: int) -> dict[str, torch.Tensor]:
        """Run the forward pass, and make the inputs of TRL's loss, with this many rows.

        Only what the policy wrote is in the loss. A prompt holds every other token: the program's and the world's.
        """
        device = self.args.device
        sequences = [sample.tokens for sample in samples]
        padding = [0] * (padded_rows - len(samples))
        lengths = [len(sequence.written) for sequence in sequences]
        positions = torch.arange(max(lengths, default=1), device=device)
        row_lengths = torch.tensor(lengths + padding, device=device)  # (rows,)
        mask = (positions < row_lengths[:, None]).long()  # (rows, tokens): 1 where a token was written
        # TRL needs only the shapes of the ids, since it is handed the log-probabilities.
        inputs = {
            "prompt_ids": mask[:, :0],
            "prompt_mask": mask[:, :0],
            "completion_ids": mask,
            "completion_mask": mask,
            "advantages": torch.tensor([sample.advantage for sample in samples] + padding, device=device),
        }
        # The KL term's reference policy is the base model, which is the model with no adapter.
        if self.beta:
            with torch.no_grad():
                inputs["ref_per_token_logps"], _ = self._padded_logprobs(sequences, None, padded_rows)
        adapter = sequences[0].adapter if sequences else None
        self._logprobs, self._entropies = self._padded_logprobs(sequences, adapter, padded_rows)
        return inputs

    def _padded_logprobs(
        self, sequences: Sequence[TokenSequence], adapter: str | None, padded_rows: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The policy's `token_logprobs`, with rows of zeros added: two tensors of (padded_rows, tokens)."""
        if not sequences:
            zeros = torch.zeros(padded_rows, 1, device=self.args.device)
            return zeros, zeros
        logprobs, entropies = self.policy.token_logprobs(sequences, adapter)
        rows_below = (0, 0, 0, padded_rows - len(sequences))
        return torch.nn.functional.pad(logprobs, rows_below), torch.nn.functional.pad(entropies, rows_below)

    def _average_gradients(self, adapters: set[str | None]) -> None:
        """Average these adapters' gradients over the processes. DDP would wait for a process that kept nothing.

        An adapter with no sample gets no gradient, so the optimizer leaves it where it is.
        """
        if self.accelerator.num_processes == 1:
            return
        for name, named_parameters in self.policy.parameters.items():
            if name not in adapters:
                continue
            parameters = list(named_parameters.values())
            # One all-reduce for the whole adapter, on its gradients laid end to end.
            gradients = []
            for parameter in parameters:
                gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                gradients.append(gradient.flatten())
            mean = self.accelerator.reduce(torch.cat(gradients), "mean")
            sizes = [len(gradient) for gradient in gradients]
            for parameter, part in zip(parameters, mean.split(sizes), strict=True):
                parameter.grad = part.view_as(parameter)

    # The private methods of TRL and transformers that are overridden

    def _get_per_token_logps_and_entropies(self, *args: Any, **options: Any) -> tuple[Any, ...]:
        """Hand TRL's loss the forward pass that `_loss_inputs` ran, with its grammars and shared prefixes."""
        return self._logprobs, self._entropies, None

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        """Load nothing. The weights are restored with the loop, since TRL would make only one adapter trainable."""


class _LoopCallback(TrainerCallback):  # type: ignore[misc]
    """What follows the optimizer's step: validation, then the line of metrics, then a checkpoint."""

    def __init__(
        self, loop: GrpoLoop, timers: ExitStack, report: Callable[[dict[str, Any]], None], save: Callable[[], None]
    ) -> None:
        self._loop = loop
        self._timers = timers
        self._report = report
        self._save = save

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._timers.close()
        self._loop.end_step()
        if self._loop.finished:
            control.should_training_stop = True

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **others: Any) -> None:
        state.log_history.clear()  # the loop has it
        if "loss" not in logs:  # the summary at the end of training
            return
        loop = self._loop
        from_trl = {name: value for name, value in logs.items() if not (name in _NOT_METRICS or "clip_ratio" in name)}
        self._report(loop.step_metrics | from_trl)
        if loop.finished or loop.state.step % loop.recipe.output.checkpoint_every == 0:
            self._save()


def _no_reward(**columns: Any) -> list[float]:
    raise AssertionError("TRL asks for a reward function, but the loop gives the rewards")
