"""Looks for wrong programs that severa's prover accepts, with whichever Dafny is installed.

    python tools/fuzz_verifier.py [--minutes 60 | --programs N] [--seed 0] [--without RULE ...]

It prints each one that it finds, and then exits with 1. `--without` switches off a rule of docs/internals/guarantee.md,
to show that the search finds the bug which that rule is there for. Ctrl-C ends it early, with the tally so far.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from severa.lang.parser import parse
from severa.lang.program import Program
from severa.lang.source import Source, SourceError
from severa.proof.gate import admitted
from severa.proof.prover import prove, prove_all
from severa.proof.report import ProofOutcome
from severa.proof.schedule import cores
from severa.proof.toolchain import find_dafny
from severa.proof.verdicts import Verdict
from tools.fuzzing.wrong_programs import GOAL, PRELUDE, WrongProgram, wrong_program

# What can become of a wrong program. The first two are bugs.
PROVED = "PROVED FALSE"
UNCHECKED = "PASSED AN UNDEFINED TERM"
REFUSED = "refused"
AT_GOAL = "stopped at the goal"
EARLIER = "stopped before the goal"

_PROGRAMS_A_CORE = 40
_TIME_LIMIT = 8
_PRELUDE = parse(Source("prelude", PRELUDE))
# For each rule: the function that applies it, and a stand-in that does nothing.
_WITHOUT = {
    2: ("severa.lang.workarounds.nests_risky_term", lambda program, quantifier, total: False),
    12: ("severa.lang.workarounds.unsplit", lambda quantifier: quantifier),
    14: ("severa.lang.lower.Lowering._keyed", lambda self, index: index),
    16: ("severa.lang.lower.has_risky_bound", lambda program, choice: False),
    20: ("severa.lang.lower.with_defined_ensures", lambda statement, names: statement),
    21: ("severa.lang.lower.Lowering._clamped", lambda self, update: update),
    22: ("severa.lang.lower.with_an_assertion", lambda function: function),
    23: ("severa.lang.lower.hide_from_intervals", lambda declarations, names: declarations),
}


@contextmanager
def without(rules: Iterable[int]) -> Iterator[None]:
    """Switch these rules off inside the block."""
    with ExitStack() as patches:
        for rule in rules:
            patches.enter_context(patch(*_WITHOUT[rule]))
        yield


def outcomes(seeds: Iterable[int]) -> dict[int, str]:
    """What becomes of each seed's program."""
    found: dict[int, str] = {}
    programs: dict[int, Program] = {}
    for seed in seeds:
        try:
            programs[seed] = _read(wrong_program(seed).text)
        except SourceError:
            found[seed] = REFUSED
    admitted_seeds = list(programs)
    # Each is known to be wrong, so the prover need not try it a second time.
    verdicts = prove_all(list(programs.values()), time_limit=_TIME_LIMIT, refuted=lambda position: True)
    with closing(verdicts):
        for position, verdict in verdicts:
            found[admitted_seeds[position]] = _outcome(wrong_program(admitted_seeds[position]), verdict)
    return found


def _read(text: str) -> Program:
    return admitted([*_PRELUDE, *parse(Source("wrong.dfy", text))])


def _outcome(program: WrongProgram, verdict: Verdict) -> str:
    """Say where the prover stopped a wrong program, if it did."""
    if verdict.outcome is not ProofOutcome.NOT_PROVED:
        return PROVED if verdict.proved else verdict.outcome.value
    goal = program.text[: program.text.index(GOAL)].count("\n") + 1
    if any(d.span.line != goal for d in verdict.diagnostics if d.severity == "error"):
        return EARLIER
    if program.well_formed:
        return AT_GOAL
    # Dafny does not always list every error, so the term has got through only if all but the goal is proved.
    return UNCHECKED if prove(_read(program.text.replace(GOAL, "")), time_limit=_TIME_LIMIT).proved else EARLIER


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--programs", type=int, default=sys.maxsize)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program; the others count up from it")
    parser.add_argument("--without", type=int, nargs="+", choices=_WITHOUT, default=[], metavar="RULE")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.programs)
    step = _PROGRAMS_A_CORE * cores()
    tally: Counter[str] = Counter()
    started = time.monotonic()
    with without(options.without), suppress(KeyboardInterrupt):
        while seeds and time.monotonic() - started < 60 * options.minutes:
            for seed, outcome in outcomes(seeds[:step]).items():
                program = wrong_program(seed)
                tally[f"{'protected' if program.well_formed else 'unprotected'}, {outcome}"] += 1
                if outcome in (PROVED, UNCHECKED):
                    print(f"// seed {seed}: {outcome}\n{program.text}", flush=True)
            seeds = seeds[step:]
            print(f"{tally.total():,} programs in {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(f"Dafny {find_dafny().version}", *(f"{n:8,} {what}" for what, n in sorted(tally.items())), sep="\n")
    return int(any(what.endswith((PROVED, UNCHECKED)) for what in tally))


if __name__ == "__main__":
    sys.exit(main())
