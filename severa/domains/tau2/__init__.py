"""The retail and airline domains of τ²-bench, over its data files."""
