from severa.evaluate.metrics import pass_k as pass_k  # MOVED
