from severa.tasks.environments.checked import CheckedEnvironment

ForeignEnvironment = CheckedEnvironment  # MOVED
