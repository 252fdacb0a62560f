"""Made-up samples and rollouts, for tests of what is computed from them."""

from severa.learn.policy.samples import GradedRollout, PolicySample
from severa.models.local.sequences import SamplingParameters, TokenSequence
from severa.rollouts.metrics import Grade, RolloutCounts


def tokens(length=1):
    return TokenSequence([0], length, 0, SamplingParameters(1.0), written=[0] * length)


def sample(verdict="accepted", length=1, **others):
    return PolicySample("site", tokens(length), verdict, **others)


def rollout(samples, credit=0.0, **others):
    return GradedRollout(samples, Grade(credit, credit, RolloutCounts()), **others)
