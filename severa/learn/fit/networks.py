"""Fits `network` sites by target propagation.

The program is a black box, so it is first asked, for each example, which output of the network would have cost least.
The network then learns those outputs by regression, which needs no further run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from severa.lang import tree as t
from severa.learn.fit.objective import Array, Objective, ObjectiveValue
from severa.models.numeric import NetworkModel, Weights, as_results, features
from severa.runtime.model import Request

Mask = NDArray[np.bool_]

_HIDDEN_UNITS = 16
_LINE_SEARCH_STEPS = 20
_CONFORMANCE_ROUNDS = 3
"""How often the regression is repeated with more weight on the examples whose samples broke the guard."""
_WEIGHT_DECAYS = (1e-2, 1e-4, 1e-6)
_DECISIVE_LOGIT = 1e6
"""An offset that decides a boolean result, whatever the network says."""
_LARGEST_COST = 1e100
"""Stands for the infinite cost of a failed run, so that costs can be subtracted."""
_IMPORTANCE_QUANTILE = 0.95
"""Importances are capped at this quantile, so that a few examples do not decide the regression."""
_FOLDS = 5
"""One in so many of the inputs is held out in choosing the weight decay."""


class _Observation(NamedTuple):
    """One call of the network that is being fitted."""

    features: dict[str, float]
    activations: list[float]


@dataclass
class _Probe:
    """The networks, with an offset on one site's outputs. It records that site's calls."""

    networks: NetworkModel
    site: str
    offset: Array
    deterministic: bool = True
    observations: list[_Observation] = field(default_factory=list)

    def sample(self, request: Request) -> object:
        if request.site != self.site:
            return self.networks.sample(request)
        activations = self.networks.activations(request)
        self.observations.append(_Observation(features(request), activations))
        return as_results(request.model, (activations + self.offset).tolist())


class NetworkOptimizer:
    """Optimises one site's network, with all other weights held."""

    def __init__(self, objective: Objective, site: str, model: t.Method, seed: int) -> None:
        self._objective = objective
        self._site = site
        self._is_boolean = np.array([result.type.name == "bool" for result in model.results])
        self._rng = np.random.default_rng(seed)

    def improve(self, weights: Weights) -> Weights:
        """Weights that cost no more than these."""
        before = self._objective(weights)

        # 1. Find the targets: the network's present outputs, plus the offsets that would have cost least.
        offsets, importance = self._best_offsets(weights, before.penalty_weight)
        _, probes = self._run_with_offsets(weights, offsets)
        observations = [observation for probe in probes for observation in probe.observations]
        if not observations:
            return weights

        # The regression has a row for each call, and an example may make any number of calls.
        example_of_row = [index for index, probe in enumerate(probes) for _ in probe.observations]
        names, inputs = _feature_table(observations)
        activations = np.array([observation.activations for observation in observations])  # (rows, outputs)
        targets = activations + offsets[example_of_row]

        # 2. Regress on the targets, and again with more weight wherever the result breaks its guard.
        perceptron = _Perceptron(inputs, targets, self._is_boolean, self._rng)
        perceptron.choose_weight_decay(importance[example_of_row])

        tried = [(weights, before)]
        for _ in range(1 + _CONFORMANCE_ROUNDS):
            perceptron.train(importance[example_of_row])
            trained = weights | {self._site: {"inputs": names, **perceptron.layers()}}
            value = self._objective(trained)
            tried.append((trained, value))
            rejected = self._rejected_examples(value)
            if not rejected.any():
                break
            # The conformance loss: an example whose sample broke the guard counts for more, and is aimed further in.
            importance[rejected] = 2 * np.maximum(importance[rejected], importance.mean(axis=0))
            perceptron.overshoot_targets(rejected[example_of_row])

        # 3. Keep whichever weights cost least. They are compared under one penalty weight.
        penalty_weight = min(value.penalty_weight for _, value in tried)
        best_weights, _ = min(tried, key=lambda pair: pair[1].cost(penalty_weight))
        return best_weights

    def _rejected_examples(self, value: ObjectiveValue) -> Mask:
        """For each example, whether a call at this site fell back."""
        rejected = []
        for calls in value.calls:
            rejected.append(any(call.fell_back and call.site == self._site for call in calls))
        return np.array(rejected)

    def _run_with_offsets(self, weights: Weights, offsets: Array) -> tuple[ObjectiveValue, list[_Probe]]:
        """Run each example with its row of `offsets` added to the network's outputs, and record the network's calls."""
        probes = [_Probe(NetworkModel(weights), self._site, offset) for offset in offsets]
        return self._objective(weights, probes.__getitem__), probes

    def _best_offsets(self, weights: Weights, penalty_weight: float) -> tuple[Array, Array]:
        """The offset that costs least, and how much a miss there would cost, each as (examples, outputs).

        It is coordinate descent over the outputs. The examples are independent, so one run over all of them takes a
        step of every example's search.
        """

        def costs(offsets: Array) -> Array:
            value, _ = self._run_with_offsets(weights, offsets)
            return np.minimum(value.losses + penalty_weight * value.rejections, _LARGEST_COST)  # (examples,)

        output_count = len(self._is_boolean)
        offsets = np.zeros((len(self._objective.examples), output_count))
        importance = np.zeros_like(offsets)
        best_costs = costs(offsets)
        # `unit` is the one-hot vector of the output that is being moved.
        for unit, is_boolean in zip(np.eye(output_count), self._is_boolean, strict=True):
            if is_boolean:
                cost_if_false = costs(offsets - _DECISIVE_LOGIT * unit)
                cost_if_true = costs(offsets + _DECISIVE_LOGIT * unit)
                gain_if_true = cost_if_false - cost_if_true
                offsets += _DECISIVE_LOGIT * np.outer(np.sign(gain_if_true), unit)
                importance += np.outer(np.abs(gain_if_true), unit)
                best_costs = costs(offsets)
            else:
                _line_search(costs, offsets, best_costs, unit)
                # The cost's curvature around the best offset, by a second difference, says how much a miss matters.
                typical_offset = float(np.std(offsets @ unit)) or 1.0
                miss = typical_offset * unit
                curvature = costs(offsets + miss) + costs(offsets - miss) - 2 * best_costs
                importance += np.outer(np.maximum(curvature, 0), unit)

        cap = np.quantile(importance, _IMPORTANCE_QUANTILE, axis=0)
        return offsets, np.minimum(importance, cap)


