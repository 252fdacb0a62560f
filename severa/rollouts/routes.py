"""Where routers sent an agent's calls, and what each destination cost."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from severa.runtime.trace import NO_USAGE, GuardCall, Route, Sample


def route_figures(calls: Iterable[GuardCall]) -> list[dict[str, Any]]:
    """One entry for each model method and destination. There are none without a router."""
    taken: dict[tuple[str, str], list[tuple[int, Sample, Route]]] = defaultdict(list)
    for call in calls:
        for position, sample in enumerate(call.samples):
            if sample.route:
                taken[call.model, sample.route.to].append((position, sample, sample.route))
    return [{"model": model, "to": to, **_cost(samples)} for (model, to), samples in sorted(taken.items())]


def _cost(samples: Sequence[tuple[int, Sample, Route]]) -> dict[str, Any]:
    usage = sum((sample.usage for _, sample, _ in samples), NO_USAGE)
    return {
        "calls": len(samples),
        "after_rejection": sum(position > 0 for position, _, _ in samples),
        "accepted": sum(sample.accepted for _, sample, _ in samples),
        "tokens": {"input": usage.input_tokens, "output": usage.output_tokens},
        "seconds": math.fsum(route.seconds for _, _, route in samples),
    }


def route_lines(routes: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    for route in routes:
        later = f" ({route['after_rejection']:,} after a rejection)" * bool(route["after_rejection"])
        tokens = "{input:,} tokens in, {output:,} out; ".format(**route["tokens"]) * any(route["tokens"].values())
        calls = f"{route['calls']:,} call{'s' * (route['calls'] != 1)}{later}, {route['accepted']:,} accepted"
        yield f"route {route['model']} -> {route['to']}: {calls}; {tokens}{route['seconds']:.2f} s"
