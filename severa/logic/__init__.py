"""Expressions as Z3 terms, for the quantifiers that the runtime cannot evaluate. Part of the trusted core.

    runtime.quantifiers -> solve.decide -> translate.Translator -> Z3 -> true, false or undecided

A guard accepts a sample on the word of `decide`. In reading order:

    solve         the queries and their limits; only `unsat` is a verdict
    translate     expressions as terms; it states the invariant that makes `unsat` sound
    collections   the operations on sequences, sets, multisets and maps
    sorts         types as sorts, and which values of a sort belong to a type
"""
