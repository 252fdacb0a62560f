"""On random contracts over a few values, the audit says exactly what trying all of them says."""

import random
from itertools import product

import pytest

from tests.analysis.audit.planted import audited, errors

INPUTS, OUTPUTS = list(product(range(4), repeat=2)), range(-20, 21)


def condition(rng, names):
    """The same condition in Dafny and in Python. No bound that it sets on the result is near the ends of `OUTPUTS`."""

    def atom():
        left, others = rng.choice(names[-1:] + names), [name for name in names if name != "r"]
        right = f"{rng.choice(others)} {rng.choice('+-*')} {rng.randint(0, 3)}"
        return f"{left} {rng.choice(['<', '<=', '==', '!=', '>', '>='])} {right}"

    a, b = atom(), atom()
    forms = [
        (a, a),
        (f"{a} || {b}", f"{a} or {b}"),
        (f"{a} ==> {b}", f"not {a} or {b}"),
        (f"{a} && {b}", f"{a} and {b}"),
    ]
    dafny, python = rng.choice(forms)
    return dafny, eval(f"lambda x, y, r=0: {python}")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_findings_are_exactly_the_faults(seed, tmp_path):
    rng = random.Random(seed)
    (requires, admits), *ensures = [condition(rng, names) for names in (["x", "y"], *[["x", "y", "r"]] * 2)]
    spec = f"method {{:agent}} A(x: nat, y: nat) returns (r: int) requires x < 4 && y < 4 && ({requires})"
    result = audited(tmp_path, "\n".join([spec, *(f"ensures {text}" for text, _ in ensures)]), seed=seed)

    inputs = [pair for pair in INPUTS if admits(*pair)]
    stuck = [pair for pair in inputs if not any(all(holds(*pair, r) for _, holds in ensures) for r in OUTPUTS)]
    empty = [line for line, (_, holds) in enumerate(ensures, 2) if all(holds(*p, r) for p in inputs for r in OUTPUTS)]
    found = errors(result.diagnostics)
    if not inputs:
        assert found == {(1, "unsatisfiable-requires")}
        return
    assert sorted(line for line, code in found if code == "vacuous-ensures") == empty
    given = [(d.values["x"], d.values["y"]) for d in result.diagnostics if d.code == "impossible-ensures"]
    assert len(given) == bool(stuck) and set(given) <= set(stuck)
    for constant in (d.values["r"] for d in result.diagnostics if d.code == "constant-meets-spec"):
        assert all(holds(*pair, constant) for pair in inputs for _, holds in ensures)
