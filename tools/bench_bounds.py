"""Constrained symbolic regression: `severa.synthesize` beside pyoperon, which gets the same rows and CPU time.

Each finished task is added to the file given by --out, and is not run again. docs/methods/benchmarks.md describes the
method.
"""

import argparse
import json
import math
import os
import statistics
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
from bounded_tasks import breaks, far_points, read_tasks, sample, spec_for, truth, uniform

import severa
from severa.tasks.examples import Example

TRAINING_ROWS = 600
SCORED_POINTS = 10_000
"""The nmse is measured on the first of the uniform test points."""


def cpu_seconds() -> float:
    """Of this process and of those that it has waited for, which include Dafny and Z3."""
    return sum(os.times()[:4])


def nmse(task: dict, points: np.ndarray, predicted: list) -> float:
    """The squared error against the true formula, as a share of its sum of squares."""
    true = truth(task, points[:SCORED_POINTS])
    error = float(np.sum((np.array(predicted[: len(true)], dtype=float) - true) ** 2) / np.sum(true**2))
    return error if math.isfinite(error) else math.inf


def run_severa(task: dict, inputs: np.ndarray, targets: np.ndarray, points: np.ndarray) -> dict:
    names = list(task["variables"])
    rows = [dict(zip([*names, "out"], row, strict=True)) for row in np.column_stack([inputs, targets]).tolist()]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "spec.dfy").write_text(spec_for(task))
        (folder / "train.json").write_text(json.dumps(rows))
        cpu, wall = cpu_seconds(), time.perf_counter()
        try:
            found = severa.synthesize(folder / "spec.dfy", folder / "out", data=folder / "train.json", cache=False)
        except severa.NoProgramError as error:
            return {"proved": False, "cpu": cpu_seconds() - cpu, "formula": str(error), "nmse": math.inf}
        result = {"proved": True, "cpu": cpu_seconds() - cpu, "wall": time.perf_counter() - wall}
        agent = found.agent
    given = [dict(zip(names, map(Fraction, point), strict=True)) for point in points.tolist()]
    outputs = [answer(agent, arguments) for arguments in given]
    clamp = found.chosen.candidate.clamp
    examples = [Example(arguments, {}, 0) for arguments in given[:SCORED_POINTS]]
    return result | {
        "formula": found.chosen.candidate.summary,
        "bounds": found.chosen.candidate.bounds,
        "clamp_rate": clamp(agent.weights, examples) if clamp else 0.0,
        "nmse": nmse(task, points, outputs),
        "violations": int(breaks(task, points, outputs).sum()),
    }


def answer(agent: severa.Agent, arguments: dict) -> Fraction | float:
    """The runtime raises where its own check of the contract fails. That counts as a violation."""
    try:
        return agent(**arguments)
    except severa.SeveraError:
        return math.nan


def run_operon(task: dict, inputs: np.ndarray, targets: np.ndarray, points: np.ndarray, cpu: float, seed: int) -> dict:
    """Operon's limit is on wall time, which a busy machine wastes. So a short run measures its evaluations a second."""
    from pyoperon.sklearn import SymbolicRegressor

    # It computes in 32-bit floats and starts its constants near 1, so it is given targets of that size.
    scale = float(targets.std())
    evaluations, spent, model = 30_000, 0.0, None
    while spent < 0.9 * cpu:
        evaluations = int(evaluations * cpu / spent) if spent else evaluations
        model = SymbolicRegressor(
            allowed_symbols="add,sub,mul,div,square,sqrt,exp,log,sin,cos,tanh,constant,variable",
            objectives=["r2", "length"],
            optimizer_iterations=5,
            model_selection_criterion="minimum_description_length",
            uncertainty=[float(np.std(targets - truth(task, inputs))) / scale],
            population_size=500,
            pool_size=500,
            max_length=40,
            generations=10**6,
            max_evaluations=evaluations,
            n_threads=1,
            random_state=seed,
        )
        started = cpu_seconds()
        model.fit(np.asfortranarray(inputs), targets / scale)
        spent = cpu_seconds() - started
    outputs = (model.predict(np.asfortranarray(points)).astype(float) * scale).tolist()
    broken = breaks(task, points, outputs, tolerance=1e-6 * scale)
    return {"cpu": spent, "nmse": nmse(task, points, outputs), "violations": int(broken.sum())}


