"""Runs the guarded program on many items at once, and keeps the very tokens that the policy read and wrote.

Each rollout is an ordinary `Dataset.run` in a thread of its own, with a stand-in for the agent's language model. The
stand-ins' requests are answered in batches, and each completion's tokens travel with it into the trace.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from severa.agents.agent import Agent
from severa.learn.policy.lockstep import in_lockstep
from severa.learn.policy.samples import Critic, GradedRollout, TokensOf, no_critiques, policy_samples
from severa.learn.policy.settings import RolloutSettings
from severa.learn.policy.teaching import Demonstration
from severa.models.chat import Completion, Prompt, sampling_seed
from severa.models.local.sequences import SamplingParameters, TokenSequence
from severa.models.prompting.language import LanguageModel
from severa.models.prompting.playbooks import with_playbooks
from severa.models.wrapper import WrappedModel
from severa.rollouts.datasets import AnyDataset
from severa.rollouts.executor import choose_workers
from severa.rollouts.metrics import Grade
from severa.rollouts.records import Rollout
from severa.runtime.model import Model, Reply, Request
from severa.runtime.trace import Sample
from severa.store import digest

if TYPE_CHECKING:
    from severa.learn.policy.model import Policy

_Generate = Callable[[tuple[Prompt, int, str]], Completion]
"""Has the policy complete a prompt, with a seed, at a call site. It blocks until the batch has been generated."""
_StandIn = Callable[[_Generate], Model]
"""Makes the model of one rollout."""

_ROLLOUTS_AT_ONCE = 256
"""Each has a thread, and a place in the batch that is generated."""
_SEED_HEX_DIGITS = 12


class RolloutRunner:
    """Runs an agent on the items of a dataset, with `policy` answering its language models' call sites."""

    def __init__(
        self,
        agent: Agent,
        dataset: AnyDataset,
        policy: Policy,
        settings: RolloutSettings,
        seed: int,
        critic: Critic = no_critiques,
    ) -> None:
        self.agent = agent
        self.dataset = dataset
        self.policy = policy
        self.settings = settings
        self.seed = seed
        self._critic = critic
        self._workers = choose_workers(agent.program, None, None)

    def sample_groups(self, items: Mapping[int, Any], group_size: int, step: int) -> dict[int, list[GradedRollout]]:
        """Sample a group of rollouts of each numbered item, from the untruncated distribution.

        A rollout's seed depends on the step, the item's number and its own, and not on which process runs it.
        """
        runs = []
        for number, item in items.items():
            for member in range(group_size):
                seed_hash = digest(f"{self.seed} {step} {number} {member}")
                seed = int(seed_hash[:_SEED_HEX_DIGITS], 16)
                runs.append((item, partial(self._exploring_model, seed)))
        rollouts = self._run(runs, SamplingParameters(self.settings.temperature))

        groups = {}
        for place, number in enumerate(items):
            start = place * group_size
            groups[number] = self._grade(rollouts[start : start + group_size], _own_tokens)
        return groups

    def evaluate(self, items: Sequence[Any]) -> list[GradedRollout]:
        """Run each item once as `severa eval` would, but for the limit on a reply's tokens."""
        stand_in = partial(_PolicyModel, self.seed, self.settings.max_tokens)
        rollouts = self._run([(item, stand_in) for item in items])
        return self._grade(rollouts, _own_tokens)

    def demonstrate(
        self, items: Mapping[int, Any], teachers: Mapping[str, Model], expected: bool = False
    ) -> dict[int, list[GradedRollout]]:
        """Run each numbered item once with a teacher in the policy's place, as a group of one.

        Its samples are as if the policy had written them. With `expected`, the answer is the example's own.
        """
        demonstrations = []
        runs = []
        for item in items.values():
            answer = item.outputs if expected else None
            demonstration = Demonstration(teachers, self.policy, self.settings.max_tokens, answer)
            demonstrations.append(demonstration)
            runs.append((item, _always(demonstration)))
        rollouts = self._run(runs)
        return {
            number: self._grade([rollout], demonstration.tokens_of)
            for number, rollout, demonstration in zip(items, rollouts, demonstrations, strict=True)
        }

    def _exploring_model(self, seed: int, generate: _Generate) -> Model:
        """The policy as one training rollout's model: with that rollout's seed, and the recipe's limit on attempts."""
        model = _PolicyModel(seed, self.settings.max_tokens, generate)
        return WrappedModel(model, partial(_limit_attempts, self.settings.attempts))

    def _run(self, runs: Sequence[tuple[Any, _StandIn]], sampling: SamplingParameters | None = None) -> list[Rollout]:
        """Run each item with its stand-in for the model, in lockstep. The default `sampling` is that of inference."""
        programs = [partial(self._run_one, item, stand_in) for item, stand_in in runs]
        generate_batch = partial(self.policy.generate, sampling=sampling)
        rollouts: list[Rollout] = []
        for start in range(0, len(programs), _ROLLOUTS_AT_ONCE):
            # Other prompts left in the KV cache would change the rounding, and a resumed run would not have them.
            self.policy.clear_cache()
            rollouts += in_lockstep(programs[start : start + _ROLLOUTS_AT_ONCE], generate_batch, self._workers)
        return rollouts

    def _run_one(self, item: Any, stand_in: _StandIn, generate: _Generate) -> Rollout:
        stand_ins = dict.fromkeys(self.policy.methods, stand_in(generate))
        models = with_playbooks(stand_ins, self.agent.bundle.playbooks)
        rollout: Rollout = self.dataset.run(self.agent.machine, self.agent.models | models, item)
        return rollout

    def _grade(self, rollouts: Sequence[Rollout], tokens_of: TokensOf) -> list[GradedRollout]:
        grades = self.dataset.grade(self.agent.machine, rollouts)
        return [self._reduce(rollout, grade, tokens_of) for rollout, grade in zip(rollouts, grades, strict=True)]

    def _reduce(self, rollout: Rollout, grade: Grade, tokens_of: TokensOf) -> GradedRollout:
        """Keep of a rollout only the samples of the adapters that are tuned, its grade, and why it failed."""
        steps = rollout.steps
        samples = policy_samples(steps, tokens_of, self._critic, conversational=self.dataset.conversational)
        failure = rollout.error
        if not failure and not samples:
            # The policy wrote nothing. The reason for which the guard refused its first sample says why.
            failure = next((sample.reason for step in steps for sample in step.call.samples), "")
        trainable = [sample for sample in samples if sample.tokens.adapter in self.policy.tuned]
        return GradedRollout(trainable, grade, failure)


