"""Judges runs that keep their contract: where one went wrong, how far to trust it, and whether it looked first."""
