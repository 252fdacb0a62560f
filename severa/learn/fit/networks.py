"""Fitting `network` sites by target propagation.

The program is a black box, so it is first asked, for each example, which output of the network would have cost least.
The network then learns those outputs by regression, which needs no further run.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from severa.lang import tree as t
from severa.learn.fit.objective import Array, Objective, Trial
from severa.models.numeric.networks import Networks, as_results, features
from severa.models.numeric.weights import Weights
from severa.runtime.guards import Request

_HIDDEN = 16
_PROBES = 20
_PUSHES = 3
_DECAYS = (1e-2, 1e-4, 1e-6)


@dataclass
class _Shifted:
    """The networks with an offset on one site's outputs. It notes what that site was asked, and its own answers."""

    networks: Networks
    site: str
    offset: Array
    deterministic: bool = True
    seen: list[tuple[dict[str, float], list[float]]] = field(default_factory=list)

    def sample(self, request: Request) -> object:
        if request.site != self.site:
            return self.networks.sample(request)
        activations = self.networks.activations(request)
        self.seen.append((features(request), activations))
        return as_results(request.model, (activations + self.offset).tolist())


class NetworkFit:
    """One site's network, with all other weights held."""

    def __init__(self, objective: Objective, site: str, model: t.Method, seed: int) -> None:
        self._objective, self._site = objective, site
        self._boolean = np.array([result.type.name == "bool" for result in model.results])
        self._rng = np.random.default_rng(seed)

    def improve(self, weights: Weights) -> Weights:
        """Weights that cost no more than these."""
        before = self._objective(weights)
        offsets, importance = self._best_offsets(weights, before.price)
        probes = self._shifted(weights, offsets)[1]
        owners = [index for index, probe in enumerate(probes) for _ in probe.seen]
        if not owners:
            return weights
        asked = [named for probe in probes for named, _ in probe.seen]
        targets = np.array([answer for probe in probes for _, answer in probe.seen]) + offsets[owners]
        names = list(dict.fromkeys(name for named in asked for name in named))
        inputs = np.array([[named.get(name, 0.0) for name in names] for named in asked])
        perceptron = _Perceptron(inputs, targets, self._boolean, self._rng)
        perceptron.choose_decay(importance[owners])
        tried = [(weights, before)]
        for _ in range(1 + _PUSHES):
            perceptron.learn(importance[owners])
            found = weights | {self._site: {"inputs": names, **perceptron.layers()}}
            tried.append((found, self._objective(found)))
            broken = np.array([any(c.fell_back and c.site == self._site for c in cs) for cs in tried[-1][1].calls])
            if not broken.any():
                break
            # The conformance loss: an example whose sample broke the guard counts for more, and is aimed further in.
            importance[broken] = 2 * np.maximum(importance[broken], importance.mean(axis=0))
            perceptron.push(broken[owners])
        price = min(trial.price for _, trial in tried)
        return min(tried, key=lambda pair: pair[1].cost(price))[0]

    def _shifted(self, weights: Weights, offsets: Array) -> tuple[Trial, list[_Shifted]]:
        probes = [_Shifted(Networks(weights), self._site, offset) for offset in offsets]
        return self._objective(weights, probes.__getitem__), probes

    def _best_offsets(self, weights: Weights, price: float) -> tuple[Array, Array]:
        """For each example and output, the shift that costs least, and how much a miss there would cost."""

        def costs(offsets: Array) -> Array:
            trial = self._shifted(weights, offsets)[0]
            return np.minimum(trial.losses + price * trial.rejections, 1e100)

        offsets = np.zeros((len(self._objective.examples), len(self._boolean)))
        importance = np.zeros_like(offsets)
        best = costs(offsets)
        for unit, boolean in zip(np.eye(len(self._boolean)), self._boolean, strict=True):
            if boolean:
                gain = costs(offsets - 1e6 * unit) - costs(offsets + 1e6 * unit)
                offsets += 1e6 * np.outer(np.sign(gain), unit)
                importance += np.outer(np.abs(gain), unit)
                best = costs(offsets)
                continue
            # A guard's fallback makes the cost flat outside its range, so every order of magnitude is tried first.
            origin, steps = offsets.copy(), np.full(len(offsets), 0.01)
            for shift in (sign * 4.0**power for power in range(-3, 9) for sign in (1, -1)):
                cost = costs(origin + shift * unit)
                better = cost < best
                offsets[better], best[better], steps[better] = origin[better] + shift * unit, cost[better], shift / 2
            for probe in range(_PROBES):
                moved = offsets + np.outer(steps, unit)
                cost = costs(moved)
                better = cost < best
                offsets[better], best[better] = moved[better], cost[better]
                steps = np.where(better, steps, steps * (-0.3 if probe % 2 else -1.0))
            miss = (float(np.std(offsets @ unit)) or 1.0) * unit
            importance += np.outer(np.maximum(costs(offsets + miss) + costs(offsets - miss) - 2 * best, 0), unit)
        return offsets, np.minimum(importance, np.quantile(importance, 0.95, axis=0))


