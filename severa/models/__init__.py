"""What stands behind a model call: callables, parameters and networks."""
