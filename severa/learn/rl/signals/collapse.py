"""Detects a policy whose replies have stopped depending on its prompts, as RAGEN-2 does (arXiv 2604.06268).

Entropy cannot tell varied answers from varied text that ignores the input. Mutual information can, and is estimated by
scoring each reply z of a batch after every prompt x of it:

    I(X; Z) = H(Z) - H(Z | X), estimated as the mean over replies of log p(z | its own x) - log p(z)

where the marginal p(z) is the mean of p(z | x) over the batch's prompts.
"""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any, Literal, NamedTuple

from pydantic import Field

from severa.models.local.sequences import Tokens
from severa.settings import SettingsModel

PromptAndReply = tuple[Tokens, Tokens]
CrossScorer = Callable[[Sequence[Tokens], Sequence[Tokens]], Sequence[Sequence[float]]]
"""From prompts and replies, each reply's log-probability after each prompt."""
Marginal = Literal["paper", "code"]
"""Whether the prompts are averaged over before (`paper`) or after (`code`) dividing by a reply's length."""
Regime = Literal["healthy", "compressed", "template collapse", "low-entropy collapse"]

_HashableTokens = tuple[int, ...]

_RECALL_AT = (2, 4, 8)
_STD_FLOOR = 1e-3
"""Added to the standard deviation that a z-score is divided by."""
_EMA_DECAY = 0.9
"""Of the exponential moving average of that standard deviation."""
_STATE_FORMAT = 1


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


# Estimating mutual information


@dataclass(frozen=True)
class EntropyEstimate:
    """Entropies of the replies in nats, either of whole replies or for each token."""

    conditional_entropy: float
    """H(reply | prompt)."""
    entropy: float
    """H(reply)."""
    marginal_std: float
    """The standard deviation of the replies' marginal log-probabilities."""

    @property
    def information(self) -> float:
        """The mutual information of prompt and reply."""
        return self.entropy - self.conditional_entropy


@dataclass(frozen=True)
class InformationEstimate:
    """How much a policy's replies say about its prompts: RAGEN-2's proxies for their mutual information."""

    token: EntropyEstimate
    sequence: EntropyEstimate
    ceiling: float
    """What `sequence.information` would be if every reply gave its prompt away."""
    recall: dict[int, float]
    """For each k, the share of replies whose own prompt is among the k that explain them best."""
    chance: dict[int, float]
    """For each k, the recall of a random guess."""


class _ScoredReply(NamedTuple):
    logprobs: Sequence[float]
    """After each prompt."""
    length: int
    owner: int
    """The prompt that it came from."""

    @property
    def conditional(self) -> float:
        """Its log-probability after its own prompt."""
        return self.logprobs[self.owner]


def estimate_information(
    scores: Sequence[Sequence[float]],
    lengths: Sequence[int],
    owners: Sequence[int],
    *,
    prompts: Sequence[Hashable] | None = None,
    marginal: Marginal = "paper",
) -> InformationEstimate | None:
    """Estimate how much replies depend on their prompts. None with no tokens, or fewer than two different prompts.

    `scores[z][j]` is the log-probability of reply z after prompt j, and `owners[z]` the prompt that it came from. Equal
    `prompts` are one target for retrieval, and each adds its weight to the marginal.
    """
    replies = [_ScoredReply(*parts) for parts in zip(scores, lengths, owners, strict=True)]
    replies = [reply for reply in replies if reply.length > 0]
    if not replies:
        return None
    keys = range(len(scores[0])) if prompts is None else prompts
    columns = {key: column for column, key in enumerate(keys)}  # one for each different prompt
    if len(columns) < 2:
        return None
    for reply in replies:
        if len(reply.logprobs) != len(keys) or not all(map(math.isfinite, reply.logprobs)):
            raise ValueError("each trace needs a finite score for every prompt")

    per_token = _entropies(
        conditionals=[reply.conditional / reply.length for reply in replies],
        marginals=[_token_marginal(reply, marginal) for reply in replies],
    )
    per_sequence = _entropies(
        conditionals=[reply.conditional for reply in replies],
        marginals=[_log_mean_exp(reply.logprobs) for reply in replies],
    )
    # The information is at most the prompts' entropy, H(X): the mean of -log p(x).
    counts = Counter(keys)
    ceiling = fmean(math.log(len(keys) / counts[keys[reply.owner]]) for reply in replies)

    # Retrieval: rank the different prompts by how well each explains a reply, and look for the reply's own.
    def recall_at(k: int, reply: _ScoredReply) -> float:
        candidates = [reply.logprobs[column] for column in columns.values()]
        own_column = columns[keys[reply.owner]]
        return _chance_in_top_k(candidates, reply.logprobs[own_column], k)

    recall = {}
    chance = {}
    for k in (1, *_RECALL_AT):
        recall[k] = fmean(recall_at(k, reply) for reply in replies)
        chance[k] = min(k / len(columns), 1.0)
    return InformationEstimate(token=per_token, sequence=per_sequence, ceiling=ceiling, recall=recall, chance=chance)


