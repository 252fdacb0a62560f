"""An evaluation's metrics as text for people. It reads their JSON, so it can show those of a stored run too."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from severa.evaluate.factors import factor_lines, measure_lines
from severa.rollouts.intervals import format_with_interval
from severa.text import labelled_lines

_Metrics = Mapping[str, Any]
_Rows = Iterator[tuple[str, str]]
"""The label and the text of each row of the main table."""

_LABEL_WIDTH = 14
_LONGEST_CLAUSE = 100
_LONGEST_REASON = 160
_ENDINGS = {
    "customer": "by the customer",
    "done": "by the environment",
    "max_steps": "at the limit on steps",
    "tool_errors": "at the limit on tool errors",
    "error": "in an error",
}


def example_summary(metrics: _Metrics) -> str:
    """The report of an evaluation on examples."""
    rows = [*_loss_rows(metrics), *_contract_rows(metrics), *_guard_rows(metrics), *_example_cost_rows(metrics)]
    return "\n".join(_page(metrics, f"{metrics['examples']} examples", rows))


def episode_summary(metrics: _Metrics) -> str:
    """The report of an evaluation in an environment."""
    tasks = _count(metrics["tasks"], "task")
    if splits := metrics.get("splits"):
        sizes = ", ".join(f"{count} {split}" for split, count in splits.items())
        tasks += f" ({sizes})"
    subject = f"{tasks} of {metrics['environment']}, {_count(metrics['episodes'], 'episode')}"
    rows = [*_success_rows(metrics), *_contract_rows(metrics), *_guard_rows(metrics), *_episode_cost_rows(metrics)]

    lines = list(_page(metrics, subject, rows))
    if factors := metrics.get("factors"):
        lines += [*measure_lines(factors), *factor_lines(factors)]
    lines += [f"note: {note}" for note in metrics["notes"]]
    return "\n".join(lines)


def _page(metrics: _Metrics, subject: str, rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    """A heading, the main table, and then the details of guards and routers."""
    mode = ", without its guards" if metrics["unguarded"] else ""
    yield f"{metrics['agent']}{mode}, on {subject} (95% intervals in brackets)"
    # A measure's name may be longer than the column, and is still followed by a space.
    yield labelled_lines(((f"  {label} ", text) for label, text in rows), width=_LABEL_WIDTH)

    # A guard that rejected nothing is listed only to tell it from other guards of language models.
    several_language_guards = len(metrics["guards"]) > 1 and any(metrics["tokens"].values())
    for guard in metrics["guards"]:
        if guard["clauses"] or several_language_guards:
            yield from _guard_lines(guard)
    yield from map(_route_line, metrics["routes"])
    if metrics.get("stopped"):
        yield f"stopped early: {metrics['stopped']}"


def _guard_lines(guard: _Metrics) -> Iterator[str]:
    """One call site's rates, and under them each clause that rejected a sample there."""
    rates = f"first try {_percent(guard, 'first_try_rate')}, fallback {_percent(guard, 'fallback_rate')}"
    yield f"guard {guard['site']}: {guard['guard_calls']} calls, {rates}"
    for clause in guard["clauses"]:
        stopped = _percent(clause, "first_try_rejection_rate")
        fell_back = _percent(clause, "fallback_rate")
        yield f"  {clause['clause'][:_LONGEST_CLAUSE]}: {clause['reason'][:_LONGEST_REASON]}"
        yield f"    {clause['rejections']} rejections; stopped the first try in {stopped}, fell back in {fell_back}"


def _route_line(route: _Metrics) -> str:
    calls = "1 call" if route["calls"] == 1 else f"{route['calls']:,} calls"
    if route["after_rejection"]:
        calls += f" ({route['after_rejection']:,} after a rejection)"
    parts = [f"{calls}, {route['accepted']:,} accepted"]
    tokens = route["tokens"]
    if any(tokens.values()):
        parts.append(f"{tokens['input']:,} tokens in, {tokens['output']:,} out")
    parts.append(f"{route['seconds']:.2f} s")
    return f"route {route['model']} -> {route['to']}: {'; '.join(parts)}"


