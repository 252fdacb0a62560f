"""Benchmarks the formula planner end to end, through `severa.synthesize`.

curve      programs/curve, with fresh data for each seed
measured   NIST's Hahn1, Chwirut1 and Misra1a, with and without contracts/math.dfy
bounded    textbook formulas with symbolic bounds

The last two read a folder, given by --data, whose files docs/formulas.md describes.
"""

import argparse
import ast
import csv
import json
import math
import random
import runpy
import statistics
import tempfile
import time
from pathlib import Path

import severa

ROOT = Path(__file__).resolve().parent.parent
MATH = 'include "contracts/math.dfy"\n'
PARAMETER = 'method {:model "parameter"} Param() returns (p: real)\n'
HELPERS = """
function Abs(a: real): real { if a < 0.0 then -a else a }
function Min(a: real, b: real): real { if a < b then a else b }
function Max(a: real, b: real): real { if a < b then b else a }
"""
OPERATORS = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.And: "&&"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}


def dafny(node: ast.AST) -> str:
    """A constraint's Python notation as Dafny."""
    match node:
        case ast.Expression(body):
            return dafny(body)
        case ast.Constant(value):
            return repr(float(value))
        case ast.Name(name):
            return repr(math.pi) if name == "pi" else name
        case ast.UnaryOp(ast.USub(), operand):
            return f"-{dafny(operand)}"
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))):
            return f"({' * '.join([dafny(base)] * power)})"
        case ast.BinOp(base, ast.Pow(), power):
            return f"Pow({dafny(base)}, {dafny(power)})"
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) | ast.BoolOp(op, [left, right]):
            return f"({dafny(left)} {OPERATORS[type(op)]} {dafny(right)})"
        case ast.Call(ast.Name(name), args):
            return f"{name.capitalize()}({', '.join(map(dafny, args))})"
    raise ValueError(f"cannot translate {ast.unparse(node)}")


def spec_for(task: dict, ranges: dict, header: str = MATH) -> str:
    """The task's signs and bounds. Its other constraints compare two calls, which one `ensures` cannot do."""
    lines = [f"method {{:agent}} F({', '.join(f'{name}: real' for name in ranges)}) returns (out: real)"]
    lines += [f"  requires {float(low)} <= {name} <= {float(high)}" for name, (low, high) in ranges.items()]
    for constraint in task["constraints"]:
        if constraint["kind"] in ("sign", "bound"):
            parts = [constraint[key] for key in ("when", "holds") if key in constraint]
            lines.append("  ensures " + " ==> ".join(dafny(ast.parse(part, mode="eval")) for part in parts))
    return header + PARAMETER + HELPERS + "\n".join(lines) + "\n"


def sample(task: dict, count: int, noise: float, seed: int) -> list[dict]:
    """Uniform inputs, and the formula's value with Gaussian noise in proportion to its standard deviation."""
    rng, formula = random.Random(seed), compile(task["formula"], task["name"], "eval")
    rows = [{name: rng.uniform(*ends) for name, ends in task["variables"].items()} for _ in range(count)]
    values = [eval(formula, vars(math) | {"pow": pow}, row) for row in rows]
    spread = noise * statistics.pstdev(values)
    return [row | {"out": rng.gauss(value, spread)} for row, value in zip(rows, values, strict=True)]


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
            error, line = solve(spec_for(task, ranges, header), rows, rows)
            ratio = error / task["rss_of_certified_model_on_these_rows"]
            print(f"{task['name']:9} {label:10}  RSS / certified {ratio:.2f}  {line}", flush=True)


def bounded(tasks: list[dict], noise: float) -> None:
    scores = []
    for task in tasks:
        test = sample(task, 400, 0.0, seed=1)
        error, line = solve(spec_for(task, task["variables"]), sample(task, 600, noise, seed=0), test)
        scores.append(error / sum(row["out"] ** 2 for row in test))
        print(f"{task['name']:18} nmse {scores[-1]:.1e}  {line}", flush=True)
    if proved := [score for score in scores if not math.isnan(score)]:
        middle, worst = statistics.median(proved), max(proved)
        print(f"{len(proved)} of {len(scores)} proved; median nmse {middle:.1e}, worst {worst:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=["curve", "measured", "bounded"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", nargs="+", help="the names of the tasks to run")
    parser.add_argument("--seeds", type=int, default=5, help="for curve")
    parser.add_argument("--noise", type=float, default=0.05, help="for bounded")
    options = parser.parse_args()
    if options.suite == "curve":
        return curve(options.seeds)
    path = options.data and options.data / ("measured.jsonl" if options.suite == "measured" else "tasks.jsonl")
    if not path or not path.is_file():
        parser.error("--data must name the folder that holds measured.jsonl and tasks.jsonl")
    tasks = [json.loads(line) for line in path.read_text().splitlines()]
    tasks = [task for task in tasks if not options.only or task["name"] in options.only]
    return measured(options.data, tasks) if options.suite == "measured" else bounded(tasks, options.noise)


if __name__ == "__main__":
    main()
