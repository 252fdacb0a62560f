"""Hosted models: one module for each provider's API, and the client that they share.

- `remote`: `RemoteChat`, which sends a prompt, retries with backoff, and drops the features that a server lacks.
- `openai_api`, `anthropic_api`: the two wire formats.
- `errors`: classifies a server's error, which decides between retrying, a plainer request, and giving up.
"""
