from itertools import islice

import pytest

from severa.analysis.counterexamples.search import find_counterexample
from severa.proof.gate import read_program
from tests.support import ROOT
from tools.bench_mutants import measure, mutants, proved_files

pytestmark = pytest.mark.slow


@pytest.mark.dafny
def test_no_broken_mutant_is_proved_and_each_has_a_counterexample():
    paths = [ROOT / "programs/refund/agent.dfy", *(ROOT / f"fallbacks/{name}.dfy" for name in ("truncate", "default"))]
    rows = list(measure(list(islice(mutants(paths, seed=0), 12)), runs=2_000, time_limit=20))
    broken = [row for row in rows if row["broken"]]
    assert len(rows) == 12
    assert len(broken) >= 5
    assert [row for row in broken if row["verdict"] == "proved" or not row["confirmed"]] == []
    assert [row for row in rows if row["verdict"] == "proved" and row["confirmed"]] == []


@pytest.mark.parametrize("path", proved_files(), ids=lambda path: path.relative_to(ROOT).as_posix())
def test_a_proved_program_is_not_called_wrong(path):
    found = find_counterexample(read_program(path), folder=path.parent, seconds=0.25)
    assert not (found and found.confirmed)
