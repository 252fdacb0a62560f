"""Finds the passages of a corpus that bear on a query. Nothing heavy is imported until it is needed."""
