"""An evaluation's figures as text for people."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from severa.evaluate.factors import factor_lines, measure_lines
from severa.rollouts.routes import route_lines

Figures = Mapping[str, Any]
Rows = Iterator[tuple[str, str]]

_ENDINGS = {
    "customer": "by the customer",
    "done": "by the environment",
    "max_steps": "at the limit on steps",
    "tool_errors": "at the limit on tool errors",
    "error": "in an error",
}


def summary(figures: Figures) -> str:
    rows = [*_loss(figures), *_contract(figures), *_cost(figures)]
    return _page(figures, f"{figures['examples']} examples", rows)


def episode_summary(figures: Figures) -> str:
    tasks = _count(figures["tasks"], "task")
    if splits := figures.get("splits"):
        tasks += f" ({', '.join(f'{count} {name}' for name, count in splits.items())})"
    rows = [*_success(figures), *_contract(figures), *_episode_cost(figures)]
    page = _page(figures, f"{tasks} of {figures['environment']}, {_count(figures['episodes'], 'episode')}", rows)
    tables = [*measure_lines(factors), *factor_lines(factors)] if (factors := figures.get("factors")) else []
    return "\n".join([page, *tables, *(f"note: {note}" for note in figures["notes"])])


def _page(figures: Figures, subject: str, rows: Iterable[tuple[str, str]]) -> str:
    mode = ", without its guards" * figures["unguarded"]
    title = f"{figures['agent']}{mode}, on {subject} (95% intervals in brackets)"
    lines = [title, *(f"  {label:<11} {text}" for label, text in rows)]
    for guard in figures["guards"]:
        if guard["clauses"] or (len(figures["guards"]) > 1 and any(figures["tokens"].values())):
            first, fallback = _share(guard, "first_try_rate"), _share(guard, "fallback_rate")
            lines.append(f"guard {guard['site']}: {guard['guard_calls']} calls, first try {first}, fallback {fallback}")
        for clause in guard["clauses"]:
            first, fallback = _share(clause, "first_try_rejection_rate"), _share(clause, "fallback_rate")
            lines.append(f"  {clause['clause'][:100]}: {clause['reason'][:160]}")
            lines.append(
                f"    {clause['rejections']} rejections; stopped the first try in {first}, fell back in {fallback}"
            )
    lines += route_lines(figures["routes"])
    return "\n".join(lines + ([f"stopped early: {figures['stopped']}"] if figures.get("stopped") else []))


def _loss(figures: Figures) -> Rows:
    if figures["score"] is None:
        yield "score", "none: the data has no expected results"
    else:
        yield "score", f"{_mean(figures, 'score')}; {figures['loss_name']} loss {figures['loss']:.4g}"


def _success(figures: Figures) -> Rows:
    parts = {"score": figures, "  writes": figures["with_writes"], "  no writes": figures["without_writes"]}
    for label, part in parts.items():
        if part:
            passes = ", ".join(f"pass^{k} {share:.3f}" for k, share in part["pass_k"].items())
            baseline = f"doing nothing scores {part['baseline']:.3f}"
            yield label, f"{_mean(part, 'score', '.3f')} on {_count(part['tasks'], 'task')}; {passes}; {baseline}"
    if not figures.get("factors"):
        yield from ((name, f"{mean:.3f}") for name, mean in figures["measures"].items())
    yield "ended", ", ".join(f"{count} {_ENDINGS[ending]}" for ending, count in figures["ended"].items())


def _contract(figures: Figures) -> Rows:
    yield "violations", f"{figures['violations']}, or {_share(figures, 'violation_rate')}"
    yield from (("", f"{count} of {clause[:100]}") for clause, count in figures["violated"].items())
    if figures["errors"]:
        yield "errors", f"{figures['errors']} runs returned nothing"
    if figures["guard_calls"]:
        repaired = round(figures["repair_rate"] * figures["guard_calls"])
        repairs = f" of {figures['guard_calls']} guard calls, counting {_count(repaired, 'repair')}" * bool(repaired)
        queued = figures["guard_calls"] - figures["asked"]
        others = f"; {queued} more took a queued proposal" * bool(queued)
        yield "first try", f"{_share(figures, 'first_try_rate')} of {figures['asked']} guard calls{others}"
        yield "fallback", _share(figures, "fallback_rate") + repairs
        if figures["abstention_rate"]:
            yield "abstained", f"{_share(figures, 'abstention_rate')} of guard calls, which count as fallbacks too"
    else:
        yield "guards", "none was called"


def _cost(figures: Figures) -> Rows:
    yield from _models(figures, lambda name: f"{_mean(figures, f'{name}_an_example')} an example")
    yield "time", f"{figures['seconds']:.1f} s; {_mean(figures, 'seconds_an_example', '.2g')} s an example"


def _episode_cost(figures: Figures) -> Rows:
    yield from _models(figures, lambda name: f"{figures[f'{name}_an_episode']:,.0f} an episode")
    whole = f"{figures['seconds']:.1f} s; " if "seconds" in figures else ""
    yield "time", f"{whole}{figures['seconds_an_episode']:.2f} s and {figures['steps_an_episode']:.1f} steps an episode"


def _models(figures: Figures, each: Callable[[str], str]) -> Rows:
    if any((tokens := figures["tokens"]).values()):
        yield "tokens", f"{tokens['input']:,} in, {tokens['output']:,} out; {each('tokens')}"
    if figures.get("reasoning_tokens"):
        yield "reasoning", f"{figures['reasoning_tokens']:,} of the tokens out; {each('reasoning_tokens')}"
    if figures.get("calls") or figures.get("cached"):
        yield "model calls", f"{figures['calls']:,}, and {figures['cached']:,} replies from the cache"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _share(figures: Figures, name: str) -> str:
    return _mean(figures, name, ".1%")


def _mean(figures: Figures, name: str, style: str = ".4g") -> str:
    interval = figures["intervals"][name]
    return f"{figures[name]:{style}}" + (f" [{interval[0]:{style}}, {interval[1]:{style}}]" if interval else "")
