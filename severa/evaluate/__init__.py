"""`severa eval`: measures an agent on examples or in an environment, and reports how it did.

`severa.api.evaluation.evaluate_agent` is the entry point. The runs themselves are made by `severa.rollouts`.

- `results`: what an evaluation returns, and the sections that other features add to it.
- `example_scores`: the evaluation of an agent on examples.
- `task_scores`: the evaluation of an agent on an environment's tasks, and `score_tasks`.
- `metrics`: the metrics of either, as JSON with confidence intervals.
- `factors`: their breakdown by the factors that tasks carry.
- `summary`: the same metrics as text.
- `outputs`: the files that `--out` and `--trace` write.
- `pool`: `open_pool`, for users who want the rollouts and no report.
"""
