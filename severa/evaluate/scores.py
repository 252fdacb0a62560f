"""Runs an agent on examples, exactly, and says how well it did."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from severa.errors import ContractError, LimitError
from severa.runtime.guards import Model
from severa.runtime.machine import Machine
from severa.runtime.trace import Trace
from severa.tasks.examples import Example
from severa.tasks.losses import Loss


@dataclass(frozen=True)
class Scores:
    examples: int
    loss_name: str
    loss: float
    score: float
    violations: int
    first_try_rate: float
    fallback_rate: float
    each: Sequence[float] = field(repr=False)
    """The loss on each example."""

    def to_json(self) -> dict[str, Any]:
        shown = {key: value for key, value in vars(self).items() if key != "each"}
        return {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in shown.items()}

    def __str__(self) -> str:
        return (
            f"{self.loss_name} loss {self.loss:.4g} on {self.examples} examples, {self.violations} violations, "
            f"first try {self.first_try_rate:.0%}, fallback {self.fallback_rate:.0%}"
        )


def measure(machine: Machine, models: Mapping[str, Model], examples: Sequence[Example], loss: Loss) -> Scores:
    """An agent that returns nothing for some example has an infinite loss."""
    outputs, trace, violations = [], Trace(), 0
    for example in examples:
        try:
            run = machine.run(example.inputs, models)
        except (ContractError, LimitError) as error:
            violations += isinstance(error, ContractError)
        else:
            outputs.append(run.outputs)
            trace.calls += run.trace.calls
    each = loss.each(examples, outputs) if len(outputs) == len(examples) else [math.inf] * len(examples)
    total = sum(each) / len(each)
    rates = trace.first_try_rate, trace.fallback_rate
    return Scores(len(examples), loss.name, total, loss.score(total), violations, *rates, each)
