"""The guarded agent on a model that does not learn: its rollouts, and its figures on held-out items."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch
from transformers import AutoConfig

from severa.errors import ModelError
from severa.learn.policy.model import Policy
from severa.learn.policy.rollouts import Runner
from severa.learn.policy.sites import Plan
from severa.learn.prune_weights.report import Exam
from severa.learn.prune_weights.target import mergeable
from severa.learn.rl.figures import figures
from severa.models.local.engine import Engine
from severa.models.local.sequences import TokenSequence
from severa.models.secrets import scrub
from severa.precision import fastest_type
from severa.rollouts.intervals import mean_interval, share_interval
from severa.runtime.guards import describe_error


class Frozen(Policy):
    """It answers as a policy does, and every site is explored and recorded, though none has weights that learn."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.methods, self._vllm = plan, sorted(set(plan.methods.values())), None
        self.tuned, place = tuple(dict.fromkeys(plan.adapters.values())), plan.base.removeprefix("hf:")
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        try:
            self.stored = AutoConfig.from_pretrained(place, trust_remote_code=False).dtype or torch.float32
            native = device.type != "cpu" or self.stored == fastest_type(device)
            self.engine = Engine(place, device, self.stored if native else torch.float32)
            for name, folder in plan.earlier.items():
                self.engine.add_adapter(name, folder)
        except Exception as error:
            raise ModelError(f"`{plan.base}` cannot be run: {scrub(describe_error(error))}") from None
        self.model = self.engine.model

    def merge(self) -> None:
        """Before pruning, since a merge afterwards would fill in the zeros."""
        if name := mergeable(self.plan):
            self.engine.adapted.merge_and_unload(adapter_names=[name])
            self.engine.adapted = None

    def save(self, folder: Path) -> None:
        """The model without its adapters, in the precision that it was stored in."""
        if self.engine.adapted:
            self.engine.adapted.unload()
        self.model.to(self.stored).save_pretrained(folder)
        self.engine.tokenizer.save_pretrained(folder)
        for file in folder.glob("*.safetensors"):  # which safetensors leaves for their owner alone to read
            shutil.copymode(folder / "config.json", file)


def examine(runner: Runner, items: Sequence[Any]) -> tuple[Exam, list[TokenSequence]]:
    """The figures, and all that the model wrote."""
    runs = runner.examine(items, keep_rows=True)
    scores, rows = [run.score for run in runs], [attempt.row for run in runs for attempt in run.attempts]
    lengths = [sum(len(attempt.row.written) for attempt in run.attempts) for run in runs]
    cut_off = [sum(not attempt.row.ended for attempt in run.attempts) for run in runs]
    interval = share_interval(scores, [1] * len(runs)) if set(scores) <= {0, 1} else mean_interval(scores)
    found = {
        **figures(runs),
        "score_interval": list(interval or ()),
        "reply_tokens": fmean(lengths),
        "reply_tokens_interval": list(mean_interval(lengths) or ()),
        "median_reply_tokens": median(lengths),
        "unterminated_rate": sum(cut_off) / max(len(rows), 1),
        "unterminated_rate_interval": list(share_interval(cut_off, [len(run.attempts) for run in runs])),
    }
    return Exam(found, scores, lengths, cut_off), rows
