"""Runs on a Ray cluster. The driver keeps the meter, the cache and the journal, so a worker holds nothing to lose."""
