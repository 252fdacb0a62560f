"""`severa.load`: opens an agent, with its experience bank if it has one."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping

from severa.agents.agent import Agent, load_agent
from severa.confidence.experience import BankOptions, ReflectorSource, attach_bank
from severa.errors import explaining_exhaustion
from severa.models.registry import ModelSource


@explaining_exhaustion()
def load(
    path: str | os.PathLike[str],
    models: Mapping[str, ModelSource] | None = None,
    *,
    seed: int = 0,
    bank: str | os.PathLike[str] | None = None,
    reflector: ReflectorSource | None = None,
    embedder: str | None = None,
) -> Agent:
    """Open a bundle, which needs no Dafny, or a `.dfy` program, which is proved first.

    `models` gives, by the name of each model method, a MODEL string or a callable. It overrides what a bundle records.
    `bank` is the file of an experience bank, which is made if it is missing. `reflector` is the model that states and
    reviews confidences, and `embedder` the one that finds similar records; docs/methods/confidence.md explains both.
    """
    agent = load_agent(path, models, seed=seed)
    bank_notes = attach_bank(agent, BankOptions(bank, reflector, embedder), create=True)
    for note in [*agent.stale_copies, *bank_notes]:
        warnings.warn(note, stacklevel=3)  # past the decorator
    return agent
