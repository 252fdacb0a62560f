"""The three things that a language model is asked: how sure it is, what its record says, and what a grade teaches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import fmean

from severa.confidence.records import AnswerCase, BankRecord, clip_line
from severa.models.chat import Chat, Message, Prompt, Schema
from severa.models.prompting.replies import json_values
from severa.runtime.trace import Usage

CARDS = 8
"""How many of the nearest records the model is shown, each as a few labelled lines."""
_SENTENCE_CHARS = 100
_CARD_TASK_CHARS = 120
_CARD_SENTENCE_CHARS = 70
_MAX_ARGUMENTS_SHOWN = 6
_MIN_ARGUMENT_CHARS = 40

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
class ReflectorReply:
    """What a reflector said. The sentence is empty, and the confidence None, if it failed or did not give them."""

    sentence: str
    confidence: float | None
    usage: Usage


class ConfidenceReflector:
    """Asks a chat model about an agent's answers."""

    def __init__(self, chat: Chat) -> None:
        self.chat = chat

    def state(self, case: AnswerCase) -> ReflectorReply:
        """Ask for the model's own view of an answer, with no experience to go by."""
        return self._ask(_STATE, f"{case.task}\n\nAnswer: {case.answer}", "reflection")

    def reflect(self, case: AnswerCase, nearest: Sequence[BankRecord]) -> ReflectorReply:
        """Ask how sure it is, once it has seen how similar answers fared. There must be at least one."""
        stated = fmean(record.case.stated for record in nearest)
        hits = fmean(record.correct for record in nearest)
        parts = [
            *map(_card, nearest),
            f"On these, your mean confidence was {stated:.0%} and {hits:.0%} were right.",
            f"New task: {_brief_task(case.task, 2 * _CARD_TASK_CHARS)}\n{_answer_lines(case)}",
        ]
        return self._ask(_REFLECT, "\n\n".join(parts), "pattern")

    def lesson(self, case: AnswerCase, correct: bool) -> ReflectorReply:
        """Ask what a grade teaches about similar tasks."""
        text = f"Task: {_brief_task(case.task, _CARD_TASK_CHARS)}\n{_answer_lines(case)}\nOutcome: {_outcome(correct)}"
        return self._ask(_LEARN, text, "lesson", rated=False)

    def _ask(self, instructions: str, text: str, field: str, *, rated: bool = True) -> ReflectorReply:
        """Ask for a sentence under the key `field`, and if `rated` for a confidence too."""
        messages = (Message("system", instructions), Message("user", text))
        # Noise in a stated confidence would change which records count as having said the same.
        completion = self.chat.complete(Prompt(messages, schema=_schema(field, rated), sampling={"temperature": 0}))
        replies = () if completion.failure else json_values(completion.text)
        reply = next((value for value in replies if isinstance(value, dict)), {})
        sentence = reply.get(field)
        sentence = clip_line(sentence, 4 * _SENTENCE_CHARS) if isinstance(sentence, str) else ""
        return ReflectorReply(sentence, _parse_confidence(reply.get("confidence")), completion.usage)


def _schema(field: str, rated: bool) -> Schema:
    fields: dict[str, Schema] = {field: {"type": "string", "maxLength": _SENTENCE_CHARS}}
    if rated:
        # Held to an integer, a small model that set out to write 0.9 would be stopped at 0.
        fields["confidence"] = {"type": "string", "enum": [f"{percent}%" for percent in range(101)]}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _parse_confidence(said: object) -> float | None:
    """Read a confidence. A model that no schema holds may write `85` or `0.85` for `"85%"`.

    >>> [_parse_confidence(said) for said in (85, "85%", "0.85", 1, 101, "sure", True)]
    [0.85, 0.85, 0.85, 0.01, None, None, None]
    """
    try:
        number = float(said if isinstance(said, Fraction) else str(said).strip(" %"))
    except (ValueError, OverflowError):
        return None
    if 0 < number < 1:
        return number
    return number / 100 if 0 <= number <= 100 else None


def _card(record: BankRecord) -> str:
    case = record.case
    lines = {
        "Task": _brief_task(case.task, _CARD_TASK_CHARS),
        "Reflection": clip_line(case.reflection, _CARD_SENTENCE_CHARS),
        "Confidence": f"{case.stated:.0%}",
        "Outcome": _outcome(record.correct),
        "Lesson": clip_line(record.lesson, _CARD_SENTENCE_CHARS),
    }
    return "\n".join(f"{label}: {text}" for label, text in lines.items() if text)


def _answer_lines(case: AnswerCase) -> str:
    answer = clip_line(case.answer, 2 * _CARD_TASK_CHARS)
    return f"Answer: {answer}\nReflection: {case.reflection}\nConfidence: {case.stated:.0%}"


def _brief_task(task: str, size: int) -> str:
    """Shorten a task. Each argument gets a share of the room, so that a long passage does not crowd out a question."""
    lines = task.split("\n")[:_MAX_ARGUMENTS_SHOWN]
    share = max(size // len(lines), _MIN_ARGUMENT_CHARS)
    return "; ".join(clip_line(line, share) for line in lines)


def _outcome(correct: bool) -> str:
    return "right" if correct else "wrong"
