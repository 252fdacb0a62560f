"""A language model as the planner. docs/guide/synthesis.md describes the method.

- `planner`: the conversations with the model, and the reading of its replies.
- `prompt`: how each conversation opens, after `instructions.md`.
- `feedback`: what the model is told of each candidate.
"""
