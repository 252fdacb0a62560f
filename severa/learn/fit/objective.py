"""What fitting minimises: a program's task loss on examples, plus a price on samples that break their guards."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from severa.errors import ContractError, ExternError, LimitError
from severa.models.numeric.networks import Networks
from severa.models.numeric.parameters import Parameters
from severa.models.numeric.weights import Weights
from severa.runtime.guards import Model, Request
from severa.runtime.machine import Machine
from severa.runtime.trace import GuardCall
from severa.runtime.values import Undecided, Undefined
from severa.tasks.examples import Example
from severa.tasks.losses import Loss

Array = NDArray[np.float64]

_FAILURES = (ArithmeticError, ValueError, Undefined, Undecided, ContractError, ExternError, LimitError)
"""Floats overflow and round where exact numbers do not, so even a proved program can fail on trial weights."""
_LLM_COST = 300
"""A call of a language model counts as this many runs against the budget."""


@dataclass(frozen=True)
class Trial:
    """One set of weights, run on every example. An example whose run failed has no outputs and an infinite loss."""

    outputs: list[dict[str, object]]
    calls: list[list[GuardCall]]
    """The calls of parameters and networks."""
    losses: Array

    @cached_property
    def rejections(self) -> Array:
        """For each example, the share of its calls that fell back."""
        return np.array([sum(call.fell_back for call in calls) / max(len(calls), 1) for calls in self.calls])

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    def cost(self, price: float) -> float:
        """The task loss plus `price` times the conformance loss."""
        return self.loss + price * float(self.rejections.mean())

    @property
    def price(self) -> float:
        """What conformance is worth here: passing every guard, instead of none, may double the task loss."""
        return abs(self.loss) + 1e-12 if math.isfinite(self.loss) else 1.0


class Objective:
    """Runs trial weights. `effort` counts runs, so that a seed fixes the result on any machine."""

    def __init__(self, machine: Machine, examples: Sequence[Example], loss: Loss, others: Mapping[str, Model]) -> None:
        self.machine, self.examples, self.loss = machine, examples, loss
        self._kinds = {model.name: model.setting("model") for _, model in machine.sites().values()}
        self._trained = {site for site, (_, model) in machine.sites().items() if self._kinds[model.name] != "llm"}
        self._others = {name: _Remembered(model) for name, model in others.items() if self._kinds.get(name) == "llm"}
        self._runs = 0

    @property
    def effort(self) -> int:
        return self._runs + _LLM_COST * sum(len(model.replies) for model in self._others.values())

    def __call__(self, weights: Weights, networks: Callable[[int], Model] | None = None) -> Trial:
        """`networks` may give other networks for each example, by its index."""
        models: dict[str, Model] = dict(self._others)
        models |= {name: Parameters(weights) for name, kind in self._kinds.items() if kind == "parameter"}
        names = [name for name, kind in self._kinds.items() if kind == "network"]
        outputs: list[dict[str, object]] = []
        calls: list[list[GuardCall]] = []
        for index, example in enumerate(self.examples):
            if names:
                models |= dict.fromkeys(names, networks(index) if networks else Networks(weights))
            try:
                run = self.machine.run(example.inputs, models)
            except _FAILURES:
                outputs.append({})
                calls.append([])
            else:
                outputs.append(run.outputs)
                calls.append([call for call in run.trace.calls if call.site in self._trained])
        self._runs += len(self.examples)
        return Trial(outputs, calls, self._losses(outputs))

    def errors(self, trial: Trial) -> Array:
        """Output minus target, with a row for each example and a column for each numeric result."""
        found: Array = np.array([[_number(outputs.get(name)) for name in self._numeric] for outputs in trial.outputs])
        return found - self.targets

    @cached_property
    def targets(self) -> Array:
        return np.array([[_number(example.outputs[name]) for name in self._numeric] for example in self.examples])

    @cached_property
    def _numeric(self) -> list[str]:
        return [name for name, value in self.examples[0].outputs.items() if isinstance(value, int | Fraction)]

    def _losses(self, outputs: Sequence[dict[str, object]]) -> Array:
        losses = np.full(len(outputs), np.inf)
        ran = [index for index, found in enumerate(outputs) if found]
        try:
            if ran:
                losses[ran] = self.loss.each([self.examples[i] for i in ran], [outputs[i] for i in ran])
        except _FAILURES:
            return losses
        if self.loss.counts_mistakes:
            # Of two wrong answers, the one with fewer wrong results is the nearer: that gives a search a way to go.
            pairs = zip(self.examples, outputs, strict=True)
            losses *= [1 + 1e-6 * sum(got.get(name) != value for name, value in e.outputs.items()) for e, got in pairs]
        return np.where(np.isfinite(losses), losses, np.inf)


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float | Fraction) and -1e150 < value < 1e150 else math.nan


class _Remembered:
    """A language model that is asked each question once: fitting needs a loss that changes only with the weights."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.deterministic = model.deterministic
        self.replies: dict[tuple[object, ...], object] = {}

    def sample(self, request: Request) -> object:
        key = (request.site, request.args, len(request.rejected))
        if key not in self.replies:
            self.replies[key] = self._model.sample(request)
        return self.replies[key]
