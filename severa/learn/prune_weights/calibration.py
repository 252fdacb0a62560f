"""Calibration data: a right and a wrong rollout of each problem that has both, and a weight for each of their tokens.

A token's weight depends on its rollout's outcome, and on how much its sentence influences the rest of the reply.
"""

from __future__ import annotations

import math
import random
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypedDict

from severa.errors import DataError
from severa.learn.policy.runner import RolloutRunner
from severa.learn.policy.samples import GradedRollout
from severa.learn.prune_weights.settings import WeightPruningSettings
from severa.models.prompting.replies import CLOSE, OPEN
from severa.progress import log
from severa.rollouts.memo import Memo

MAX_SENTENCES = 256
"""A reply with more has neighbours joined, since each costs a forward pass."""

_ROLLOUTS_AT_ONCE = 128
_MIN_WEIGHT = 0.1
"""No token of a wrong reply weighs less."""
_LINE_END = rb"(?:\r?\n|\\n)"  # as it is, or within a string of JSON
_PARAGRAPH_END = re.compile(_LINE_END + rb"(?:[ \t]*" + _LINE_END + rb")+")
_SENTENCE_END = re.compile(_LINE_END + rb"+|[.!?](?=[ \t])|" + "\u3002|\uff01|\uff1f".encode())
_TAGS = re.compile(f"{OPEN}|{CLOSE}".encode())
"""Never a sentence alone: hiding one upsets the reply's form, and would outscore all that was said."""


@dataclass(frozen=True)
class CalibrationReply:
    """One completion with its prompt, as token ids."""

    prompt: list[int]
    written: list[int]
    adapter: str | None
    right: bool = False
    """Whether its guard accepted it, in a rollout that solved its problem."""


@dataclass(frozen=True)
class CalibrationSet:
    """The replies of all pairs."""

    replies: list[CalibrationReply]
    pairs: int
    problems: int
    """How many were rolled out to find the pairs."""
    violations: int


class _ProblemSummary(TypedDict):
    """What the cache keeps of one problem's rollouts."""

    replies: list[dict[str, Any]]
    """Those of its pair, if it has one."""
    asked: int
    """The number of rollouts in which the model wrote anything."""
    right: int
    cut_off: int
    """The number with a reply that ran into the limit on tokens."""
    best: float
    """The highest credit."""
    violations: int
    failure: str


# Pairs


