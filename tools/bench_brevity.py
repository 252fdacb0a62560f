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
    """Score the plan's adapters on the examples.

    It runs in large batches and in training's precision, which is several times as fast as `severa eval` on a CPU.
    """
    dataset = ExampleDataset.of(agent, Split([], [], examples))
    policy = open_policy(plan, recipe, torch.device("cpu"), seed)
    rollouts = RolloutRunner(agent, dataset, policy, recipe.rollouts, seed).evaluate(examples)
    grades = [rollout.grade for rollout in rollouts]
    scores = [grade.score for grade in grades]
    return summarize(grades) | {"scores": scores, "tokens": [grade.counts.reasoning_tokens for grade in grades]}


def stage_adapters(stages_folder, plan):
    """For the start, each stage and the bundle, the folders of its adapters by name."""
    adapters = {"start": {}}
    for stage in ("sft", "dpo", "grpo"):
        adapters[stage] = {name: stages_folder / stage / name for name in plan.tuned}
    adapters["bundle"] = plan.saved
    return adapters


def describe(result, start):
    """A line of metrics, with the changes from the start. That of accuracy has a 95% interval from paired scores."""
    tokens = fmean(result["tokens"])
    token_change = tokens / fmean(start["tokens"]) - 1
    gains = [new - old for new, old in zip(result["scores"], start["scores"], strict=True)]
    margin_in_points = 196 * stdev(gains) / math.sqrt(len(gains))
    return (
        f"{tokens:5.1f} reasoning tokens ({token_change:+.1%}), accuracy {result['score']:.1%} "
        f"({100 * fmean(gains):+.1f} ± {margin_in_points:.1f} points), "
        f"first try {result['first_try_rate']:.1%}, fallback {result['fallback_rate']:.1%}, "
        f"{result['violations']} violations"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--recipe", type=Path, default=Path("shorten_cpu"), help="for its limit on a reply's tokens")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    agent = severa.load(options.bundle)
    recipe = read_recipe(options.recipe)
    examples = read_examples(options.data, agent.program)
    plan = plan_adapters(agent, recipe.lora)
    workspace = options.bundle.with_name(f"{options.bundle.name}.training")
    [stages_folder] = workspace.rglob(STAGES)

    results = {}
    for name, saved in stage_adapters(stages_folder, plan).items():
        # Results are cached by the weights, so the bundle's are not measured again if they are a stage's.
        weights = [file.read_bytes() for folder in saved.values() for file in folder.glob("*.safetensors")]
        key = digest(repr([weights, examples, options.seed]))[:16]
        cached = stages_folder.parent / f"bench-{key}.json"
        if not cached.exists():
            result = measure(agent, replace(plan, saved=saved), recipe, examples, options.seed)
            cached.write_text(json.dumps(result))
        results[name] = json.loads(cached.read_text())
        print(f"{name:<7} {describe(results[name], results['start'])}", flush=True)


if __name__ == "__main__":
    main()
