"""A teacher's answers, or an example's own, written out as the policy would have to write them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from severa.errors import UsageError
from severa.lang import tree as t
from severa.models.local.sequences import TokenSequence
from severa.models.prompting.answers import WRAPPER
from severa.models.prompting.framing import Framing, with_framing
from severa.models.prompting.language import PromptBuilder
from severa.runtime.boundary import Boundary, Mismatch
from severa.runtime.guards import decode_results, encode_all
from severa.runtime.model import Model, Reply, Request
from severa.runtime.public import Data, dumps, to_json
from severa.runtime.trace import Sample

if TYPE_CHECKING:
    from severa.learn.policy.model import Policy


class Demonstration:
    """A `Model` that stands in for the policy in one rollout, and passes each request to a teacher.

    Whatever the teacher gets right on a retry is taught as a first try. With `expected`, an example's results by name,
    those are the answer, and a teacher writes only the ones that are empty text.
    """

    deterministic = False

    def __init__(
        self,
        teachers: Mapping[str, Model],
        policy: Policy,
        max_tokens: int,
        expected: Mapping[str, object] | None = None,
    ) -> None:
        self._teachers = teachers
        self._policy = policy
        self._max_tokens = max_tokens
        self._expected = expected

    def sample(self, request: Request) -> Reply:
        """Answer as the teacher does. The reply carries its question, from which `tokens_of` makes the tokens."""
        question = PromptBuilder(request)  # made now, before the history moves on
        if self._expected is None:
            reply = _ask(self._teachers[request.model.name], request)
        else:
            reply = _expected_reply(request, self._expected, self._teachers.get(request.model.name))
        return replace(reply, tokens=question)

    def tokens_of(self, sample: Sample) -> TokenSequence | None:
        """The tokens in which the policy would give this sample's value at its first try, if it can."""
        question = sample.tokens
        if sample.value is None or not isinstance(question, PromptBuilder):
            return None
        # The prompt of a first try, which shows no rejected samples.
        prompt = replace(question.prompt(question.turns, ()), max_tokens=self._max_tokens)
        text = _reply_text(sample.value, question)
        if not text:
            return None
        return self._policy.teacher_force(prompt, question.request.site, text, sample.reasoning)


def check_teachable(agent: t.Method, model: t.Method) -> None:
    """Refuse a model method whose answer an example's expected results do not give."""
    model_results = {result.name: result.type for result in model.results}
    agent_results = {result.name: result.type for result in agent.results}
    match_by_name = model_results.items() <= agent_results.items()
    match_by_type = len(agent_results) == 1 and [*model_results.values()] == [*agent_results.values()]
    if not (match_by_name or match_by_type):
        raise UsageError(
            f"`warm_start.expected` teaches the agent's own results, and `{model.name}` returns others\n"
            "  help: give its results the names and types of the agent's, or use only `warm_start.teacher`"
        )


def _ask(teacher: Model, request: Request) -> Reply:
    answer = teacher.sample(request)
    return answer if isinstance(answer, Reply) else Reply(answer)


def _expected_reply(request: Request, expected: Mapping[str, object], teacher: Model | None) -> Reply:
    """The expected results. A teacher is shown those, and fills in the empty ones, such as an explanation."""
    assert request.program is not None
    results = request.model.results
    if len(results) == len(expected) == 1:
        return Reply(next(iter(expected.values())))
    values = {result.name: expected.get(result.name, "") for result in results}
    known = {name: value for name, value in values.items() if value != ""}
    reply = Reply()
    if teacher and len(known) < len(values):
        answer = dumps(to_json(known, rounded=True))
        hint = f"The right answer has {answer}. Write it all as if you had found it yourself."
        reply = _ask(teacher, with_framing(request, Framing(system=hint)))
        if reply.failure:
            return reply
        boundary = Boundary(request.program)
        try:
            written = encode_all(boundary, decode_results(boundary, reply.value, request.model), results)
        except Mismatch:
            return reply  # for the guard to reject
        # The expected results stand, whatever the teacher wrote for them.
        values = dict(zip(values, written, strict=True)) | known
    return replace(reply, value=values if len(values) > 1 else values[results[0].name])


def _reply_text(value: object, question: PromptBuilder) -> str:
    """The text of a reply that would be read as this value."""
    results = question.request.model.results
    schema = question.answer.schema
    if schema is not None:
        encoded = to_json(value, rounded=True)
        if len(results) > 1:
            names = [result.name for result in results]
            return dumps(dict(zip(names, encoded, strict=True)))
        # A reply is always an object, so a single result is wrapped in one unless it is that object itself.
        is_whole_reply = isinstance(encoded, dict) and encoded.keys() == schema["properties"].keys()
        return dumps(encoded if is_whole_reply else {WRAPPER: encoded})
    if isinstance(value, str) or question.dialogue is None:
        return str(value)
    # A local model makes one call a reply.
    actions = value if isinstance(value, list | tuple) else [value]
    for action in actions:
        if isinstance(action, Data):
            return str(question.dialogue.move(action))
    return ""
