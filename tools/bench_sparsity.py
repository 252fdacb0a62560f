"""Measures `severa prune weights`.

    python tools/bench_sparsity.py compare BUNDLE DIR --data FILE    weighted against unweighted, on the same rollouts
    python tools/bench_sparsity.py solvers                           the solvers' time and error, on one block

`compare` keeps each arm's metrics in DIR, and a repeated command runs only those that are missing.
"""

import argparse
import json
import shutil
import sys
import time
from pathlib import Path
from statistics import fmean

import severa
from severa.agents.bundle import TEST_ROWS
from severa.learn.prune_weights.settings import Sparsity
from severa.rollouts.intervals import mean_interval

ARMS = ["wanda@40%", "wanda@50%", "sparsegpt@40%", "sparsegpt@50%", "alps@50%", "sparsegpt@2:4"]
SIZES = {"pairs": 32, "rollouts": 8, "test_size": 128, "reply_tokens": 96, "seed": 0}
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def measured(options, arm, weighted):
    """The result of pruning with one `SOLVER@SPARSITY`, from its file if it has been run before."""
    solver, _, sparsity = arm.partition("@")
    sizes = {name: getattr(options, name) for name in SIZES}
    name = "-".join(map(str, [solver, sparsity.replace(":", "of").rstrip("%"), weighted, *sizes.values()]))
    file = options.folder / f"{name}.json"
    if not file.exists():
        started = time.process_time()
        done = severa.prune_weights(
            options.bundle,
            options.folder / "bundle",
            data=options.data,
            solver=solver,
            sparsity=sparsity,
            weighted=weighted,
            progress=lambda message: print(f"{name}: {message}", file=sys.stderr),
            **sizes,
        )
        extra = {key: getattr(done.pruned.after, key) for key in ("scores", "lengths", "cut_off")}
        extra["cpu_seconds"] = time.process_time() - started
        file.write_text(json.dumps(done.to_json() | extra))
        shutil.rmtree(done.path)
    return json.loads(file.read_text())


def cells(metrics):
    """A table's cells for accuracy, tokens and the share cut off, each with its interval, and for violations."""
    texts = []
    for key, spec in {"score": ".1%", "reply_tokens": ".1f", "unterminated_rate": ".1%"}.items():
        low, high = metrics[f"{key}_interval"]
        texts.append(f"{metrics[key]:{spec}} ({low:{spec}} to {high:{spec}})")
    texts.append(str(metrics["violations"]))
    return " | ".join(texts)


def change(old, new, scale=1):
    """The mean of the differences, with its 95% interval."""
    gains = [scale * (after - before) for before, after in zip(old, new, strict=True)]
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(fmean(gains), *mean_interval(gains))


def compare(options):
    """Prune with each arm twice, unweighted and weighted, and print two tables in Markdown."""
    options.bundle = shutil.copytree(options.bundle, options.folder / "dense", dirs_exist_ok=True)
    if options.held_out:
        shutil.copy(options.held_out, options.bundle / TEST_ROWS)
    results = {arm: [measured(options, arm, weighted) for weighted in (False, True)] for arm in options.arms}
    first = results[options.arms[0]][1]
    print(json.dumps(first["calibration"]), end="\n\n")
    print("| Arm | Calibration | Accuracy | Tokens | Cut off | Violations | Held-out error | Zeros | CPU |")
    print("| --- " * 9 + "|")
    print(f"| dense | | {cells(first['before'])} | | | |")
    for arm, pair in results.items():
        for name, run in zip(("unweighted", "weighted"), pair, strict=True):
            rest = f"{run['reconstruction_error']['held_out']:.3%} | {run['sparsity']:.1%} | {run['cpu_seconds']:.0f} s"
            print(f"| {arm} | {name} | {cells(run['after'])} | {rest} |")
    print("\n| Weighted less unweighted | Accuracy, in points | Tokens | Cut off in 100 runs |", end="")
    print(" A layer's held-out error, in % of itself | Layers with less |\n" + "| --- " * 6 + "|")
    for arm, (plain, weighted) in results.items():
        scales = {"scores": 100, "lengths": 1, "cut_off": 100}
        runs = " | ".join(change(plain[key], weighted[key], scale) for key, scale in scales.items())
        layers = zip(plain["layers"], weighted["layers"], strict=True)
        ratios = [new["held_out_error"] / old["held_out_error"] for old, new in layers]
        better = sum(ratio < 1 for ratio in ratios)
        print(f"| {arm} | {runs} | {change([1] * len(ratios), ratios, 100)} | {better} of {len(ratios)} |")


def solvers(options):
    """Time each solver on the layers of the model's sixth block, calibrated on 2,048 tokens of the licence."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from severa.learn.prune_weights.solvers import SOLVERS, reconstruction_error

    model = AutoModelForCausalLM.from_pretrained(MODEL).model.requires_grad_(False)
    inputs = {}  # for each linear layer, (tokens, inputs)
    del model.layers[6:]
    for layer in model.layers[5].modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_pre_hook(lambda layer, given: inputs.update({layer: given[0][0].float()}))
    text = (Path(__file__).parent.parent / "LICENSE").read_text()
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids
    model(tokens[:, :2048], use_cache=False)
    layers = [(layer.weight.float(), rows.T @ rows) for layer, rows in inputs.items()]
    print("| Solver | Sparsity | CPU time | Against SparseGPT | Error |\n" + "| --- " * 5 + "|")
    for sparsity in map(Sparsity.read, ("50%", "2:4")):
        times, errors = {}, {}
        for name, solve in SOLVERS.items():
            started = time.process_time()
            sparse = [solve(weights, moments, sparsity) for weights, moments in layers]
            times[name] = time.process_time() - started
            errors[name] = fmean(
                reconstruction_error(dense, pruned, moments)
                for (dense, moments), pruned in zip(layers, sparse, strict=True)
            )
        for name, seconds in times.items():
            print(
                f"| {name} | {sparsity} | {seconds:.2f} s | {seconds / times['sparsegpt']:.1f} | {errors[name]:.2%} |"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("solvers").set_defaults(run=solvers)
    comparing = commands.add_parser("compare")
    comparing.set_defaults(run=compare)
    comparing.add_argument("bundle", type=Path)
    comparing.add_argument("folder", type=Path)
    comparing.add_argument("--data", type=Path)
    comparing.add_argument("--held-out", type=Path, help="JSON Lines, in place of the bundle's test rows")
    comparing.add_argument("--arms", nargs="+", default=ARMS, metavar="SOLVER@SPARSITY")
    for name, default in SIZES.items():
        comparing.add_argument(f"--{name.replace('_', '-')}", type=int, default=default)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
