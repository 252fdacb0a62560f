"""Gives a guard's answer a confidence: the mean of Recall, from the bank's outcomes, and Reflect, from a model."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from severa.confidence.bank import NEIGHBOURS, Bank
from severa.confidence.records import UNSTATED, Case, Record, as_line, task_of
from severa.confidence.reflection import CARDS, Reflector
from severa.lang import tree as t
from severa.runtime.trace import NO_USAGE, Assessment, GuardCall, Trace, Usage

_BANDWIDTH = 0.08


def recall(stated: float, neighbours: Sequence[tuple[float, bool]]) -> float:
    """How often the neighbours were right, counting most those that stated the same confidence.

    >>> round(recall(0.9, [(0.9, True), (0.8, False), (0.9, False), (0.6, True)]), 6)
    0.407076
    """
    if not neighbours:
        return stated
    weights = [math.exp(-((theirs - stated) ** 2) / (2 * _BANDWIDTH**2)) for theirs, _ in neighbours]
    return fmean([correct for _, correct in neighbours], weights if sum(weights) >= 1e-6 else None)


def assess(case: Case, bank: Bank, reflector: Reflector | None = None) -> Assessment:
    nearest = bank.nearest(case)
    recalled = recall(case.stated, [(record.case.stated, record.correct) for record in nearest])
    opinion = reflector.reflect(case, nearest[:CARDS]) if reflector and nearest else None
    reflected, usage = (opinion.confidence, opinion.usage) if opinion else (None, NO_USAGE)
    return Assessment(case.stated, case.reflection, recalled, reflected, len(nearest), usage)


def confidence_of(assessment: Assessment) -> float:
    return assessment.recall if assessment.reflect is None else (assessment.recall + assessment.reflect) / 2


@dataclass(frozen=True)
class Site:
    model: t.Method
    threshold: float | None
    reflector: Reflector | None
    source: str
    """Names the model and its reflector. Experience says little of others."""


@dataclass(frozen=True)
class Estimator:
    """The assessor of an agent's machine. It has no opinion of calls at other sites than these."""

    bank: Bank
    sites: Mapping[str, Site]

    def __call__(self, call: GuardCall, trace: Trace) -> float | None:
        if call.site not in self.sites:
            return None
        call.assessment = assessment = self.assess(*self.state(call))
        if assessment.neighbours < NEIGHBOURS:
            trace.note(f"the bank has too few records of {call.site} for a sound confidence: {assessment.neighbours}")
        return confidence_of(assessment)

    def case(self, call: GuardCall) -> Case:
        """Of the answer that the guard had, whether or not it withheld it."""
        last = next(sample for sample in reversed(call.samples) if sample.value is not None)
        task = task_of(self.sites[call.site].model, call.args)
        answer = as_line(call.withheld if call.abstained else call.output)
        said = (call.assessment.reflection, call.assessment.stated) if call.assessment else ("", UNSTATED)
        return Case(call.site, task, answer, *said, last.reasoning)

    def state(self, call: GuardCall) -> tuple[Case, Usage]:
        """The case with the model's own view of it, and what that cost."""
        case = self.case(call)
        if (reflector := self.sites[call.site].reflector) is None:
            return case, NO_USAGE
        opinion = reflector.state(case)
        stated = UNSTATED if opinion.confidence is None else opinion.confidence
        return replace(case, reflection=opinion.sentence, stated=stated), opinion.usage

    def assess(self, case: Case, spent: Usage) -> Assessment:
        assessment = assess(case, self.bank, self.sites[case.site].reflector)
        return replace(assessment, usage=assessment.usage + spent)

    def record(self, case: Case, correct: bool, example: str) -> Record:
        reflector = self.sites[case.site].reflector
        return Record(case, correct, reflector.lesson(case, correct).sentence if reflector else "", example)

    def learn(self, records: Sequence[Record]) -> None:
        for source in {self.sites[record.case.site].source for record in records}:
            self.bank.add([record for record in records if self.sites[record.case.site].source == source], source)

    def answered(self, trace: Trace) -> list[GuardCall]:
        """The calls that have something to grade."""
        return [c for c in trace.calls if c.site in self.sites and any(s.value is not None for s in c.samples)]
