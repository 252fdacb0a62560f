"""Reports a failure: as JSON, and as the few lines of text that people and planners read."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from severa.analysis.counterexamples.monitor import ObservedViolation
from severa.analysis.counterexamples.runs import CaseFailure, CaseRunner
from severa.lang import tree as t
from severa.lang.types import ARROWS
from severa.runtime.public import dumps, to_json
from severa.runtime.values import Undecided, Undefined
from severa.text import truncate

_LONGEST_VALUE = 120
_LONGEST_CLAUSE = 300
_MOST_LINES = 5


def failure_json(runner: CaseRunner, failure: CaseFailure) -> dict[str, Any]:
    """Return a failure as the `counterexample` of `severa verify --json`."""
    entry = failure.entry
    inputs = {slot.name: to_json(value) for slot, value in failure.case.items() if slot.kind == "input"}
    function_params = [param for param in entry.params if param.type.name in ARROWS]
    functions = {param.name: _lambda_text(runner, failure, param) for param in function_params}
    replies = [
        {"site": call.site, "value": to_json(call.samples[-1].value), "accepted": not call.fell_back}
        for call in failure.calls
        if call.samples
    ]
    stand_ins = []
    for slot, value in failure.case.items():
        if slot.kind == "extern":
            args = to_json(slot.at) if isinstance(slot.at, tuple) else None  # a method's calls are only numbered
            stand_ins.append({"extern": slot.name, "args": args, "value": to_json(value)})
    return {
        "confirmed": not stand_ins,
        "routine": entry.name,
        "inputs": inputs,
        "functions": functions,
        "replies": replies,
        "stand_ins": stand_ins,
        "outputs": to_json(failure.outputs),
        "broken": _violation_json(runner, failure, failure.violation),
        "cause": _violation_json(runner, failure, failure.cause) if failure.cause else None,
    }


def _violation_json(runner: CaseRunner, failure: CaseFailure, violation: ObservedViolation) -> dict[str, Any]:
    # The entry has no type parameters, unlike the routine that it was made from.
    routine = failure.entry if violation.routine == failure.entry.name else runner.program.routines[violation.routine]
    values = {}
    # The values of a visible violation are the inputs and outputs, which are reported already.
    if not (violation is failure.violation and failure.visible):
        for binder, value in zip((*routine.params, *routine.results), violation.args, strict=False):
            # A function, or a value whose type is a parameter, has no JSON form.
            with suppress(Undecided, Undefined):
                if not binder.ghost:
                    values[binder.name] = to_json(runner.values.encode(value, binder.type))
    return {
        **violation.span.to_json(),
        "kind": violation.kind,
        "routine": violation.routine,
        "text": violation.text,
        "error": violation.error,
        "values": values,
    }


def _lambda_text(runner: CaseRunner, failure: CaseFailure, param: t.Binder) -> str:
    """Write a function argument as a lambda, such as `x => if x == 2 then 7 else 0`.

    It gives the answers that the run got, and the default everywhere else.
    """
    *arg_types, answer_type = param.type.args
    default = runner.default(answer_type)
    names = [f"x{i + 1}" for i in range(len(arg_types))]
    head = "x" if len(names) == 1 else f"({', '.join(names)})"
    branches = [
        f"if {head} == {_arguments_text(to_json(slot.at))} then {dumps(to_json(value))} else "
        for slot, value in failure.case.items()
        if slot.source == ("function", param.name) and value != default
    ]
    return f"{head} => {''.join(branches)}{dumps(to_json(default))}"


def _arguments_text(args: list[Any]) -> str:
    return dumps(args[0]) if len(args) == 1 else f"({', '.join(map(dumps, args))})"


def describe(record: Mapping[str, Any], *, certain: bool = False) -> str:
    """Put into words what `failure_json` returned. `certain` says that its stand-ins are answers the spec allows."""
    is_wrong = certain or record["confirmed"]
    lines = ["wrong: here is how" if is_wrong else "not proved: here is how it might fail (unconfirmed)"]
    functions = [f"{name} = ({_printable(text)})" for name, text in record["functions"].items()]
    arguments = ", ".join([*_equations(record["inputs"]), *functions])
    lines.append(f"inputs of `{record['routine']}`: {arguments or 'none'}")
    lines += _first_few([_reply_line(reply) for reply in record["replies"]])
    lines += _first_few([_stand_in_line(stand_in) for stand_in in record["stand_ins"]])
    if record["cause"]:
        lines.append(f"first, {_violation_line(record['cause'])}")
    if record["outputs"]:
        lines.append(f"output: {', '.join(_equations(record['outputs']))}")
    lines.append(_violation_line(record["broken"]))
    return "\n  ".join(lines)


def _reply_line(reply: Mapping[str, Any]) -> str:
    fate = "accepted" if reply["accepted"] else "rejected, so the fallback ran"
    return f"reply at {reply['site']}: {_printable(dumps(reply['value']))} ({fate})"


def _stand_in_line(stand_in: Mapping[str, Any]) -> str:
    line = f"supposing that `{stand_in['extern']}` returns {_printable(dumps(stand_in['value']))}"
    if stand_in["args"]:
        line += f" for {_printable(_arguments_text(stand_in['args']))}"
    return line


def _violation_line(violation: Mapping[str, Any]) -> str:
    routine, kind = violation["routine"], violation["kind"]
    if kind == "fault":
        line = f"in `{routine}`, {violation['text']}"
    else:
        verb = "breaks" if kind == "ensures" else "is called against"
        line = f"`{routine}` {verb} `{kind} {_printable(violation['text'], _LONGEST_CLAUSE)}`"
        if violation["error"]:
            line += f" ({_printable(violation['error'], _LONGEST_CLAUSE)})"
    if violation["values"]:
        line += f", with {', '.join(_equations(violation['values']))}"
    return line


def _first_few(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES} more"]


def _equations(values: Mapping[str, Any]) -> list[str]:
    return [f"{name or 'result'} = {_printable(dumps(value))}" for name, value in values.items()]


def _printable(text: str, limit: int = _LONGEST_VALUE) -> str:
    """Escape what a terminal would act on, and truncate."""
    text = "".join(c if c.isprintable() else dumps(c, plain=True)[1:-1] for c in text)
    return text if len(text) <= limit else f"{truncate(text, limit)} ({len(text):,} characters)"
