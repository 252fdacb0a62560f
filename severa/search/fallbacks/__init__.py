"""The built-in planner for specs whose agent asks a language model, or needs no model.

It guards the model with the contract and synthesises a fallback: repairs of a rejected sample, which are tested as the
agent runs, and a last resort, which Dafny must prove. Nothing here is trusted. From the top down:

planner          the `Planner`: its rounds, its time limit, and why it gave up
tools            calls the spec's tools before the model, and after it to check its result
designs          lays out an agent round a model and a fallback
model_use        which model to ask, and when to skip it
replies          ways to read a reply as the agent's results
prompts          the model's arguments
selection        picks last resorts (by CEGIS) and repairs from the solver's terms
testing          runs terms on test inputs, and asks Z3 about them
solver           proposes terms by the type of the unknown, with the rules of the next four
scalars, sequences, sequence_parts, sets_and_maps
subgoals         one unknown and its contract, and the steps that a term is built from
facts            takes a contract apart
folds            recognises the spec's recursive functions as sums and quantifiers
linear           linear arithmetic: solving for a term, and quantifier elimination
pruning          simplifies a term in its context, and makes tests total
writer, hints    the candidate's statements, and what Dafny must be told
workspace        the spec, the library and all that the candidate adds
"""
