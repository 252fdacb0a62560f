"""Gives a guard's answer a confidence: the mean of Recall, from the bank's outcomes, and Reflect, from a model.

That model, the reflector, is asked three things: how sure it is, what its record says, and what a grade teaches.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import fmean

from severa.confidence.bank import NEIGHBOURS, Bank
from severa.confidence.records import UNSTATED, AnswerCase, BankRecord, as_line, clip_line, task_text
from severa.lang import tree as t
from severa.models.chat import Chat, Message, Prompt, Schema
from severa.models.prompting.replies import json_values
from severa.runtime.trace import NO_USAGE, Assessment, GuardCall, Trace, Usage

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

_BANDWIDTH = 0.08
"""Of the Gaussian kernel over stated confidences."""
_MIN_TOTAL_WEIGHT = 1e-6


# Asking the reflector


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
    """The JSON Schema of a reply with a sentence under `field` and, if `rated`, a confidence."""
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
    """One past answer as the model is shown it, in a few labelled lines."""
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


# Recall, Reflect and their mean


def recall(stated: float, neighbours: Sequence[tuple[float, bool]]) -> float:
    """Return how often the neighbours were right, counting most those that stated the same confidence.

    Each neighbour is its stated confidence and its outcome.

    >>> round(recall(0.9, [(0.9, True), (0.8, False), (0.9, False), (0.6, True)]), 6)
    0.407076
    """
    if not neighbours:
        return stated
    # Kernel regression (Nadaraya-Watson) of the outcome on the stated confidence.
    weights = [math.exp(-((theirs - stated) ** 2) / (2 * _BANDWIDTH**2)) for theirs, _ in neighbours]
    outcomes = [correct for _, correct in neighbours]
    if sum(weights) < _MIN_TOTAL_WEIGHT:  # none stated anything like it
        return fmean(outcomes)
    return fmean(outcomes, weights)


def assess(case: AnswerCase, bank: Bank, reflector: ConfidenceReflector | None = None) -> Assessment:
    """Work out Recall for a case and, if there is a reflector and the bank has records to show it, Reflect."""
    nearest = bank.nearest(case)
    recalled = recall(case.stated, [(record.case.stated, record.correct) for record in nearest])
    reflected = None
    usage = NO_USAGE
    if reflector and nearest:
        reply = reflector.reflect(case, nearest[:CARDS])
        reflected = reply.confidence
        usage = reply.usage
    return Assessment(case.stated, case.reflection, recalled, reflected, len(nearest), usage)


def confidence_of(assessment: Assessment) -> float:
    """Return the mean of Recall and Reflect, or Recall alone if there is no Reflect."""
    if assessment.reflect is None:
        return assessment.recall
    return (assessment.recall + assessment.reflect) / 2


@dataclass(frozen=True)
class AssessedSite:
    """A call site whose answers get a confidence."""

    model: t.Method
    threshold: float | None
    """The confidence below which its guard abstains, if it does."""
    reflector: ConfidenceReflector | None
    source: str
    """Names the model and its reflector. Experience says little of others."""


@dataclass(frozen=True)
class ConfidenceEstimator:
    """The assessor of an agent's machine. It has no opinion of calls at other sites than these."""

    bank: Bank
    sites: Mapping[str, AssessedSite]

    def __call__(self, call: GuardCall, trace: Trace) -> float | None:
        if call.site not in self.sites:
            return None
        assessment = self.assess(*self.state(call))
        call.assessment = assessment
        if assessment.neighbours < NEIGHBOURS:
            trace.note(f"the bank has too few records of {call.site} for a sound confidence: {assessment.neighbours}")
        return confidence_of(assessment)

    def case(self, call: GuardCall) -> AnswerCase:
        """Return the case of the answer that the guard had, whether or not it withheld it."""
        last = next(sample for sample in reversed(call.samples) if sample.value is not None)
        task = task_text(self.sites[call.site].model, call.args)
        answer = as_line(call.withheld if call.abstained else call.output)
        case = AnswerCase(call.site, task, answer, reasoning=last.reasoning)
        if call.assessment:
            return replace(case, reflection=call.assessment.reflection, stated=call.assessment.stated)
        return case

    def state(self, call: GuardCall) -> tuple[AnswerCase, Usage]:
        """Have the model state its confidence in an answer. Returns the case with that in it, and the cost."""
        case = self.case(call)
        reflector = self.sites[call.site].reflector
        if reflector is None:
            return case, NO_USAGE
        reply = reflector.state(case)
        stated = UNSTATED if reply.confidence is None else reply.confidence
        return replace(case, reflection=reply.sentence, stated=stated), reply.usage

    def assess(self, case: AnswerCase, spent: Usage) -> Assessment:
        """Assess a stated case. `spent` is what stating it cost, which is added to the usage."""
        assessment = assess(case, self.bank, self.sites[case.site].reflector)
        return replace(assessment, usage=assessment.usage + spent)

    def record(self, case: AnswerCase, correct: bool, example: str) -> BankRecord:
        """Make the record of a graded case, with the lesson that the model draws from it."""
        reflector = self.sites[case.site].reflector
        lesson = reflector.lesson(case, correct).sentence if reflector else ""
        return BankRecord(case, correct, lesson, example)

    def learn(self, records: Sequence[BankRecord]) -> None:
        """Add records to the bank, each under the `source` of its site."""
        by_source: dict[str, list[BankRecord]] = {}
        for record in records:
            by_source.setdefault(self.sites[record.case.site].source, []).append(record)
        for source, own in by_source.items():
            self.bank.add(own, source)

    def answered(self, trace: Trace) -> list[GuardCall]:
        """Return the calls at its sites that have an answer to grade."""
        calls = (call for call in trace.calls if call.site in self.sites)
        return [call for call in calls if any(sample.value is not None for sample in call.samples)]
