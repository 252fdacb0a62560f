"""A teacher's answers, written out as the model that is being tuned would have to write them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from severa.models.answers import WRAPPER
from severa.models.language import Question
from severa.models.rows import Row
from severa.runtime.guards import Model, Reply, Request
from severa.runtime.public import Data, dumps, to_json
from severa.runtime.trace import Sample, Usage

if TYPE_CHECKING:
    from severa.learn.grpo.policy import Policy


class Demonstration:
    """Stands in for the model in one run. Whatever the teacher got right on a retry is taught as a first try."""

    deterministic = False

    def __init__(self, teachers: Mapping[str, Model], policy: Policy, max_tokens: int) -> None:
        self.teachers, self.policy, self.max_tokens = teachers, policy, max_tokens
        self._asked: dict[int, tuple[Usage, Request, Question]] = {}

    def sample(self, request: Request) -> Reply:
        question = Question(request)  # before the history moves on
        answer = self.teachers[request.model.name].sample(request)
        reply = answer if isinstance(answer, Reply) else Reply(answer)
        usage = replace(reply.usage)  # an object of its own, by which its sample is known again
        self._asked[id(usage)] = usage, request, question
        return replace(reply, usage=usage)

    def row_of(self, sample: Sample) -> Row | None:
        if sample.value is None or id(sample.usage) not in self._asked:
            return None
        _, request, question = self._asked[id(sample.usage)]
        prompt = replace(question.prompt(question.turns, ()), max_tokens=self.max_tokens)
        text = _written(sample.value, question)
        return self.policy.dictate(prompt, request.site, text) if text else None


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
