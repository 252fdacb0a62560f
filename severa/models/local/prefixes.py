from severa.models.local.prefix_tree import PrefixTree

Tree = PrefixTree  # MOVED