def find_pairs(runner: RolloutRunner, settings: WeightPruningSettings, memo: Memo) -> CalibrationSet:
    """Roll out the training problems, in an order that the seed gives, until there are enough pairs."""
    items = runner.dataset.splits["train"]
    shuffled = random.Random(runner.seed).sample(range(len(items)), len(items))
    order = shuffled[: settings.max_problems]
    memo = memo.within("pair", settings.rollouts, settings.temperature, settings.min_score)
    max_batch = max(1, _ROLLOUTS_AT_ONCE // settings.rollouts)
    problems: list[_ProblemSummary] = []
    last_batch: dict[int, _ProblemSummary] = {}
    pairs = 0
    for place, number in enumerate(order):
        # Problems are rolled out in batches but counted one by one, so the batch's later ones wait here for their turn.
        problem = last_batch.get(number) or memo.read(str(number))
        if problem is None:
            log.info(f"rolling out: {pairs} of {settings.pairs} pairs, from {place} problems")
            size = min(max_batch, max(2, 2 * (settings.pairs - pairs)))  # few, if few more are wanted
            batch = {position: items[position] for position in order[place : place + size]}
            groups = runner.sample_groups(batch, settings.rollouts, step=0)
            last_batch = {position: _summarize(group, settings.min_score) for position, group in groups.items()}
            for position, summary in last_batch.items():
                memo.write(str(position), summary)
            problem = last_batch[number]
        problems.append(problem)
        if problem["replies"]:
            pairs += 1
        if pairs == settings.pairs:
            break
    if not pairs:
        raise DataError(_explain_no_pairs(problems, settings))

    replies = [CalibrationReply(**reply) for problem in problems for reply in problem["replies"]]
    violations = sum(problem["violations"] for problem in problems)
    return CalibrationSet(replies, pairs=pairs, problems=len(problems), violations=violations)


def choose_pair(rollouts: Sequence[GradedRollout], min_score: float) -> list[CalibrationReply]:
    """The replies of the right rollout of median length, and of the longest wrong one. Empty if either is lacking.

    A sample that its guard did not accept is wrong, even in a rollout that came out right.
    """
    by_length = [rollout for rollout in rollouts if rollout.samples]
    by_length.sort(key=lambda rollout: rollout.length)
    right = [rollout for rollout in by_length if rollout.is_correct(min_score)]
    wrong = [rollout for rollout in by_length if not rollout.is_correct(min_score)]
    if not (right and wrong):
        return []
    median_right = right[(len(right) - 1) // 2]
    longest_wrong = wrong[-1]
    replies = []
    for rollout in (median_right, longest_wrong):
        for sample in rollout.samples:
            tokens = sample.tokens
            is_right = rollout is median_right and sample.verdict == "accepted"
            replies.append(CalibrationReply(tokens.prompt, tokens.written, tokens.adapter, is_right))
    return replies


def _summarize(rollouts: Sequence[GradedRollout], min_score: float) -> _ProblemSummary:
    return _ProblemSummary(
        replies=[vars(reply) for reply in choose_pair(rollouts, min_score)],
        asked=sum(1 for rollout in rollouts if rollout.samples),
        right=sum(rollout.is_correct(min_score) for rollout in rollouts),
        cut_off=sum(rollout.cut_off > 0 for rollout in rollouts),
        best=max(rollout.credit for rollout in rollouts),
        violations=sum(rollout.grade.counts.violations for rollout in rollouts),
        failure=next((rollout.failure for rollout in rollouts if rollout.failure), ""),
    )


def _explain_no_pairs(problems: Sequence[_ProblemSummary], settings: WeightPruningSettings) -> str:
    """The error message for finding no pair, with the help that best fits what the rollouts did."""
    asked = sum(problem["asked"] for problem in problems)
    if not asked:
        cause = next((f": {problem['failure']}" for problem in problems if problem["failure"]), "")
        return f"the model wrote nothing in any rollout of {len(problems):,} problems{cause}"
    right = sum(problem["right"] for problem in problems)
    cut_off = sum(problem["cut_off"] for problem in problems)
    best = max(problem["best"] for problem in problems)
    if right:
        help = "raise `--temperature` or `--rollouts`, or give harder problems with `--data`"
    elif 2 * cut_off > asked:
        help = f"{cut_off:,} were cut off at {settings.reply_tokens:,} tokens; raise `--reply-tokens`"
    elif 0 < best < settings.min_score:
        help = f"the best earned {best:.3g} of 1; lower `--min-score`"
    else:
        help = "tune the agent first with `severa train`, or raise `--rollouts`"
    return (
        f"none of {len(problems):,} problems has both a right and a wrong rollout, so there is nothing to calibrate on "
        f"({right:,} of {asked:,} rollouts were right)\n  help: {help}"
    )


# Token weights


def sentence_ends(pieces: Sequence[bytes]) -> list[int]:
    """After how many tokens, given as their bytes, each sentence of a reply ends. The last ends with the reply.

    The sentences are its paragraphs, if it has three or more. Otherwise they end at a full stop or a line's end.

    >>> sentence_ends([b"Two", b".", b" Three", b".\\n", b"5"])
    [2, 4, 5]
    """
    ends = _inner_ends(pieces, _PARAGRAPH_END)
    if len(ends) < 2:
        ends = _inner_ends(pieces, _SENTENCE_END)
    # Keep only every so many ends, if there would be too many sentences.
    stride = math.ceil((len(ends) + 1) / MAX_SENTENCES)
    return [*ends[stride - 1 :: stride], len(pieces)]


def _inner_ends(pieces: Sequence[bytes], boundary: re.Pattern[bytes]) -> list[int]:
    """The sentence ends at this `boundary`, in tokens, without the reply's own end. Each moves to its token's end."""
    text = b"".join(pieces)
    token_ends = list(accumulate(map(len, pieces)))
    ends = []
    start = 0
    for match in boundary.finditer(text):
        last_token = bisect_left(token_ends, match.end())
        says_something = _TAGS.sub(b"", text[start : match.end()]).strip()
        if says_something and last_token + 1 < len(pieces):
            ends.append(last_token + 1)
            start = token_ends[last_token]
    return ends


def sentence_shares(scores: Sequence[float], temperature: float) -> list[float]:
    """A softmax of the sentences' causal scores.

    Early sentences influence more tokens, so each score is first taken less the mean of those before it.
    """
    prefix_sums = [0.0, *accumulate(scores)]
    effects = []
    for index, score in enumerate(scores):
        mean_before = prefix_sums[index] / max(index, 1)
        effects.append(score - mean_before)
    top = max(effects)  # taken off, so that no exponential overflows
    exponentials = [math.exp((effect - top) / temperature) for effect in effects]
    total = math.fsum(exponentials)
    return [exponential / total for exponential in exponentials]


def token_weights(
    ends: Sequence[int], scores: Sequence[float], right: bool, settings: WeightPruningSettings
) -> list[float]:
    """Weight each token of a reply by its sentence's share: up in a `right` reply, and down in a wrong one."""
    weights: list[float] = []
    shares = sentence_shares(scores, settings.softmax_temperature)
    for end, share in zip(ends, shares, strict=True):
        weight = 1 + settings.beta * share if right else max(_MIN_WEIGHT, 1 - settings.gamma * share)
        sentence_length = end - len(weights)
        weights += [weight] * sentence_length
    return weights
