"""All that can say that a program is proved. Part of the trusted core.

    gate.admit, gate.read_as_placed -> Program -> prover.prove_all -> Verdict -> Proved

"Rule N" in a comment is a row of the table of Dafny's known bugs in docs/internals/guarantee.md. In reading order:

Admission
    gate          the way in, from text or a file to an admitted program, and which spec a file must answer to
    admission     the allow-list that every program must pass, and what a proof takes on faith
    rules         the forms that are refused because some Dafny proves falsehoods with them
    candidates    joins a candidate to its spec, which it must leave as it is

Proving
    prover        the attempts at one program, for many programs at once
    verdicts      `Proved`, which nothing else can make; Dafny's messages in terms of the source; a bundle's record
    units         splits a program's text into units that are proved apart, and shared with other programs
    schedule      spreads those over processes, several to a text

One run of Dafny
    report        the outcome; whatever is not plainly a proof is not one
    driver        the command line, and the limits
    dafny2        all that differs in running Dafny 2.3
    toolchain     which Dafny and which Z3
    process       ends them when the call ends

`severa verify`
    verification  the verdict of each of the `files`; `proving` makes new ones
    results       those verdicts, as callers get them
    cache         the reports and verdicts of earlier runs
"""
