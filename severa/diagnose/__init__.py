"""Verifying files and folders, counterexamples, and the audit of a spec."""
