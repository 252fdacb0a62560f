"""Directional critiques (AReW, arXiv 2603.12109): move advantage from an episode's bad steps to its good ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Self, assert_never

from pydantic import Field, model_validator

from severa.rollouts.records import GuardStep, is_reply
from severa.settings import SettingsModel, require


class CritiqueSettings(SettingsModel):
    """The `[critiques]` table: where critiques come from, and how much advantage they move."""

    source: Literal["off", "environment", "guards"] = Field(
        default="off",
        description="What labels an accepted sample: the environment's critique of its move, or with `guards`, +1. "
        "A rejected sample is -1 in both.",
    )
    mode: Literal["minority_fixed", "paper", "fixed_pos", "fixed_neg", "abs_sum", "step_abs_sum"] = Field(
        default="minority_fixed", description="How the bonus is shared among an episode's good and bad steps."
    )
    scale: float = Field(default=0.2, gt=0, description="The size of the bonus.")
    neutral_stands_in: bool = Field(
        default=False,
        description="With `step_abs_sum`: if an episode lacks good or bad steps, "
        "its neutral ones but the last take that side.",
    )
    first_step: int = Field(default=0, description="The first GRPO step that gets the bonus.")
    last_step: int = Field(default=0, description="The last GRPO step that gets the bonus. 0 is no end.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        stands_in = self.neutral_stands_in
        require(self.mode == "step_abs_sum" or not stands_in, "neutral_stands_in", "false in this mode", stands_in)
        require(not 0 < self.last_step < self.first_step, "last_step", "0, or `first_step` or later", self.last_step)
        return self

    def applies(self, step: int) -> bool:
        """Whether this GRPO step gets the bonus."""
        return self.source != "off" and self.first_step <= step <= (self.last_step or step)

    def label_samples(self, step: GuardStep) -> list[int]:
        """Critique each sample of a guard call, as -1, 0 or 1.

        A fallback's move is no sample's doing, so the environment's critique of it goes to none. A call that failed,
        and a sample that the program itself puts right under `{:repair}`, are not the model's fault.
        """
        call = step.call
        if self.source == "off":
            return [0] * len(call.samples)
        labels = []
        for sample in call.samples:
            if sample.accepted:
                labels.append(step.critique if self.source == "environment" else 1)
            elif not is_reply(sample):  # a reply that ran on until it was cut off is still a reply
                labels.append(0)
            else:
                labels.append(-1)
        return [*labels[:-1], 0] if call.repaired else labels


def critique_bonuses(labels: Sequence[int], lengths: Sequence[int], settings: CritiqueSettings) -> list[float]:
    """For each step of one episode, what to add to the advantage of each token that the policy wrote in it.

    `labels` are the steps' critiques, and `lengths` their numbers of tokens. By default the bonuses sum to 0 over the
    episode's tokens, and the side with fewer tokens gets the full `scale`:

    >>> critique_bonuses([1, 0, -1], [10, 5, 20], CritiqueSettings(scale=0.2))
    [0.2, 0.0, -0.1]
    """
    if any(label not in (-1, 0, 1) for label in labels):
        raise ValueError(f"a critique is -1, 0 or 1, and these are {list(labels)}")
    signs = _signs(labels, lengths, settings)
    # Advantage is moved from one side to the other, so it takes both.
    if 1 not in signs or -1 not in signs:
        return [0.0] * len(signs)
    side_tokens = {-1: 0, 0: 0, 1: 0}
    for sign, length in zip(signs, lengths, strict=True):
        side_tokens[sign] += length

    def weight(sign: int, length: int) -> float:
        match settings.mode:
            # These two balance the sides by their steps: the first by each step's bonus, the second by its total.
            case "paper":
                return 1 / signs.count(sign)
            case "step_abs_sum":
                return 1 / (2 * signs.count(sign) * length)
            # The others share one total among each side's tokens, and differ in what that total is.
            case "minority_fixed":
                return min(side_tokens[1], side_tokens[-1]) / side_tokens[sign]
            case "fixed_pos":
                return side_tokens[1] / side_tokens[sign]
            case "fixed_neg":
                return side_tokens[-1] / side_tokens[sign]
            case "abs_sum":
                return 0.5 / side_tokens[sign]
            case _:
                assert_never(settings.mode)

    return [
        settings.scale * sign * weight(sign, length) if sign else 0.0
        for sign, length in zip(signs, lengths, strict=True)
    ]


def _signs(labels: Sequence[int], lengths: Sequence[int], settings: CritiqueSettings) -> list[int]:
    """Which side each step is on: the good (1), the bad (-1), or neither."""
    # A step with no tokens cannot carry a bonus, and would leave the other side's unbalanced.
    signs = [label if length > 0 else 0 for label, length in zip(labels, lengths, strict=True)]
    has_one_side = (1 in signs) != (-1 in signs)
    if settings.neutral_stands_in and has_one_side:
        missing = -1 if 1 in signs else 1
        for step in range(len(signs) - 1):
            if signs[step] == 0 and lengths[step] > 0:
                signs[step] = missing
    return signs
