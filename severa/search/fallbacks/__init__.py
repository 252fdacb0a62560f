"""The built-in planner for specs whose agent asks a language model, or needs no model.

It guards the model with the contract and synthesises a fallback: repairs of a rejected sample, which are tested as the
agent runs, and a last resort, which Dafny must prove. Nothing here is trusted.

For `requires lo <= hi` and `ensures lo <= r <= hi`, it goes like this:

1. The contract is split into the facts `lo <= r` and `r <= hi`.
2. Rules turn facts into terms. From the sample `r` they give the repair `AtMost(AtLeast(r, lo), hi)`. From the default
   value they give the last resorts `0`, `AtMost(AtLeast(0, lo), hi)`, `lo` and `hi`.
3. Tests and Z3 refute `0`. The repairs are ranked by how much they keep of samples that the guard would reject.
4. The terms that are left are written as a guard's body, with the hints that Dafny needs.

`AtMost`, `Filter` and the like are the Dafny library in `fallbacks/`. The rules' docstrings show examples in this form,
with the result's type, its contract, and one of the repairs that are proposed. The tests check each of them.

    r: int ensures lo <= r <= hi
    -> AtMost(AtLeast(r, lo), hi)

The modules, from the top down:

planner          the `Planner`: its rounds, its time limit, and why it gave up
tools            calls the spec's tools before the model, and after it to check its result
designs          lays out an agent round a model and a fallback
model_use        which model to ask, and when to skip it
replies          ways to read a reply as the agent's results
prompts          the model's arguments
selection        picks last resorts (by CEGIS) and repairs from the solver's terms
testing          runs terms on test inputs, and asks Z3 about them
solver           proposes terms by the type of the unknown, with the rules of the next four
scalars          rules for numbers, and for a choice from a collection
sequences        rules for texts and lists
sequence_parts   rules for the pieces that a sequence must or must not hold, and for its sum
sets_and_maps    rules for sets, multisets and maps
subgoals         one unknown and its contract, and the steps that a term is built from
facts            takes a contract apart
folds            recognises the spec's recursive functions as sums and quantifiers
linear           linear arithmetic: solving for a term, and quantifier elimination
pruning          simplifies a term in its context, and makes tests total
writer, hints    the candidate's statements, and what Dafny must be told
workspace        the spec, the library and all that the candidate adds
"""
