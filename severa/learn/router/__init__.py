"""`severa route`: fits a router, which picks a retriever and a model for each question, and evaluates it.

`severa.models.routing` runs routers. This package only learns their settings.

- `fitting`: the command, `fit_router`.
- `experiment`: its steps: measure, set thresholds, tune, and compare; and the folder from which it resumes.
- `grid`: runs and times one question with every pair of retriever and model.
- `thresholds`: the oracle, and the search for the training-free router's thresholds.
- `tuning`: tunes a small model as a router.
- `table`: the comparison, as JSON and as text.
"""
