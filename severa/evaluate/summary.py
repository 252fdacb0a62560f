"""An evaluation's figures as text for people."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

Figures = Mapping[str, Any]


def summary(figures: Figures) -> str:
    mode = ", without its guards" * figures["unguarded"]
    title = f"{figures['agent']}{mode}, on {figures['examples']} examples (95% intervals in brackets)"
    lines = [title, *(f"  {label:<11} {text}" for label, text in _overall(figures))]
    for guard in figures["guards"]:
        if guard["clauses"] or (len(figures["guards"]) > 1 and figures["tokens_an_example"]):
            first, fallback = _share(guard, "first_try_rate"), _share(guard, "fallback_rate")
            lines.append(f"guard {guard['site']}: {guard['guard_calls']} calls, first try {first}, fallback {fallback}")
        for clause in guard["clauses"]:
            first, fallback = _share(clause, "first_try_rejection_rate"), _share(clause, "fallback_rate")
            lines.append(f"  {clause['clause'][:100]}: {clause['reason'][:160]}")
            lines.append(
                f"    {clause['rejections']} rejections; stopped the first try in {first}, fell back in {fallback}"
            )
    return "\n".join(lines + [f"stopped early: {figures['stopped']}"] * bool(figures["stopped"]))


def _overall(figures: Figures) -> Iterator[tuple[str, str]]:
    if figures["score"] is None:
        yield "score", "none: the data has no expected results"
    else:
        yield "score", f"{_mean(figures, 'score')}; {figures['loss_name']} loss {figures['loss']:.4g}"
    yield "violations", f"{figures['violations']}, or {_share(figures, 'violation_rate')}"
    yield from (("", f"{count} of {clause[:100]}") for clause, count in figures["violated"].items())
    if figures["errors"]:
        yield "errors", f"{figures['errors']} runs returned nothing"
    if figures["guard_calls"]:
        repairs = f", of which repairs {figures['repair_rate']:.1%}" * bool(figures["repair_rate"])
        yield "first try", f"{_share(figures, 'first_try_rate')} of {figures['guard_calls']} guard calls"
        yield "fallback", _share(figures, "fallback_rate") + repairs
    else:
        yield "guards", "none was called"
    if figures["tokens_an_example"]:
        tokens = figures["tokens"]
        yield (
            "tokens",
            f"{tokens['input']:,} in, {tokens['output']:,} out; {_mean(figures, 'tokens_an_example')} an example",
        )
    if figures["calls"] or figures["cached"]:
        yield "model calls", f"{figures['calls']:,}, and {figures['cached']:,} replies from the cache"
    yield "time", f"{figures['seconds']:.1f} s; {_mean(figures, 'seconds_an_example', '.2g')} s an example"


def _share(figures: Figures, name: str) -> str:
    return _mean(figures, name, ".1%")


def _mean(figures: Figures, name: str, style: str = ".4g") -> str:
    interval = figures["intervals"][name]
    return f"{figures[name]:{style}}" + (f" [{interval[0]:{style}}, {interval[1]:{style}}]" if interval else "")
