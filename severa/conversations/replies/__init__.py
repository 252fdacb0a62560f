"""Tools' replies: whether one is a success, and whether a contract relies on one that may be an error.

In reading order:

- `outcomes`: which outcome records a reply, as a conversation runs.
- `predicates`: the `{:reply}` predicates by which a spec describes a good reply.
- `reliance`: the static analysis of whether an error that passes for a success can let an action out.

That analysis rests on the other four:

- `sample_errors`: errors that a tool might reply with.
- `terms`: symbolic values, with propositional reasoning.
- `differences`: an abstract domain that sums up recursive functions.
- `symbolic_execution`: runs a contract on two histories at once.
"""
