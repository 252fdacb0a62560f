"""Checks logged conversations against an agent's contract. It needs no model, no proof and no Dafny.

`severa.replay`, in `api.replaying`, opens the contract and adds each conversation's first error. In reading order:

- `results`: what a replay finds, as text and as JSON.
- `checking`: goes through a log, and holds each move to the agent's `ensures`.
- `premises`: when a rule applies to a move at all.
- `explanations`: why a rule is false of a move.
"""
