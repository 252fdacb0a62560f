"""Measures each stage of a `shorten` run on problems that it never saw. docs/methods/benchmarks.md has the figures.

    python tools/bench_brevity.py out/stock --data programs/stock/held_out.jsonl

The adapters of each stage come from BUNDLE.training. What is finished is kept there, and not run again.
"""

import argparse
import json
import math
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

import torch

import severa
from severa.learn.metrics import summarize
from severa.learn.policy.runner import RolloutRunner
from severa.learn.policy.sites import plan_adapters
from severa.learn.recipes import read_recipe
from severa.learn.rl.tuning import open_policy
from severa.learn.shorten.loop import STAGES
from severa.rollouts.datasets import ExampleDataset
from severa.store import digest
from severa.tasks.examples import Split, read_examples


def measure(agent, plan, recipe, examples, seed):
    """In large batches and in training's precision, which is several times as fast as `severa eval` on a CPU."""
    dataset = ExampleDataset.of(agent, Split([], [], examples))
    policy = open_policy(plan, recipe, torch.device("cpu"), seed)
    rollouts = RolloutRunner(agent, dataset, policy, recipe.rollouts, seed).evaluate(examples)
    grades = [rollout.grade for rollout in rollouts]
    scores = [grade.score for grade in grades]
    return summarize(grades) | {"scores": scores, "tokens": [grade.counts.reasoning_tokens for grade in grades]}


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--recipe", type=Path, default=Path("shorten_cpu"), help="for its limit on a reply's tokens")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    agent, recipe = severa.load(options.bundle), read_recipe(options.recipe)
    examples, plan = read_examples(options.data, agent.program), plan_adapters(agent, recipe.lora)
    [stages] = options.bundle.with_name(f"{options.bundle.name}.training").rglob(STAGES)
    folders = {"start": {}}
    folders |= {name: {own: stages / name / own for own in plan.tuned} for name in ("sft", "dpo", "grpo")}
    folders["bundle"] = plan.saved
    results = {}
    for name, saved in folders.items():
        weights = [file.read_bytes() for folder in saved.values() for file in folder.glob("*.safetensors")]
        kept = stages.parent / f"bench-{digest(repr([weights, examples, options.seed]))[:16]}.json"
        if not kept.exists():
            kept.write_text(json.dumps(measure(agent, replace(plan, saved=saved), recipe, examples, options.seed)))
        found, start = results.setdefault(name, json.loads(kept.read_text())), results["start"]
        gains = [new - old for new, old in zip(found["scores"], start["scores"], strict=True)]
        print(
            f"{name:<7} {fmean(found['tokens']):5.1f} reasoning tokens "
            f"({fmean(found['tokens']) / fmean(start['tokens']) - 1:+.1%}), accuracy {found['score']:.1%} "
            f"({100 * fmean(gains):+.1f} ± {196 * stdev(gains) / math.sqrt(len(gains)):.1f} points), "
            f"first try {found['first_try_rate']:.1%}, fallback {found['fallback_rate']:.1%}, "
            f"{found['violations']} violations",
            flush=True,
        )


if __name__ == "__main__":
    main()
