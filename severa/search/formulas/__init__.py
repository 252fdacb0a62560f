"""The built-in planner for numeric data: symbolic regression, and programs that provably keep within their bounds.

Take examples of `y = 1.1 * sqrt(x)`, and `ensures 0.0 <= y`. The regression finds the formula `1.1*x^0.5`. Its constant
becomes a parameter `c1`, which a guard keeps in a range around 1.1, so that later fitting cannot break the proof. Then
up to two candidates are written. The direct one returns `c1 * Sqrt(x)`, of which Dafny must prove the bound. The
clamped one raises the formula's value to 0 if need be, and its proof never looks at the formula.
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
