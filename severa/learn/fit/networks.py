"""Fits `network` sites by target propagation.

The program is a black box, so it is first asked, for each example, which output of the network would have cost least.
The network then learns those outputs by regression, which needs no further run.
"""

from __future__ import annotations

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
        offsets, importance = self._best_offsets(weights, before.penalty_weight)
        _, probes = self._run_with_offsets(weights, offsets)
        observations = [observation for probe in probes for observation in probe.observations]
        if not observations:
            return weights

        # The regression has a row for each call, and an example may make any number of calls.
        example_of_row = [index for index, probe in enumerate(probes) for _ in probe.observations]
        names = list(dict.fromkeys(name for observation in observations for name in observation.features))
        inputs = np.array([[observation.features.get(name, 0.0) for name in names] for observation in observations])
        targets = np.array([observation.activations for observation in observations]) + offsets[example_of_row]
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
        penalty_weight = min(value.penalty_weight for _, value in tried)
        best_weights, _ = min(tried, key=lambda pair: pair[1].cost(penalty_weight))
        return best_weights

    def _rejected_examples(self, value: ObjectiveValue) -> Mask:
        return np.array([any(call.fell_back and call.site == self._site for call in calls) for calls in value.calls])

    def _run_with_offsets(self, weights: Weights, offsets: Array) -> tuple[ObjectiveValue, list[_Probe]]:
        probes = [_Probe(NetworkModel(weights), self._site, offset) for offset in offsets]
        return self._objective(weights, probes.__getitem__), probes

    def _best_offsets(self, weights: Weights, penalty_weight: float) -> tuple[Array, Array]:
        """For each example and output, the offset that costs least, and how much a miss there would cost.

        The examples are independent, so one run over all of them takes a step of every example's line search.
        """

        def costs(offsets: Array) -> Array:
            value, _ = self._run_with_offsets(weights, offsets)
            return np.minimum(value.losses + penalty_weight * value.rejections, 1e100)

        output_count = len(self._is_boolean)
        offsets = np.zeros((len(self._objective.examples), output_count))
        importance = np.zeros_like(offsets)
        best = costs(offsets)
        for unit, is_boolean in zip(np.eye(output_count), self._is_boolean, strict=True):
            if is_boolean:
                gain_if_true = costs(offsets - _DECISIVE_LOGIT * unit) - costs(offsets + _DECISIVE_LOGIT * unit)
                offsets += _DECISIVE_LOGIT * np.outer(np.sign(gain_if_true), unit)
                importance += np.outer(np.abs(gain_if_true), unit)
                best = costs(offsets)
                continue

            # A guard's fallback makes the cost flat outside its range, so every order of magnitude is tried first.
            origin = offsets.copy()
            steps = np.full(len(offsets), 0.01)
            for shift in (sign * 4.0**power for power in range(-3, 9) for sign in (1, -1)):
                moved = origin + shift * unit
                cost = costs(moved)
                better = cost < best
                offsets[better] = moved[better]
                best[better] = cost[better]
                steps[better] = shift / 2

            for number in range(_LINE_SEARCH_STEPS):
                moved = offsets + np.outer(steps, unit)
                cost = costs(moved)
                better = cost < best
                offsets[better] = moved[better]
                best[better] = cost[better]
                # A step that fails turns round, and every other time it also shrinks.
                steps = np.where(better, steps, steps * (-0.3 if number % 2 else -1.0))

            # The cost's curvature around the best offset says how much it matters to hit it.
            miss = (float(np.std(offsets @ unit)) or 1.0) * unit
            curvature = costs(offsets + miss) + costs(offsets - miss) - 2 * best
            importance += np.outer(np.maximum(curvature, 0), unit)
        return offsets, np.minimum(importance, np.quantile(importance, 0.95, axis=0))


class _Perceptron:
    """A network with one tanh layer and a skip connection, trained by weighted regression on standardised numbers.

    The loss is the squared error, or the cross-entropy for a boolean.
    """

    def __init__(self, inputs: Array, targets: Array, is_boolean: Mask, rng: np.random.Generator) -> None:
        self._is_boolean = is_boolean
        self._rng = rng
        self._input_mean = inputs.mean(axis=0)
        self._input_scale = _scale_of_columns(inputs)
        bias = np.ones(len(inputs))
        self._inputs = np.column_stack([bias, (inputs - self._input_mean) / self._input_scale])
        self._target_mean = np.where(is_boolean, 0.0, targets.mean(axis=0))
        self._target_scale = np.where(is_boolean, 1.0, _scale_of_columns(targets))
        self._targets = np.where(is_boolean, targets > 0, (targets - self._target_mean) / self._target_scale)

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
        held_out = (self._rng.permutation(len(group_numbers)) % 5 == 0)[group_of_row, None]
        tried = []
        for weight_decay in _WEIGHT_DECAYS:
            self._weight_decay = weight_decay
            self.train(importance * ~held_out)
            held_out_loss, _ = self._loss_and_gradient(self._parameters, _normalized(importance * held_out), 0.0)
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
        for layer in (hidden, output):
            layer[:, inputs] /= self._input_scale
            layer[:, 0] -= layer[:, inputs] @ self._input_mean
        output *= self._target_scale[:, None]
        output[:, 0] += self._target_mean
        return {"hidden": hidden.tolist(), "output": output.tolist()}

    def _unflatten(self, parameters: Array) -> tuple[Array, Array]:
        """The hidden layer's matrix, and the output layer's."""
        cut = _HIDDEN_UNITS * self._inputs.shape[1]
        return parameters[:cut].reshape(_HIDDEN_UNITS, -1), parameters[cut:].reshape(len(self._is_boolean), -1)

    def _forward(self, parameters: Array) -> tuple[Array, Array]:
        """What the output layer reads (the inputs, then the hidden units), and what it gives."""
        hidden, output = self._unflatten(parameters)
        activations = np.hstack([self._inputs, np.tanh(self._inputs @ hidden.T)])
        return activations, activations @ output.T

    def _loss_and_gradient(self, parameters: Array, row_weights: Array, weight_decay: float) -> tuple[float, Array]:
        activations, predictions = self._forward(parameters)
        cross_entropy = np.logaddexp(0, predictions) - self._targets * predictions
        losses = np.where(self._is_boolean, cross_entropy, (predictions - self._targets) ** 2 / 2)
        loss = (row_weights * losses).sum() + weight_decay * parameters @ parameters / 2

        _, output = self._unflatten(parameters)
        output_delta = row_weights * (np.where(self._is_boolean, expit(predictions), predictions) - self._targets)
        hidden_delta = output_delta @ output[:, -_HIDDEN_UNITS:] * (1 - activations[:, -_HIDDEN_UNITS:] ** 2)
        gradient = np.concatenate([(hidden_delta.T @ self._inputs).ravel(), (output_delta.T @ activations).ravel()])
        return float(loss), gradient + weight_decay * parameters


def _scale_of_columns(table: Array) -> Array:
    """Each column's standard deviation, or 1 if it is constant but for rounding."""
    deviation = table.std(axis=0)
    return np.where(deviation > 1e-12 * np.abs(table).max(axis=0), deviation, 1.0)


def _normalized(importance: Array) -> Array:
    """Scaled so that each column sums to 1."""
    shares: Array = importance / np.maximum(importance.sum(axis=0), 1e-300)
    return shares
