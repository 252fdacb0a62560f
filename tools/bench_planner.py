"""Runs the fallback planner on specs, proves its candidates, and reports what it solved.

python tools/bench_planner.py [--show] [SPEC-OR-FOLDER ...]
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from severa.lang.source import SourceError
from severa.proof.gate import admit, read_spec
from severa.proof.prover import prove
from severa.search.fallbacks.planner import FallbackPlanner
from severa.search.problem import SearchAttempt, SearchCandidate, SynthesisProblem

TESTS = Path(__file__).resolve().parent.parent / "tests"
SPECS = [
    *(
        TESTS / "conformance" / name / "spec.dfy"
        for name in ("examples/refund", "examples/desk", "examples/threshold", "gate")
    ),
    TESTS / "specs",
]


def attempt(problem: SynthesisProblem, candidate: SearchCandidate) -> SearchAttempt:
    try:
        program = admit(problem.spec, candidate.text)
    except SourceError as error:
        return SearchAttempt(candidate, "refused", tuple(error.diagnostics))
    verdict = prove(program)
    return SearchAttempt(candidate, verdict.outcome.value, verdict.diagnostics, program)


def solve(path: Path, show: bool) -> bool:
    """Prove the planner's candidates until one passes or none is left, and print a line about it."""
    problem = SynthesisProblem(read_spec(path), path.parent, (), None, 0)
    planner = FallbackPlanner()
    attempts: list[SearchAttempt] = []
    started = time.monotonic()
    proving = 0.0
    while candidates := planner.propose(problem, attempts):
        for candidate in candidates:
            before = time.monotonic()
            attempts.append(attempt(problem, candidate))
            proving += time.monotonic() - before
            if show:
                print(candidate.text, *(f"{d.span.text!r}: {d.message}" for d in attempts[-1].diagnostics), sep="\n")
            if attempts[-1].proved:
                break
    solved = any(a.proved for a in attempts)
    outcome = attempts[-1].candidate.summary if solved else f"UNSOLVED: {planner.explain()}"
    times = f"search {time.monotonic() - started - proving:4.1f} s  Dafny {proving:4.1f} s"
    print(
        f"{path.parent.name + '/' + path.stem:32} {times}  [{', '.join(a.verdict for a in attempts)}]  {outcome}",
        flush=True,
    )
    return solved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=SPECS)
    parser.add_argument("--show", action="store_true", help="print each candidate and Dafny's messages")
    options = parser.parse_args()
    paths: list[Path] = []
    for path in options.paths:
        paths += sorted(path.rglob("*.dfy")) if path.is_dir() else [path]
    print(f"solved {sum(solve(path, options.show) for path in paths)} of {len(paths)}")


if __name__ == "__main__":
    main()
