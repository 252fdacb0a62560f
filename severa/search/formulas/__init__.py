"""The built-in planner for numeric data. docs/formulas.md describes the method.

Finding a formula (arrays only):   shapes, curves, pieces, seeds, groups, moves, trimming, regression
Reading the spec:                  expressions, arrays, intervals, limits, task
Proving and writing a candidate:   spelling, steps, facts, clamps, writer, planner
"""
