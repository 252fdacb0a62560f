"""A short run of tools/fuzz_verifier.py, and proof that it can find something."""

import pytest

from severa.proof.toolchain import find_dafny
from tools.fuzz_verifier import _WITHOUT, AT_GOAL, PROVED, UNCHECKED, outcomes, without

SPLIT, MULTISET_INDEX, INTERVAL = 144, 199, 45
"""Seeds that the generator found when rules 12, 14 and 23 were off."""


@pytest.mark.slow
@pytest.mark.dafny
def test_no_generated_wrong_program_gets_through():
    found = outcomes([*range(130, 160), MULTISET_INDEX, INTERVAL])
    assert {seed: outcome for seed, outcome in found.items() if outcome in (PROVED, UNCHECKED)} == {}
    # Most must be well-formed, or their attempt at `false` would show nothing.
    assert list(found.values()).count(AT_GOAL) >= len(found) / 3


@pytest.mark.slow
@pytest.mark.dafny
def test_it_finds_the_bug_of_a_rule_that_is_off():
    with without([12, 14, 23]):
        found = outcomes([SPLIT, MULTISET_INDEX, INTERVAL])
    assert found[MULTISET_INDEX] in (PROVED, UNCHECKED)
    assert found[SPLIT] == found[INTERVAL] == PROVED or not find_dafny().legacy, "these are known to fool only 2.3"


def test_each_rule_that_the_search_can_switch_off_still_has_its_function():
    with without(_WITHOUT):  # `patch` raises for a name that is gone
        pass
