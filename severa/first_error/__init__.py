"""Finds the first wrong step of a run: from exact evidence where there is any, and else by asking a judge.

docs/methods/first-error.md defines the terms. The record `FirstError` is in `severa.rollouts.first_errors`, where the
search and prompt learning can read it. In reading order:

- `evidence`: picks the first of several errors, weighs a judge's verdict against it, and ranks runs.
- `mistakes`: the exact evidence in a rollout, and `first_error`, which takes one rollout.
- `writes`: finds a wrong or missing write, by making a conversation's calls again.
- `judges`: a language model, or a trained agent, that labels steps. `instructions.md` is its prompt.
- `reports`: the first errors of many runs, as a section of an evaluation.
- `replays`: the same for the conversations of `severa replay`.
- `judging`: `severa judge`, which scores a judge, by the `metrics`, on the runs that `labelled` reads.
"""
