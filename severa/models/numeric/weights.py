from severa.models.numeric import Weights as Weights  # MOVED
