"""The error of a Ray cluster."""

from __future__ import annotations

from severa.errors import SeveraError
from severa.models.secrets import scrub

_LONGEST_CAUSE = 400


class ClusterError(SeveraError):
    """Ray is missing, cannot be reached, or cannot do the work. This says nothing about the agent."""

    exit_status = 3


def cause_of(error: BaseException) -> str:
    """The one line that matters in an error of Ray's, whose messages hold whole tracebacks."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    innermost = next((line for line in reversed(lines) if "Error: " in line), lines[0])
    return scrub(innermost)[:_LONGEST_CAUSE]
