"""Gives a guard's answer a confidence: the mean of Recall, from the bank's outcomes, and Reflect, from a model."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from severa.confidence.bank import NEIGHBOURS, Bank
from severa.confidence.records import UNSTATED, AnswerCase, BankRecord, as_line, task_text
from severa.confidence.reflection import CARDS, ConfidenceReflector
from severa.lang import tree as t
from severa.runtime.trace import NO_USAGE, Assessment, GuardCall, Trace, Usage

_BANDWIDTH = 0.08
"""Of the Gaussian kernel over stated confidences."""
_MIN_TOTAL_WEIGHT = 1e-6


def recall(stated: float, neighbours: Sequence[tuple[float, bool]]) -> float:
    """Return how often the neighbours were right, counting most those that stated the same confidence.

    Each neighbour is its stated confidence and its outcome.

    >>> round(recall(0.9, [(0.9, True), (0.8, False), (0.9, False), (0.6, True)]), 6)
    0.407076
    """
    if not neighbours:
        return stated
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
