"""From spec to bundle, on a noisy curve and on laboratory data."""

import csv
import json
import math
from pathlib import Path

import pytest

import severa

pytestmark = [pytest.mark.slow, pytest.mark.dafny]

ROOT = Path(__file__).parents[3]
MEASURED = ROOT.parent / "shared" / "data" / "symreg"
CURVE = ROOT / "programs" / "curve"


def test_the_curve_is_recovered_with_its_bounds_proved_of_the_formula(tmp_path):
    found = severa.synthesize(CURVE / "spec.dfy", tmp_path / "out")
    agent, truth = found.agent, {i / 20: math.sqrt(1.23 * i / 20) for i in range(201)}
    error = sum((agent(x=x) - y) ** 2 for x, y in truth.items())
    assert error / sum(y * y for y in truth.values()) < 1e-4
    assert "proved of the formula itself" in str(found) and found.to_json()["clamp_rate"] is None
    assert found.scores["test"].first_try_rate == 1


@pytest.mark.skipif(not MEASURED.is_dir(), reason="NIST's measurements are not beside the checkout")
def test_chwirut1_is_fitted_nearly_as_well_as_by_the_certified_model(tmp_path):
    tasks = map(json.loads, (MEASURED / "measured.jsonl").read_text().splitlines())
    [task] = [task for task in tasks if task["name"] == "Chwirut1"]
    (tmp_path / "spec.dfy").write_text(
        'method {:model "parameter"} Param() returns (p: real)\n'
        "method {:agent} Response(x: real) returns (y: real) requires 0.5 <= x <= 6.0 ensures y > 0.0"
    )
    agent = severa.synthesize(tmp_path / "spec.dfy", tmp_path / "out", data=MEASURED / task["file"], budget=2).agent
    rows = csv.DictReader((MEASURED / task["file"]).read_text().splitlines())
    error = sum((agent(x=float(row["x"])) - float(row["y"])) ** 2 for row in rows)
    assert error < 1.5 * task["rss_of_certified_model_on_these_rows"]
