"""Time and memory of whole commands at the usual size and at ten times that. docs/methods/benchmarks.md has the
results.

Each command runs in a fresh process with an empty cache. Time is that of the processor, Dafny's and Z3's included.
"""

import argparse
import json
import math
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

PROGRAMS = Path(__file__).resolve().parent.parent / "programs"
RULE = """
datatype Plan@ = Free@ | Paid@(seats: nat)

/** The plan of a customer who has spent this much. */
function PlanOf@(spent: nat): Plan@
{
  if spent < @ then Free@ else Paid@(spent / 10)
}

function Ceiling@(plan: Plan@): nat
{
  if plan.Free@? then 100 + @ else 200 + plan.seats
}

lemma CeilingIsUseful@(plan: Plan@)
  ensures Ceiling@(plan) >= 100
{
}

predicate Rule@(spent: nat, credit: int)
{
  credit <= Ceiling@(PlanOf@(spent))
}
"""
AGENT = """
method {:model "llm"} Llm(instructions: string, spent: nat) returns (credit: int)

method {:agent} Credit(spent: nat) returns (credit: int)
  ensures credit >= 0
"""

Commands = Iterator[tuple[str, list[object]]]


def spec(lines: int) -> Commands:
    """Write a spec of about that many lines, and yield the commands to time on it."""
    rules = [str(number) for number in range(1, lines // (RULE.count("\n") + 1) + 2)]
    clauses = "".join(f"  ensures Rule{number}(spent, credit)\n" for number in rules)
    Path("spec.dfy").write_text("".join(RULE.replace("@", number) for number in rules) + AGENT + clauses)
    Path("greedy.py").write_text("def ask(instructions, spent):\n    return 10**6\n")
    yield "synthesize", ["synthesize", "spec.dfy", "--out", "agent"]
    yield "verify", ["verify", "agent"]
    yield "run", ["run", "agent", "--input", '{"spent": 50}', "--model", "Llm=python:greedy:ask"]


def data(rows: int) -> Commands:
    """Write that many noisy points of a curve, and yield the commands to time on them."""
    rng = random.Random(0)
    with Path("data.csv").open("w") as file:
        file.write("x,y\n")
        for x in (rng.uniform(0, 10) for _ in range(rows)):
            file.write(f"{x:.6f},{math.sqrt(1.23 * x) + rng.gauss(0, 0.05):.6f}\n")
    yield "synthesize", ["synthesize", PROGRAMS / "curve" / "spec.dfy", "--data", "data.csv", "--out", "agent"]
    yield "eval", ["eval", "agent", "--data", "data.csv"]


def logs(conversations: int) -> Commands:
    """Write a log, and yield the commands to time on it.

    Each conversation has twenty messages. One in ten cancels someone else's order.
    """

    def call(name: str, reply: object, **arguments: str) -> Iterator[dict]:
        function = {"name": name, "arguments": json.dumps(arguments)}
        yield {"role": "assistant", "tool_calls": [{"id": "c", "function": function}]}
        yield {"role": "tool", "tool_call_id": "c", "content": json.dumps(reply)}

    with Path("log.jsonl").open("w") as file:
        for number in range(conversations):
            user = f"user{number}"
            messages = [{"role": "user", "content": "Hello."}, *call("SignIn", user, email=f"{user}@example.com")]
            for order in (f"{number}-{part}" for part in range(4)):
                messages += call("LookUp", {"owner": user if number % 10 else "bob", "pending": True}, id=order)
                messages += call("Cancel", "ok", id=order)
            file.write(json.dumps({"messages": [*messages, {"role": "assistant", "content": "Done."}]}) + "\n")
    yield "replay", ["replay", PROGRAMS / "desk", "log.jsonl", "--out", "record"]
    yield "report", ["report", "record"]


SUITES = {"spec": (spec, "lines", 500), "data": (data, "rows", 100_000), "logs": (logs, "conversations", 1_000)}


class Cost(NamedTuple):
    """CPU time, and the peak resident memory of the largest process."""

    seconds: float
    mebibytes: float


def measure(arguments: list[object]) -> Cost:
    """Run one command of severa."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, "-m", "severa", *map(str, arguments)]
        process = subprocess.Popen(command, env=os.environ | {"SEVERA_CACHE": cache}, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        expected_status = 1 if arguments[0] == "replay" else 0  # the log has breaches
        if os.waitstatus_to_exitcode(status) != expected_status:
            output.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{output.read()[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def main() -> None:
    """Print a Markdown table with a row for each command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="spec|data|logs", default=list(SUITES))
    parser.add_argument("--scale", type=float, default=1, help="multiplies both sizes")
    options = parser.parse_args()
    print("| Input | Command | CPU seconds | Growth | Peak MiB | Growth |\n" + "| --- " * 6 + "|")
    for commands, unit, usual in map(SUITES.__getitem__, options.suites):
        sizes = [round(usual * options.scale * times) for times in (1, 10)]
        found = {}
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                for name, arguments in commands(size):
                    found.setdefault(name, []).append(measure(arguments))
                os.chdir(PROGRAMS)
        for name, (small, large) in found.items():
            seconds = f"{small.seconds:.1f} → {large.seconds:.1f} | {large.seconds / small.seconds:.1f}"
            memory = f"{small.mebibytes:,.0f} → {large.mebibytes:,.0f} | {large.mebibytes / small.mebibytes:.1f}"
            print(f"| {sizes[0]:,} → {sizes[1]:,} {unit} | `{name}` | {seconds} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
