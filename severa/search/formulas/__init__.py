"""The built-in planner for numeric data: symbolic regression, and programs that provably keep within their bounds.

planner      the `Planner`: which formulas to offer, plain or clamped
task         the spec and its examples as tables
intervals    interval arithmetic on the spec's expressions
bounds       reads the `ensures` as bounds on the results

Finding a formula, on arrays alone:
regression   the search, and how it scores a formula
formula      formulas in a normal form
fitting      least squares, and trimming what the data does not support
seeds        where the search starts
moves        how it goes on

Writing a candidate:
writer       its text: guarded constants, the formula, and a clamp
proofs       what Dafny needs: total operations, steps with linear contracts, lemma calls
"""
