from severa.models.local.forward import TreeForward
from severa.models.local.sequences import Tokens as Tokens  # MOVED

TreeReader = TreeForward  # MOVED
