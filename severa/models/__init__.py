"""What stands behind a model call: language models, callables, parameters and networks."""