def _line_search(costs: Callable[[Array], Array], offsets: Array, best_costs: Array, unit: Array) -> None:
    """Move each example's row of `offsets` along `unit` to where it costs least. It updates both arrays in place."""

    def keep_if_better(moved: Array) -> Mask:
        moved_costs = costs(moved)
        better = moved_costs < best_costs
        offsets[better] = moved[better]
        best_costs[better] = moved_costs[better]
        return better

    # A guard's fallback makes the cost flat outside its range, so every order of magnitude is tried first.
    origin = offsets.copy()
    steps = np.full(len(offsets), 0.01)  # (examples,)
    for power in range(-3, 9):
        for shift in (4.0**power, -(4.0**power)):
            better = keep_if_better(origin + shift * unit)
            steps[better] = shift / 2

    # Then a local search. A step that fails turns round, and every other time it also shrinks.
    for number in range(_LINE_SEARCH_STEPS):
        better = keep_if_better(offsets + np.outer(steps, unit))
        factor = -0.3 if number % 2 else -1.0
        steps = np.where(better, steps, steps * factor)


def _feature_table(observations: Sequence[_Observation]) -> tuple[list[str], Array]:
    """The names of all the features seen, and their values as (observations, features). A missing one is 0."""
    names = list(dict.fromkeys(name for observation in observations for name in observation.features))
    rows = []
    for observation in observations:
        rows.append([observation.features.get(name, 0.0) for name in names])
    return names, np.array(rows)


