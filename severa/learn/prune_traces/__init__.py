"""`severa prune traces`: cuts from a model's reasoning the checks that change nothing (arXiv 2604.05643).

One trace:
- `pruning`: the entry point, `prune`, with the paper's two rules and what is spared from them.
- `steps`: splits a trace into steps.
- `cues`: what the wording of one step shows.
- `answers`: finds the trace's answer, and the steps that state it.
- `reviews`: finds the passages that go over earlier work, and what came of each.
- `graphs`: the reasoning graph, and the builder that needs no model.
- `model_builder`: the builder that asks a language model.
- `picture`: draws a pruned graph as SVG.

A file of traces:
- `files`: the command, `prune_traces`, and its result.
- `rows`: finds the reasoning in rows of JSON, and rewrites only that.
"""
