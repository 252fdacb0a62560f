from severa.rollouts.first_errors import one_line as one_line  # MOVED
