import pytest

from severa.proof.gate import read_program
from severa.runtime.machine import Machine

bench = pytest.importorskip("tools.bench_rules", reason="the benchmark needs cedarpy")


@pytest.mark.slow
def test_every_way_of_writing_the_rule_gives_the_same_verdicts():
    ways = [*bench.compiled(Machine(read_program(bench.SPEC))), bench.by_hand(), bench.by_cedar(), bench.by_z3()]
    assert [[case() for case in cases] for cases in ways] == [bench.EXPECTED] * 5
