"""The result of pruning weights, as JSON and in words."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from severa.agents.agent import Agent
from severa.agents.bundle import MODEL_FOLDER
from severa.learn.metrics import describe_metrics, violations_note
from severa.learn.prune_weights.settings import Sparsity, WeightPruningSettings
from severa.learn.successors import describe_successor
from severa.rollouts.intervals import mean_interval


@dataclass(frozen=True)
class PrunedLayer:
    """One linear layer after pruning. An error is the squared change in its outputs, as a share of their square."""

    name: str
    weights: int
    zeros: int
    calibration_error: float
    held_out_error: float


@dataclass(frozen=True)
class HeldOutResult:
    """How the agent did with one model on the held-out items."""

    metrics: dict[str, Any]
    scores: list[float]
    """The score of each item."""
    lengths: Sequence[int]
    """The tokens that the model wrote for each."""
    cut_off: Sequence[int]
    """How many of its replies to each were cut off."""


@dataclass(frozen=True)
class PrunedModel:
    """What was done to a model, and how the agent did with it before and after."""

    source: str
    sparsity: Sparsity
    settings: WeightPruningSettings
    seed: int
    calibration: Mapping[str, Any]
    """The size of the calibration data, and the statistics of its weights, as JSON."""
    layers: Sequence[PrunedLayer]
    parameters: int
    """How many the whole model has, with its embeddings."""
    part: str
    """The split that was held out: `test`, or `validation` if there is none."""
    before: HeldOutResult
    after: HeldOutResult
    notes: Sequence[str]

    @property
    def violations(self) -> int:
        """How many of all the rollouts broke a contract."""
        phases = (self.calibration, self.before.metrics, self.after.metrics)
        return int(sum(phase["violations"] for phase in phases))

    def to_json(self) -> dict[str, Any]:
        """The result as `--json` prints it, and a bundle's history keeps it."""
        zeros = sum(layer.zeros for layer in self.layers)
        changes = [new - old for old, new in zip(self.before.scores, self.after.scores, strict=True)]
        notes = list(self.notes)
        if self.violations:
            notes.append(violations_note(self.violations))
        return {
            "source": self.source,
            "settings": {"sparsity": str(self.sparsity), **self.settings.model_dump(), "seed": self.seed},
            "calibration": dict(self.calibration),
            "sparsity": zeros / sum(layer.weights for layer in self.layers),
            "sparsity_of_model": zeros / self.parameters,
            "reconstruction_error": {
                "calibration": fmean(layer.calibration_error for layer in self.layers),
                "held_out": fmean(layer.held_out_error for layer in self.layers),
            },
            "part": self.part,
            "before": self.before.metrics,
            "after": self.after.metrics,
            "score_change": fmean(changes),
            "score_change_interval": list(mean_interval(changes) or ()),
            "violations": self.violations,
            "notes": notes,
            "layers": [asdict(layer) for layer in self.layers],
        }


@dataclass(frozen=True)
class Pruning:
    """A finished `severa prune weights`. It can stand for its bundle's path."""

    path: Path
    pruned: PrunedModel
    loader: Callable[[Path], Agent] = field(repr=False, compare=False)

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def model(self) -> Path:
        """The pruned model's folder, for `from_pretrained`."""
        return self.path / MODEL_FOLDER

    @property
    def agent(self) -> Agent:
        """The agent with the pruned model, loaded from its bundle."""
        return self.loader(self.path)

    @property
    def exit_status(self) -> int:
        """1 if any run broke a contract."""
        return 1 if self.pruned.violations else 0

    def to_json(self) -> dict[str, Any]:
        """The report as `--json` prints it."""
        return {"ok": not self.exit_status, "bundle": str(self.path), "model": str(self.model), **self.pruned.to_json()}

    def __str__(self) -> str:
        pruned = self.pruned
        result = pruned.to_json()
        data = pruned.calibration
        errors = result["reconstruction_error"]
        zeros = (
            f"{result['sparsity']:.1%} of {len(pruned.layers)} layers, {result['sparsity_of_model']:.1%} of the model"
        )
        rows = [
            ("model:", f"{self.model}, from {pruned.source}"),
            ("zeros:", f"{zeros} ({pruned.settings.solver}, {pruned.sparsity})"),
            ("rollouts:", f"{data['pairs']} pairs from {data['problems']} problems, {data['tokens']:,} tokens"),
            ("weighting:", self._describe_weighting()),
            ("error:", f"{errors['calibration']:.2%} on them, {errors['held_out']:.2%} held out (mean of layers)"),
            (f"{pruned.part}:", f"{pruned.before.metrics['runs']} runs"),
        ]
        for label, metrics in (("  before:", pruned.before.metrics), ("  after:", pruned.after.metrics)):
            cut_off = f"{metrics['unterminated_rate']:.1%} of replies cut off"
            rows.append((label, describe_metrics(metrics)))
            rows.append(("", f"{metrics['reply_tokens']:.1f} tokens a run, {cut_off}"))
        change = f"score {result['score_change']:+.3g}"
        if result["score_change_interval"]:
            low, high = result["score_change_interval"]
            change += f" (95%: {low:+.3g} to {high:+.3g})"
        rows.append(("  change:", change))
        rows += [("note:", note) for note in result["notes"]]
        return describe_successor(self.path, rows)

    def _describe_weighting(self) -> str:
        settings = self.pruned.settings
        if not settings.weighted:
            return "all 1"
        parts = []
        for outcome, weights in self.pruned.calibration["token_weights"].items():
            extremes = f"{weights['min']:.2f} to {weights['max']:.2f}"
            parts.append(f"{outcome} {extremes} (mean {weights['mean']:.2f}, sd {weights['sd']:.2f})")
        parts.append(f"softmax at {settings.softmax_temperature:g}")
        return "; ".join(parts)
