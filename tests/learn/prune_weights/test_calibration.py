import random

import pytest

from severa.errors import UsageError
from severa.learn.prune_weights.calibration import (
    MAX_SENTENCES,
    choose_pair,
    sentence_ends,
    sentence_shares,
    token_weights,
)
from severa.learn.prune_weights.settings import Sparsity, WeightPruningSettings
from tests.learn.rl.samples import rollout, sample

RAW = [0.2, 0.8, 0.3]


def test_the_worked_example_of_weights():
    assert sentence_shares(RAW, 1) == pytest.approx([0.316241, 0.471776, 0.211983], abs=1e-6)
    assert token_weights([1, 2, 3], RAW, True, WeightPruningSettings()) == pytest.approx(
        [1.632482, 1.943552, 1.423965], abs=1e-6
    )
    assert token_weights([1, 2, 3], RAW, False, WeightPruningSettings()) == pytest.approx(
        [0.841879, 0.764112, 0.894009], abs=1e-6
    )


def test_a_cold_softmax_picks_one_sentence_and_the_floor_holds():
    cold = WeightPruningSettings(softmax_temperature=1e-9, gamma=5)
    assert token_weights([2, 3, 4], RAW, True, cold) == [1, 1, 3, 1]
    assert token_weights([2, 3, 4], RAW, False, cold) == [1, 1, 0.1, 1]


@pytest.mark.parametrize(
    "sentences",
    [
        ["One. Two.\n\n", "Three\r\n\r\n", "Four"],
        ["\n\nIt is 3.5.", " Is it?", " Yes\n\n", "7"],
        ['{"why": "a\\n', 'b"}'],
        ["好。", "对。"],
        ["<think>\n2+2=4.\n", "So 4.\n", "</think>\n\n4"],
        ["true"],
    ],
)
def test_sentences(sentences):
    pieces = [bytes([byte]) for byte in "".join(sentences).encode()]
    ends = sentence_ends(pieces)
    assert [b"".join(pieces[a:b]).decode() for a, b in zip([0, *ends], ends, strict=False)] == sentences


def test_every_token_is_in_one_of_a_bounded_number_of_sentences():
    chance = random.Random(0)
    for length in [*range(1, 120), 20_000]:
        ends = sentence_ends(chance.choices([b"a", b". ", b".", b"\n", b"\n\nb\n\n", b" ", b"", b"\xe3"], k=length))
        assert ends == sorted(set(ends)) and ends[0] > 0 and ends[-1] == length and len(ends) <= MAX_SENTENCES


def run(credit, *samples):
    return rollout([sample(verdict, length) for length, verdict in samples], credit)


def test_a_pair_is_the_median_right_run_and_the_longest_wrong_one():
    right = [run(1, (9, "accepted")), run(1, (2, "rejected"), (3, "accepted")), run(1, (1, "accepted"))]
    wrong, rescued = [run(0, (4, "accepted")), run(0.5, (7, "accepted"))], run(1, (8, "rejected"))

    def pair(runs, min_score=1):
        return [(len(reply.written), reply.right) for reply in choose_pair(runs, min_score)]

    assert pair(right + wrong) == [(2, False), (3, True), (7, False)]
    assert pair([*right, *wrong, rescued])[-1] == (8, False)
    assert pair(wrong, 0.5) == [(7, True), (4, False)]
    assert pair([*right, run(0)]) == pair([*wrong, rescued]) == []


@pytest.mark.parametrize("given", ["0", "1", "50", "100%", "4:4", "0:4", "2:3", "nan", "-0.5", "half", "", True])
def test_a_bad_sparsity_is_refused(given):
    with pytest.raises(UsageError, match="`sparsity` must be a share between 0 and 1"):
        Sparsity.read(given)
