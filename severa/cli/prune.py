from severa.cli.learning import prune as prune  # MOVED
