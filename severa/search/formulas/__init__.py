"""The built-in planner for numeric data. docs/formulas.md describes the method.

Finding a formula (arrays only):   shapes, curves, seeds, moves, regression
Reading the spec:                  task, limits
Proving and writing a candidate:   intervals, steps, facts, clamps, writer, planner
"""