def _loss_rows(metrics: _Metrics) -> _Rows:
    if metrics["score"] is None:
        yield "score", "none: the data has no expected results"
    else:
        yield "score", f"{_with_interval(metrics, 'score')}; {metrics['loss_name']} loss {metrics['loss']:.4g}"


def _success_rows(metrics: _Metrics) -> _Rows:
    """The score and pass^k of all tasks, of those that need a write and of the others; then how episodes ended."""
    parts = {"score": metrics, "  writes": metrics["with_writes"], "  no writes": metrics["without_writes"]}
    for label, part in parts.items():
        if part:
            score = f"{_with_interval(part, 'score', '.3f')} on {_count(part['tasks'], 'task')}"
            passes = ", ".join(f"pass^{k} {share:.3f}" for k, share in part["pass_k"].items())
            yield label, f"{score}; {passes}; doing nothing scores {part['baseline']:.3f}"
    if not metrics.get("factors"):  # with factors, the measures have a table of their own
        for name, mean in metrics["measures"].items():
            yield name, f"{mean:.3f}"
    endings = [f"{count} {_ENDINGS[ending]}" for ending, count in metrics["ended"].items()]
    yield "ended", ", ".join(endings)


def _contract_rows(metrics: _Metrics) -> _Rows:
    yield "violations", f"{metrics['violations']}, or {_percent(metrics, 'violation_rate')}"
    for clause, count in metrics["violated"].items():
        yield "", f"{count} of {clause[:_LONGEST_CLAUSE]}"
    if metrics["errors"]:
        yield "errors", f"{metrics['errors']} runs returned nothing"


def _guard_rows(metrics: _Metrics) -> _Rows:
    calls = metrics["guard_calls"]
    if not calls:
        yield "guards", "none was called"
        return

    first_try = f"{_percent(metrics, 'first_try_rate')} of {metrics['asked']} guard calls"
    queued = calls - metrics["asked"]
    if queued:
        first_try += f"; {queued} more took a queued proposal"
    yield "first try", first_try

    fallback = _percent(metrics, "fallback_rate")
    repairs = round(metrics["repair_rate"] * calls)
    if repairs:
        fallback += f" of {calls} guard calls, counting {_count(repairs, 'repair')}"
    yield "fallback", fallback

    if metrics["abstention_rate"]:
        yield "abstained", f"{_percent(metrics, 'abstention_rate')} of guard calls, which count as fallbacks too"


def _example_cost_rows(metrics: _Metrics) -> _Rows:
    def mean_of(name: str) -> str:
        mean = _with_interval(metrics, f"{name}_an_example")
        return f"{mean} an example"

    yield from _model_rows(metrics, mean_of)
    mean_seconds = _with_interval(metrics, "seconds_an_example", ".2g")
    yield "time", f"{metrics['seconds']:.1f} s; {mean_seconds} s an example"


def _episode_cost_rows(metrics: _Metrics) -> _Rows:
    def mean_of(name: str) -> str:
        mean = metrics[f"{name}_an_episode"]
        return f"{mean:,.0f} an episode"

    yield from _model_rows(metrics, mean_of)
    time = f"{metrics['seconds_an_episode']:.2f} s and {metrics['steps_an_episode']:.1f} steps an episode"
    if "seconds" in metrics:  # `score_tasks` does not time the whole
        time = f"{metrics['seconds']:.1f} s; {time}"
    yield "time", time


def _model_rows(metrics: _Metrics, mean_of: Callable[[str], str]) -> _Rows:
    """The tokens and calls. `mean_of` words the mean of a count over the runs, given its name."""
    tokens = metrics["tokens"]
    if any(tokens.values()):
        yield "tokens", f"{tokens['input']:,} in, {tokens['output']:,} out; {mean_of('tokens')}"
    if metrics.get("reasoning_tokens"):
        yield "reasoning", f"{metrics['reasoning_tokens']:,} of the tokens out; {mean_of('reasoning_tokens')}"
    if metrics.get("calls") or metrics.get("cached"):
        yield "model calls", f"{metrics['calls']:,}, and {metrics['cached']:,} replies from the cache"


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _percent(metrics: _Metrics, name: str) -> str:
    return _with_interval(metrics, name, ".1%")


def _with_interval(metrics: _Metrics, name: str, style: str = ".4g") -> str:
    return format_with_interval(metrics[name], metrics["intervals"][name], style)