class _Perceptron:
    """Weighted regression on standardised numbers: squared error, or cross-entropy for a boolean."""

    def __init__(self, inputs: Array, targets: Array, boolean: Any, rng: np.random.Generator) -> None:
        self._boolean, self._rng = boolean, rng
        self._centre, self._spread = inputs.mean(axis=0), _spread(inputs)
        self._inputs = np.column_stack([np.ones(len(inputs)), (inputs - self._centre) / self._spread])
        self._level = np.where(boolean, 0.0, targets.mean(axis=0))
        self._scale = np.where(boolean, 1.0, _spread(targets))
        self._targets = np.where(boolean, targets > 0, (targets - self._level) / self._scale)
        width = self._inputs.shape[1]
        hidden = rng.normal(0, 1.5 / np.sqrt(width), _HIDDEN * width)
        self._values = np.concatenate([hidden, np.zeros(len(boolean) * (width + _HIDDEN))])
        self._decay = _DECAYS[0]

    def choose_decay(self, importance: Array) -> None:
        """Relax the weight decay step by step, and keep the one that does best on a held-out fifth of the inputs."""
        numbers: dict[bytes, int] = {}
        groups = [numbers.setdefault(row.tobytes(), len(numbers)) for row in self._inputs]
        if len(numbers) < 2:  # one input cannot be both learnt from and held out
            return
        held = (self._rng.permutation(len(numbers)) % 5 == 0)[groups, None]
        tried = []
        for self._decay in _DECAYS:
            self.learn(importance * ~held)
            tried.append((self._cost(self._values, _shares(importance * held), 0.0)[0], self._decay, self._values))
        _, self._decay, self._values = min(tried, key=lambda entry: entry[0])

    def learn(self, importance: Array) -> None:
        options = {"maxiter": 400, "ftol": 1e-12, "gtol": 1e-9}
        arguments = (_shares(importance), self._decay)
        self._values = minimize(self._cost, self._values, arguments, "L-BFGS-B", jac=True, options=options).x

    def push(self, rows: Any) -> None:
        """Move these rows' targets as far again from what the network gives for them."""
        misses = self._targets - self._forward(self._values)[1]
        self._targets += misses * np.outer(rows, ~self._boolean)

    def layers(self) -> dict[str, list[list[float]]]:
        """The weights for raw inputs and outputs."""
        hidden, output = (part.copy() for part in self._split(self._values))
        inputs = slice(1, self._inputs.shape[1])
        for layer in (hidden, output):
            layer[:, inputs] /= self._spread
            layer[:, 0] -= layer[:, inputs] @ self._centre
        output *= self._scale[:, None]
        output[:, 0] += self._level
        return {"hidden": hidden.tolist(), "output": output.tolist()}

    def _split(self, values: Array) -> tuple[Array, Array]:
        cut = _HIDDEN * self._inputs.shape[1]
        return values[:cut].reshape(_HIDDEN, -1), values[cut:].reshape(len(self._boolean), -1)

    def _forward(self, values: Array) -> tuple[Array, Array]:
        hidden, output = self._split(values)
        seen = np.hstack([self._inputs, np.tanh(self._inputs @ hidden.T)])
        return seen, seen @ output.T

    def _cost(self, values: Array, shares: Array, decay: float) -> tuple[float, Array]:
        seen, found = self._forward(values)
        entropy = np.logaddexp(0, found) - self._targets * found
        costs = np.where(self._boolean, entropy, (found - self._targets) ** 2 / 2)
        slopes = shares * (np.where(self._boolean, expit(found), found) - self._targets)
        inner = slopes @ self._split(values)[1][:, -_HIDDEN:] * (1 - seen[:, -_HIDDEN:] ** 2)
        gradient = np.concatenate([(inner.T @ self._inputs).ravel(), (slopes.T @ seen).ravel()])
        return float((shares * costs).sum() + decay * values @ values / 2), gradient + decay * values


def _spread(table: Array) -> Array:
    spread = table.std(axis=0)
    return np.where(spread > 1e-12 * np.abs(table).max(axis=0), spread, 1.0)


def _shares(importance: Array) -> Array:
    shares: Array = importance / np.maximum(importance.sum(axis=0), 1e-300)
    return shares
