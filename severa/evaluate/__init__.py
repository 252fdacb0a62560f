"""Runs an agent on examples or in an environment, on threads or on Ray, and gives its figures."""
