"""Verifying files and folders, counterexamples, the audit of a spec, and the replay of logs."""
