"""The one way to run an agent on many items: datasets, the record of a run, the executor, resuming and metrics."""
