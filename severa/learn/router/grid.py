"""Runs an agent on one question with every pair of retriever and model, or with a router, and times it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from severa.agents.agent import Agent
from severa.models.prompting.playbooks import with_playbooks
from severa.models.routing.chooser import measured_perplexity
from severa.models.routing.files import Thresholds, Tuned
from severa.models.routing.queries import picks_retriever, query_and_context
from severa.models.routing.router import RetrieverPicker, Router
from severa.models.routing.scorer import Scorer
from severa.rollouts.trials import run_trial
from severa.runtime.externs import find_extern
from severa.runtime.machine import Machine
from severa.runtime.model import Model, Request
from severa.runtime.public import to_json
from severa.tasks import corpora
from severa.tasks.examples import Example

Record = dict[str, Any]
"""Plain JSON, so that it can be kept."""


class Grid:
    """Pairs share what they can: a call that was already made for this question is charged again, but not made."""

    def __init__(self, agent: Agent, name: str, router: Router, clock: Callable[[], float]) -> None:
        self.agent, self.name, self.router, self.clock = agent, name, router, clock
        program, settings = agent.program, router.chooser.settings
        self.pickers = [
            method.name
            for method in program.methods("model")
            if picks_retriever(program, method) and method.name not in agent.sources
        ]
        self.retrievers = settings.retrievers if self.pickers else settings.retrievers[:1]
        self._fixed = [
            RetrieverPicker(router.chooser.changed(retrievers=(one,), thresholds=Thresholds(), tuned=Tuned()))
            for one in self.retrievers
        ]
        scorer, tokens = settings.thresholds.scorer, settings.thresholds.scored_tokens
        self._scorer = Scorer(scorer, tokens) if scorer and len(router.models) > 1 else None
        searches = {
            name: partial(self._search, name, find_extern(routine, agent.folder))
            for name, routine in program.routines.items()
            if routine.setting("extern") == corpora.__name__
        }
        self._machine = Machine(program, agent.folder, externs=searches)
        self._made: dict[Hashable, tuple[Any, float]] = {}
        self._saved = 0.0

    def pairs(self, example: Example, *, signals: bool) -> Record:
        """`runs` has a row for each retriever and a column for each model. `signals` are what thresholds are set on."""
        self._made.clear()
        record: Record = {"query": "", "idf": 0.0, "runs": [], "perplexity": []}
        for tier, fixed in enumerate(self._fixed):
            picker = _Shared(self, ("retriever", tier), fixed, [])
            models = [_Shared(self, effort, model, []) for effort, model in enumerate(self.router.models)]
            record["runs"].append([self._run(self._machine, example, picker, model) for model in models])
            asked = query_and_context(models[0].requests[0]) if models[0].requests else None
            if picker.requests:
                record["query"], record["idf"] = picker.requests[0].args[0], float(picker.requests[0].args[1])
            elif asked:
                record["query"] = asked[0]
            record["perplexity"].append(self._perplexity(*asked) if asked and signals else None)
        return record

    def routed(self, example: Example, router: Router) -> Record:
        """A whole run, which shares nothing."""
        return self._run(self.agent.machine, example, RetrieverPicker(router.chooser), router)

    def once(self, key: Hashable, call: Callable[[], Any]) -> Any:
        if key in self._made:
            self._saved += self._made[key][1]
        else:
            started = self.clock()
            self._made[key] = call(), self.clock() - started
        return self._made[key][0]

    def _search(self, name: str, extern: Callable[..., Any], *args: Any) -> Any:
        return self.once((name, args), lambda: extern(*args))

    def _perplexity(self, query: str, context: str | None) -> Record | None:
        if self._scorer is None:
            return None
        key = "perplexity", query, context
        value = self.once(key, partial(measured_perplexity, self._scorer, query, context))
        return {"value": value, "seconds": self._made[key][1]}

    def _run(self, machine: Machine, example: Example, picker: Model, model: Model) -> Record:
        own: Mapping[str, Model] = {**dict.fromkeys(self.pickers, picker), self.name: model}
        models = {**self.agent.models, **with_playbooks(own, self.agent.bundle.playbooks)}
        self._saved, started = 0.0, self.clock()
        trial = run_trial(machine, models, math.inf, example)
        seconds, trace = self.clock() - started + self._saved, trial.trace
        return {
            "outputs": to_json(trial.outputs),
            "seconds": seconds,
            "tokens": trace.usage.input_tokens + trace.usage.output_tokens,
            "fell_back": any(call.fell_back for call in trace.calls),
            "violated": list(trial.breaches),
            "error": trial.error,
            "routes": [[s.route.to, s.route.why] for call in trace.calls for s in call.samples if s.route],
            "tools": [to_json(vars(tool)) for tool in trace.tools],
        }


@dataclass
class _Shared:
    grid: Grid
    name: Hashable
    model: Model
    requests: list[Request]
    deterministic: bool = False

    def sample(self, request: Request) -> object:
        self.requests.append(request)
        rejected = tuple((sample.text, sample.reason) for sample in request.rejected)
        key = self.name, request.site, request.args, request.repeat, rejected
        return self.grid.once(key, lambda: self.model.sample(request))
