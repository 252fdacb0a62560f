"""Fits the `parameter` and `network` models of a proved program to examples. The search calls it for each candidate.

- `fitting`: the entry point, `fit`, which alternates between the two optimisers.
- `objective`: the loss that both minimise, measured by running the program.
- `parameters`: least squares and pattern search, for `parameter` sites.
- `networks`: target propagation, for `network` sites.
"""
