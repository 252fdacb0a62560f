"""Hosted models: one module for each API, and the retries that they share."""
