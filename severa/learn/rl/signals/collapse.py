"""The collapse watch. Entropy cannot tell varied answers from varied text that ignores the input; this can."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from severa.learn.rl.signals.information import RECALL_AT, STD_FLOOR, Information, Marginal, measure
from severa.settings import SettingsModel

Tokens = Sequence[int]
Exchange = tuple[Tokens, Tokens]
"""A context, and what the model wrote after it."""
Scorer = Callable[[Sequence[Tokens], Sequence[Tokens]], Sequence[Sequence[float]]]
"""From prompts and traces, each trace's log-probability after each prompt."""
Regime = Literal["healthy", "compressed", "template collapse", "low-entropy collapse"]

_STATE_FORMAT = 1
_DECAY = 0.9


class CollapseSettings(SettingsModel):
    """The `[collapse]` table: how often collapse is measured, and what counts as one."""

    every: int = Field(default=5, description="Measure at step 1 and at each multiple of this. 0 is never.")
    max_traces: int = Field(default=64, ge=2, description="The most replies to score.")
    max_prompts: int = Field(
        default=8, ge=2, description="The most prompts. Each reply is scored after each, so the cost is the product."
    )
    scope: Literal["first_turn", "trajectory"] = Field(
        default="trajectory", description="Take each episode's first turn, or one random turn of it."
    )
    marginal: Marginal = Field(
        default="paper",
        description="Average over the prompts before dividing by a reply's length, "
        "or after, as the authors' `code` does.",
    )
    low_information: float = Field(
        default=0.1,
        lt=1,
        description="Under this share of the most that replies could say about their prompts (`mi_share`), "
        "they count as ignoring them. The paper gives no limit.",
    )
    low_entropy: float = Field(
        default=0.2, description="Under this many nats a token, replies count as all alike. The paper gives no limit."
    )
    patience: int = Field(
        default=2, ge=1, description="How many measurements in a row must show a collapse before the warning."
    )


@dataclass(frozen=True)
class Reading:
    metrics: dict[str, float]
    regime: Regime
    warning: str
    """Given once each time that a collapse sets in; otherwise empty."""


class CollapseWatch:
    def __init__(self, settings: CollapseSettings) -> None:
        self.settings = settings
        self.smoothed_stds: dict[str, float] = {}
        self.collapsed_run = 0

    def due(self, step: int) -> bool:
        """Steps count from 1."""
        return self.settings.every > 0 and (step == 1 or step % self.settings.every == 0)

    def check(self, episodes: Sequence[Sequence[Exchange]], score: Scorer, seed: int = 0) -> Reading | None:
        """Measure a batch before it is filtered. None if it has fewer than two different prompts."""
        drawn = _draw(episodes, self.settings, random.Random(seed))
        prompts = list(dict.fromkeys(prompt for prompt, _ in drawn))
        if len(prompts) < 2:
            return None
        traces = list(dict.fromkeys(trace for _, trace in drawn))
        rows = dict(zip(traces, score(prompts, traces), strict=True))
        # A column for each draw: a prompt that was drawn twice as often has twice the weight in the marginal.
        columns = [prompts.index(prompt) for prompt, _ in drawn]
        scores = [[rows[trace][column] for column in columns] for _, trace in drawn]
        lengths = [len(trace) for _, trace in drawn]
        found = measure(scores, lengths, range(len(drawn)), prompts=columns, marginal=self.settings.marginal)
        return self.observe(found) if found else None

    def observe(self, found: Information) -> Reading:
        share, entropy = found.sequence.information / found.ceiling, found.token.conditional_entropy
        metrics = {"retrieval_accuracy": found.recall[1], "retrieval_chance": found.chance[1], "mi_share": share}
        for k in RECALL_AT:
            metrics |= {f"recall_at_{k}": found.recall[k], f"recall_at_{k}_chance": found.chance[k]}
        for level, estimate in (("", found.token), ("_seq", found.sequence)):
            std = estimate.marginal_std
            smoothed = self.smoothed_stds[level] = _DECAY * self.smoothed_stds.get(level, std) + (1 - _DECAY) * std
            metrics |= {
                f"mi{level}": estimate.information,
                f"mi{level}_zscore": estimate.information / (std + STD_FLOOR),
                f"mi{level}_zscore_ema": estimate.information / (smoothed + STD_FLOOR),
                f"conditional_entropy{level}": estimate.conditional_entropy,
                f"entropy{level}": estimate.entropy,
            }
        reads, varied = share >= self.settings.low_information, entropy >= self.settings.low_entropy
        regime: Regime = "healthy" if varied else "compressed"
        if not reads:
            regime = "template collapse" if varied else "low-entropy collapse"
        self.collapsed_run = 0 if reads else self.collapsed_run + 1
        warning = _warning(regime, found) if self.collapsed_run == self.settings.patience else ""
        return Reading({f"collapse/{name}": value for name, value in metrics.items()}, regime, warning)

    def state(self) -> dict[str, Any]:
        """JSON, for a checkpoint."""
        return {"format": _STATE_FORMAT, "smoothed_stds": dict(self.smoothed_stds), "collapsed": self.collapsed_run}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.smoothed_stds, self.collapsed_run = dict(state["smoothed_stds"]), state["collapsed"]


def _draw(
    episodes: Sequence[Sequence[Exchange]], settings: CollapseSettings, rng: random.Random
) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """One exchange from each of some episodes, so that a long episode counts no more than a short one."""
    drawn: list[tuple[tuple[int, ...], tuple[int, ...]]] = []
    prompts: set[tuple[int, ...]] = set()
    for episode in rng.sample(episodes, len(episodes)):
        turns = episode[:1] if settings.scope == "first_turn" else episode
        if usable := [(tuple(prompt), tuple(trace)) for prompt, trace in turns if prompt and trace]:
            prompt, trace = rng.choice(usable)
            if len(drawn) < settings.max_traces and (prompt in prompts or len(prompts) < settings.max_prompts):
                prompts.add(prompt)
                drawn.append((prompt, trace))
    return drawn


def _warning(regime: Regime, found: Information) -> str:
    looks = "still vary" if regime == "template collapse" else "barely vary"
    return (
        f"{regime}: the model's replies {looks} ({found.token.conditional_entropy:.2f} nats a token) and hardly depend "
        f"on its input. A reply points to its own prompt {found.recall[1]:.0%} of the time, where chance is "
        f"{found.chance[1]:.0%}\n  help: unless these prompts do call for the same reply, keep the filter on, lower "
        "`beta` or the learning rate, and check that the reward depends on the input"
    )
