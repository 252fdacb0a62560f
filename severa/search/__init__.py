"""`severa synthesize`: searches for an agent that Dafny proves, by counterexample-guided inductive synthesis (CEGIS).

A planner proposes candidates, Dafny verifies them, and each failure goes back to the planner with its errors and, where
one is found, a counterexample. The proved candidates are fitted to the data and scored, and the best becomes a bundle.
Nothing here is trusted: only `proof/` can say "proved".

- `problem`: what the loop and its planners say to each other, and the `Planner` protocol.
- `loop`: the CEGIS loop. Start here.
- `scoring`, `pool`: how proved candidates are measured, and which of them wins.
- `services`: what the search is handed of other features, such as fitting and training.
- `tuning`: tunes proved candidates by a recipe.
- `driver`: the whole command: checks the request, sets up the loop, and consults the planners in turn.
- `delivery`, `results`: the last fit, the bundle, and the report.
- `refits`: whether a new fit may replace an earlier bundle's.

The planners:
- `fallbacks/`: wraps the spec's models in guards, and searches for fallbacks.
- `formulas/`: symbolic regression, for numeric specs.
- `llm/`: asks a language model.
"""
