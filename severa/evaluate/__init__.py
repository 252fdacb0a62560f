"""Scores and rates of an agent on examples."""
