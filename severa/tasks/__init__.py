"""Data files and losses."""
