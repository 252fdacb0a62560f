"""Estimates how likely a guard's answer is to be right, from the agent's graded experience, so that it can abstain.

docs/methods/confidence.md explains the method. A confidence is the mean of Recall (how often similar answers were
right) and Reflect (what a model says, when shown them). In reading order:

- `experience`: attaches a bank to an agent. It is all that `severa.load` imports.
- `estimator`: gives one answer its confidence, and has the prompts that ask a language model how sure it is.
- `records`: what is remembered of an answer.
- `bank`: the SQLite file of records. Its `index` finds the nearest, among the vectors that `embedding` makes.
- `grading`: `severa.grade`, which adds a run and its outcome to the bank.
- `evaluation`, `abstention`: what `severa eval` does about confidence, by cross-validation.
- `metrics`: AUROC, calibration error, the risk-coverage curve and a suggested threshold.
"""
