"""The training methods `playbook` (ACE) and `gepa`, which learn advice for an agent's prompts and need no weights.

At each step the agent is run on a batch, a reflector model reads the runs and proposes advice, and Combee merges the
proposals. The advice that does best on validation is kept. docs/methods/prompt-learning.md describes the methods.

- `method`: the two `TrainingMethod`s, which set up a run and resume it.
- `settings`: their recipes.
- `loop`: what both do at each step: batches, validation, metrics, and when to stop.
- `ace`, `edits`: the `playbook` method, and the edits to a playbook's bullets.
- `evolution`: the `gepa` method.
- `runs`: runs the agent on a batch, and keeps the results.
- `cases`: writes a run out for the reflector.
- `reflector`, `questions`: the model that writes advice, and what it is asked.
- `combee`: the two-level aggregation, and the choice of a batch size.
- `leaks`: keeps the examples' answers out of the advice.
"""
