"""What pruning gives, and how that is worded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from severa.agents.agent import Agent
from severa.agents.bundle import MODEL_FOLDER
from severa.api.loading import load
from severa.learn.metrics import describe_metrics
from severa.learn.prune_weights.settings import Settings, Sparsity
from severa.rollouts.intervals import mean_interval


@dataclass(frozen=True)
class Layer:
    name: str
    weights: int
    zeros: int
    calibration_error: float
    held_out_error: float


@dataclass(frozen=True)
class Exam:
    figures: dict[str, Any]
    scores: list[float]
    """Of each held-out item."""
    lengths: Sequence[int] = ()
    """The tokens that the model wrote for each."""
    cut_off: Sequence[int] = ()
    """How many of its replies to each were cut off."""


@dataclass(frozen=True)
class Pruned:
    source: str
    sparsity: Sparsity
    settings: Settings
    seed: int
    calibration: Mapping[str, Any]
    layers: Sequence[Layer]
    parameters: int
    """Of the whole model, its embeddings too."""
    part: str
    before: Exam
    after: Exam
    notes: Sequence[str]

    @property
    def violations(self) -> int:
        return int(sum(found["violations"] for found in (self.calibration, self.before.figures, self.after.figures)))

    def to_json(self) -> dict[str, Any]:
        zeros, layers = sum(layer.zeros for layer in self.layers), self.layers
        changes = [new - old for old, new in zip(self.before.scores, self.after.scores, strict=True)]
        broken = f"{self.violations} runs broke a contract, so something trusted is false: run `severa audit`"
        return {
            "source": self.source,
            "settings": {"sparsity": str(self.sparsity), **asdict(self.settings), "seed": self.seed},
            "calibration": dict(self.calibration),
            "sparsity": zeros / sum(layer.weights for layer in layers),
            "sparsity_of_model": zeros / self.parameters,
            "reconstruction_error": {
                "calibration": fmean(layer.calibration_error for layer in layers),
                "held_out": fmean(layer.held_out_error for layer in layers),
            },
            "part": self.part,
            "before": self.before.figures,
            "after": self.after.figures,
            "score_change": fmean(changes),
            "score_change_interval": list(mean_interval(changes) or ()),
            "violations": self.violations,
            "notes": [*self.notes, *[broken] * bool(self.violations)],
            "layers": [asdict(layer) for layer in layers],
        }


@dataclass(frozen=True)
class Pruning:
    """A finished `severa prune weights`. It can stand for its bundle's path."""

    path: Path
    pruned: Pruned

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def model(self) -> Path:
        """A folder for `from_pretrained`."""
        return self.path / MODEL_FOLDER

    @property
    def agent(self) -> Agent:
        return load(self.path)

    @property
    def exit_status(self) -> int:
        return int(bool(self.pruned.violations))

    def to_json(self) -> dict[str, Any]:
        return {"ok": not self.exit_status, "bundle": str(self.path), "model": str(self.model), **self.pruned.to_json()}

    def __str__(self) -> str:
        found, settings = self.pruned.to_json(), self.pruned.settings
        data, errors = found["calibration"], found["reconstruction_error"]
        spreads = "; ".join(
            f"{outcome} {spread['min']:.2f} to {spread['max']:.2f} (mean {spread['mean']:.2f}, sd {spread['sd']:.2f})"
            for outcome, spread in data["token_weights"].items()
        )
        weighting = f"{spreads}; softmax at {settings.softmax_temperature:g}" if settings.weighted else "all 1"
        zeros = (
            f"{found['sparsity']:.1%} of {len(found['layers'])} layers, {found['sparsity_of_model']:.1%} of the model"
        )
        rows = [
            ("model:", f"{self.model}, from {found['source']}"),
            ("zeros:", f"{zeros} ({settings.solver}, {self.pruned.sparsity})"),
            ("rollouts:", f"{data['pairs']} pairs from {data['problems']} problems, {data['tokens']:,} tokens"),
            ("weighting:", weighting),
            ("error:", f"{errors['calibration']:.2%} on them, {errors['held_out']:.2%} held out (mean of layers)"),
            (f"{found['part']}:", f"{found['before']['runs']} runs"),
        ]
        for moment in ("before", "after"):
            own = found[moment]
            rows += [(f"  {moment}:", describe_metrics(own))]
            rows += [("", f"{own['reply_tokens']:.1f} tokens a run, {own['unterminated_rate']:.1%} of replies cut off")]
        interval = " (95%: {:+.3g} to {:+.3g})".format(*ends) if (ends := found["score_change_interval"]) else ""
        rows += [("  change:", f"score {found['score_change']:+.3g}{interval}")]
        rows += [("note:", note) for note in found["notes"]]
        title = f"Written to {self.path}, with the same proof"
        return "\n".join([title, *(f"  {label:<11} {text}" for label, text in rows)])
