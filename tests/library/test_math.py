"""Every clause in contracts/math.dfy, evaluated as written against the functions that run."""

import itertools
import random
from fractions import Fraction
from pathlib import Path

import pytest

from severa.lang import tree as t
from severa.lang.types import REAL
from severa.lang.walk import variable
from severa.library import math as exact
from severa.library.floats import FLOAT_FUNCTIONS
from severa.proof.gate import read_program
from severa.proof.prover import prove
from severa.runtime.machine import Machine
from severa.search.formulas.intervals import instantiated

CONTRACTS = Path(__file__).parents[2] / "contracts"
PROGRAM = read_program(CONTRACTS / "math.dfy")
TWO = Fraction(2)
LANDMARKS = [Fraction(text) for text in ("0", "1/2", "1", "2", "1.57079", "3.14159", "19", "2839", "1e8")]
GAPS = [TWO**-power for power in (52, 53, 54, 255, 256, 257, 5000)]
EXTREMES = [TWO**power for power in (-66_000, -8193, -4096, -1075, 1024, 4096, 8193, 66_000)]
SIZES = [*LANDMARKS, *EXTREMES, *(mark + side * gap for mark in LANDMARKS[:6] for gap in GAPS for side in (1, -1))]
EDGES = sorted({*SIZES, *(-size for size in SIZES)})


def arguments(count: int, rng: random.Random) -> list[Fraction]:
    """Edge values and ordinary ones. A later one is often a hair from the one before, which tests monotonicity."""
    found: list[Fraction] = []
    for _ in range(count):
        options = [rng.choice(EDGES), Fraction(rng.uniform(-1, 1)), Fraction(rng.randint(-999, 9999), 997)]
        found.append(rng.choice(options + [last + rng.choice(GAPS) for last in found[-1:] if abs(last) < 1e9]))
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAM.routines)
def test_the_trusted_clauses_are_true(name):
    routine, machine, rng = PROGRAM.routines[name], Machine(PROGRAM), random.Random(0)
    names = {param.name: REAL for param in routine.params}
    args = tuple(map(variable, routine.params))
    requires, ensures = (
        [
            machine.evaluator(e, names)
            for e in instantiated(PROGRAM, routine, part, args, t.FunctionCall(name, args, type=REAL))
        ]
        for part in (routine.requires, routine.ensures)
    )
    cases = [[edge] for edge in EDGES] if len(names) == 1 else list(itertools.product(LANDMARKS, repeat=len(names)))
    tested = 0
    for case in [*cases, *(arguments(len(names), rng) for _ in range(600))]:
        given = dict(zip(names, case, strict=True))
        if all(allowed(given) for allowed in requires):
            assert all(holds(given) for holds in ensures), given
            tested += 1
    assert tested > 100


@pytest.mark.parametrize("name", FLOAT_FUNCTIONS)
def test_the_float_twins_agree(name):
    args = (Fraction(3, 10), Fraction(7, 4))[: 1 + (name == "pow")]
    assert float(getattr(exact, name)(*args)) == pytest.approx(FLOAT_FUNCTIONS[name](*map(float, args)), rel=1e-14)


def test_an_argument_outside_the_domain_is_an_error():
    with pytest.raises(ValueError, match="at least 0"):
        exact.sqrt(Fraction(-1))


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("file", ["math.dfy", "arithmetic.dfy"])
def test_dafny_accepts_the_file(file):
    assert prove(read_program(CONTRACTS / file)).proved
