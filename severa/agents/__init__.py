"""Bundles and the loaded agent."""
