from severa.rollouts.threads import concurrently as concurrently  # MOVED
