"""Length control: teaching a model to reason in fewer tokens without losing accuracy.

It is a GRPO run (see `learn.rl`) with three stages: SFT on correct samples whose reasoning has been pruned (see
`learn.prune_traces`), DPO towards the less redundant of two correct rollouts, and GRPO with a length penalty.

- `settings`: the recipe.
- `method`: the entry, which loads nothing heavy until the job has been checked.
- `loop`: what each stage trains on.
- `objectives`: the formulas for redundancy, DPO, the length penalty, and the best checkpoint.
- `traces`: a file of traces, which SFT can learn from in place of the model's own rollouts.
"""
