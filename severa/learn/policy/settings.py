"""The tables of a recipe that say what the policy is, and how it is sampled."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field, model_validator

from severa.settings import SettingsModel, require

MAX_ROLLOUTS_PER_STEP = 4_096

Precision = Literal["auto", "bf16", "fp32"]


class RolloutSettings(SettingsModel):
    """The `[rollouts]` table: how the agent is run to get samples."""

    groups: int = Field(default=8, gt=0, description="Tasks drawn for each step, over all processes.")
    group_size: int = Field(default=8, ge=2, description="Rollouts of each task (G in the GRPO paper).")
    temperature: float = Field(default=1.0, gt=0, description="For sampling, which uses no top-k or top-p.")
    max_tokens: int = Field(default=256, gt=0, description="The most tokens in one sample.")
    attempts: int = Field(
        default=2, gt=0, description="Samples in a guard call before its fallback, if fewer than the guard's own."
    )
    max_steps: int = Field(default=30, gt=0, description="The most steps that the agent takes in an episode.")
    write_share: float = Field(
        default=0.75, description="The least share of the tasks drawn that need a write, from 0.5 to 1."
    )
    customer: str = Field(default="", description="A MODEL to play the customer, who is otherwise scripted.")
    vllm: Literal["auto", "on", "off"] = Field(
        default="auto", description='Whether vLLM does the sampling. `"auto"` uses it on CUDA, if it is installed.'
    )
    vllm_memory: float = Field(default=0.4, gt=0, lt=1, description="vLLM's share of the GPU's memory.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_step_size(self.groups * self.group_size, "groups", self.groups)
        require(0.5 <= self.write_share <= 1, "write_share", "from 0.5 to 1, or refusing would pay", self.write_share)
        return self


class LoraSettings(SettingsModel):
    """The `[lora]` table: which call sites get adapters, and their shape."""

    rank: int = Field(default=16, gt=0, le=1_024, description="The rank of a new adapter.")
    alpha: int = Field(default=32, gt=0, description="LoRA's scale, alpha, for a new adapter.")
    modules: tuple[str, ...] = Field(
        default=(), description='The linear layers to adapt, by name, such as `"q_proj"`. By default, all.'
    )
    last_layers: int = Field(default=0, description="Adapt only this many of the last layers. 0 is all.")
    shared: bool = Field(default=False, description="One adapter for all call sites, in place of one each.")
    sites: tuple[str, ...] = Field(
        default=(), description="The call sites or model methods to tune; the others are frozen. By default, all."
    )


def require_step_size(rollouts: int, name: str, value: int) -> None:
    """Refuse a step with too many rollouts, and blame the setting `name`."""
    expected = f"such that a step has at most {MAX_ROLLOUTS_PER_STEP:,} runs"
    require(rollouts <= MAX_ROLLOUTS_PER_STEP, name, expected, value)
