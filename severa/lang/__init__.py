"""The language: source text to a checked tree, and that tree to the text for Dafny. Part of the trusted core.

    text -> loader -> parser -> checker.check -> Program -> emit.emit -> Dafny
                                                        `-> severa.runtime, severa.logic

The data
    tree, types, program   nodes, types, and the checked `Program` with its call graph and default values
    source                 text, spans, diagnostics and `SourceError`
    walk                   traversals, and the limits on a tree's size

Reading
    loader                 includes and `{:text}` files; a candidate can reach only severa's own library
    lexer, parser          words, fed to `automaton`, which runs the tables that `tables` makes from grammar.lark
    build_*, operators     a node for each rule of the grammar, and Dafny's precedence
    mistakes               only the wording of syntax errors

Checking, in the order in which `checker.check` does it
    inference, check_*     names and types; every variable of a declaration gets a name of its own
    desugar                `match`, chains, patterns and `calc` become the core, which Dafny and the runtime share
    ghosts                 what is only for the proof cannot decide what runs; `erase` removes it for the runtime

What the proof and the runtime must agree on
    guards                 a guard's three parts, and the sampling loop that Dafny checks
    bounds                 the finite stock of values over which a quantifier runs

Writing
    lower, lower_*         the core in forms that both versions of Dafny read, round their known bugs
    risks                  the terms that bring those bugs out
    printer, print_*       the tree as text; `emit` is the variant for Dafny, with each line's place in the source
"""
