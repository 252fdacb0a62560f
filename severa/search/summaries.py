from severa.search.problem import FormulaCandidate as FormulaCandidate  # MOVED
