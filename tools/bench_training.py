"""Measures `severa train`. docs/methods/benchmarks.md has the figures.

    python tools/bench_training.py word_problems FOLDER     # three seeds, with the filter on and off
    python tools/bench_training.py shop FOLDER
    python tools/bench_training.py tau2 FOLDER --data TAU2_DATA

It runs the commands that a user would, on one thread. What is finished is kept in FOLDER and not run again.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from itertools import accumulate
from pathlib import Path
from statistics import fmean

import numpy

from severa.learn.recipes import read_recipe

ROOT = Path(__file__).resolve().parent.parent


def severa(result_file, *args, reply_tokens=None):
    """Run a command, unless `result_file` has its result. Returns its JSON, with the seconds that it took."""
    if not result_file.exists():
        env = os.environ | {"OMP_NUM_THREADS": "1"}
        if reply_tokens:
            env["SEVERA_REPLY_TOKENS"] = str(reply_tokens)
        wall, cpu = time.perf_counter(), children_cpu()
        command = [sys.executable, "-m", "severa", *map(str, args), "--json"]
        result = json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)
        result_file.write_text(json.dumps(result | {"wall": time.perf_counter() - wall, "cpu": children_cpu() - cpu}))
    return json.loads(result_file.read_text())


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def train(out, program, recipe, seed, *options):
    """Train a shipped program with a shipped recipe, print a summary, and return the lines of its metrics file."""
    agent = ROOT / "programs" / program / "agent.dfy"
    file = ROOT / "trainers" / f"{recipe}.toml"
    done = severa(out.with_suffix(".json"), "train", agent, "--recipe", file, "--out", out, "--seed", seed, *options)
    lines = [json.loads(line) for line in Path(done["metrics"]).read_text().splitlines()]
    before, after = done["before"].get("test"), done["after"].get("test")
    print(f"{out.name}: {done['steps']} steps, {done['updates']} updates, best {done['best_step']}", end="; ")
    print(f"{done['wall']:.0f} s, {done['cpu']:.0f} CPU s; {done['violations']} violations")
    for name in ("score", "score_with_writes", "do_nothing", "do_nothing_with_writes", "first_try_rate"):
        if before and name in before:
            print(f"  test {name}: {before[name]:.3f} -> {after[name]:.3f}")
    return lines


def evaluate(result_file, agent, recipe, *options):
    """Evaluate an agent and print its metrics. The recipe's limit on a reply spares the untuned model's long ones."""
    limit = read_recipe(ROOT / "trainers" / f"{recipe}.toml").rollouts.max_tokens
    result = severa(result_file, "eval", agent, "--no-cache", *options, reply_tokens=limit)
    writes = f", with writes {result['with_writes']['score']:.3f}" if result.get("with_writes") else ""
    rates = f"first try {result['first_try_rate']:.3f}, {result['violations']} violations"
    print(f"  {result_file.stem}: score {result['score']:.3f}{writes}, {rates}")


def word_problems(folder, seeds, arms):
    home = ROOT / "programs" / "word_problems"
    runs = {}
    unseen = ("--data", home / "unseen.jsonl")
    for seed in seeds:
        for arm in arms:
            off = ("--set", "filter.strategy=off") if arm == "off" else ()
            runs[arm, seed] = train(folder / f"{arm}-{seed}", "word_problems", "grpo_cpu", seed, *off)
            if arm == "on":
                evaluate(folder / f"unseen-{seed}.json", folder / f"on-{seed}", "grpo_cpu", *unseen, "--seed", seed)
    model = f"Llm={read_recipe(ROOT / 'trainers' / 'grpo_cpu.toml').model}"
    evaluate(folder / "unseen-untuned.json", home / "agent.dfy", "grpo_cpu", *unseen, "--model", model)
    if len(arms) == 2:
        compare([(runs["on", seed], runs["off", seed]) for seed in seeds])


def compare(pairs):
    """Compare each seed's filtered and unfiltered runs, over the steps that both made. Times leave out validation."""
    pairs = [(on[: len(off)], off[: len(on)]) for on, off in pairs]
    for clock in ("cpu", "time"):
        for part in ("generation", "update", "step"):
            key = f"{clock}/{part}"
            seconds = [(total(on, key), total(off, key)) for on, off in pairs]
            saved = 1 - sum(on for on, _ in seconds) / sum(off for _, off in seconds)
            each = ", ".join(f"{on:.0f} s against {off:.0f} s" for on, off in seconds)
            print(f"{key}: {saved:.1%} less ({each})")
    for share in (0.25, 0.5, 0.75, 1):
        for clock in ("cpu", "time", None):
            scores = [scores_at(share, on, off, clock) for on, off in pairs]
            on, off = (fmean(side) for side in zip(*scores, strict=True))
            print(f"validation at {share:.0%} of the filtered run, by {clock or 'steps'}: {on:.3f} on, {off:.3f} off")


def total(run, key):
    """The sum of a metric over a run's steps. The first line is of the start, which is no step."""
    return sum(line[key] for line in run[1:])


def scores_at(share, on, off, clock):
    """Each run's score once it has spent that share of what the filtered one spent in all, by linear interpolation."""

    def spent(run):
        return [0, *accumulate(line[f"{clock}/step"] if clock else 1 for line in run[1:])]

    def score(run):
        points = [
            (at, line["validation/score"])
            for at, line in zip(spent(run), run, strict=True)
            if "validation/score" in line
        ]
        return float(numpy.interp(share * spent(on)[-1], *zip(*points, strict=True)))

    return score(on), score(off)


def shop(folder, seeds):
    for seed in seeds:
        lines = train(folder / f"shop-{seed}", "shop", "shop_cpu", seed)
        for line in lines:
            if "validation/score" in line:
                print(f"  validation with writes at step {line['step']} ({line['phase']})", end=": ")
                print(f"{line['validation/score_with_writes']:.3f}")
        unseen = ("--environment", "shop:unseen", "--seed", seed)
        evaluate(folder / f"shop-unseen-{seed}.json", folder / f"shop-{seed}", "shop_cpu", *unseen)


def tau2(folder, data):
    options = ("--data", data) if data else ()
    lines = train(folder / "tau2", "tau2_retail", "tau2_cpu", 0, *options)
    for line in lines[1:]:
        names = ("rollouts/score", "snr/kept_groups", "update/samples", "grad_norm", "cpu/step")
        print(f"  step {line['step']}: {', '.join(f'{name} {line.get(name, 0):.3g}' for name in names)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=("word_problems", "shop", "tau2"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--filter", choices=("on", "off"), nargs="+", default=["on", "off"])
    parser.add_argument("--data", type=Path, help="the folder of τ²-bench's data")
    options = parser.parse_args()
    folder = options.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if options.task == "word_problems":
        word_problems(folder, options.seeds, options.filter)
    elif options.task == "shop":
        shop(folder, options.seeds)
    else:
        tau2(folder, options.data)


if __name__ == "__main__":
    main()
