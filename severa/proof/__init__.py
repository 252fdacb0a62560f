"""All that can say that a program is proved. Part of the trusted core.

    sources.read_as_placed, gate.admit -> Program -> prover.prove_all -> Verdict -> Proved

Admission
    gate          the way in, from text to an admitted program
    admission     what any program may hold
    rules         the forms that are refused because some Dafny proves falsehoods with them
    candidates    joins a candidate to its spec, which it must leave as it is
    sources       which spec a file must answer to; `files` finds the files
    trust         what a proof takes on faith

Proving
    prover        the attempts at one program, for many programs at once
    verdicts      `Proved`, which nothing else can make; Dafny's messages in terms of the source; a bundle's record
    units         cuts a program's text into parts that are proved apart, and shared with other programs
    schedule      spreads those over processes; `layout` puts several in one text, and `cache` keeps the reports

One run of Dafny
    driver        the command line, and the limits
    report        the outcome; whatever is not plainly a proof is not one
    toolchain     which Dafny and which Z3
    process       ends them when the call ends

`severa verify`
    verification  the verdict of each file; `proving` makes new ones, and `records` recalls old ones
    results       those verdicts, and the examiner that may take one away
"""
