"""A teacher's answers, or an example's own, written out as the model that is being tuned would have to write them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from severa.errors import UsageError
from severa.lang import tree as t
from severa.models.local.sequences import TokenSequence
from severa.models.prompting.answers import WRAPPER
from severa.models.prompting.framing import FRAMING, Framing
from severa.models.prompting.language import Question
from severa.runtime.boundary import Boundary, Mismatch
from severa.runtime.guards import Model, Reply, Request, decode_results, encode_all
from severa.runtime.public import Data, dumps, to_json
from severa.runtime.trace import Sample, Usage

if TYPE_CHECKING:
    from severa.learn.policy.model import Policy


class Demonstration:
    """Stands in for the model in one run. Whatever the teacher got right on a retry is taught as a first try.

    With `expected`, an example's results by name, those are the answer, and a teacher writes only the empty texts.
    """

    deterministic = False

    def __init__(
        self,
        teachers: Mapping[str, Model],
        policy: Policy,
        max_tokens: int,
        expected: Mapping[str, object] | None = None,
    ) -> None:
        self.teachers, self.policy, self.max_tokens, self.expected = teachers, policy, max_tokens, expected
        self._asked: dict[int, tuple[Usage, Request, Question]] = {}

    def sample(self, request: Request) -> Reply:
        question = Question(request, FRAMING.get())  # before the history moves on
        if self.expected is not None:
            reply = _expected_reply(request, self.expected, self.teachers.get(request.model.name))
        else:
            reply = _reply(self.teachers[request.model.name], request)
        usage = replace(reply.usage)  # an object of its own, by which its sample is known again
        self._asked[id(usage)] = usage, request, question
        return replace(reply, usage=usage)

    def row_of(self, sample: Sample) -> TokenSequence | None:
        if sample.value is None or id(sample.usage) not in self._asked:
            return None
        _, request, question = self._asked[id(sample.usage)]
        prompt = replace(question.prompt(question.turns, ()), max_tokens=self.max_tokens)
        text = _written(sample.value, question)
        return self.policy.dictate(prompt, request.site, text, sample.reasoning) if text else None


def check_teachable(agent: t.Method, model: t.Method) -> None:
    """Refuse a model whose answer an example's expected results do not give."""
    ours, theirs = ({result.name: result.type for result in method.results} for method in (model, agent))
    if not (ours.items() <= theirs.items() or (len(theirs) == 1 and [*ours.values()] == [*theirs.values()])):
        raise UsageError(
            f"`warm_start.expected` teaches the agent's own results, and `{model.name}` returns others\n"
            "  help: give its results the names and types of the agent's, or use only `warm_start.teacher`"
        )


def _reply(teacher: Model, request: Request) -> Reply:
    answer = teacher.sample(request)
    return answer if isinstance(answer, Reply) else Reply(answer)


def _expected_reply(request: Request, expected: Mapping[str, object], teacher: Model | None) -> Reply:
    assert request.program is not None
    results = request.model.results
    if len(results) == len(expected) == 1:
        return Reply(next(iter(expected.values())))
    given = {result.name: expected.get(result.name, "") for result in results}
    known, reply = {name: value for name, value in given.items() if value != ""}, Reply()
    if teacher and len(known) < len(given):
        hint = (
            f"The right answer has {dumps(to_json(known, rounded=True))}. Write it all as if you had found it yourself."
        )
        token = FRAMING.set(Framing(system=hint))
        try:
            reply = _reply(teacher, request)
        finally:
            FRAMING.reset(token)
        if reply.failure:
            return reply
        boundary = Boundary(request.program)
        try:
            written = encode_all(boundary, decode_results(boundary, reply.value, request.model), results)
        except Mismatch:
            return reply
        given = dict(zip(given, written, strict=True)) | known
    return replace(reply, value=given if len(given) > 1 else given[results[0].name])


def _written(value: object, question: Question) -> str:
    results, schema = question.request.model.results, question.answer.schema
    if schema is not None:
        form = to_json(value, rounded=True)
        if len(results) > 1:
            return dumps(dict(zip((result.name for result in results), form, strict=True)))
        return dumps(form if isinstance(form, dict) and form.keys() == schema["properties"].keys() else {WRAPPER: form})
    if isinstance(value, str) or question.dialogue is None:
        return str(value)
    # A local model makes one call a reply.
    actions = value if isinstance(value, list | tuple) else [value]
    return next((str(question.dialogue.move(action)) for action in actions if isinstance(action, Data)), "")
