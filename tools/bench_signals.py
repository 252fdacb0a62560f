"""Measures the collapse watch and the critiques with a real model. docs/methods/benchmarks.md has the figures.

    python tools/bench_signals.py collapse FOLDER     # a policy that reads its input, and one that ignores it
    python tools/bench_signals.py critiques FOLDER    # preference estimation, with critiques on and off

Runs are kept in FOLDER, and resume from there.
"""

import argparse
import random
import re
import sys
from pathlib import Path
from statistics import fmean, stdev

from scipy import stats

from severa.api.training import train

ROOT = Path(__file__).resolve().parent.parent
WATCHED = ("conditional_entropy", "mi", "mi_seq", "mi_share", "mi_zscore", "retrieval_accuracy", "retrieval_chance")
COMPARED = ("score", "first_try_rate", "measures/informative_questions", "measures/cosine_gain_per_update")


def reads(instructions, history):
    """A teacher that writes one of eight formulas in the question's letters."""
    question = history[-1].outcome.text
    return _any_formula(question, re.findall(r"\b[a-z]\b", question))


def ignores(instructions, history):
    """A teacher that writes one of eight formulas, the same for every question."""
    return _any_formula(history[-1].outcome.text, ["1", "2"])


def _any_formula(seed, operands):
    rng = random.Random(seed)
    left, right = rng.sample(operands, 2)
    return f"<<{left} {rng.choice('+-*/')} {right}>>"


def tuned(out, program, recipe, seed, overrides, **options):
    """Train a shipped program with a shipped recipe, with no test split, and return the result."""
    agent = ROOT / "programs" / program / "agent.dfy"
    file = ROOT / "trainers" / f"{recipe}.toml"

    def progress(message):
        print(f"{out.name}: {message}", file=sys.stderr)

    overrides = [*overrides, "validation.test_size=0"]
    return train(agent, file, out, overrides=overrides, seed=seed, progress=progress, **options).tuned


def collapse(folder, seed, overrides):
    """Each teacher is imitated; then the watch measures two steps whose learning rate is too small to matter."""
    warm = ["warm_start.steps=12", "warm_start.tasks=16", "warm_start.min_score=0", "warm_start.learning_rate=1e-3"]
    watch = ["collapse.every=1", "collapse.max_prompts=8", "collapse.max_traces=32", "validation.size=4"]
    steps = ["steps=2", "rollouts.groups=8", "rollouts.group_size=4", "update.learning_rate=1e-9"]
    for policy in ("reads", "ignores"):
        settings = [*warm, *watch, *steps, f"warm_start.teacher=python:bench_signals:{policy}", *overrides]
        done = tuned(folder / f"{policy}-{seed}", "word_problems", "grpo_cpu", seed, settings)
        print(f"{policy}, seed {seed}: {'a' if any('collapse' in note for note in done.notes) else 'no'} warning")
        for line in done.metrics[-2:]:
            metrics = ", ".join(f"{name} {line[f'collapse/{name}']:.3f}" for name in WATCHED)
            print(
                f"  {line['collapse/regime']}: {metrics}; first try {line['rollouts/first_try_rate']:.2f}", flush=True
            )


def critiques(folder, seeds, overrides, environment):
    """The last step's weights are compared, not the best checkpoint's, so that validation has chosen nothing."""
    runs = {"environment": [], "off": []}
    for seed in seeds:
        for source, arm_runs in runs.items():
            settings = [*overrides, f"critiques.source={source}"]
            out = folder / f"{source}-{seed}"
            lines = tuned(out, "preferences", "preferences_cpu", seed, settings, environment=environment).metrics
            arm_runs.append({name: lines[-1][f"validation/{name}"] for name in COMPARED})
            metrics = (f"{name} {lines[0][f'validation/{name}']:.3f} -> {arm_runs[-1][name]:.3f}" for name in COMPARED)
            cpu = sum(line["cpu/step"] for line in lines[1:])
            print(f"{out.name}, {len(lines) - 1} steps, {cpu:.0f} CPU s: {', '.join(metrics)}", flush=True)
    for name in COMPARED:
        on, off = ([run[name] for run in arm_runs] for arm_runs in runs.values())
        print(f"{name}: {fmean(on):.3f} on, {fmean(off):.3f} off; difference {_difference(on, off)}")


def _difference(on, off):
    """The mean difference, with a 95% t interval from the paired seeds."""
    gaps = [with_critiques - without for with_critiques, without in zip(on, off, strict=True)]
    if len(gaps) < 2:
        return f"{gaps[0]:+.3f}"
    margin = stats.t.ppf(0.975, len(gaps) - 1) * stdev(gaps) / len(gaps) ** 0.5
    return f"{fmean(gaps):+.3f} ± {margin:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("collapse", "critiques"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--environment", default="preferences:small", help="for the critiques")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change the recipe")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    if options.part == "critiques":
        critiques(options.folder, options.seeds, options.set, options.environment)
    else:
        for seed in options.seeds:
            collapse(options.folder, seed, options.set)


if __name__ == "__main__":
    main()
