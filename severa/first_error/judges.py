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
from severa.models.meter import ModelOptions
from severa.models.prompting.replies import json_values
from severa.models.registry import KINDS, open_chat
from severa.rollouts.first_errors import FirstError
from severa.runtime.public import dumps, to_json

JudgeSource = str | os.PathLike[str] | Callable[[str], str]
"""A MODEL string, the path of a trained judge, or a function from a prompt to its reply."""

ROOM = 200_000
"""How many characters of a run one prompt holds, by default."""
MIN_ROOM = 400
_SHRINK = 0.7
"""What is kept of a run that did not fit the model's context."""
_TRIES = 2
_MAX_ANALYSIS_CHARS = 400
_MAX_ENUM_VALUES = 250  # providers refuse a schema with many more
_SIGNATURE = (["task", "steps"], ["analysis", "wrong"])
_REPLY_FORMAT = (
    'Reply with one JSON object of this form, and nothing else:\n{"analysis": string, "wrong": [integer, ...]}'
)


@dataclass(frozen=True)
class JudgeVerdict:
    """A judge's answer about one run."""

    wrong: Sequence[int] = ()
    """The numbers of the wrong steps."""
    analysis: str = ""
    failure: str = ""
    """Why there is no verdict."""


class Judge:
    """Finds a run's wrong steps. It is never shown a score or an expected answer. Safe to call from many threads.

    `ask` gives the verdict on a run of at most `room` characters, with steps by their indices in it.
    """

    def __init__(self, ask: Callable[[RunText], JudgeVerdict], room: int = ROOM) -> None:
        self._ask = ask
        self._room = room

    def __call__(self, run: RunText) -> FirstError | None:
        """Return the run's first error, or None if the judge finds every step right."""
        verdict = self.verdict(run)
        if verdict.failure:
            return FirstError(None, "unreadable", f"the judge gave no readable verdict: {verdict.failure}")
        if not verdict.wrong:
            return None
        reason = verdict.analysis.strip() or "the judge gave no reason"
        first = next(step for step in run.steps if step.position == verdict.wrong[0])
        return FirstError(first.position, "judged", reason, site=first.site, later=tuple(verdict.wrong[1:]))

    def verdict(self, run: RunText) -> JudgeVerdict:
        """Return the wrong steps by position, in order. A run is cut further if the model finds it too long."""
        return self._within(run, self._room) if run.steps else JudgeVerdict()

    def _within(self, run: RunText, room: int) -> JudgeVerdict:
        """Judge a run in parts. Those after one with a wrong step are not read: they could not be judged without it."""
        for part in run.fitted(room):
            found = self._ask(part)
            if found.failure.startswith(OVERFULL) and part.size > MIN_ROOM:
                found = self._within(part, int(part.size * _SHRINK))
            else:
                positions = {part.steps[number].position for number in found.wrong}
                found = replace(found, wrong=sorted(positions))
            if found.wrong or found.failure:
                return found
        return JudgeVerdict()


def open_judge(source: JudgeSource, folder: Path, options: ModelOptions, room: int = ROOM) -> Judge:
    """Open a judge from a MODEL, a callable that takes the prompt, or the path of an agent like programs/judge."""
    if callable(source):
        return Judge(_PromptedJudge(open_chat(source, folder, options)), room)
    name = os.fspath(source)
    exists = os.path.exists(name)  # noqa: PTH110 (`Path.exists` raises for a name that is too long)
    prefix, colon, _ = name.partition(":")
    # A path may hold a colon too. What is neither a path nor a good MODEL gets the message for a MODEL.
    is_model = bool(colon) and prefix in KINDS
    looks_like_model = bool(colon) or prefix in KINDS
    if is_model or (looks_like_model and not exists):
        return Judge(_PromptedJudge(open_chat(name, folder, options)), room)
    if not exists:
        raise UsageError(
            f"there is no judge `{name}`\n  help: name a MODEL, such as `openai:NAME`, or a trained judge's bundle"
        )
    return Judge(_TrainedJudge(open_agent(Path(name), {}, options)), room)


class _PromptedJudge:
    """Asks a chat model, with `instructions.md` as its system prompt, and once more if it cannot read the reply."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._instructions = (Path(__file__).parent / "instructions.md").read_text(encoding="utf-8").strip()

    def __call__(self, run: RunText) -> JudgeVerdict:
        # As JSON, nothing in the run can pass for another step or for the end of the run.
        form = run.to_json()
        numbered_steps = [[number, text] for number, text in enumerate(form["steps"])]
        shown = dumps(form | {"steps": numbered_steps})
        messages = [Message("system", self._instructions), Message("user", f"run: {shown}\n\n{_REPLY_FORMAT}")]
        count = len(run.steps)
        for draw in range(_TRIES):
            reply = self._chat.complete(Prompt(tuple(messages), draw=draw, schema=_schema(count)))
            verdict = JudgeVerdict(failure=reply.failure) if reply.failure else _parse_verdict(reply.text, count)
            if not verdict.failure or reply.final:
                break
            if not reply.failure:
                objection = f"That reply was rejected: {verdict.failure}\nTry again."
                messages += [Message("assistant", reply.text[:_MAX_ANALYSIS_CHARS]), Message("user", objection)]
        return verdict


class _TrainedJudge:
    """Runs an agent like programs/judge, whose guard checks the verdict."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        method = agent.machine.method()
        signature = [param.name for param in method.params], [result.name for result in method.results]
        if signature != _SIGNATURE:
            raise UsageError(
                f"`{agent.name}` is no judge\n  help: a judge takes `task` and `steps`, and returns `analysis` and "
                "`wrong`, as programs/judge does"
            )

    def __call__(self, run: RunText) -> JudgeVerdict:
        done = self._agent.run(**run.to_json())
        fallen = [call for call in done.trace.calls if call.fell_back]
        if fallen:
            return JudgeVerdict(failure=fallen[-1].samples[-1].reason)
        return _validate_verdict(to_json(done.outputs), len(run.steps))


def _schema(count: int) -> dict[str, Any]:
    """The JSON Schema of a verdict on `count` steps."""
    number: dict[str, Any] = {"type": "integer"}
    if count <= _MAX_ENUM_VALUES:
        number["enum"] = list(range(count))
    fields = {
        "analysis": {"type": "string", "maxLength": _MAX_ANALYSIS_CHARS},
        "wrong": {"type": "array", "items": number, "maxItems": count},
    }
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _parse_verdict(text: str, count: int) -> JudgeVerdict:
    for value in json_values(text):
        if isinstance(value, dict) and "wrong" in value:
            return _validate_verdict(value, count)
    return JudgeVerdict(failure="the reply holds no JSON object with `wrong`")


def _validate_verdict(verdict: dict[str, Any], count: int) -> JudgeVerdict:
    wrong = verdict["wrong"]
    analysis = verdict.get("analysis")
    if wrong is None:
        return JudgeVerdict(failure="`wrong` is null")
    if not (isinstance(wrong, list) and all(type(number) is int and 0 <= number < count for number in wrong)):
        return JudgeVerdict(failure=f"`wrong` must be a list of numbers from 0 to {count - 1}")
    return JudgeVerdict(wrong, analysis if isinstance(analysis, str) else "")
