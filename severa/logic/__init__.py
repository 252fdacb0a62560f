"""Expressions as Z3 terms, for the quantifiers that the runtime cannot evaluate. Part of the trusted core.

    runtime.quantifiers -> solve.decide -> translate.Translator -> Z3 -> true, false or undecided

Trusted, because a guard accepts a sample on `decide`'s word
    solve         the queries and their time limits; only `unsat` is a verdict
    translate     expressions; it states the invariant that makes `unsat` sound
    collections   sequences, sets, multisets and maps
    sorts         types, and which values of a sort belong to one

Not trusted
    witness       reads Z3's models for `solve.satisfy`, whose values are guesses that its callers confirm
"""
