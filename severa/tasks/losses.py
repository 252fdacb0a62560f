"""Losses: how far an agent's outputs are from what the examples ask for.

A spec's `{:loss}` names `exact`, `mse`, `nmse`, or a function of its own.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from severa.lang.program import Program
from severa.lang.source import refusal
from severa.lang.types import BOOL, TUPLE, Type
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.public import nearest_float
from severa.runtime.values import Undecided, Undefined
from severa.tasks.examples import Example
from severa.tasks.signature import LossSignature, agent_of, loss_signature

# No example's loss is further from zero, so that sums and variances of losses are finite and JSON can hold them.
WORST = 1e150
_NUMBERS = ("int", "nat", "real")

Outputs = Sequence[Mapping[str, object]]


class Loss(ABC):
    """A loss over examples. In each method, `outputs` holds the agent's results, by name, for each example."""

    name: str
    counts_mistakes = False
    """Whether each loss is 0 or 1, so that the total is an error rate."""

    @abstractmethod
    def each(self, examples: Sequence[Example], outputs: Outputs) -> list[float]:
        """Return each example's loss, scaled so that their mean is the total."""

    def total(self, examples: Sequence[Example], outputs: Outputs) -> float:
        """Return the mean loss."""
        return math.fsum(self.each(examples, outputs)) / max(len(examples), 1)

    def score(self, total: float) -> float:
        """Turn a total into a score, for which higher is better: the share of right answers, or minus the loss."""
        return (1.0 if self.counts_mistakes else 0.0) - total


def loss_for(program: Program, folder: Path | None = None) -> Loss:
    """Return the agent's `{:loss}`. `folder` is where the spec's externs are. Raises `SourceError` if it is unfit."""
    if signature := loss_signature(program):
        return _FunctionLoss(signature, Machine(program, folder))
    agent = agent_of(program)
    returns_numbers = all(result.type.name in _NUMBERS for result in agent.results)
    name = agent.setting("loss") or ("nmse" if returns_numbers else "exact")
    if name == "exact":
        return _ExactMatchLoss()
    for result in agent.results:
        if not _is_numeric(result.type):
            message = f"the loss `{name}` needs numbers, but `{result.name}` is a `{result.type}`"
            raise refusal("loss", message, result.span, "use `exact`, or name a function of the spec")
    return _SquaredErrorLoss(name)


class _ExactMatchLoss(Loss):
    """0 if every result is the expected one, and otherwise 1."""

    name = "exact"
    counts_mistakes = True

    def each(self, examples: Sequence[Example], outputs: Outputs) -> list[float]:
        return [
            float(not all(_same(output[name], wanted) for name, wanted in example.outputs.items()))
            for example, output in zip(examples, outputs, strict=True)
        ]


class _SquaredErrorLoss(Loss):
    """The mean squared error (`mse`), or that divided by the mean square of the targets (`nmse`)."""

    def __init__(self, name: str) -> None:
        self.name = name

    def each(self, examples: Sequence[Example], outputs: Outputs) -> list[float]:
        rows = []  # for each example, its numbers as pairs of what it got and what was wanted
        for example, output in zip(examples, outputs, strict=True):
            pairs: list[tuple[float, float]] = []
            for name, wanted in example.outputs.items():
                pairs += _number_pairs(output[name], wanted)
            rows.append(pairs)
        unit = 1.0
        if self.name == "nmse" and rows:
            # `hypot` does not overflow where a sum of squares would. If every target is zero, nmse is mse.
            targets = [wanted for row in rows for _, wanted in row]
            unit = math.hypot(*targets) / math.sqrt(len(rows)) or 1.0
        errors = [math.hypot(*[got - wanted for got, wanted in row]) / unit for row in rows]
        return [_bounded(error * error) for error in errors]


class _FunctionLoss(Loss):
    """A function of the spec: a number, for which lower is better, or a `bool` that is true if right."""

    def __init__(self, signature: LossSignature, machine: Machine) -> None:
        self.name = signature.function.name
        self.counts_mistakes = signature.function.results[0].type == BOOL
        self._arguments = signature.arguments
        self._machine = machine

    def each(self, examples: Sequence[Example], outputs: Outputs) -> list[float]:
        return [self._example_loss(example, output) for example, output in zip(examples, outputs, strict=True)]

    def _example_loss(self, example: Example, output: Mapping[str, object]) -> float:
        roles = {"input": example.inputs, "predicted": output, "expected": example.outputs, "column": example.extras}
        # A column with the parameter's own name comes before what its role would give it.
        args = [
            example.extras[name] if name in example.extras else roles[argument.role][argument.source]
            for name, argument in self._arguments.items()
        ]
        try:
            value = self._machine.call(self.name, *args)
        except (Mismatch, Undefined, Undecided):
            # Nothing proves that the agent's output is one for which the loss is defined.
            return 1.0 if self.counts_mistakes else WORST
        return float(not value) if self.counts_mistakes else _bounded(nearest_float(value))


def _is_numeric(type: Type) -> bool:
    return all(part.name in (*_NUMBERS, "seq", TUPLE) for part in type.parts())


def _number_pairs(got: Any, wanted: Any) -> Iterator[tuple[float, float]]:
    """Yield the numbers in two values, side by side. A sequence that is too short is padded with zeros."""
    if not isinstance(got, list | tuple) and not isinstance(wanted, list | tuple):
        yield nearest_float(got), nearest_float(wanted)
        return
    # Padding may stand where the other side has a nested sequence.
    got_items = got if isinstance(got, list | tuple) else ()
    wanted_items = wanted if isinstance(wanted, list | tuple) else ()
    for got_item, wanted_item in zip_longest(got_items, wanted_items, fillvalue=0):
        yield from _number_pairs(got_item, wanted_item)


def _same(got: Any, wanted: Any) -> bool:
    """Compare a result with its target. While fitting, a real is the nearest float."""
    return bool(got == (nearest_float(wanted) if isinstance(got, float) else wanted))


def _bounded(loss: float) -> float:
    # Written so that NaN, which fails every comparison, becomes the worst loss too.
    return max(loss, -WORST) if loss < WORST else WORST
