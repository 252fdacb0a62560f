"""A failure as JSON, and as the few lines that people and planners read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from severa.analysis.counterexamples.runs import Failure, Runner
from severa.analysis.counterexamples.watching import Breach
from severa.lang import tree as t
from severa.lang.types import ARROWS
from severa.runtime.public import dumps, to_json
from severa.runtime.values import Undecided, Undefined

_LONGEST_VALUE, _LONGEST_CLAUSE = 120, 300
_MOST_LINES = 5
_FATES = {True: "accepted", False: "rejected, so the fallback ran"}


def record(runner: Runner, failure: Failure) -> dict[str, Any]:
    entry, case = failure.entry, failure.case
    given = {slot.name: to_json(value) for slot, value in case.items() if slot.kind == "input"}
    functions = {p.name: _lambda(runner, failure, p) for p in entry.params if p.type.name in ARROWS}
    replies = [
        {"site": call.site, "value": to_json(call.samples[-1].value), "accepted": not call.fell_back}
        for call in failure.calls
        if call.samples
    ]
    stand_ins = [
        {"extern": slot.name, "args": to_json(slot.at) if isinstance(slot.at, tuple) else None, "value": to_json(value)}
        for slot, value in case.items()
        if slot.kind == "extern"
    ]
    return {
        "confirmed": not stand_ins,
        "routine": entry.name,
        "inputs": given,
        "functions": functions,
        "replies": replies,
        "stand_ins": stand_ins,
        "outputs": None if failure.outputs is None else {name: to_json(v) for name, v in failure.outputs.items()},
        "broken": _breach(runner, failure, failure.breach),
        "cause": failure.cause and _breach(runner, failure, failure.cause),
    }


def _breach(runner: Runner, failure: Failure, breach: Breach) -> dict[str, Any]:
    routine, values = runner.program.routines[breach.routine], {}
    routine = failure.entry if routine.name == failure.entry.name else routine
    if not (breach is failure.breach and failure.visible):
        for binder, value in zip((*routine.params, *routine.results), breach.args, strict=False):
            # A function, or a value whose type is a parameter, has no JSON form.
            with suppress(Undecided, Undefined):
                if not binder.ghost:
                    values[binder.name] = to_json(runner.boundary.encode(value, binder.type))
    return {
        **breach.span.to_json(),
        "kind": breach.kind,
        "routine": breach.routine,
        "text": breach.text,
        "error": breach.error,
        "values": values,
    }


def _lambda(runner: Runner, failure: Failure, param: t.Binder) -> str:
    """The function that gave the answers which the run asked of it, and the default everywhere else."""
    count, default = len(param.type.args) - 1, runner.default(param.type.args[-1])
    head = "x" if count == 1 else f"({', '.join(f'x{i + 1}' for i in range(count))})"
    tests = [
        f"if {head} == {_tuple(to_json(slot.at))} then {dumps(to_json(value))} else "
        for slot, value in failure.case.items()
        if slot.source == ("function", param.name) and value != default
    ]
    return f"{head} => {''.join(tests)}{dumps(to_json(default))}"


def _tuple(args: list[Any]) -> str:
    return dumps(args[0]) if len(args) == 1 else f"({', '.join(map(dumps, args))})"


def message(found: Mapping[str, Any], *, certain: bool = False) -> str:
    """From what `record` returns. `certain` says that its stand-ins are answers which the spec allows."""
    sure = certain or found["confirmed"]
    verdict = "wrong: here is how" if sure else "not proved: here is how it might fail (unconfirmed)"
    return "\n  ".join([verdict, *_lines(found)])


def _lines(found: Mapping[str, Any]) -> Iterator[str]:
    functions = [f"{name} = ({_cut(text)})" for name, text in found["functions"].items()]
    yield f"inputs of `{found['routine']}`: {', '.join([*_named(found['inputs']), *functions]) or 'none'}"
    yield from _few(f"reply at {r['site']}: {_shown(r['value'])} ({_FATES[r['accepted']]})" for r in found["replies"])
    yield from _few(
        f"supposing that `{s['extern']}` returns {_shown(s['value'])}"
        + f" for {_cut(_tuple(s['args'] or []))}" * bool(s["args"])
        for s in found["stand_ins"]
    )
    if found["cause"]:
        yield f"first, {_said(found['cause'])}"
    if found["outputs"]:
        yield f"output: {', '.join(_named(found['outputs']))}"
    yield _said(found["broken"])


def _said(breach: Mapping[str, Any]) -> str:
    name, text = breach["routine"], breach["text"]
    values = f", with {', '.join(_named(breach['values']))}" * bool(breach["values"])
    if breach["kind"] == "fault":
        return f"in `{name}`, {text}{values}"
    verb = "breaks" if breach["kind"] == "ensures" else "is called against"
    error = f" ({_cut(breach['error'], _LONGEST_CLAUSE)})" * bool(breach["error"])
    return f"`{name}` {verb} `{breach['kind']} {_cut(text, _LONGEST_CLAUSE)}`{error}{values}"


def _few(lines: Iterable[str]) -> list[str]:
    found = list(lines)
    return found[:_MOST_LINES] + [f"and {len(found) - _MOST_LINES} more"] * (len(found) > _MOST_LINES)


def _named(values: Mapping[str, Any]) -> list[str]:
    return [f"{name or 'result'} = {_shown(value)}" for name, value in values.items()]


def _shown(form: Any) -> str:
    return _cut(dumps(form))


def _cut(text: str, length: int = _LONGEST_VALUE) -> str:
    text = "".join(c if c.isprintable() else dumps(c, plain=True)[1:-1] for c in text)
    return text if len(text) <= length else f"{text[:length]}... ({len(text):,} characters)"
