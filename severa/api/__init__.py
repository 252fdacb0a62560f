"""The public functions that put several features together, such as `severa.load` and `severa.synthesize`.

Features do not import each other, so what one needs of another is handed to it here. A module holds the documented
signature and that wiring, and nothing else. Each subject has a module, so that a command imports only its own:

    loading       `load`: an agent, with its experience bank
    synthesis     `synthesize`: the search, with fitting, training, the audit and first errors
    verification  `verify`: proofs, with counterexamples and the runs after a proof
    audit         `audit`: the checks of a spec, with its data and its tools' replies
    evaluation    `evaluate_agent`: metrics, with confidence and first errors
    replaying     `replay`: a log's breaches, with first errors
    training      `train` and `prune_weights`: learning, with first errors
"""
