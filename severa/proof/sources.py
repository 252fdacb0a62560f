from severa.proof.gate import consulted as consulted  # MOVED
from severa.proof.gate import read_as_placed as read_as_placed  # MOVED
