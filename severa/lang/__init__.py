"""The language: source text to a checked tree, and the tree back to Dafny."""
