"""A language model in a guard: the model method's arguments become a prompt, and the reply its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from severa.lang.types import STRING
from severa.models.chat import OVERFULL, TIMED_OUT, Chat, Completion, Message, Prompt, Role
from severa.models.prompting.answers import AnswerFormat, UnreadableReply, format_for
from severa.models.prompting.framing import SYSTEM_PARAMETERS, framing_of
from severa.models.prompting.replies import written_call
from severa.models.prompting.turns import Dialogue, as_proposal, proposal_type
from severa.models.prompting.window import MIN_TEXT, ContextWindow, NoRoomError, ever_shorter, size
from severa.runtime.boundary import Boundary
from severa.runtime.model import Reply, Request
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import FAILED, Sample

# A prompt's `draw` packs the client's seed, the request's repeat and the number of the retry into one number.
_DRAWS_PER_CALL = 1_000_000
_DRAWS_PER_SEED = _DRAWS_PER_CALL**2

_TINY_CONVERSATION = 8 * MIN_TEXT
"""If even a conversation of this many characters does not fit, the blame lies with the rest of the prompt."""


class LanguageModel:
    """A `Model` that puts each request to a `Chat`. A retry shows the model its rejected replies, and the reasons."""

    def __init__(self, chat: Chat, *, deterministic: bool = False) -> None:
        self.chat = chat
        self.deterministic = deterministic
        self._window = ContextWindow()

    def sample(self, request: Request) -> Reply:
        builder = PromptBuilder(request)
        completion = self._complete(builder)
        # One time-out may be bad luck. After two, the caller has waited long enough.
        failed_before = any(sample.reason == completion.failure for sample in request.rejected)
        if completion.failure.startswith(TIMED_OUT) and failed_before:
            completion = replace(completion, final=True)
        reply = reply_of(completion, builder.answer)
        wanted = proposal_type(request)
        return as_proposal(reply, wanted) if wanted else reply

    def _complete(self, builder: PromptBuilder) -> Completion:
        """Ask with the whole prompt, then with ever shorter ones for a context that cannot hold it."""
        turns = builder.turns
        rejected = builder.rejected
        fixed_part = builder.fixed_part()
        known_room = self._window.room(fixed_part, turns)

        # With at most one rejected reply, the whole prompt is the first one that the loop below sends.
        if known_room is None and len(rejected) > 1:
            completion = self.chat.complete(builder.prompt(turns, rejected))
            if not completion.failure.startswith(OVERFULL):
                return completion

        # The first to go are all rejected replies but the last.
        for attempt, (room, shown) in enumerate(ever_shorter(turns, known_room)):
            completion = self.chat.complete(builder.prompt(shown, rejected[-1:]))
            if not completion.failure.startswith(OVERFULL):
                if attempt > 0 and not rejected:  # a rejected reply takes room at this step only
                    self._window.remember(fixed_part, turns, room)
                return completion

        # Nothing fits. That is a misconfiguration only if the instructions and tools alone are to blame: other
        # arguments and rejected replies come from outside, and a fallback must cover for them.
        has_outside_text = builder.facts or rejected
        if builder.dialogue and not has_outside_text and size(shown) <= _TINY_CONVERSATION:
            raise NoRoomError(
                f"the instructions and tools of `{builder.request.model.name}` leave no room for a conversation: "
                f"{completion.failure}\n  help: shorten them, or use a model with a larger context"
            )
        return completion


class PromptBuilder:
    """Sorts a request's arguments into the parts of a prompt, and puts those together."""

    def __init__(self, request: Request) -> None:
        assert request.program is not None
        boundary = Boundary(request.program)
        self.request = request
        self.framing = framing_of(request)
        self.dialogue: Dialogue | None = None
        """The types of the conversation, if an argument is its history."""
        self.turns: Sequence[Message] = ()
        """That history, as messages."""
        self.system = [self.framing.system]
        """The parts of the system message."""
        self.facts: list[str] = []
        """The other arguments, as text."""
        for param, value in zip(request.model.params, request.args, strict=True):
            if self.dialogue is None and (dialogue := Dialogue.of(boundary, param.type)):
                self.dialogue = dialogue
                self.turns = self.framing.turns or list(dialogue.turns(value))
            elif param.type != STRING:
                self.facts.append(f"{param.name}: {dumps(to_json(value))}")
            elif param.name in SYSTEM_PARAMETERS:
                self.system.append(value)
            else:
                self.facts.append(value)
        if self.framing.advice:
            self.system.append(self.framing.advice)
        self.answer = format_for(boundary, request.model, self.dialogue)
        self.tools = self.framing.offer(self.answer.tools)
        self.rejected = [sample for sample in request.rejected if sample.text or sample.clause != FAILED]
        """The earlier samples that the model is told of. A call that failed without a word is not its doing."""

    def fixed_part(self) -> str:
        """A key for what takes room in the context beside the turns."""
        return repr([self.system, self.facts, self.tools, self.framing.max_tokens])

    def prompt(self, turns: Sequence[Message], rejected: Sequence[Sample]) -> Prompt:
        """The prompt with these turns and rejected samples, which may be fewer than the request's own."""
        task = [*self.facts, self.answer.instruction]
        if self.dialogue:  # the turns are the user's, so the task goes with the instructions
            messages = [_message("system", [*self.system, *task]), *turns]
        elif any(task):
            messages = [_message("system", self.system), _message("user", task)]
        else:  # there are only instructions, and a model needs a user's turn to answer
            messages = [_message("user", self.system)]
        messages = [message for message in messages if message.text or message.role != "system"]
        for sample in rejected:
            messages += self._rejection(sample)

        framing = self.framing
        retry = len(self.request.rejected)
        return Prompt(
            tuple(messages),
            max_tokens=framing.max_tokens,
            draw=framing.seed * _DRAWS_PER_SEED + self.request.repeat * _DRAWS_PER_CALL + retry,
            schema=self.answer.schema,
            tools=self.tools,
            sampling=framing.sampling,
            via=framing.via,
        )

    def _rejection(self, sample: Sample) -> list[Message]:
        """A rejected sample as the model's own turn, and the reason as the turn after it."""
        call = None
        if self.answer.tools and sample.value is not None:
            call = written_call(sample.text)
        if call:
            return [Message("assistant", "", call), Message("tool", f"Rejected, and not carried out: {sample.reason}")]
        feedback = f"That reply was rejected: {sample.reason}\nTry again."
        if self.dialogue:
            feedback = f"(From an automatic check; the user has seen nothing of this.) {feedback}"
        return [Message("assistant", sample.text), Message("user", feedback)]


def reply_of(completion: Completion, answer: AnswerFormat) -> Reply:
    """Read a completion as a guard's reply: with a value, or else with the reason why it has none."""
    text = str(completion.call) if completion.call else completion.text
    reply = Reply(text=text, usage=completion.usage, reasoning=completion.reasoning, tokens=completion.tokens)
    if completion.failure:
        return replace(reply, failure=completion.failure, final=completion.final)
    try:
        return replace(reply, value=answer.read(completion))
    except UnreadableReply as error:
        return replace(reply, failure=str(error), malformed=True)


def _message(role: Role, paragraphs: Sequence[str]) -> Message:
    return Message(role, "\n\n".join(filter(None, paragraphs)))