def run(task: dict, noise: float, options: argparse.Namespace) -> dict:
    """Draw one task's data, and give it to both systems."""
    rng = np.random.default_rng([options.seed, *task["name"].encode(), round(1000 * noise)])
    inputs, targets = sample(task, TRAINING_ROWS, noise, rng, relative=options.relative)
    points = np.vstack([uniform(task, options.points // 2, rng), far_points(task, options.points // 2, rng)])
    ours = run_severa(task, inputs, targets, points)
    return {"severa": ours, "pyoperon": run_operon(task, inputs, targets, points, ours["cpu"], options.seed)}


def line(record: dict) -> str:
    """One task's row of the Markdown table."""
    ours, theirs = record["severa"], record["pyoperon"]
    how = {"formula": "formula", "clamp": f"clamp, {ours.get('clamp_rate', 0):.2%}", "": "no bounds"}
    cells = [record["name"], how[ours["bounds"]] if ours["proved"] else "not proved", f"{ours['cpu']:.0f}"]
    cells += [f"{ours['nmse']:.1e}", ours.get("violations", ""), f"{theirs['nmse']:.1e}", theirs["violations"]]
    return f"| {' | '.join(map(str, cells))} |"


def summary(records: list[dict]) -> str:
    lines = ["| task | proved of | CPU s | nmse | violations | pyoperon nmse | violations |", "| --- " * 7 + "|"]
    lines += [*map(line, records), ""]
    for system in ("severa", "pyoperon"):
        results = [record[system] for record in records]
        errors, seconds = [r["nmse"] for r in results], [r["cpu"] for r in results]
        lines.append(
            f"{system}: median nmse {statistics.median(errors):.1e}, worst {max(errors):.1e}; "
            f"{sum(bool(r.get('violations')) for r in results)} of {len(results)} tasks with a violation; "
            f"CPU seconds {statistics.mean(seconds):.1f} on average, {max(seconds):.1f} at most"
        )
    kinds = [record["severa"].get("bounds") for record in records]
    wins = sum(record["severa"]["nmse"] <= record["pyoperon"]["nmse"] for record in records)
    proved = f"{len(kinds) - kinds.count(None)} proved: {kinds.count('formula')} of the formula itself"
    return "\n".join([*lines, f"{proved}, {kinds.count('clamp')} by a clamp; severa's nmse is the lower on {wins}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", type=Path, help="a file like tools/other_formulas.jsonl")
    parser.add_argument("--out", type=Path, required=True, help="results, as JSON Lines")
    parser.add_argument("--only", nargs="+", help="the names of the tasks to run")
    parser.add_argument("--noise", type=float, nargs="+", default=[0.05, 0.1], help="as a share of the values' spread")
    parser.add_argument("--relative", action="store_true", help="make the noise a share of each value instead")
    parser.add_argument("--points", type=int, default=100_000, help="at how many inputs to check the bounds")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not options.tasks.is_file():
        parser.error(f"there is no file {options.tasks}")
    tasks = read_tasks(options.tasks, options.only)
    if not tasks:
        parser.error(f"{options.tasks} has no such task")
    options.out.touch()
    records = [json.loads(text) for text in options.out.read_text().splitlines()]
    for noise in options.noise:
        setting = {"noise": noise, "relative": options.relative, "points": options.points, "seed": options.seed}
        done = {record["name"]: record for record in records if record["setting"] == setting}
        for count, task in enumerate(tasks, 1):
            if (name := task["name"]) not in done:
                done[name] = {"name": name, "setting": setting} | run(task, noise, options)
                with options.out.open("a") as file:
                    file.write(json.dumps(done[name]) + "\n")
                print(f"{count}/{len(tasks)} {line(done[name])} {done[name]['severa']['formula']}", file=sys.stderr)
        print(f"\nNoise {noise:.0%}\n\n{summary([done[task['name']] for task in tasks])}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("interrupted; the same command goes on from the last finished task")
