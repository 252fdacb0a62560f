"""Runs a checked program. Part of the trusted core.

    Machine.run: decode the arguments -> check `requires` -> run the compiled agent -> check `ensures` -> encode

Compiled code reaches the outside in two places only. `guards.Guard` asks a model, and returns a sample that meets the
guard's `ensures` or else runs the fallback. `externs.Extern` calls Python, and checks what it promises. In both, as on
entry, a value comes in through `boundary`.

Running
    machine                    the steps above
    guards, externs, clauses   the two ways out, and the test of one `requires` or `ensures`
    state                      one run's budget of work
    facts, provenance          what externs have established of ghost functions with no body
    values, quantifiers        Dafny's meaning of each operation; an unbounded quantifier goes to `severa.logic`
    history                    a sequence that grows between runs, and the memory of folds over it

Compiling, to Python's syntax tree and never to text
    compiler, statements, expressions, syntax

Values from and for the outside
    boundary, forms            the check by type, which rebuilds every value
    public, jsontext           what callers see, and its JSON form

Bookkeeping
    trace, sites               the record of a run, and names for its call sites
    imports                    finds the callable that an extern names
"""
