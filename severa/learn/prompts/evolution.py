"""GEPA, through the `gepa` package: it picks parents and keeps children, and Combee writes each child's advice."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import gepa
from gepa.core.adapter import EvaluationBatch
from gepa.proposer.reflective_mutation.reflection_lm import ReflectionProposal

from severa.learn.prompts import questions
from severa.learn.prompts.cases import Case
from severa.learn.prompts.course import Course
from severa.learn.prompts.reflector import Unusable, object_in
from severa.learn.prompts.runs import Result
from severa.models.prompting.playbooks import Playbook, Playbooks

Candidate = Mapping[str, str]
"""Each site's instructions."""

_TIE_BREAK = 1e-9
"""The weight of a run's conformance beside its score."""
_FENCED = re.compile(r"```[\w-]*+[ \t]*+\n(.*)```", re.DOTALL)


def evolve_instructions(course: Course) -> None:
    evolution = _Evolution(course)
    gepa.optimize(
        {site: course.given.get(site, Playbook()).instructions for site in course.sites},
        trainset=["train"] * len(course.work.parts["train"]),
        valset=["validation"] * int(course.before["validation"]["runs"]),
        adapter=evolution,
        reflection_strategy=evolution,
        batch_sampler=evolution,
        module_selector=evolution.choose_site,
        stop_callbacks=evolution.is_over,
        logger=evolution,
        skip_perfect_score=False,  # a right answer may still have needed a retry
        track_best_outputs=False,
        seed=course.job.seed,
    )


def read_advice(reply: str, playbook: Playbook, budget: int) -> str:
    """From JSON, or from a code fence, which is how GEPA asks for it."""
    if found := object_in(reply, ["advice"]):
        advice = found["advice"]
    else:
        advice = fenced[1] if (fenced := _FENCED.search(reply)) and not fenced[1].lstrip().startswith("{") else None
    if not (isinstance(advice, str) and advice.strip()):
        raise Unusable("the reply is not a JSON object with `advice`")
    advice = advice.encode(errors="replace").decode().strip()
    if replace(playbook, instructions=advice).tokens > budget:
        raise Unusable(f"the advice does not fit in its budget of {budget:,} tokens")
    return advice


class _Evolution:
    """GEPA's adapter, sampler, strategy of reflection and logger. The course knows which items a batch holds."""

    propose_new_texts = None

    def __init__(self, course: Course) -> None:
        self.course = course
        self._cases: list[Case] | None = None
        """Those of the step's parent, once it has run."""
        self._error: Exception | None = None

    def next_minibatch_ids(self, loader: object, state: object) -> list[int]:
        self._cases = None
        return self.course.next_batch()

    def evaluate(self, batch: Sequence[str], candidate: Candidate, capture_traces: bool = False) -> Any:
        course, playbooks = self.course, self._playbooks(candidate)
        if batch[0] == "validation":
            results = course.validate(playbooks) if course.step else course.start
            course.updates += bool(course.step)
        elif self._cases is None:
            results = course.practise(playbooks)
            self._cases = [case for result in results for case in result.cases]
        else:
            results = course.try_out(playbooks)
        return EvaluationBatch([None] * len(results), list(map(_fitness, results)), results if capture_traces else None)

    def choose_site(self, *_: object) -> list[str]:
        """The sites at which something went wrong take turns."""
        flawed = {case.site for case in self._cases or () if not case.flawless}
        sites = [site for site in self.course.sites if site in flawed]
        return [sites[self.course.step % len(sites)]] if sites else []

    def make_reflective_dataset(self, candidate: Candidate, batch: object, sites: Sequence[str]) -> dict[str, Any]:
        wanted = [case for case in self._cases or () if self.course.recipe.reflection.successes or not case.flawless]
        return {site: [vars(case) for case in wanted if case.site == site] for site in sites}

    def reflect(self, candidate: Candidate, dataset: Mapping[str, Any], sites: Sequence[str]) -> tuple[Any, _Evolution]:
        texts = {}
        try:
            with self.course.timing("reflection"):
                for site in sites:
                    cases = [Case(**record) for record in dataset[site]]
                    texts[site] = self._rewritten(site, self._playbooks(candidate).get(site, Playbook()), cases)
        except Exception as error:  # GEPA would swallow it, and go on with a model that is misconfigured
            self._error = error
        return ReflectionProposal({site: text for site, text in texts.items() if text != candidate[site]}), self

    def is_over(self, state: object) -> bool:
        """GEPA asks before each step."""
        if self._error:
            raise self._error
        if self.course.step:
            self.course.end_step(self.course.best)
        return self.course.over

    def log(self, message: str) -> None:
        """The course reports the progress."""

    def _rewritten(self, site: str, playbook: Playbook, cases: Sequence[Case]) -> str:
        course, budget = self.course, self.course.recipe.budget.tokens
        room = max(budget - Playbook(bullets=playbook.bullets).tokens, 1)
        ask = partial(
            course.reflector.ask, site, course.step, read=partial(read_advice, playbook=playbook, budget=budget)
        )
        advice: str | None = course.aggregate(
            cases,
            lambda group: ask(*questions.rewriting(group, playbook, room)),
            lambda drafts: ask(*questions.combining(drafts, playbook, room)),
        )
        cleaned, objections = course.leaks.cleaned(advice or "", course.shown, playbook.instructions)
        course.refuse(objections)
        return cleaned or playbook.instructions

    def _playbooks(self, candidate: Candidate) -> Playbooks:
        given = self.course.given
        own = {site: replace(given.get(site, Playbook()), instructions=text) for site, text in candidate.items()}
        return {site: playbook for site, playbook in {**given, **own}.items() if playbook.text}


def _fitness(result: Result) -> float:
    counts = result.rollout.counts
    return result.rollout.score + _TIE_BREAK * counts["conforming"] / max(counts["calls"], 1)
