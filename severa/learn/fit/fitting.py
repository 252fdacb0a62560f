"""Fits the parameters and networks of any admitted program. Its proof holds for all weights, so none is off limits."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from pathlib import Path

from severa.lang import tree as t
from severa.lang.program import Program
from severa.models.numeric import Weights
from severa.progress import log
from severa.runtime.machine import Machine
from severa.runtime.model import Model
from severa.tasks.examples import Example
from severa.tasks.losses import Loss

_MAX_ROWS = 2_000
"""Larger data is sampled, because each evaluation of the objective runs the program on every row."""
_EXACT_ROWS = 100
"""The rows on which the fitted parameters are checked in exact arithmetic."""
_EFFORT = 200_000
"""About how many runs the parameters get."""
_ROUNDS = 3
"""Rounds of block coordinate descent, where a network has to be fitted beside another site."""


def fit(
    program: Program,
    examples: Sequence[Example],
    loss: Loss,
    start: Weights,
    *,
    folder: Path | None,
    seed: int,
    models: Mapping[str, Model],
) -> Weights:
    """Return weights with a low task loss whose values pass their guards.

    Args:
        program: The program whose `parameter` and `network` sites are fitted.
        examples: The training examples. With none, or with no site to fit, `start` is returned.
        loss: The task loss.
        start: The weights to start from. A site that has none starts from what its guard returns.
        folder: Where the program's externs may be.
        seed: Fixes the sample of rows, the restarts and the networks' initial weights.
        models: The program's language models, if it has any.
    """
    machine = Machine(program, folder, approximate=True)
    parameter_sites = _sites_of_kind(machine, "parameter")
    network_sites = _sites_of_kind(machine, "network")
    site_count = len(parameter_sites) + len(network_sites)
    if not examples or not site_count:
        return start

    # Imported here so that a program with nothing to fit never loads numpy or scipy.
    import numpy as np

    from severa.learn.fit.networks import NetworkOptimizer
    from severa.learn.fit.objective import Objective
    from severa.learn.fit.parameters import ParameterOptimizer

    log.info(f"fitting {site_count} call sites to {len(examples)} examples")
    rows = random.Random(seed).sample(examples, min(len(examples), _MAX_ROWS))
    objective = Objective(machine, rows, loss, models)
    parameter_optimizer = ParameterOptimizer(program, objective, parameter_sites, seed)
    rounds = _ROUNDS if network_sites and site_count > 1 else 1
    weights = start
    with np.errstate(all="ignore"):
        for _ in range(rounds):
            if parameter_sites:
                weights = parameter_optimizer.improve(weights, _EFFORT // rounds)
            for site, model in network_sites.items():
                weights = NetworkOptimizer(objective, site, model, seed).improve(weights)

        if len(rows) < len(examples) and start:
            # What was fitted to a sample must also beat the starting weights on all of the data.
            full_objective = Objective(machine, examples, loss, models)
            before = full_objective(start)
            after = full_objective(weights)
            if before.cost(after.penalty_weight) <= after.cost(after.penalty_weight):
                weights = start

        if parameter_sites and not _sites_of_kind(machine, "llm"):
            # A float at the end of a range may lie just outside it in exact arithmetic.
            exact_objective = Objective(Machine(program, folder), rows[:_EXACT_ROWS], loss, models)
            weights = ParameterOptimizer(program, exact_objective, parameter_sites, seed).project(weights)
    return weights


def _sites_of_kind(machine: Machine, kind: str) -> dict[str, t.Method]:
    """The model method of each call site whose `{:model}` is of this kind."""
    return {site: model for site, (_, model) in machine.sites().items() if model.setting("model") == kind}
