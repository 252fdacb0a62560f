"""Benchmarks the formula planner end to end, through `severa.synthesize`.

curve      programs/curve, with fresh data for each seed
measured   NIST's Hahn1, Chwirut1 and Misra1a, with and without contracts/math.dfy

The second reads the folder --data. It holds `x,y` tables, and measured.jsonl with a line for each: `name`, `file`,
`constraints` (as in bounded_tasks.py) and `rss_of_certified_model_on_these_rows`.
"""

import argparse
import csv
import json
import math
import runpy
import statistics
import tempfile
import time
from pathlib import Path

from bounded_tasks import MATH, spec_for

import severa

ROOT = Path(__file__).resolve().parent.parent


def solve(spec: str, train: list[dict], test: list[dict], result: str = "out") -> tuple[float, str]:
    """The agent's squared error on `test`, and a line about it."""
    with tempfile.TemporaryDirectory() as name:
        folder, started = Path(name), time.perf_counter()
        (folder / "spec.dfy").write_text(spec)
        (folder / "train.json").write_text(json.dumps(train))
        try:
            found = severa.synthesize(folder / "spec.dfy", folder / "out", data=folder / "train.json")
        except severa.NoProgramError as error:
            return math.nan, str(error)
        seconds, agent = time.perf_counter() - started, found.agent
        runs = [agent.run(**{key: value for key, value in row.items() if key != result}) for row in test]
    error = sum((float(run.output) - row[result]) ** 2 for run, row in zip(runs, test, strict=True))
    first_try = statistics.mean(run.trace.first_try_rate for run in runs)
    return error, f"first try {first_try:.0%}  {seconds:3.0f} s  {found.chosen.candidate.summary}"


def curve(seeds: int) -> None:
    measurements = runpy.run_path(str(ROOT / "programs/curve/make_data.py"))["measurements"]
    truth = [{"x": i / 40, "y": math.sqrt(1.23 * i / 40)} for i in range(401)]
    for seed in range(seeds):
        train = [{k: float(v) for k, v in row.items()} for row in csv.DictReader(measurements(seed).splitlines())]
        error, line = solve((ROOT / "programs/curve/spec.dfy").read_text(), train, truth, "y")
        print(f"seed {seed}  nmse {error / sum(row['y'] ** 2 for row in truth):.1e}  {line}", flush=True)


def measured(data: Path, tasks: list[dict]) -> None:
    for task in tasks:
        table = csv.DictReader((data / task["file"]).read_text().splitlines())
        rows = [{"x": float(row["x"]), "out": float(row["y"])} for row in table]
        ranges = {"x": (min(row["x"] for row in rows), max(row["x"] for row in rows))}
        for label, header in (("no externs", ""), ("math.dfy", MATH)):
            error, line = solve(spec_for(task | {"variables": ranges}, header), rows, rows)
            ratio = error / task["rss_of_certified_model_on_these_rows"]
            print(f"{task['name']:9} {label:10}  RSS / certified {ratio:.2f}  {line}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=["curve", "measured"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", nargs="+", help="the names of the tasks to run")
    parser.add_argument("--seeds", type=int, default=5, help="for curve")
    options = parser.parse_args()
    if options.suite == "curve":
        return curve(options.seeds)
    path = options.data and options.data / "measured.jsonl"
    if not path or not path.is_file():
        parser.error("--data must name the folder that holds measured.jsonl")
    tasks = [json.loads(line) for line in path.read_text().splitlines()]
    tasks = [task for task in tasks if not options.only or task["name"] in options.only]
    return measured(options.data, tasks)


if __name__ == "__main__":
    main()
