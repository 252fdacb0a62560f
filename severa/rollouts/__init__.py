"""The one way to run an agent on many items. Evaluation, the search and every method of learning stand on it.

A `Dataset` runs the agent once on an example or a task, which gives a `Rollout`, and scores rollouts. An `Executor`
makes many such runs at once, and resumes them after a stop. Every run goes through `Dataset.run`, also where the caller
has its own schedule, as training has when it batches the calls of many runs.

- `records`: `Rollout`, the record of one run.
- `datasets`: `Dataset`, for examples and for an environment's tasks.
- `metrics`: counts, rates, scores and rewards, each defined once. `intervals` has their confidence intervals.
- `executor`: runs an agent on many items, on `threads` or on a Ray `cluster`.
- `journal`: finished rollouts on disk, in the form of `encoding` and under a `fingerprint` of the work.
- `memo`: the stored results by which methods of learning resume.
- `unguarded`: the same program with no guards, for comparison.
- `sections` and `first_errors`: what the features above this package hand to each other, as they import none.
"""
