"""Weight pruning: sparsifying an agent's local model, calibrated on the agent's own right and wrong rollouts.

The method is OBC-Prune (arXiv 2609.17890). A solver prunes each layer so that its outputs on some calibration tokens
change little. The influential sentences of right rollouts count for more in that, and those of wrong ones for less.

- `settings`: what can be asked for.
- `bundles`: `severa prune weights` from end to end, with all that is checked before the model is loaded.
- `target`: which model is pruned, and what becomes of its adapters.
- `pipeline`: the steps in order: roll out, weight the tokens, evaluate, prune, save, and evaluate again.
- `calibration`: pairs of a right and a wrong rollout, and a weight for each of their tokens.
- `causal`: how much each sentence of a reply influences what follows it.
- `blocks`: gathers each layer's input statistics, one block of the model at a time.
- `solvers`: Wanda, SparseGPT and ALPS, each for one layer.
- `report`: the result.
"""
