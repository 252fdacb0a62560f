from severa.library.retrieval.words import comparison_sides
from severa.library.retrieval.words import next_hop as next_hop  # MOVED

sides = comparison_sides  # MOVED
