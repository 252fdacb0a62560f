"""The formula search recovers curves that settle at a level other than zero."""

import numpy as np
import pytest

from severa.search.formulas.fitting import evaluate
from severa.search.formulas.regression import RegressionData, regress


@pytest.mark.slow
@pytest.mark.parametrize(
    "law",
    [lambda x: 20 + 68 * np.exp(-0.15 * x), lambda x: 100 / (1 + np.exp(-0.4 * (x - 12)))],
    ids=["cooling", "logistic"],
)
def test_the_formula_holds_far_beyond_the_data(law):
    rng = np.random.default_rng(1)
    x, far = rng.uniform(0, 30, (1, 105)), np.linspace(30, 100, 20)[None]
    y = law(x[0]) + rng.normal(0, 0.03 * law(x[0]).std(), 105)
    best = regress(RegressionData(x, y, x, far), frozenset({"exp", "log", "sqrt", "pow"}), seed=0)[0]
    assert evaluate(best.formula, far) == pytest.approx(law(far[0]), rel=0.03)
