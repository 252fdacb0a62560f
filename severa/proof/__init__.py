"""The gate: admission by allow-list, then Dafny. Part of the trusted core.

    gate.read_spec, gate.admit -> Program -> gate.prove, batch.prove_all -> Verdict

Admission
    gate          the way in, and Dafny's report as a `Verdict` in terms of the source
    admission     what any program may hold
    candidates    joins a candidate to its spec, which it must leave as it is

One run of Dafny
    driver        the command line
    report        the outcome; whatever is not plainly a proof is not one
    toolchain     which Dafny and which Z3
    process       ends them when the call ends

Many programs at once, with the verdicts that `gate.prove` gives each alone
    batch         a program is proved when each of its pieces is, after all that the piece took as given
    pieces        cuts programs into declarations, and gathers those into units; `slices` splits large ones
    layout        several units as one text, and each message back to its unit
    schedule      spreads units over processes
    memory, cache what is proved already, kept on disk

Not trusted
    install       `severa setup`
"""
