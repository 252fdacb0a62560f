"""Finds the first wrong step of a run: from exact evidence where there is any, and else by asking a judge.

docs/methods/first-error.md defines the terms. The record `FirstError` is in `severa.rollouts.first_errors`, where the
search and prompt learning can read it. In reading order:

- `mistakes`: `first_error`, which finds the exact evidence in one rollout and weighs a judge's verdict against it.
- `writes`: finds a wrong or missing write, by making a conversation's calls again.
- `judges`: a language model, or a trained agent, that labels steps. `instructions.md` is its prompt.
- `reports`: the first errors of many runs, as a section of an evaluation.
- `replays`: the same for the conversations of `severa replay`.
- `judging`: `severa judge`, which reads labelled runs, and scores a judge on them by the `metrics`.
"""