class _Perceptron:
    """A network with one tanh layer and a skip connection, trained by weighted regression on standardised numbers.

    With X the inputs after a column of ones, as (rows, width), and the parameters H and O:

        predictions = [X, tanh(X H^T)] O^T      H is (hidden units, width); O is (outputs, width + hidden units)

    The loss is the squared error, or the cross-entropy for a boolean, whose prediction is a logit.
    """

    def __init__(self, inputs: Array, targets: Array, is_boolean: Mask, rng: np.random.Generator) -> None:
        self._is_boolean = is_boolean
        self._rng = rng
        self._input_mean = inputs.mean(axis=0)
        self._input_scale = _scale_of_columns(inputs)
        bias = np.ones(len(inputs))
        self._inputs = np.column_stack([bias, (inputs - self._input_mean) / self._input_scale])
        # A boolean's target is 0 or 1, and is not standardised.
        self._target_mean = np.where(is_boolean, 0.0, targets.mean(axis=0))
        self._target_scale = np.where(is_boolean, 1.0, _scale_of_columns(targets))
        self._targets = np.where(is_boolean, targets > 0, (targets - self._target_mean) / self._target_scale)

        # Scaled by the fan-in, so that tanh starts neither linear nor saturated. The first prediction is the mean.
        width = self._inputs.shape[1]
        hidden_layer = rng.normal(0, 1.5 / np.sqrt(width), _HIDDEN_UNITS * width)
        output_layer = np.zeros(len(is_boolean) * (width + _HIDDEN_UNITS))
        self._parameters = np.concatenate([hidden_layer, output_layer])
        self._weight_decay = _WEIGHT_DECAYS[0]

    def choose_weight_decay(self, importance: Array) -> None:
        """Relax the weight decay step by step, and keep the one that does best on a held-out fifth of the inputs."""
        # Equal inputs are held out together.
        group_numbers: dict[bytes, int] = {}
        group_of_row = [group_numbers.setdefault(row.tobytes(), len(group_numbers)) for row in self._inputs]
        if len(group_numbers) < 2:  # one input cannot be both learnt from and held out
            return
        group_is_held_out = self._rng.permutation(len(group_numbers)) % _FOLDS == 0
        held_out = group_is_held_out[group_of_row, None]  # (rows, 1)

        # Each training starts from where the last one ended.
        tried = []
        for weight_decay in _WEIGHT_DECAYS:
            self._weight_decay = weight_decay
            self.train(importance * ~held_out)
            held_out_weights = _normalized(importance * held_out)
            held_out_loss, _ = self._loss_and_gradient(self._parameters, held_out_weights, weight_decay=0.0)
            tried.append((held_out_loss, weight_decay, self._parameters))
        _, self._weight_decay, self._parameters = min(tried, key=lambda entry: entry[0])

    def train(self, importance: Array) -> None:
        """Minimise the loss from the present parameters, with each row and output weighted by its `importance`."""
        self._parameters = minimize(
            self._loss_and_gradient,
            self._parameters,
            args=(_normalized(importance), self._weight_decay),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": 400, "ftol": 1e-12, "gtol": 1e-9},
        ).x

    def overshoot_targets(self, rows: Mask) -> None:
        """Move these rows' numeric targets as far again from what the network gives for them."""
        _, predictions = self._forward(self._parameters)
        self._targets += (self._targets - predictions) * np.outer(rows, ~self._is_boolean)

    def layers(self) -> dict[str, list[list[float]]]:
        """The weights with the standardisation folded in, so that they apply to raw inputs and give raw outputs."""
        hidden, output = (layer.copy() for layer in self._unflatten(self._parameters))
        inputs = slice(1, self._inputs.shape[1])  # column 0 is the bias
        # w (x - mean) / scale + b = (w / scale) x + (b - (w / scale) mean)
        for layer in (hidden, output):
            layer[:, inputs] /= self._input_scale
            layer[:, 0] -= layer[:, inputs] @ self._input_mean
        output *= self._target_scale[:, None]
        output[:, 0] += self._target_mean
        return {"hidden": hidden.tolist(), "output": output.tolist()}

    def _unflatten(self, parameters: Array) -> tuple[Array, Array]:
        """The hidden layer's matrix and the output layer's, from the one vector that the optimiser works on."""
        hidden_size = _HIDDEN_UNITS * self._inputs.shape[1]
        hidden = parameters[:hidden_size].reshape(_HIDDEN_UNITS, -1)
        output = parameters[hidden_size:].reshape(len(self._is_boolean), -1)
        return hidden, output

    def _forward(self, parameters: Array) -> tuple[Array, Array]:
        """What the output layer reads (the inputs, then the hidden units), and what it gives."""
        hidden, output = self._unflatten(parameters)
        activations = np.hstack([self._inputs, np.tanh(self._inputs @ hidden.T)])
        return activations, activations @ output.T

    def _loss_and_gradient(self, parameters: Array, row_weights: Array, weight_decay: float) -> tuple[float, Array]:
        """The weighted loss with its L2 penalty, and its gradient by backpropagation."""
        activations, predictions = self._forward(parameters)
        cross_entropy = np.logaddexp(0, predictions) - self._targets * predictions
        squared_error = (predictions - self._targets) ** 2 / 2
        losses = np.where(self._is_boolean, cross_entropy, squared_error)  # (rows, outputs)
        loss = (row_weights * losses).sum() + weight_decay * parameters @ parameters / 2

        # Both losses have the derivative "estimate less target", where a boolean's estimate is its probability.
        estimates = np.where(self._is_boolean, expit(predictions), predictions)
        output_delta = row_weights * (estimates - self._targets)  # (rows, outputs)
        _, output = self._unflatten(parameters)
        tanh_derivative = 1 - activations[:, -_HIDDEN_UNITS:] ** 2
        hidden_delta = output_delta @ output[:, -_HIDDEN_UNITS:] * tanh_derivative  # (rows, hidden units)

        hidden_gradient = hidden_delta.T @ self._inputs
        output_gradient = output_delta.T @ activations
        gradient = np.concatenate([hidden_gradient.ravel(), output_gradient.ravel()])
        return float(loss), gradient + weight_decay * parameters


def _scale_of_columns(table: Array) -> Array:
    """Each column's standard deviation, or 1 if it is constant but for rounding."""
    deviation = table.std(axis=0)
    return np.where(deviation > 1e-12 * np.abs(table).max(axis=0), deviation, 1.0)


def _normalized(importance: Array) -> Array:
    """Scaled so that each column sums to 1."""
    shares: Array = importance / np.maximum(importance.sum(axis=0), 1e-300)
    return shares
