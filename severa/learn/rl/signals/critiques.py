"""Directional critiques (AReW, arXiv 2603.12109): move advantage from an episode's bad steps to its good ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from severa.runtime.trace import FAILED, GuardCall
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
        return self.source != "off" and self.first_step <= step <= (self.last_step or step)


def sample_labels(call: GuardCall, settings: CritiqueSettings, critique: int = 0) -> list[int]:
    """A label for each of a guard call's samples. `critique` is the environment's, of the move that the run made.

    A fallback's move is no sample's doing, so its critique goes to none. A call that failed, and a sample that the
    program itself puts right under `{:repair}`, are not the model's fault.
    """
    if settings.source == "off":
        return [0] * len(call.samples)
    earned = critique if settings.source == "environment" else 1
    # A reply that ran on until it was cut off is a failed call too, but one with text.
    labels = [earned if s.accepted else 0 if s.clause == FAILED and not s.text else -1 for s in call.samples]
    return [*labels[:-1], 0] if call.repaired else labels


def bonuses(labels: Sequence[int], tokens: Sequence[int], settings: CritiqueSettings) -> list[float]:
    """For each step of one episode, what to add to the advantage of each of the model's tokens in it."""
    if any(label not in (-1, 0, 1) for label in labels):
        raise ValueError(f"a critique is -1, 0 or 1, and these are {list(labels)}")
    # A step with no tokens cannot carry a bonus, and would leave the other side's unbalanced.
    signs = [label if count > 0 else 0 for label, count in zip(labels, tokens, strict=True)]
    if settings.neutral_stands_in and (1 in signs) != (-1 in signs):
        missing = -1 if 1 in signs else 1
        signs[:-1] = [sign or missing * (count > 0) for sign, count in zip(signs[:-1], tokens, strict=False)]
    if 1 not in signs or -1 not in signs:
        return [0.0] * len(signs)
    totals = {side: sum(n for sign, n in zip(signs, tokens, strict=True) if sign == side) for side in (1, -1)}

    def weight(sign: int, count: int) -> float:
        if settings.mode == "paper":
            return 1 / signs.count(sign)
        if settings.mode == "step_abs_sum":
            return 1 / (2 * signs.count(sign) * count)
        moved = {"minority_fixed": min(totals.values()), "fixed_pos": totals[1], "fixed_neg": totals[-1]}
        return moved.get(settings.mode, 0.5) / totals[sign]

    return [settings.scale * sign * weight(sign, n) if sign else 0.0 for sign, n in zip(signs, tokens, strict=True)]
