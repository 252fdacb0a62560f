"""The search for a formula, on arrays alone."""

import numpy as np
import pytest

from severa.search.formulas.fitting import FUNCTION_NAMES, evaluate, fit, snapped, thinned
from severa.search.formulas.formula import Factor, Sum, Term, constants, describe, pinned
from severa.search.formulas.regression import RegressionData, regress

X = (Factor(0),)


def noisy(truth, inputs, noise, seed=0, rows=300):
    rng = np.random.default_rng(seed)
    table = rng.uniform(1, 4, (inputs, rows))
    return table, truth(*table) + noise * truth(*table).std() * rng.normal(size=rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("truth", "inputs", "free"),
    [
        (lambda a, b, c, d: 1.37 * a * b * (1 - np.exp(-c / (b * d))), 4, 1),
        (lambda a, b, c: np.sqrt((a - b) ** 2 + c), 3, 0),
    ],
)
def test_a_law_is_recovered_from_noisy_rows(truth, inputs, free):
    table, target = noisy(truth, inputs, 0.03)
    shape = regress(RegressionData(table, target, table, table), FUNCTION_NAMES | {"sqrt"}, seed=0)[0].formula
    fresh = np.random.default_rng(1).uniform(1, 4, (inputs, 200))
    assert evaluate(shape, fresh) == pytest.approx(truth(*fresh), rel=0.01)
    assert len(constants(shape)) == free, describe(shape, "abcd")


@pytest.mark.slow
def test_a_simple_fraction_is_fixed_and_another_number_seldom_is():
    def is_fixed(slope, seed):
        table, target = noisy(lambda x: slope * x, 1, 0.1, seed)
        return not constants(snapped(fit(Sum((Term(1.0, X),)), table, target, steps=9)[0], table, target)[0])

    assert sum(is_fixed(1.5, seed) for seed in range(100)) >= 95
    assert sum(is_fixed(slope, 0) for slope in np.geomspace(0.1, 10, 200)) <= 12
    assert not any(is_fixed(1.53, seed) for seed in range(20))


def test_terms_that_explain_only_noise_go_before_those_that_do_not():
    table, target = noisy(lambda x, z: 2.2 * x, 2, 0.05)
    terms = [Term(1.0, X), Term(0.1), *(Term(0.1, (Factor(1, power),)) for power in (1.0, 2.0))]
    shapes = list(thinned(fit(Sum(tuple(terms)), table, target, steps=9)[0], table, target))
    assert [len(shape.terms) for shape in shapes] == [3, 2, 1]
    assert shapes[-1].terms[0].factors == X


def test_only_a_coefficient_can_be_pinned():
    bracket = Factor(Sum((Term(3.0), Term(4.0, X))), 0.7, fitted=True)
    shape = Sum((Term(2.0, (bracket,)),))
    found = [pinned(shape, index, value) for index, value in ((2, 0.5), (1, 0.0), (0, 0.0), (3, 1.0))]
    assert [one and describe(one, "x") for one in found] == ["2*(3 + 0.5*x)^0.7", "2*(4*x)^0.7", None, None]
