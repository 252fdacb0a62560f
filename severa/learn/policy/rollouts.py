"""Runs the guarded program on many items at once, and keeps the very tokens that its model read and wrote."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from severa.agents.agent import Agent
from severa.learn.policy.lockstep import in_lockstep
from severa.learn.policy.teaching import Demonstration
from severa.learn.rl.credit import Attempt, Rollout, Verdict
from severa.learn.rl.settings import GrpoRecipe
from severa.learn.rl.signals.critiques import CritiqueSettings, sample_labels
from severa.learn.rl.work import Outcome, Work
from severa.models.chat import Completion, Prompt, sampling_seed
from severa.models.local.sequences import SamplingParameters, TokenSequence
from severa.models.prompting.language import LanguageModel
from severa.models.prompting.playbooks import with_playbooks
from severa.rollouts.trials import choose_workers
from severa.runtime.guards import Model, Reply, Request
from severa.runtime.public import Data
from severa.runtime.trace import Sample, Usage
from severa.store import digest

if TYPE_CHECKING:
    from severa.learn.policy.model import Policy

Ask = Callable[[tuple[Prompt, int, str]], tuple[TokenSequence, Completion]]
"""From a prompt, its seed and its call site."""

_AT_ONCE = 256


class Runner:
    def __init__(self, agent: Agent, work: Work, policy: Policy, recipe: GrpoRecipe, seed: int) -> None:
        self.agent, self.work, self.policy, self.recipe, self.seed = agent, work, policy, recipe, seed
        self.workers = choose_workers(agent.program, None, None)

    def explore(self, items: Mapping[int, Any], size: int, step: int) -> dict[int, list[Rollout]]:
        """`size` runs of each item, drawn uncut. A run's seed depends on its step, its item's number and its own."""
        attempts = self.recipe.rollouts.attempts
        seeds = [int(digest(f"{self.seed} {step} {number} {run}")[:12], 16) for number in items for run in range(size)]
        samplers = [_Sampler(seed, attempts, self.recipe.rollouts.max_tokens) for seed in seeds]
        runs = self._run([item for item in items.values() for _ in range(size)], samplers, exploring=True)
        spans = {number: slice(place * size, (place + 1) * size) for place, number in enumerate(items)}
        return {number: self._rollouts(runs[span], samplers[span]) for number, span in spans.items()}

    def examine(self, items: Sequence[Any], *, keep_rows: bool = False) -> list[Rollout]:
        """One run of each item as `severa eval` would make it, but for the limit on a reply's tokens."""
        samplers = [_Sampler(self.seed, None, self.recipe.rollouts.max_tokens) for _ in items]
        runs = self._rollouts(self._run(items, samplers), samplers)
        return runs if keep_rows else [replace(run, attempts=()) for run in runs]

    def demonstrate(
        self, items: Mapping[int, Any], teachers: Mapping[str, Model], expected: bool = False
    ) -> dict[int, list[Rollout]]:
        """One run of each item with a teacher in the model's place. Its rows are as if the model had written them."""
        answers = [item.outputs if expected else None for item in items.values()]
        shows = [Demonstration(teachers, self.policy, self.recipe.rollouts.max_tokens, one) for one in answers]
        runs = self._run([*items.values()], shows)
        return {number: self._rollouts([run], [show]) for number, run, show in zip(items, runs, shows, strict=True)}

    def _run(self, items: Sequence[Any], stand_ins: Sequence[_Sampler | Demonstration], exploring: bool = False) -> Any:
        def runner(item: Any, stand_in: _Sampler | Demonstration) -> Callable[[Ask], Any]:
            def run(ask: Ask) -> Any:
                model = stand_in.asking(ask) if isinstance(stand_in, _Sampler) else stand_in
                own = with_playbooks(dict.fromkeys(self.policy.methods, model), self.agent.bundle.playbooks)
                return self.work.run(item, self.agent.models | own)

            return run

        def answer(questions: list[tuple[Prompt, int, str]]) -> list[tuple[TokenSequence, Completion]]:
            drawing = SamplingParameters(self.recipe.rollouts.temperature) if exploring else None
            return self.policy.answer(questions, drawing)

        runs, results = list(map(runner, items, stand_ins)), []
        for start in range(0, len(runs), _AT_ONCE):
            self.policy.forget()  # what is left of other prompts would change the rounding, and a resumed run lacks it
            results += in_lockstep(runs[start : start + _AT_ONCE], answer, self.workers)
        return results

    def _rollouts(self, runs: Sequence[Any], stand_ins: Sequence[_Sampler | Demonstration]) -> list[Rollout]:
        return [self._rollout(*pair) for pair in zip(self.work.judge(runs), stand_ins, strict=True)]

    def _rollout(self, outcome: Outcome, stand_in: _Sampler | Demonstration) -> Rollout:
        calls, counts = [move.call for move in outcome.moves], outcome.counts(self.work.conversational)
        attempts = attempts_of(outcome, stand_in.row_of, self.recipe.critiques, self.work.conversational)
        tuned = [attempt for attempt in attempts if attempt.row.adapter in self.policy.tuned]
        trouble = outcome.error or next((s.reason for call in calls for s in call.samples if not attempts), "")
        return Rollout(tuned, outcome.score, outcome.credit, outcome.stakes, counts, outcome.measures, trouble)


