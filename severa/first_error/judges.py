"""A judge labels the steps of a run. It is a language model, or a bundle that `severa train` made of one."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent, open_agent
from severa.conversations.run_text import RunText
from severa.errors import UsageError
from severa.models.chat import OVERFULL, Chat, Message, Prompt
from severa.models.prompting.replies import json_values
from severa.models.registry import ModelOptions, open_chat
from severa.rollouts.first_errors import FirstError
from severa.runtime.public import dumps, to_json

JudgeSource = str | os.PathLike[str] | Callable[[str], str]

ROOM = 200_000
LEAST_ROOM = 400
"""In characters of a run that one prompt holds."""
_SHRINK = 0.7
_TRIES = 2
_LONGEST_ANALYSIS = 400
_MOST_CHOICES = 250  # providers refuse a schema with many more
_SCHEMES = ("openai", "anthropic", "hf", "python")
_SIGNATURE = (["task", "steps"], ["analysis", "wrong"])
_FORM = 'Reply with one JSON object of this form, and nothing else:\n{"analysis": string, "wrong": [integer, ...]}'


@dataclass(frozen=True)
class Verdict:
    wrong: Sequence[int] = ()
    """The numbers of the wrong steps."""
    analysis: str = ""
    failure: str = ""
    """Why there is no verdict."""


class Judge:
    """It is never shown a score or an expected answer. Safe to call from many threads."""

    def __init__(self, ask: Callable[[RunText], Verdict], room: int = ROOM) -> None:
        self._ask, self._room = ask, room

    def __call__(self, run: RunText) -> FirstError | None:
        """None if it finds every step right."""
        verdict = self.verdict(run)
        if verdict.failure:
            return FirstError(None, "unreadable", f"the judge gave no readable verdict: {verdict.failure}")
        if not verdict.wrong:
            return None
        reason = verdict.analysis.strip() or "the judge gave no reason"
        first = next(step for step in run.steps if step.position == verdict.wrong[0])
        return FirstError(first.position, "judged", reason, site=first.site, later=tuple(verdict.wrong[1:]))

    def verdict(self, run: RunText) -> Verdict:
        """It gives the wrong steps by position, in order. A run is cut further if the model finds it too long."""
        return self._within(run, self._room) if run.steps else Verdict()

    def _within(self, run: RunText, room: int) -> Verdict:
        """The parts after one with a wrong step are not read: they could not be judged without it."""
        for part in run.fitted(room):
            found = self._ask(part)
            if found.failure.startswith(OVERFULL) and part.size > LEAST_ROOM:
                found = self._within(part, int(part.size * _SHRINK))
            else:
                found = replace(found, wrong=sorted({part.steps[number].position for number in found.wrong}))
            if found.wrong or found.failure:
                return found
        return Verdict()


def open_judge(source: JudgeSource, folder: Path, options: ModelOptions, room: int = ROOM) -> Judge:
    """From a MODEL, a callable that takes the prompt, or the path of an agent like programs/judge."""
    if callable(source):
        return Judge(_Model(open_chat(source, folder, options)), room)
    name = os.fspath(source)
    if name.partition(":")[0] in _SCHEMES or (":" in name and not os.path.exists(name)):  # noqa: PTH110 (never raises)
        return Judge(_Model(open_chat(name, folder, options)), room)
    if not os.path.exists(name):  # noqa: PTH110
        raise UsageError(
            f"there is no judge `{name}`\n  help: name a MODEL, such as `openai:NAME`, or a trained judge's bundle"
        )
    return Judge(_Trained(open_agent(Path(name), {}, options)), room)


class _Model:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._instructions = (Path(__file__).parent / "instructions.md").read_text(encoding="utf-8").strip()

    def __call__(self, run: RunText) -> Verdict:
        # As JSON, nothing in the run can pass for another step or for the end of the run.
        form = run.to_json()
        shown = dumps(form | {"steps": [[number, text] for number, text in enumerate(form["steps"])]})
        messages = [Message("system", self._instructions), Message("user", f"run: {shown}\n\n{_FORM}")]
        for draw in range(_TRIES):
            reply = self._chat.complete(Prompt(tuple(messages), draw=draw, schema=_schema(len(run.steps))))
            verdict = Verdict(failure=reply.failure) if reply.failure else _read(reply.text, len(run.steps))
            if not verdict.failure or reply.final:
                break
            if not reply.failure:
                objection = f"That reply was rejected: {verdict.failure}\nTry again."
                messages += [Message("assistant", reply.text[:_LONGEST_ANALYSIS]), Message("user", objection)]
        return verdict


class _Trained:
    def __init__(self, agent: Agent) -> None:
        method, self._agent = agent.machine.method(), agent
        if ([p.name for p in method.params], [r.name for r in method.results]) != _SIGNATURE:
            raise UsageError(
                f"`{agent.name}` is no judge\n  help: a judge takes `task` and `steps`, and returns `analysis` and "
                "`wrong`, as programs/judge does"
            )

    def __call__(self, run: RunText) -> Verdict:
        done = self._agent.run(**run.to_json())
        if fallen := [call for call in done.trace.calls if call.fell_back]:
            return Verdict(failure=fallen[-1].samples[-1].reason)
        return _checked(to_json(done.outputs), len(run.steps))


def _schema(count: int) -> dict[str, Any]:
    number = {"type": "integer"} | ({"enum": list(range(count))} if count <= _MOST_CHOICES else {})
    fields = {
        "analysis": {"type": "string", "maxLength": _LONGEST_ANALYSIS},
        "wrong": {"type": "array", "items": number, "maxItems": count},
    }
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _read(text: str, count: int) -> Verdict:
    offered = [value for value in json_values(text) if isinstance(value, dict) and "wrong" in value]
    return _checked(offered[0], count) if offered else Verdict(failure="the reply holds no JSON object with `wrong`")


def _checked(verdict: dict[str, Any], count: int) -> Verdict:
    wrong, analysis = verdict["wrong"], verdict.get("analysis")
    if wrong is None:
        return Verdict(failure="`wrong` is null")
    if not (isinstance(wrong, list) and all(type(number) is int and 0 <= number < count for number in wrong)):
        return Verdict(failure=f"`wrong` must be a list of numbers from 0 to {count - 1}")
    return Verdict(wrong, analysis if isinstance(analysis, str) else "")
