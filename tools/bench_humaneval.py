"""Takes the HumanEval-Dafny programs through the front end, Dafny and the runtime, and counts how far they get.

    python tools/bench_humaneval.py PROGRAMS.jsonl [--inputs 30] [--only ID ...]

Each line of the file has an `id` and a `program`. The exit status is 1 if a proved program breaks its `ensures`.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

from severa.analysis.generate import inputs
from severa.errors import ContractError, LimitError
from severa.lang import tree as t
from severa.lang.checker import check
from severa.lang.parser import parse
from severa.lang.printer import show_program
from severa.lang.program import Program
from severa.lang.source import Source, SourceError
from severa.proof.admission import check_admissible
from severa.proof.prover import prove
from severa.proof.toolchain import find_dafny
from severa.runtime.machine import Machine

# Generated inputs include huge numbers, on which a correct loop would run for years.
SECONDS_A_RUN = 0.2


def run_methods(program: Program, count: int) -> Counter[str]:
    """Run each method on generated inputs. The runtime itself checks the `ensures` on exit."""
    machine = Machine(program, check_seconds=SECONDS_A_RUN)
    tally: Counter[str] = Counter()
    for method in program.routines.values():
        if not isinstance(method, t.Method) or method.ghost:
            continue
        rows = [] if method.type_params else inputs(machine, count, 0, method.name)
        tally["methods run" if rows else "methods generic or with no input found"] += 1
        for row in rows:
            try:
                run = machine.run(row, {}, method.name, seconds=SECONDS_A_RUN)
            except LimitError:
                tally["runs out of time"] += 1
            except ContractError as error:
                print(f"  {method.name} on {row}: {error}")
                tally["breaches"] += 1
            else:
                tally["runs with a clause undecided" if run.trace.notes else "runs checked in full"] += 1
    return tally


def measure(name: str, text: str, count: int) -> Counter[str]:
    """Count each stage that one program gets through."""
    tally = Counter({"programs": 1})
    try:
        written = parse(Source(name, text))
        program = check(written)
        tally["parse, check and print back"] += parse(Source(name, show_program(written))) == written
        check_admissible(program)
    except SourceError as error:
        print(f"{name}: refused: {error.diagnostics[0].message}")
        return tally
    verdict = prove(program)
    tally.update(["admitted", verdict.outcome.value])
    errors = [f"{d.span}: {d.message}" for d in verdict.diagnostics if d.severity == "error"]
    print(f"{name}: {verdict.outcome.value}", *errors[:1])
    return tally + run_methods(program, count) if verdict.proved else tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--inputs", type=int, default=30, help="inputs for each method")
    parser.add_argument("--only", nargs="+", metavar="ID")
    args = parser.parse_args()
    total = Counter[str]()
    for row in map(json.loads, args.programs.read_text("utf-8").strip().split("\n")):
        if not args.only or row["id"] in args.only:
            total += measure(row["id"], row["program"], args.inputs)
    print(f"\nDafny {find_dafny().version}", *(f"{n:6} {what}" for what, n in total.items()), sep="\n")
    print(f"{total['breaches']:6} breaches in all")
    return int(total["breaches"] > 0)


if __name__ == "__main__":
    sys.exit(main())