def attempts_of(
    outcome: Outcome,
    row_of: Callable[[Sample], TokenSequence | None],
    critiques: CritiqueSettings,
    conversational: bool,
) -> list[Attempt]:
    """A queued sample is an earlier one offered again, so what becomes of it is that one's doing."""
    attempts: list[Attempt] = []
    latest: dict[str, Attempt] = {}
    for move in outcome.moves:
        call = move.call
        for sample, label in zip(call.samples, sample_labels(call, critiques, move.critique), strict=True):
            verdict: Verdict = "kept" if sample.accepted else "broke"
            if call.repaired and sample is call.samples[-1]:
                verdict = "kept" if conversational and _put_off(sample.value, call.output) else "replaced"
            if not sample.queued:
                latest.pop(call.site, None)
                if (row := row_of(sample)) is not None:
                    latest[call.site] = Attempt(call.site, row, verdict, label, move.idle)
                    attempts.append(latest[call.site])
            elif (first := latest.get(call.site)) and first.verdict == "kept":
                first.verdict, first.label = verdict, label or first.label
    return attempts


def _put_off(proposed: object, made: object) -> bool:
    """Whether a repair took another step first, such as a look-up, and did not make the call in its own way."""
    ours, theirs = (value[0] if isinstance(value, list | tuple) and value else value for value in (proposed, made))
    return isinstance(ours, Data) and isinstance(theirs, Data) and ours.constructor not in ("Say", theirs.constructor)


class _Sampler:
    """The model that is being tuned, in one run."""

    deterministic = False

    def __init__(self, seed: int, attempts: int | None, max_tokens: int) -> None:
        self.seed, self.attempts, self.max_tokens = seed, attempts, max_tokens
        self._models: dict[str, LanguageModel] = {}
        # A sample in a trace holds the `Usage` object of its completion, and nothing else that is its alone.
        self._rows: dict[int, tuple[Usage, TokenSequence]] = {}

    def asking(self, ask: Ask) -> _Sampler:
        self._ask = ask
        return self

    def sample(self, request: Request) -> Reply:
        model = self._models.setdefault(request.site, LanguageModel(_Chat(self, request.site)))
        reply, made = model.sample(request), 1 + sum(not sample.queued for sample in request.rejected)
        return replace(reply, final=True) if self.attempts and made >= self.attempts else reply

    def complete(self, prompt: Prompt, site: str) -> Completion:
        prompt = replace(prompt, max_tokens=self.max_tokens)
        row, completion = self._ask((prompt, sampling_seed(self.seed, prompt), site))
        if row.written:
            self._rows[id(completion.usage)] = completion.usage, row
        return completion

    def row_of(self, sample: Sample) -> TokenSequence | None:
        return self._rows[id(sample.usage)][1] if id(sample.usage) in self._rows else None


@dataclass(frozen=True)
class _Chat:
    sampler: _Sampler
    site: str

    def complete(self, prompt: Prompt) -> Completion:
        return self.sampler.complete(prompt, self.site)
