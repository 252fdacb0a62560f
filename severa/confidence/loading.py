from severa.api.loading import load as load  # MOVED
