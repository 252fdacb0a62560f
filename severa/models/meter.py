"""Counts what language models are asked, and stops at a limit."""

from __future__ import annotations

import threading

from severa.errors import ModelError, UsageError
from severa.runtime.trace import NO_USAGE, Usage


class BudgetSpent(ModelError):
    """A model was not called, because a limit on calls or tokens has been reached."""


class Meter:
    """Safe to share between threads. Calls never pass `max_calls`; those under way may take tokens past theirs."""

    def __init__(self, max_calls: int | None = None, max_tokens: int | None = None) -> None:
        if min(max_calls or 0, max_tokens or 0) < 0:
            raise UsageError("a limit on calls or tokens must be 0 or more")
        self.max_calls, self.max_tokens = max_calls, max_tokens
        self.calls, self.usage = 0, NO_USAGE
        self.cached = 0
        """Replies that came from the cache. They are in neither `calls` nor `usage`."""
        self._lock = threading.Lock()

    def count_call(self) -> None:
        """Comes before each call. Raises `BudgetSpent` if there may be no more."""
        with self._lock:
            tokens = self.usage.input_tokens + self.usage.output_tokens
            if self.max_calls is not None and self.calls >= self.max_calls:
                raise BudgetSpent(f"the limit on model calls ({self.max_calls:,}) has been reached")
            if self.max_tokens is not None and tokens >= self.max_tokens:
                raise BudgetSpent(f"the limit on tokens ({self.max_tokens:,}) has been reached, with {tokens:,} used")
            self.calls += 1

    def count_usage(self, usage: Usage) -> None:
        with self._lock:
            self.usage += usage

    def count_cached(self) -> None:
        with self._lock:
            self.cached += 1