def _entropies(conditionals: Sequence[float], marginals: Sequence[float]) -> EntropyEstimate:
    """Monte Carlo estimates of the entropies, from each reply's log p(reply | prompt) and log p(reply)."""
    return EntropyEstimate(-fmean(conditionals), -fmean(marginals), pstdev(marginals))


def _token_marginal(reply: _ScoredReply, marginal: Marginal) -> float:
    """A reply's marginal log-probability, per token."""
    if marginal == "paper":
        return _log_mean_exp(reply.logprobs) / reply.length
    return _log_mean_exp([logprob / reply.length for logprob in reply.logprobs])


def _log_mean_exp(values: Sequence[float]) -> float:
    """The log of the mean of some probabilities, given their logs. The largest is taken off against underflow."""
    top = max(values)
    return top + math.log(fmean(math.exp(value - top) for value in values))


def _chance_in_top_k(scores: Sequence[float], own: float, k: int) -> float:
    """The chance that `own` is among the k best of the scores when ties are broken at random."""
    free_places = k - sum(score > own for score in scores)
    return min(max(free_places / scores.count(own), 0.0), 1.0)


# Monitoring a run


@dataclass(frozen=True)
class CollapseReading:
    """One measurement of a policy."""

    metrics: dict[str, float]
    regime: Regime
    warning: str
    """Given once each time that a collapse sets in; otherwise empty."""


