"""The language: source text to a checked tree, and that tree to the text for Dafny. Part of the trusted core.

    text -> loader -> parser -> checker.check -> Program -> emit.emit -> Dafny
                                                        `-> severa.runtime, severa.logic

"Rule N" in a comment is a row of the table of Dafny's known bugs in docs/internals/guarantee.md. In reading order:

The data
    tree, types        the nodes and the types
    program            the checked `Program`, with its call graph, default values and fresh names
    source             text, spans, diagnostics and `SourceError`
    walk               traversals, the limits on a tree's size, and builders of small expressions

Reading
    loader             includes and `{:text}` files; a candidate can reach only severa's own library
    lexer, parser      tokens, fed to `automaton`, which runs the LALR tables that `tables` makes from grammar.lark
    builder            a node for each rule of the grammar
    syntax_errors      what lies outside the subset, and the wording of syntax errors

Checking
    checker            the phases, in order; start here
    inference          unification and scopes; every variable of a declaration gets a name of its own
    check_*            names and types in expressions, statements and patterns
    desugar            `match`, chains, patterns and `calc` become the core, which Dafny and the runtime share
    ghosts             what is only for the proof cannot decide what runs; `erase` removes it for the runtime

What the proof and the runtime must agree on
    guards             a guard's three parts, and the sampling loop that Dafny checks
    bounds             the finite domain over which a quantifier runs

Writing
    lower              the core in forms that both versions of Dafny read; says where each rule is applied
    risks              the terms that bring out Dafny's bugs
    workarounds        the rules for conditions, quantifiers, loops and intervals; `lower_nats` has rule 10
    dafny2             all that differs in the text for Dafny 2.3
    printer            the tree as text, with `print_expressions`
    emit               the printer's variant for Dafny, with each line's place in the source
"""
