from severa.api.training import prune_weights as prune_weights  # MOVED
