"""Outcome-weighted pruning of a model's weights."""
