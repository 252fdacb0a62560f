"""Fits the parameters and networks of any admitted program. Its proof holds for all weights, so none is off limits."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from severa.lang.program import Program
from severa.models.numeric.weights import Weights
from severa.runtime.guards import Model
from severa.runtime.machine import Machine
from severa.tasks.examples import Example
from severa.tasks.losses import Loss

_ROWS = 2_000
"""Larger data is sampled, because each trial runs the program on every row."""
_EXACT_ROWS = 100
_EFFORT = 200_000
"""About how many runs the parameters get."""
_ROUNDS = 3


def fit(
    program: Program,
    examples: Sequence[Example],
    loss: Loss,
    start: Weights,
    *,
    folder: Path | None,
    seed: int,
    models: Mapping[str, Model],
    progress: Callable[[str], None],
) -> Weights:
    """Weights with a low task loss whose values pass their guards. `models` holds the language models, if any."""
    machine = Machine(program, folder, approximate=True)
    sites = {site: model for site, (_, model) in machine.sites().items()}
    parameters = {site: model for site, model in sites.items() if model.setting("model") == "parameter"}
    networks = {site: model for site, model in sites.items() if model.setting("model") == "network"}
    if not examples or not (parameters or networks):
        return start

    # Imported here so that a program with nothing to fit never loads numpy or scipy.
    import numpy as np

    from severa.learn.fit.networks import NetworkFit
    from severa.learn.fit.objective import Objective
    from severa.learn.fit.parameters import ParameterFit

    progress(f"fitting {len(parameters) + len(networks)} call sites to {len(examples)} examples")
    rows = random.Random(seed).sample(examples, min(len(examples), _ROWS))
    objective = Objective(machine, rows, loss, models)
    tuner = ParameterFit(program, objective, parameters, seed)
    rounds = _ROUNDS if networks and len(parameters) + len(networks) > 1 else 1
    weights = start
    with np.errstate(all="ignore"):
        for _ in range(rounds):
            if parameters:
                weights = tuner.improve(weights, _EFFORT // rounds)
            for site, model in networks.items():
                weights = NetworkFit(objective, site, model, seed).improve(weights)
        if len(rows) < len(examples) and start:
            whole = Objective(machine, examples, loss, models)
            before, after = whole(start), whole(weights)
            weights = start if before.cost(after.price) <= after.cost(after.price) else weights
        if parameters and not any(model.setting("model") == "llm" for model in sites.values()):
            # A float at the end of a range may lie just outside it in exact arithmetic.
            exact = Objective(Machine(program, folder), rows[:_EXACT_ROWS], loss, models)
            weights = ParameterFit(program, exact, parameters, seed).settle(weights)
    return weights