class _PolicyModel:
    """The policy as the `Model` of one rollout. It is prompted exactly as any language model is at inference."""

    deterministic = False

    def __init__(self, seed: int, max_tokens: int, generate: _Generate) -> None:
        self._chat_at = partial(_SiteChat, seed, max_tokens, generate)
        # Each is kept, since it remembers how much of the conversation fits in the context.
        self._models: dict[str, LanguageModel] = {}

    def sample(self, request: Request) -> Reply:
        if request.site not in self._models:
            self._models[request.site] = LanguageModel(self._chat_at(request.site))
        return self._models[request.site].sample(request)


@dataclass(frozen=True)
class _SiteChat:
    """The policy as a `Chat`, at the call site that decides its adapter."""

    seed: int
    max_tokens: int
    generate: _Generate
    site: str

    def complete(self, prompt: Prompt) -> Completion:
        prompt = replace(prompt, max_tokens=self.max_tokens)
        return self.generate((prompt, sampling_seed(self.seed, prompt), self.site))


def _limit_attempts(attempts: int, model: Model, request: Request) -> Reply:
    """Middleware that sends a guard to its fallback after this many samples, if its own limit is higher."""
    reply = model.sample(request)
    assert isinstance(reply, Reply)
    made = 1 + sum(not sample.queued for sample in request.rejected)
    return replace(reply, final=True) if made >= attempts else reply


def _own_tokens(sample: Sample) -> TokenSequence | None:
    """The `TokensOf` for samples that the policy generated, which carry their tokens with them."""
    tokens = sample.tokens
    return tokens if isinstance(tokens, TokenSequence) and tokens.written else None


def _always(model: Model) -> _StandIn:
    """The stand-in that is this model, and never has the policy generate."""
    return lambda generate: model
