"""Runs a checked program. Part of the trusted core.

    Machine.run: decode the arguments -> check `requires` -> run the compiled agent -> check `ensures` -> encode

Compiled code reaches the outside in two places only. `guards.Guard` asks a model, and returns a sample that meets the
guard's `ensures` or else runs the fallback. `externs.Extern` calls Python, and checks what it promises. In both, as on
entry, a value comes in through `boundary`. In reading order:

Running
    machine              the steps above
    guards, model        the sampling loop, and the `Model` protocol that it asks
    externs              calls of Python; `imports` finds the callable that one names
    clauses              the test of one `requires` or `ensures`
    state                what one run carries, and its budget of work

Values
    values               Dafny's values as compiled code holds them, and Dafny's meaning of each operation
    boundary             the check by type, which rebuilds every value that comes in
    public, jsontext     what callers see, and its JSON form
    history              a sequence that grows between runs, and the memoised folds over it

Compiling, to Python's syntax tree and never to text
    compiler             routines and clauses, from `statements` and `expressions`, with the builders in `syntax`
    quantifiers          bounded ones are loops; an unbounded one goes to `severa.logic`
    facts, provenance    what externs have established of ghost functions with no body

Bookkeeping
    trace, sites         the record of a run, and names for its call sites
"""
