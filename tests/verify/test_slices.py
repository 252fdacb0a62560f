"""A large program is proved in slices. They cover it, rest on each other in no circle, and miss no error."""

import random

import pytest

from severa.lang.emit import emit
from severa.proof.batch import prove_all
from severa.proof.pieces import cut, gather
from severa.proof.slices import sliced
from tests.support import program_of


def large(seed, extra=""):
    """Functions that call random others, before or after them, so that some recur through each other."""
    chance, count = random.Random(seed), 90
    calls = [[min(count - 1, max(0, i + chance.randrange(-6, 3))) for _ in range(2)] for i in range(count)]
    lines = [
        f"function F{i}(n: nat): nat decreases n {{ if n == 0 then {i} else F{a}(n - 1) + F{b}(n - 1) }}"
        for i, (a, b) in enumerate(calls)
    ]
    return program_of("\n".join([*lines, extra]))


@pytest.mark.parametrize("seed", range(8))
def test_each_piece_is_checked_once_and_after_all_that_it_rests_on(seed):
    program = large(seed)
    [unit] = gather({0: cut(emit(program, legacy=True), program.written[-1].span.source)}, ())
    slices, done = sliced(unit), set()
    assert len(slices) > 1
    for part in slices:
        assert done.isdisjoint(part.checked)
        done |= part.checked
        shown = {piece.key for piece in part.pieces}
        assert part.checked <= shown <= done
        assert all(piece.context <= shown for piece in part.pieces)
    assert done == unit.checked


def test_a_false_lemma_fails_the_program_although_its_user_is_proved_apart():
    many = "\n".join(f"const C{i} := {i}" for i in range(70))
    program = program_of(f"lemma Wrong() ensures false {{}}\n{many}\nlemma Uses() ensures 1 == 2 {{ Wrong(); }}")
    [(_, verdict)] = prove_all([program])
    assert not verdict.proved
    assert [str(found.span).split(":")[1] for found in verdict.diagnostics] == ["1"]
