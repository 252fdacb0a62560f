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
from severa.learn.prompts.cases import ReflectionCase
from severa.learn.prompts.loop import PromptLearningLoop
from severa.learn.prompts.reflector import UnusableReplyError, json_object_in, valid_unicode
from severa.learn.prompts.runs import GradedRun
from severa.models.prompting.playbooks import Playbook, Playbooks

GepaCandidate = Mapping[str, str]
"""Each site's instructions."""

_TIE_BREAK = 1e-9
"""The weight of a run's conformance beside its score."""
# Greedy, since advice may hold code blocks of its own.
_OUTERMOST_FENCE = re.compile(r"```[\w-]*+[ \t]*+\n(.*)```", re.DOTALL)


def evolve_instructions(loop: PromptLearningLoop) -> None:
    """Run GEPA until the loop is over."""
    adapter = _GepaAdapter(loop)
    gepa.optimize(
        {site: loop.initial_playbooks.get(site, Playbook()).instructions for site in loop.sites},
        # The loop knows which items a batch holds, so GEPA's items need only say which split they stand for.
        trainset=["train"] * len(loop.dataset.splits["train"]),
        valset=["validation"] * len(loop.initial_validation),
        adapter=adapter,
        reflection_strategy=adapter,
        batch_sampler=adapter,
        module_selector=adapter.choose_site,
        stop_callbacks=adapter.should_stop,
        logger=adapter,
        skip_perfect_score=False,  # a right answer may still have needed a retry
        track_best_outputs=False,
        seed=loop.job.seed,
    )


def parse_advice(reply: str, playbook: Playbook, budget: int) -> str:
    """Read new instructions for a playbook from JSON, or from a code fence, which is how GEPA asks for them."""
    advice = None
    fields = json_object_in(reply, ["advice"])
    if fields:
        advice = fields["advice"]
    else:
        fenced = _OUTERMOST_FENCE.search(reply)
        if fenced and not fenced[1].lstrip().startswith("{"):  # a brace opens JSON that could not be read
            advice = fenced[1]
    if not (isinstance(advice, str) and advice.strip()):
        raise UnusableReplyError("the reply is not a JSON object with `advice`")
    advice = valid_unicode(advice).strip()
    if replace(playbook, instructions=advice).tokens > budget:
        raise UnusableReplyError(f"the advice does not fit in its budget of {budget:,} tokens")
    return advice


class _GepaAdapter:
    """The loop, behind GEPA's interfaces: its adapter, batch sampler, strategy of reflection and logger.

    The methods are in the order in which GEPA calls them in a step.
    """

    propose_new_texts = None  # so that GEPA calls `reflect`

    def __init__(self, loop: PromptLearningLoop) -> None:
        self._loop = loop
        self._parent_cases: list[ReflectionCase] | None = None
        """Those of the step's parent, once it has run."""
        self._reflection_error: Exception | None = None

    def should_stop(self, state: object) -> bool:
        """GEPA asks before each step, so this is also where the last one ends."""
        if self._reflection_error:
            raise self._reflection_error
        if self._loop.step:
            self._loop.end_step(self._loop.best_playbooks)
        return self._loop.is_over

    def next_minibatch_ids(self, loader: object, state: object) -> list[int]:
        """Begin a step, and return the positions of its batch."""
        self._parent_cases = None
        return self._loop.begin_step()

    def evaluate(self, batch: Sequence[str], candidate: GepaCandidate, capture_traces: bool = False) -> Any:
        """Run the parent on the batch, then its child, and then the child on validation if it did better."""
        loop = self._loop
        playbooks = self._playbooks(candidate)
        if batch[0] == "validation" and loop.step == 0:
            runs = loop.initial_validation
        elif batch[0] == "validation":
            runs = loop.validate(playbooks)
            loop.updates += 1
        elif self._parent_cases is None:
            runs = loop.run_batch(playbooks)
            self._parent_cases = [case for run in runs for case in run.cases]
        else:
            runs = loop.run_proposal(playbooks)
        return EvaluationBatch(
            outputs=[None] * len(runs),
            scores=[_fitness(run) for run in runs],
            trajectories=runs if capture_traces else None,
        )

    def choose_site(self, *_: object) -> list[str]:
        """The site to rewrite, if any. Those at which something went wrong take turns."""
        flawed = {case.site for case in self._parent_cases or () if not case.flawless}
        sites = [site for site in self._loop.sites if site in flawed]
        return [sites[self._loop.step % len(sites)]] if sites else []

    def make_reflective_dataset(self, candidate: GepaCandidate, batch: object, sites: Sequence[str]) -> dict[str, Any]:
        """The cases of the parent's runs that the reflector is to read, by site."""
        cases = self._parent_cases or []
        if not self._loop.recipe.reflection.successes:
            cases = [case for case in cases if not case.flawless]
        by_site = {}
        for site in sites:
            by_site[site] = [case.to_json() for case in cases if case.site == site]
        return by_site

    def reflect(
        self, candidate: GepaCandidate, dataset: Mapping[str, Any], sites: Sequence[str]
    ) -> tuple[Any, _GepaAdapter]:
        """Propose the child: new instructions for each site at which the reflector changed them."""
        rewritten = {}
        try:
            with self._loop.timing("reflection"):
                for site in sites:
                    cases = [ReflectionCase.from_json(case) for case in dataset[site]]
                    rewritten[site] = self._rewrite(site, self._playbooks(candidate).get(site, Playbook()), cases)
        except Exception as error:  # GEPA would swallow it, and go on with a model that is misconfigured
            self._reflection_error = error
        changed = {site: text for site, text in rewritten.items() if text != candidate[site]}
        return ReflectionProposal(changed), self

    def log(self, message: str) -> None:
        """Drop GEPA's messages, since the loop reports the progress."""

    def _rewrite(self, site: str, playbook: Playbook, cases: Sequence[ReflectionCase]) -> str:
        """New instructions for a site, without any leaks; or its old ones, if that leaves nothing."""
        loop = self._loop
        budget = loop.recipe.budget.tokens
        beside_bullets = max(budget - Playbook(bullets=playbook.bullets).tokens, 1)
        parse = partial(parse_advice, playbook=playbook, budget=budget)

        def propose(group: Sequence[ReflectionCase]) -> str | None:
            return loop.reflector.ask(site, loop.step, questions.rewriting(group, playbook, beside_bullets), parse)

        def merge(drafts: Sequence[str]) -> str | None:
            return loop.reflector.ask(site, loop.step, questions.combining(drafts, playbook, beside_bullets), parse)

        advice = loop.aggregate(cases, propose, merge) or ""
        cleaned, objections = loop.leaks.cleaned(advice, loop.shown, earlier=playbook.instructions)
        loop.count_leaks(objections)
        return cleaned or playbook.instructions

    def _playbooks(self, candidate: GepaCandidate) -> Playbooks:
        """The agent's own playbooks, with the candidate's instructions."""
        playbooks = dict(self._loop.initial_playbooks)
        for site, instructions in candidate.items():
            playbooks[site] = replace(playbooks.get(site, Playbook()), instructions=instructions)
        return {site: playbook for site, playbook in playbooks.items() if playbook.text}


def _fitness(run: GradedRun) -> float:
    """What GEPA maximises: the score and, between equal scores, the share of guard calls that conformed."""
    counts = run.grade.counts
    return run.grade.score + _TIE_BREAK * counts.conforming / max(counts.calls, 1)
