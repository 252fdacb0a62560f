from severa.api.synthesis import synthesize as synthesize  # MOVED
