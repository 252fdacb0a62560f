from severa.api.training import train as train  # MOVED
