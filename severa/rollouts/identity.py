from severa.rollouts.fingerprint import environment_key as environment_key  # MOVED
from severa.rollouts.fingerprint import fingerprint as fingerprint  # MOVED
