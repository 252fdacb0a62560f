"""Checks logged conversations against an agent's contract. It needs no model, no proof and no Dafny.

`severa.replay`, in `api.replaying`, opens the contract and adds each conversation's first error. In reading order:

- `results`: what a replay finds, as text and as JSON.
- `checking`: goes through a log, and holds each move to the agent's `ensures`.
- `premises`: when a rule applies to a move at all.
- `explanations`: why a rule is false of a move.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name in ("replay", "open_contract"):
        return getattr(import_module("severa.api.replaying"), name)
    if name == "Judge":
        return import_module("severa.conversations.replay.checking").ContractChecker
    if name == "stream":
        return import_module("severa.conversations.formats.json_stream")
    raise AttributeError(name)
