"""The three things that a language model is asked: how sure it is, what its record says, and what a grade teaches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import fmean

from severa.confidence.records import Case, Record, clipped
from severa.models.chat import Chat, Message, Prompt, Schema
from severa.models.prompting.replies import json_values
from severa.runtime.trace import Usage

CARDS = 8
_SENTENCE, _CARD_TASK, _CARD_SENTENCE = 100, 120, 70

_STATE = (
    "You check an answer to a task. Reply in JSON with `reflection`, one short sentence on what could be wrong with "
    "the answer, and `confidence`, from 0% to 100%: the chance that the answer is right."
)
_REFLECT = (
    "You see how your answers to similar tasks were graded, then a new answer. Reply in JSON with `pattern`, one short "
    "sentence naming the recurring failure, and `confidence`, from 0% to 100%: the chance that the new answer is right."
)
_LEARN = "Your answer to a task was graded. Reply in JSON with `lesson`, one short sentence for similar tasks."


@dataclass(frozen=True)
class Opinion:
    """The sentence is empty, and the confidence None, if the call failed or the reply does not hold them."""

    sentence: str
    confidence: float | None
    usage: Usage


class Reflector:
    def __init__(self, chat: Chat) -> None:
        self.chat = chat

    def state(self, case: Case) -> Opinion:
        """The model's own view of an answer, with no experience to go by."""
        return self._ask(_STATE, f"{case.task}\n\nAnswer: {case.answer}", "reflection")

    def reflect(self, case: Case, nearest: Sequence[Record]) -> Opinion:
        """Needs at least one record."""
        stated, hits = fmean(r.case.stated for r in nearest), fmean(r.correct for r in nearest)
        parts = [
            *map(_card, nearest),
            f"On these, your mean confidence was {stated:.0%} and {hits:.0%} were right.",
            f"New task: {_brief(case.task, 2 * _CARD_TASK)}\n{_attempt(case)}",
        ]
        return self._ask(_REFLECT, "\n\n".join(parts), "pattern")

    def lesson(self, case: Case, correct: bool) -> Opinion:
        text = f"Task: {_brief(case.task, _CARD_TASK)}\n{_attempt(case)}\nOutcome: {_outcome(correct)}"
        return self._ask(_LEARN, text, "lesson", rated=False)

    def _ask(self, instructions: str, text: str, field: str, *, rated: bool = True) -> Opinion:
        messages = (Message("system", instructions), Message("user", text))
        # Noise in a stated confidence would change which records count as having said the same.
        completion = self.chat.complete(Prompt(messages, schema=_schema(field, rated), sampling={"temperature": 0}))
        replies = () if completion.failure else json_values(completion.text)
        reply = next((value for value in replies if isinstance(value, dict)), {})
        sentence = reply.get(field)
        sentence = clipped(sentence, 4 * _SENTENCE) if isinstance(sentence, str) else ""
        return Opinion(sentence, _share(reply.get("confidence")), completion.usage)


def _schema(field: str, rated: bool) -> Schema:
    fields: dict[str, Schema] = {field: {"type": "string", "maxLength": _SENTENCE}}
    if rated:
        # Held to an integer, a small model that set out to write 0.9 would be stopped at 0.
        fields["confidence"] = {"type": "string", "enum": [f"{percent}%" for percent in range(101)]}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _share(said: object) -> float | None:
    """A model that no schema holds may write `85` or `0.85` for `"85%"`.

    >>> [_share(said) for said in (85, "85%", "0.85", 1, 101, "sure", True)]
    [0.85, 0.85, 0.85, 0.01, None, None, None]
    """
    try:
        number = float(said if isinstance(said, Fraction) else str(said).strip(" %"))
    except (ValueError, OverflowError):
        return None
    return number if 0 < number < 1 else number / 100 if 0 <= number <= 100 else None


def _card(record: Record) -> str:
    case = record.case
    lines = {
        "Task": _brief(case.task, _CARD_TASK),
        "Reflection": clipped(case.reflection, _CARD_SENTENCE),
        "Confidence": f"{case.stated:.0%}",
        "Outcome": _outcome(record.correct),
        "Lesson": clipped(record.lesson, _CARD_SENTENCE),
    }
    return "\n".join(f"{label}: {text}" for label, text in lines.items() if text)


def _attempt(case: Case) -> str:
    answer = clipped(case.answer, 2 * _CARD_TASK)
    return f"Answer: {answer}\nReflection: {case.reflection}\nConfidence: {case.stated:.0%}"


def _brief(task: str, size: int) -> str:
    """Each argument gets a share of the room, so that a long passage does not crowd out a question."""
    lines = task.split("\n")[:6]
    return "; ".join(clipped(line, max(size // len(lines), 40)) for line in lines)


def _outcome(correct: bool) -> str:
    return "right" if correct else "wrong"
