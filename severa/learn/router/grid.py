"""Runs an agent on one question with every pair of retriever and model, or with a router, and times each run."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, TypedDict

from severa.agents.agent import Agent
from severa.models.prompting.playbooks import with_playbooks
from severa.models.retrievers import picks_retriever
from severa.models.routing.chooser import PerplexityScorer, measured_perplexity, query_and_context
from severa.models.routing.files import ThresholdSettings, TunedSettings
from severa.models.routing.router import RetrieverPicker, Router
from severa.models.wrapper import WrappedModel
from severa.rollouts.datasets import ExampleDataset
from severa.runtime.externs import find_extern
from severa.runtime.machine import Machine
from severa.runtime.model import Model, Request
from severa.runtime.public import to_json
from severa.tasks import corpora
from severa.tasks.examples import Example

# These three are stored as they are, so their keys must not change.


class TimedRun(TypedDict):
    """What is kept of one rollout."""

    outputs: dict[str, Any] | None
    seconds: float
    tokens: int
    fell_back: bool
    violated: list[str]
    error: str
    routes: list[list[str]]
    """For each sample that a router routed: where to, and why."""
    tools: list[Any]


class TimedPerplexity(TypedDict):
    """The perplexity of what a retriever found, and how long that took to measure."""

    value: float
    seconds: float


class QuestionRuns(TypedDict):
    """One question's run with each pair, and the signals on which thresholds are set."""

    query: str
    idf: float
    runs: list[list[TimedRun]]
    """By retriever and then by model."""
    perplexity: list[TimedPerplexity | None]
    """By retriever. None if it was not measured."""


class _TimedResult(NamedTuple):
    value: Any
    seconds: float


class PairGrid:
    """Runs an agent with each fixed pair of its router's retrievers and models.

    The pairs share what they can: a call that was already made for this question is charged again, but not made.

    Args:
        agent: The agent, of whose model methods one is routed.
        routed_method: That method's name.
        router: Its router.
        clock: Measures latency, in seconds.
    """

    def __init__(self, agent: Agent, routed_method: str, router: Router, clock: Callable[[], float]) -> None:
        self.agent = agent
        self.routed_method = routed_method
        self.router = router
        self._clock = clock
        program = agent.program
        settings = router.chooser.settings
        self.picker_methods = [
            method.name
            for method in program.methods("model")
            if picks_retriever(program, method) and method.name not in agent.sources
        ]
        """The model methods by which the router picks a retriever. Without any, it picks only the model."""
        self.retrievers = settings.retrievers if self.picker_methods else settings.retrievers[:1]
        self._fixed_pickers = [_fixed_picker(router, retriever) for retriever in self.retrievers]
        self._scorer = None
        if settings.thresholds.scorer and len(router.models) > 1:
            self._scorer = PerplexityScorer(settings.thresholds.scorer, settings.thresholds.scored_tokens)

        # A machine whose searches of the corpus are shared between a question's runs.
        searches = {
            name: partial(self._shared_search, name, find_extern(routine, agent.folder))
            for name, routine in program.routines.items()
            if routine.setting("extern") == corpora.__name__
        }
        self._sharing_machine = Machine(program, agent.folder, externs=searches)
        self._shared_calls: dict[Hashable, _TimedResult] = {}
        self._seconds_saved = 0.0
        """What the calls that the present run took from earlier ones had cost."""

    def run_pairs(self, example: Example, *, with_perplexity: bool) -> QuestionRuns:
        """Run one question with every pair."""
        self._shared_calls.clear()
        question = QuestionRuns(query="", idf=0.0, runs=[], perplexity=[])
        for tier, fixed_picker in enumerate(self._fixed_pickers):
            picker, picker_requests = self._sharing(("retriever", tier), fixed_picker)
            runs = []
            requests_by_model = []
            for effort, model in enumerate(self.router.models):
                shared_model, requests = self._sharing(effort, model)
                runs.append(self._run(self._sharing_machine, example, picker, shared_model))
                requests_by_model.append(requests)
            question["runs"].append(runs)

            # The signals are read from the requests that a router would have been given.
            model_requests = requests_by_model[0]
            asked = query_and_context(model_requests[0]) if model_requests else None
            if picker_requests:
                query, idf = picker_requests[0].args[:2]
                question["query"] = query
                question["idf"] = float(idf)
            elif asked:
                question["query"] = asked[0]
            perplexity = self._perplexity(*asked) if asked and with_perplexity else None
            question["perplexity"].append(perplexity)
        return question

    def run_routed(self, example: Example, router: Router) -> TimedRun:
        """Run one question with a router. This is a whole run, which shares nothing."""
        return self._run(self.agent.machine, example, RetrieverPicker(router.chooser), router)

    def _run(self, machine: Machine, example: Example, picker: Model, model: Model) -> TimedRun:
        """Time one run of the agent, with this picker of retrievers and this model in place of its own."""
        routed = {**dict.fromkeys(self.picker_methods, picker), self.routed_method: model}
        models = {**self.agent.models, **with_playbooks(routed, self.agent.bundle.playbooks)}
        self._seconds_saved = 0.0
        started = self._clock()
        rollout = ExampleDataset().run(machine, models, example)
        seconds = self._clock() - started + self._seconds_saved
        routes = [sample.route for call in rollout.calls for sample in call.samples if sample.route]
        return TimedRun(
            outputs=to_json(rollout.outputs),
            seconds=seconds,
            tokens=rollout.usage.input_tokens + rollout.usage.output_tokens,
            fell_back=any(call.fell_back for call in rollout.calls),
            violated=list(rollout.breaches),
            error=rollout.error,
            routes=[[route.to, route.why] for route in routes],
            tools=[to_json(vars(tool)) for tool in rollout.trace.tools],
        )

    def _perplexity(self, query: str, context: str | None) -> TimedPerplexity | None:
        if self._scorer is None:
            return None
        result = self._once(("perplexity", query, context), partial(measured_perplexity, self._scorer, query, context))
        return TimedPerplexity(value=result.value, seconds=result.seconds)

    def _sharing(self, name: Hashable, model: Model) -> tuple[Model, list[Request]]:
        """The model with its calls shared between runs, and a list that collects its requests."""
        requests: list[Request] = []

        def sample_once(inner: Model, request: Request) -> object:
            requests.append(request)
            rejected = tuple((sample.text, sample.reason) for sample in request.rejected)
            key = (name, request.site, request.args, request.repeat, rejected)
            return self._once(key, lambda: inner.sample(request)).value

        return WrappedModel(model, sample_once), requests

    def _shared_search(self, name: str, extern: Callable[..., Any], *args: Any) -> Any:
        return self._once((name, args), lambda: extern(*args)).value

    def _once(self, key: Hashable, call: Callable[[], Any]) -> _TimedResult:
        """Make a call, unless it was made for this question already. Then the present run is charged its time."""
        if key in self._shared_calls:
            self._seconds_saved += self._shared_calls[key].seconds
        else:
            started = self._clock()
            value = call()
            self._shared_calls[key] = _TimedResult(value, self._clock() - started)
        return self._shared_calls[key]


def _fixed_picker(router: Router, retriever: str) -> RetrieverPicker:
    """A picker that always names this retriever. It keeps the router's decomposer."""
    chooser = router.chooser.changed(retrievers=(retriever,), thresholds=ThresholdSettings(), tuned=TunedSettings())
    return RetrieverPicker(chooser)
