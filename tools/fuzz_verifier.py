"""Looks for wrong programs that severa's prover accepts, with whichever Dafny is installed.

    python tools/fuzz_verifier.py [--minutes 60 | --programs N] [--seed 0] [--without RULE ...]

It prints each one that it finds, and then exits with 1. `--without` switches off a rule of docs/guarantee.md, to show
that the search finds the bug which that rule is there for. Ctrl-C ends it early, with the tally so far.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from severa.lang.parser import parse
from severa.lang.program import Program
from severa.lang.source import Diagnostic, Source, SourceError
from severa.proof.batch import prove_all
from severa.proof.gate import admitted
from severa.proof.schedule import cores
from severa.proof.toolchain import find_dafny
from tools.fuzzing.wrong_programs import GOAL, PRELUDE, WrongProgram, wrong_program

PROVED, UNCHECKED = "PROVED FALSE", "PASSED AN UNDEFINED TERM"
REFUSED, AT_GOAL, EARLIER, GAVE_UP = "refused", "stopped at the goal", "stopped before the goal", "gave up"
_IN_A_FILE = 40
_TIME_LIMIT = 8
_PRELUDE = parse(Source("prelude", PRELUDE))
_WITHOUT = {
    2: ("severa.lang.lower_conditions.nests_risky_term", lambda program, quantifier, total: False),
    12: ("severa.lang.lower_conditions.unsplit", lambda quantifier: quantifier),
    14: ("severa.lang.lower.Lowering._keyed", lambda self, index: index),
    16: ("severa.lang.lower.has_risky_bound", lambda program, choice: False),
    20: ("severa.lang.lower.with_defined_ensures", lambda statement, names: statement),
}


@contextmanager
def without(rules: Iterable[int]) -> Iterator[None]:
    with ExitStack() as patches:
        for rule in rules:
            patches.enter_context(patch(*_WITHOUT[rule]))
        yield


def outcomes(seeds: Iterable[int]) -> dict[int, str]:
    """What becomes of each seed's program. Many share a file; one that seems to get through is then tried alone."""
    found, programs = dict[int, str](), dict[int, WrongProgram]()
    for seed in seeds:
        try:
            _joined({seed: wrong_program(seed)})
            programs[seed] = wrong_program(seed)
        except SourceError:
            found[seed] = REFUSED
    items = list(programs.items())
    found |= _judged([dict(items[i : i + _IN_A_FILE]) for i in range(0, len(items), _IN_A_FILE)])
    return found | _judged([{seed: programs[seed]} for seed in programs if found[seed] in (PROVED, UNCHECKED)])


def _joined(programs: dict[int, WrongProgram]) -> Program:
    return admitted([*_PRELUDE, *(d for seed, p in programs.items() for d in parse(Source(str(seed), p.text)))])


def _judged(files: Sequence[dict[int, WrongProgram]]) -> dict[int, str]:
    found = {}
    # Each file is known to be wrong, so the prover need not try it a second time.
    verdicts = prove_all(list(map(_joined, files)), time_limit=_TIME_LIMIT, refuted=lambda position: True)
    with closing(verdicts):
        for position, verdict in verdicts:
            errors = [d for d in verdict.diagnostics if d.severity == "error"]
            for seed, program in files[position].items():
                own = [d for d in errors if d.span.source.name == str(seed)]
                # Alone, it has not got through unless that is the verdict: Dafny may have failed on the text.
                found[seed] = _outcome(program, errors if len(files[position]) == 1 else own)
    return found


def _outcome(program: WrongProgram, errors: Sequence[Diagnostic]) -> str:
    if not errors:
        return PROVED
    if any(error.code != "not-proved" for error in errors):
        return GAVE_UP
    goal = program.text[: program.text.index(GOAL)].count("\n") + 1
    if any(error.span.line != goal for error in errors):
        return EARLIER
    return AT_GOAL if program.well_formed else UNCHECKED


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--programs", type=int, default=sys.maxsize)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program; the others count up from it")
    parser.add_argument("--without", type=int, nargs="+", choices=_WITHOUT, default=[], metavar="RULE")
    options = parser.parse_args()
    seeds, step = range(options.seed, options.seed + options.programs), 2 * _IN_A_FILE * cores()
    tally, started = Counter[str](), time.monotonic()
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
