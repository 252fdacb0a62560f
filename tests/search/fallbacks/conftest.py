"""Specs, planned for and proved once each."""

from functools import cache
from pathlib import Path

import pytest

from severa.proof.gate import admit, read_spec
from severa.proof.prover import prove
from severa.runtime.machine import Machine
from severa.search.fallbacks.planner import FallbackPlanner
from severa.search.problem import SynthesisProblem
from tests.support import EXAMPLES, ROOT


def problem_at(path: Path) -> SynthesisProblem:
    return SynthesisProblem(read_spec(path), path.parent, (), None, 0)


def first_candidate(problem: SynthesisProblem):
    # No limit of time, so that a busy machine finds the same candidate.
    [candidate] = FallbackPlanner(seconds=float("inf")).propose(problem, [])
    return admit(problem.spec, candidate.text)


@pytest.fixture(scope="session")
def proved():
    """A machine for the planner's first candidate for a named spec, which Dafny has proved."""

    @cache
    def machine(name: str) -> Machine:
        path = EXAMPLES / name / "spec.dfy" if (EXAMPLES / name).is_dir() else ROOT / "tests" / "specs" / f"{name}.dfy"
        program = first_candidate(problem_at(path))
        verdict = prove(program, time_limit=60)
        assert verdict.proved, verdict.diagnostics
        return Machine(program, path.parent)

    return machine


@pytest.fixture
def problem(tmp_path):
    """The problem that a spec's text poses."""

    def pose(text: str) -> SynthesisProblem:
        (tmp_path / "spec.dfy").write_text(text, encoding="utf-8")
        return problem_at(tmp_path / "spec.dfy")

    return pose


@pytest.fixture
def planned(problem):
    """A machine for the planner's first candidate for a spec's text. It is admitted, but Dafny is not asked."""
    return lambda text: Machine(first_candidate(problem(text)))
