"""Learning: making a proved agent better at its task, without changing its program or its proof.

What the ways to learn share, in reading order:

- `method`: the `TrainingMethod` interface, with the recipe, the job and the result that it deals in.
- `recipes`: the registry of methods, and the reading of a recipe's file.
- `tuning`: `severa train` from end to end, whatever the method.
- `data`: opening the examples or tasks to learn from.
- `metrics`: the metrics that training stores, and which checkpoint is the best.
- `workspace`: a run's folder, and whether its checkpoint may be resumed.
- `successors`: the bundle that is written at the end.
- `policy/`: a local model with adapters, run inside the guarded program.

The ways to learn. None imports another, except that `shorten` builds on `rl` and `prune_traces`:

- `rl/`: GRPO on LoRA adapters. `shorten/`: the same, with length control.
- `prompts/`: playbooks and instructions, for any model.
- `fit/`: a program's numeric parameters and networks.
- `router/`: which model answers which query.
- `prune_traces/`: cutting redundant reasoning out of traces. `prune_weights/`: sparsifying a model.
"""
