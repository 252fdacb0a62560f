from severa.models.numeric import NetworkModel
from severa.models.numeric import as_results as as_results  # MOVED
from severa.models.numeric import features as features  # MOVED

Networks = NetworkModel  # MOVED
