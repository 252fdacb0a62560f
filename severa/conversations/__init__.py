"""Conversations with a tool-using agent: holding one, reading logged ones, and checking those against a contract.

In reading order:

- `conversation`: a live conversation, which keeps the history and runs the agent for each move.
- `queueing`: when a model proposes several calls at once, the later ones wait their turn.
- `replies/`: whether a tool's reply is a success, and whether a contract relies on one that may be an error.
- `audit`: the latter, as findings of `severa audit`.
- `transcript`: the one type into which every logged or received conversation is read.
- `formats/`: the readers of chat messages and of log files.
- `replay/`: holds each logged move to the agent's `ensures`.
- `run_text`: a transcript, or any other run, as numbered steps for a model to read.
- `toolsets/`: from tools' JSON Schemas to an agent's `Action` and `Outcome` types.

Whether a user's words confirm an action is decided by an extern that specs call, in `severa.library.assent`.
"""
