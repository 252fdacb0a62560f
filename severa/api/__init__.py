"""The public functions that put several features together."""
