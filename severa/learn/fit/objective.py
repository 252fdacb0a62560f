"""What fitting minimises: a program's task loss on examples, plus a penalty on samples that break their guards."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from severa.errors import ContractError, ExternError, LimitError
from severa.models.numeric import NetworkModel, ParameterModel, Weights
from severa.models.wrapper import WrappedModel
from severa.runtime.machine import Machine
from severa.runtime.model import Model, Request
from severa.runtime.trace import GuardCall
from severa.runtime.values import Undecided, Undefined
from severa.tasks.examples import Example
from severa.tasks.losses import Loss

Array = NDArray[np.float64]

_RUN_FAILURES = (ArithmeticError, ValueError, Undefined, Undecided, ContractError, ExternError, LimitError)
"""Floats overflow and round where exact numbers do not, so even a proved program can fail on trial weights."""
_LLM_CALL_EFFORT = 300
"""A call of a language model counts as this many runs against the budget."""
_LARGEST_NUMBER = 1e150
"""Beyond this, the square of a residual could overflow."""
_TIE_BREAK = 1e-6
"""The share by which each wrong result raises a loss that counts mistakes. It is too small to outweigh a mistake."""


@dataclass(frozen=True)
class ObjectiveValue:
    """What one set of weights did on every example. One whose run failed has no outputs and an infinite loss."""

    outputs: list[dict[str, object]]
    calls: list[list[GuardCall]]
    """For each example, the guard calls of its parameters and networks."""
    losses: Array

    @cached_property
    def rejections(self) -> Array:
        """For each example, the share of its calls that fell back. Their mean is the conformance loss."""
        return np.array([sum(call.fell_back for call in calls) / max(len(calls), 1) for calls in self.calls])

    @property
    def loss(self) -> float:
        """The mean task loss."""
        return float(self.losses.mean())

    def cost(self, penalty_weight: float) -> float:
        """The task loss plus `penalty_weight` times the conformance loss."""
        return self.loss + penalty_weight * float(self.rejections.mean())

    @property
    def penalty_weight(self) -> float:
        """The weight of the conformance loss here: passing every guard, instead of none, is worth doubling the loss."""
        return abs(self.loss) + 1e-12 if math.isfinite(self.loss) else 1.0


class Objective:
    """Evaluates weights by running the program on the examples."""

    def __init__(self, machine: Machine, examples: Sequence[Example], loss: Loss, models: Mapping[str, Model]) -> None:
        """Only the language models among `models` are used. The others are made from the weights."""
        self.machine = machine
        self.examples = examples
        self.loss = loss
        kinds = {model.name: model.setting("model") for _, model in machine.sites().values()}
        self._parameter_names = [name for name, kind in kinds.items() if kind == "parameter"]
        self._network_names = [name for name, kind in kinds.items() if kind == "network"]
        self._fitted_sites = {site for site, (_, model) in machine.sites().items() if kinds[model.name] != "llm"}
        self._language_models = {
            name: WrappedModel(model, self._ask_once) for name, model in models.items() if kinds.get(name) == "llm"
        }
        self._replies: dict[tuple[object, ...], object] = {}
        self._runs = 0

    @property
    def effort(self) -> int:
        """The work done so far. It counts runs and not seconds, so that a seed fixes the result on any machine."""
        return self._runs + _LLM_CALL_EFFORT * len(self._replies)

    def __call__(self, weights: Weights, networks: Callable[[int], Model] | None = None) -> ObjectiveValue:
        """Run every example with these weights. `networks` may give other networks for each, by its index."""
        models: dict[str, Model] = dict(self._language_models)
        models |= {name: ParameterModel(weights) for name in self._parameter_names}
        outputs: list[dict[str, object]] = []
        calls: list[list[GuardCall]] = []
        for index, example in enumerate(self.examples):
            if self._network_names:
                network_model = networks(index) if networks else NetworkModel(weights)
                models |= dict.fromkeys(self._network_names, network_model)
            try:
                run = self.machine.run(example.inputs, models)
            except _RUN_FAILURES:
                outputs.append({})
                calls.append([])
            else:
                outputs.append(run.outputs)
                calls.append([call for call in run.trace.calls if call.site in self._fitted_sites])
        self._runs += len(self.examples)
        return ObjectiveValue(outputs, calls, self._losses(outputs))

    def residuals(self, value: ObjectiveValue) -> Array:
        """Output minus target, with a row for each example and a column for each numeric result."""
        rows = [[_as_float(outputs.get(name)) for name in self._numeric_results] for outputs in value.outputs]
        predictions: Array = np.array(rows)
        return predictions - self.targets

    @cached_property
    def targets(self) -> Array:
        """The expected outputs, laid out as the residuals are."""
        rows = [[_as_float(example.outputs[name]) for name in self._numeric_results] for example in self.examples]
        return np.array(rows)

    @cached_property
    def _numeric_results(self) -> list[str]:
        return [name for name, value in self.examples[0].outputs.items() if isinstance(value, int | Fraction)]

    def _ask_once(self, model: Model, request: Request) -> object:
        """Memoise a language model: fitting needs a loss that changes only with the weights."""
        key = (request.site, request.args, len(request.rejected))
        if key not in self._replies:
            self._replies[key] = model.sample(request)
        return self._replies[key]

    def _losses(self, outputs: Sequence[dict[str, object]]) -> Array:
        """Each example's task loss. It is infinite where the run failed, or the loss is not a finite number."""
        losses = np.full(len(outputs), np.inf)
        finished = [index for index, results in enumerate(outputs) if results]
        if finished:
            examples = [self.examples[index] for index in finished]
            try:
                losses[finished] = self.loss.each(examples, [outputs[index] for index in finished])
            except _RUN_FAILURES:  # the spec's own loss function can fail as a run can
                return losses
        if self.loss.counts_mistakes:
            # Of two wrong answers, the one with fewer wrong results is the nearer: that breaks up the plateau.
            pairs = zip(self.examples, outputs, strict=True)
            losses *= [1 + _TIE_BREAK * _count_wrong_results(example, results) for example, results in pairs]
        return np.where(np.isfinite(losses), losses, np.inf)


def _count_wrong_results(example: Example, results: Mapping[str, object]) -> int:
    return sum(results.get(name) != expected for name, expected in example.outputs.items())


def _as_float(value: object) -> float:
    """NaN for what is not a number of a usable size."""
    if isinstance(value, int | float | Fraction) and -_LARGEST_NUMBER < value < _LARGEST_NUMBER:
        return float(value)
    return math.nan