class CollapseMonitor:
    """Measures one call site every few steps, and warns when several measurements in a row show a collapse."""

    def __init__(self, settings: CollapseSettings) -> None:
        self.settings = settings
        self._smoothed_stds: dict[str, float] = {}
        self._collapsed_streak = 0

    def due(self, step: int) -> bool:
        """Whether to measure at this step. Steps count from 1."""
        return self.settings.every > 0 and (step == 1 or step % self.settings.every == 0)

    def check(
        self, episodes: Sequence[Sequence[PromptAndReply]], score: CrossScorer, seed: int = 0
    ) -> CollapseReading | None:
        """Measure a batch before it is filtered. None if it has fewer than two different prompts."""
        drawn = _draw_turns(episodes, self.settings, random.Random(seed))
        prompts = list(dict.fromkeys(prompt for prompt, _ in drawn))
        if len(prompts) < 2:
            return None
        replies = list(dict.fromkeys(reply for _, reply in drawn))
        logprobs = dict(zip(replies, score(prompts, replies), strict=True))
        # A column for each draw: a prompt that was drawn twice as often has twice the weight in the marginal.
        columns = [prompts.index(prompt) for prompt, _ in drawn]
        estimate = estimate_information(
            scores=[[logprobs[reply][column] for column in columns] for _, reply in drawn],
            lengths=[len(reply) for _, reply in drawn],
            owners=range(len(drawn)),
            prompts=columns,
            marginal=self.settings.marginal,
        )
        return self.observe(estimate) if estimate else None

    def observe(self, estimate: InformationEstimate) -> CollapseReading:
        """Take note of an estimate, and name the regime that it shows."""
        share = estimate.sequence.information / estimate.ceiling
        metrics = {"retrieval_accuracy": estimate.recall[1], "retrieval_chance": estimate.chance[1], "mi_share": share}
        for k in _RECALL_AT:
            metrics[f"recall_at_{k}"] = estimate.recall[k]
            metrics[f"recall_at_{k}_chance"] = estimate.chance[k]
        metrics |= self._entropy_metrics(estimate.token, suffix="")
        metrics |= self._entropy_metrics(estimate.sequence, suffix="_seq")

        # The four regimes: whether replies depend on their prompts, against whether they vary for one prompt.
        varies = estimate.token.conditional_entropy >= self.settings.low_entropy
        regime: Regime
        if share >= self.settings.low_information:
            regime = "healthy" if varies else "compressed"
            self._collapsed_streak = 0
        else:
            regime = "template collapse" if varies else "low-entropy collapse"
            self._collapsed_streak += 1
        warning = _warning(regime, estimate) if self._collapsed_streak == self.settings.patience else ""
        return CollapseReading({f"collapse/{name}": value for name, value in metrics.items()}, regime, warning)

    def state(self) -> dict[str, Any]:
        """Its state as JSON, for a checkpoint."""
        return {
            "format": _STATE_FORMAT,
            "smoothed_stds": dict(self._smoothed_stds),
            "collapsed": self._collapsed_streak,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take up a state from a checkpoint."""
        self._smoothed_stds = dict(state["smoothed_stds"])
        self._collapsed_streak = state["collapsed"]

    def _entropy_metrics(self, estimate: EntropyEstimate, suffix: str) -> dict[str, float]:
        """The metrics of one estimate. This also updates the moving average of its standard deviation."""
        std = estimate.marginal_std
        smoothed = _EMA_DECAY * self._smoothed_stds.get(suffix, std) + (1 - _EMA_DECAY) * std
        self._smoothed_stds[suffix] = smoothed
        return {
            f"mi{suffix}": estimate.information,
            f"mi{suffix}_zscore": estimate.information / (std + _STD_FLOOR),
            f"mi{suffix}_zscore_ema": estimate.information / (smoothed + _STD_FLOOR),
            f"conditional_entropy{suffix}": estimate.conditional_entropy,
            f"entropy{suffix}": estimate.entropy,
        }


def _draw_turns(
    episodes: Sequence[Sequence[PromptAndReply]], settings: CollapseSettings, rng: random.Random
) -> list[tuple[_HashableTokens, _HashableTokens]]:
    """Draw one turn from each of some episodes, so that a long episode counts no more than a short one."""
    drawn: list[tuple[_HashableTokens, _HashableTokens]] = []
    prompts: set[_HashableTokens] = set()
    for episode in rng.sample(episodes, len(episodes)):
        turns = episode[:1] if settings.scope == "first_turn" else episode
        usable = [(tuple(prompt), tuple(reply)) for prompt, reply in turns if prompt and reply]
        if not usable:
            continue
        prompt, reply = rng.choice(usable)
        prompt_fits = prompt in prompts or len(prompts) < settings.max_prompts
        if prompt_fits and len(drawn) < settings.max_traces:
            prompts.add(prompt)
            drawn.append((prompt, reply))
    return drawn


def _warning(regime: Regime, estimate: InformationEstimate) -> str:
    looks = "still vary" if regime == "template collapse" else "barely vary"
    return (
        f"{regime}: the model's replies {looks} ({estimate.token.conditional_entropy:.2f} nats a token) and hardly "
        f"depend on its input. A reply points to its own prompt {estimate.recall[1]:.0%} of the time, where chance is "
        f"{estimate.chance[1]:.0%}\n  help: unless these prompts do call for the same reply, keep the filter on, lower "
        "`beta` or the learning rate, and check that the reward depends on the input"
    )
