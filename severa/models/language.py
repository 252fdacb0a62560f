"""A language model in a guard: the model method's arguments become a prompt, and the reply its result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from severa.lang.types import STRING
from severa.models.answers import Answer, Unreadable, answer_for
from severa.models.chat import OVERFULL, TIMED_OUT, Chat, Completion, Message, Prompt, Role
from severa.models.proposals import fitted, proposing
from severa.models.replies import written_call
from severa.models.turns import Dialogue
from severa.runtime.boundary import Boundary
from severa.runtime.guards import Reply, Request
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import FAILED, Sample

SYSTEM_PARAMETERS = ("instructions", "system", "policy")
"""Only these speak with the system's authority. Any other string may be a stranger's text."""

_DRAWS_A_CALL = 1_000_000
_SHORTENED = Message("user", "(The start of this conversation has been left out.)")


class LanguageModel:
    def __init__(self, chat: Chat, *, deterministic: bool = False) -> None:
        self.chat, self.deterministic = chat, deterministic

    def sample(self, request: Request) -> Reply:
        question = Question(request)
        for prompt in question.prompts():
            completion = self.chat.complete(prompt)
            if not completion.failure.startswith(OVERFULL):
                break
        # One time-out may be bad luck. After two, the caller has waited long enough.
        if completion.failure.startswith(TIMED_OUT) and any(s.reason == completion.failure for s in request.rejected):
            completion = replace(completion, final=True)
        reply = _reply(completion, question.answer)
        return fitted(reply, type) if (type := proposing(request)) else reply


class Question:
    def __init__(self, request: Request) -> None:
        assert request.program is not None
        boundary = Boundary(request.program)
        self.request, self.dialogue, self.history = request, None, []
        self.system: list[str] = []
        self.facts: list[str] = []
        for param, value in zip(request.model.params, request.args, strict=True):
            if self.dialogue is None and (dialogue := Dialogue.of(boundary, param.type)):
                self.dialogue, self.history = dialogue, value
            elif param.type != STRING:
                self.facts.append(f"{param.name}: {dumps(to_json(value))}")
            else:
                (self.system if param.name in SYSTEM_PARAMETERS else self.facts).append(value)
        self.answer = answer_for(boundary, request.model, self.dialogue)

    def prompts(self) -> Iterator[Prompt]:
        """The whole prompt, then ever shorter ones for a context that cannot hold it."""
        rejected = [sample for sample in self.request.rejected if sample.text or sample.clause != FAILED]
        kept = len(self.history)
        yield self._prompt(kept, rejected)
        if len(rejected) > 1:
            yield self._prompt(kept, rejected[-1:])
        while kept > 1:
            kept = kept * 2 // 3
            yield self._prompt(kept, rejected[-1:])

    def _prompt(self, kept: int, rejected: Sequence[Sample]) -> Prompt:
        asked = [*self.facts, self.answer.instruction]
        if self.dialogue:
            turns = self.dialogue.turns(self.history[len(self.history) - kept :])
            messages = [_joined("system", [*self.system, *asked]), *[_SHORTENED] * (kept < len(self.history)), *turns]
        elif any(asked):
            messages = [_joined("system", self.system), _joined("user", asked)]
        else:
            messages = [_joined("user", self.system)]
        messages = [message for message in messages if message.text or message.role != "system"]
        messages += [message for sample in rejected for message in self._objection(sample)]
        draw = self.request.repeat * _DRAWS_A_CALL + len(self.request.rejected)
        return Prompt(tuple(messages), draw=draw, schema=self.answer.schema, tools=self.answer.tools)

    def _objection(self, sample: Sample) -> list[Message]:
        if self.answer.tools and sample.value is not None and (call := written_call(sample.text)):
            return [Message("assistant", "", call), Message("tool", f"Rejected, and not carried out: {sample.reason}")]
        source = "(From an automatic check; the user has seen nothing of this.) " * bool(self.dialogue)
        objection = f"{source}That reply was rejected: {sample.reason}\nTry again."
        return [Message("assistant", sample.text), Message("user", objection)]


def _joined(role: Role, parts: Sequence[str]) -> Message:
    return Message(role, "\n\n".join(filter(None, parts)))


def _reply(completion: Completion, answer: Answer) -> Reply:
    text = str(completion.call) if completion.call else completion.text
    if completion.failure:
        return Reply(None, text, completion.usage, completion.failure, completion.final)
    try:
        return Reply(answer.read(completion), text, completion.usage)
    except Unreadable as error:
        return Reply(None, text, completion.usage, str(error), malformed=True)
