"""What training keeps of a rollout: the policy's completions, what the guards made of each, and the grade."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from severa.models.local.sequences import TokenSequence
from severa.rollouts.metrics import Grade
from severa.rollouts.records import GuardStep
from severa.runtime.public import Data
from severa.runtime.trace import GuardCall, Sample

SampleVerdict = Literal["accepted", "replaced", "rejected"]
"""`replaced` is a sample that broke only a `{:repair}` clause, and that the fallback's answer took the place of."""

Critic = Callable[[GuardStep], Sequence[int]]
"""Gives each sample of a guard call its directional critique."""

TokensOf = Callable[[Sample], TokenSequence | None]
"""Finds a sample's tokens. None if the policy did not write it, or wrote nothing."""


@dataclass
class PolicySample:
    """One completion that the policy generated during a rollout."""

    site: str
    tokens: TokenSequence
    verdict: SampleVerdict
    critique: int = 0
    """The step's directional critique: -1 for bad, 0 for neutral, or 1 for good."""
    made_no_progress: bool = False
    """If true it earns no conformance reward, so that refusing does not pay."""


@dataclass(frozen=True)
class GradedRollout:
    """A rollout, reduced to the policy's samples and the grade. It has no trace, so it can cross between processes."""

    samples: Sequence[PolicySample]
    grade: Grade
    failure: str = ""
    """Why it ended early, or why its model could not be asked."""
    length_penalty: float = 0.0
    """What its length takes off its return."""

    @property
    def credit(self) -> float:
        """Its score on a scale that starts at 0, and on which a perfect run is at 1."""
        return self.grade.reward

    @property
    def length(self) -> int:
        """How many tokens the policy wrote in it."""
        return count_written(sample.tokens for sample in self.samples)

    @property
    def cut_off(self) -> int:
        """How many of its completions ran into the limit on tokens."""
        return sum(not sample.tokens.ended for sample in self.samples)

    @property
    def accepted(self) -> list[TokenSequence]:
        """The completions that their guards accepted."""
        return [sample.tokens for sample in self.samples if sample.verdict == "accepted"]

    def is_correct(self, min_credit: float) -> bool:
        """Whether the policy solved the task. A fallback's lucky answer is not the policy's."""
        return self.credit >= min_credit and bool(self.accepted)


def count_written(sequences: Iterable[TokenSequence]) -> int:
    """Count the tokens that the model wrote, without those of the prompts."""
    return sum(len(sequence.written) for sequence in sequences)


def no_critiques(step: GuardStep) -> list[int]:
    """The `Critic` to which every sample is neutral."""
    return [0] * len(step.call.samples)


def policy_samples(
    steps: Sequence[GuardStep], tokens_of: TokensOf, critic: Critic, *, conversational: bool
) -> list[PolicySample]:
    """Collect the policy's completions from a rollout's guard calls, rejected ones too."""
    samples: list[PolicySample] = []
    latest_at_site: dict[str, PolicySample] = {}
    for step in steps:
        site = step.call.site
        for sample, critique in zip(step.call.samples, critic(step), strict=True):
            verdict = _verdict(sample, step.call, conversational)
            if sample.queued:
                # An earlier completion, offered again. What becomes of it now is that completion's doing.
                original = latest_at_site.get(site)
                if original and original.verdict == "accepted":
                    original.verdict = verdict
                    original.critique = critique or original.critique
                continue
            # Whatever is queued from now on comes from this sample, even if the policy did not write it.
            latest_at_site.pop(site, None)
            tokens = tokens_of(sample)
            if tokens is not None:
                latest_at_site[site] = PolicySample(site, tokens, verdict, critique, step.made_no_progress)
                samples.append(latest_at_site[site])
    return samples


def _verdict(sample: Sample, call: GuardCall, conversational: bool) -> SampleVerdict:
    """What became of a sample. One that a repair only deferred counts as accepted, since it is offered again."""
    if call.repaired and sample is call.samples[-1]:
        if conversational and _was_deferred(sample.value, call.output):
            return "accepted"
        return "replaced"
    return "accepted" if sample.accepted else "rejected"


def _was_deferred(proposed: object, returned: object) -> bool:
    """Whether a repair took another step first, such as a look-up, and did not make the call in its own way."""
    proposed, returned = _first_action(proposed), _first_action(returned)
    if not (isinstance(proposed, Data) and isinstance(returned, Data)):
        return False
    return proposed.constructor not in ("Say", returned.constructor)


def _first_action(value: object) -> object:
    """A reply's first action, if it is a list of them, or else the reply itself."""
    return value[0] if isinstance(value, list | tuple) and value else value
