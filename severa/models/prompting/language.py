"""A language model in a guard: the model method's arguments become a prompt, and the reply its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from severa.lang.types import STRING
from severa.models.chat import OVERFULL, TIMED_OUT, Chat, Completion, Message, Prompt, Role
from severa.models.prompting.answers import Answer, Unreadable, answer_for
from severa.models.prompting.framing import SYSTEM_PARAMETERS, Framing, framing_of
from severa.models.prompting.proposals import fitted, proposing
from severa.models.prompting.replies import written_call
from severa.models.prompting.turns import Dialogue
from severa.models.prompting.window import LEAST_TEXT, NoRoomError, Window, ever_shorter, size
from severa.runtime.boundary import Boundary
from severa.runtime.model import Reply, Request
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import FAILED, Sample

_DRAWS_A_CALL = 1_000_000
_DRAWS_A_SEED = _DRAWS_A_CALL**2
_NEXT_TO_NOTHING = 8 * LEAST_TEXT


class LanguageModel:
    def __init__(self, chat: Chat, *, deterministic: bool = False) -> None:
        self.chat, self.deterministic, self._window = chat, deterministic, Window()

    def sample(self, request: Request) -> Reply:
        question = Question(request)
        completion = self._complete(question)
        # One time-out may be bad luck. After two, the caller has waited long enough.
        if completion.failure.startswith(TIMED_OUT) and any(s.reason == completion.failure for s in request.rejected):
            completion = replace(completion, final=True)
        reply = reply_of(completion, question.answer)
        return fitted(reply, wanted) if (wanted := proposing(request)) else reply

    def _complete(self, question: Question) -> Completion:
        """Asks with the whole prompt, then with ever shorter ones for a context that cannot hold it."""
        turns, rejected, setting = question.turns, question.rejected, question.setting()
        known = self._window.room(setting, turns)
        if known is None and len(rejected) > 1:
            completion = self.chat.complete(question.prompt(turns, rejected))
            if not completion.failure.startswith(OVERFULL):
                return completion
        for attempt, (room, shown) in enumerate(ever_shorter(turns, known)):
            completion = self.chat.complete(question.prompt(shown, rejected[-1:]))
            if not completion.failure.startswith(OVERFULL):
                if attempt and not rejected:  # a rejected reply takes room at this step only
                    self._window.remember(setting, turns, room)
                return completion
        # Other arguments and rejected replies come from outside, and a fallback must cover for them.
        if question.dialogue and not (question.facts or rejected) and size(shown) <= _NEXT_TO_NOTHING:
            raise NoRoomError(
                f"the instructions and tools of `{question.request.model.name}` leave no room for a conversation: "
                f"{completion.failure}\n  help: shorten them, or use a model with a larger context"
            )
        return completion


class Question:
    def __init__(self, request: Request, framing: Framing | None = None) -> None:
        assert request.program is not None
        boundary = Boundary(request.program)
        self.request, self.framing, self.dialogue = request, framing or framing_of(request), None
        self.turns: Sequence[Message] = ()
        self.system = [self.framing.system]
        self.facts: list[str] = []
        for param, value in zip(request.model.params, request.args, strict=True):
            if self.dialogue is None and (dialogue := Dialogue.of(boundary, param.type)):
                self.dialogue, self.turns = dialogue, self.framing.turns or [*dialogue.turns(value)]
            elif param.type != STRING:
                self.facts.append(f"{param.name}: {dumps(to_json(value))}")
            else:
                (self.system if param.name in SYSTEM_PARAMETERS else self.facts).append(value)
        self.system += [self.framing.advice] * bool(self.framing.advice)
        self.answer = answer_for(boundary, request.model, self.dialogue)
        self.tools = self.framing.offer(self.answer.tools)
        self.rejected = [sample for sample in request.rejected if sample.text or sample.clause != FAILED]

    def setting(self) -> str:
        """What takes room in the context beside the turns."""
        return repr([self.system, self.facts, self.tools, self.framing.max_tokens])

    def prompt(self, turns: Sequence[Message], rejected: Sequence[Sample]) -> Prompt:
        asked, framing = [*self.facts, self.answer.instruction], self.framing
        if self.dialogue:
            messages = [_joined("system", [*self.system, *asked]), *turns]
        elif any(asked):
            messages = [_joined("system", self.system), _joined("user", asked)]
        else:
            messages = [_joined("user", self.system)]
        messages = [message for message in messages if message.text or message.role != "system"]
        messages += [message for sample in rejected for message in self._objection(sample)]
        draw = framing.seed * _DRAWS_A_SEED + self.request.repeat * _DRAWS_A_CALL + len(self.request.rejected)
        schema = self.answer.schema
        return Prompt(tuple(messages), framing.max_tokens, draw, schema, self.tools, framing.sampling, framing.via)

    def _objection(self, sample: Sample) -> list[Message]:
        if self.answer.tools and sample.value is not None and (call := written_call(sample.text)):
            return [Message("assistant", "", call), Message("tool", f"Rejected, and not carried out: {sample.reason}")]
        source = "(From an automatic check; the user has seen nothing of this.) " * bool(self.dialogue)
        objection = f"{source}That reply was rejected: {sample.reason}\nTry again."
        return [Message("assistant", sample.text), Message("user", objection)]


def _joined(role: Role, parts: Sequence[str]) -> Message:
    return Message(role, "\n\n".join(filter(None, parts)))


def reply_of(completion: Completion, answer: Answer) -> Reply:
    text = str(completion.call) if completion.call else completion.text
    said = Reply(None, text, completion.usage, reasoning=completion.reasoning, tokens=completion.tokens)
    if completion.failure:
        return replace(said, failure=completion.failure, final=completion.final)
    try:
        return replace(said, value=answer.read(completion))
    except Unreadable as error:
        return replace(said, failure=str(error), malformed=True)
