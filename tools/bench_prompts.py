"""Measures prompt learning.

    python tools/bench_prompts.py real DIR [--method playbook|gepa] [--model MODEL] [--bf16] [--seed N] [--set K=V]
    python tools/bench_prompts.py speed
    python tools/bench_prompts.py capacity

`real` trains an agent that routes generated support tickets, and resumes from DIR. The others are simulations: they
run severa's own training, with stand-ins for the models that sleep for a stated time and forget by a stated rule.
"""

import argparse
import json
import os
import random
import re
import tempfile
import time
from pathlib import Path
from statistics import fmean

from severa.agents.agent import Agent, open_bundle
from severa.api.training import train, tune
from severa.learn.prompts.settings import (
    AdviceBudgetSettings,
    BatchSettings,
    PlaybookRecipe,
    PlaybookValidationSettings,
    PromptRolloutSettings,
)
from severa.models.local import chat as local
from severa.models.meter import ModelOptions
from severa.tasks.examples import Example, Split

# The prompt does not name the queues. Only the guard's objection does.
ROUTER = """
datatype Routing = Routing(queue: string)

method {:model "llm"} Llm(instructions: string, ticket: string) returns (routing: Routing)

method {:agent} {:guard} {:samples 2} {:data "tickets.jsonl"} Route(ticket: string) returns (routing: Routing)
  ensures {:error "the queue must be billing, shipping or login"} routing.queue in {"billing", "shipping", "login"}
{
  routing := Llm("Choose the queue for the support ticket.", ticket);
  routing := Routing("billing");
}
"""
COMPLAINTS = {
    "billing": (
        "I was charged twice for the {}.",
        "The invoice for my {} shows the wrong price.",
        "My card payment for the {} was declined.",
        "There is an extra fee on the bill for my {}.",
    ),
    "shipping": (
        "My {} has not arrived yet.",
        "The courier left my {} at the wrong address.",
        "The parcel with my {} is stuck in transit.",
        "When will the {} be delivered?",
    ),
    "login": (
        "I forgot my password and cannot see my {} order.",
        "I cannot sign in to review the {}.",
        "My account is locked since I ordered the {}.",
        "The site rejects my username when I look up my {}.",
    ),
}
THINGS = "lamp kettle desk chair printer jacket tent camera blender mirror backpack heater"
OPENINGS = ("", "Hello. ", "Please help. ")
SMALL = ["steps=1", "batch.size=6", "budget.tokens=60", "validation.size=32"]
SMALL_PLAYBOOK = ["validation.every=1", "validation.revert=true", "reflection.successes=false"]


def real(options):
    folder = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    rows = [
        {"ticket": opening + complaint.format(thing), "routing": {"queue": queue}}
        for queue, complaints in COMPLAINTS.items()
        for complaint in complaints
        for thing in THINGS.split()
        for opening in OPENINGS
    ]
    (folder / "tickets.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    (folder / "router.dfy").write_text(ROUTER)
    os.environ.setdefault("SEVERA_REPLY_TOKENS", "128")  # a small model may never stop
    if options.bf16:
        import torch

        from severa.models.local.engine import InferenceEngine

        place = local.locate(options.model.removeprefix("hf:"), folder)
        local._engines[place] = InferenceEngine(place[0], dtype=torch.bfloat16)
    overrides = [*SMALL, *SMALL_PLAYBOOK] if options.method == "playbook" else SMALL
    started = time.process_time()
    done = train(
        folder / "router.dfy",
        options.method,
        folder / f"{options.method}-{options.seed}",
        models={"Llm": options.model},
        overrides=[*overrides, *options.set],
        seed=options.seed,
        progress=print,
    )
    print(done, *(playbook.text for playbook in done.tuned.playbooks.values()), sep="\n")
    print(f"{time.process_time() - started:.0f} CPU seconds")


SOLVER = """
method {:model "llm"} Llm(instructions: string, topic: string) returns (solved: bool)

method {:agent} {:guard} Solve(topic: string) returns (solved: bool)
{
  solved := Llm("Solve it.", topic);
}
"""
TASKS = 160
RUN, REFLECTION, AGGREGATION, AN_ITEM = 10, 5, 5, 0.25
"""Simulated seconds."""
REAL_SECONDS = 0.1
"""Slept for each simulated one."""
TOPICS = [f"topic {a}{b}x" for a in "bcdfghjklmnpqrst" for b in "bcdfghjklm"]


class Simulation:
    """Each task has an insight of its own, which every reflection on it finds and which solves it.

    One call of the aggregator attends to `capacity` of its items, drawn at random. An item is a reflection or a
    proposal; or, if it `counts_insights`, each distinct insight, so that a long proposal is many items.
    """

    def __init__(self, capacity, seed, counts_insights=False, pace=0.0):
        self.capacity, self.seed, self.counts_insights, self.pace = capacity, seed, counts_insights, pace

    def __call__(self, instructions, topic):
        if topic in TOPICS:
            time.sleep(RUN * self.pace)
            return f"Mind {topic}" in instructions
        if "A run of the assistant:" in topic:
            time.sleep(REFLECTION * self.pace)
            return {"advice": f"Mind {re.search(r'Input: (.*)', topic)[1]}"}
        if not (items := re.findall(r"Proposal \d+:((?:\n- .*)*)", topic)):
            items = re.findall(r"^- .*", topic, re.MULTILINE)
        return {"add": self.aggregate(items)}

    def aggregate(self, items):
        time.sleep((AGGREGATION + AN_ITEM * len(items)) * self.pace)
        if self.counts_insights:
            items = insights(items)
        rng = random.Random(f"{self.seed} {items}")
        return insights(rng.sample(items, min(self.capacity, len(items))))


def insights(texts):
    return list(dict.fromkeys(re.findall(r"Mind topic \w+", "\n".join(texts))))


def learn(bundle, model, batch, workers, seed=0):
    """One pass over the tasks. Returns the simulated seconds of its steps, and the share of the insights kept."""
    examples = [Example({"topic": topic}, {"solved": True}, line) for line, topic in enumerate(TOPICS)]
    recipe = PlaybookRecipe(
        steps=TASKS // batch,
        batch=BatchSettings(size=batch),
        budget=AdviceBudgetSettings(tokens=10_000),
        rollouts=PromptRolloutSettings(workers=workers),
        validation=PlaybookValidationSettings(every=TASKS),
    )
    agent = Agent(*bundle, {"Llm": model}, ModelOptions(seed))
    with tempfile.TemporaryDirectory() as folder:
        tuned = tune(agent, recipe, Split(examples, examples[::4], []), Path(folder), seed=seed)
    seconds = sum(line["time/rollouts"] + line["time/reflection"] for line in tuned.metrics[1:])
    return seconds / REAL_SECONDS, len(insights([tuned.playbooks["Solve"].text])) / TASKS


def flat(model):
    """The share kept when each batch of 40 reflections goes to one call."""
    lessons = [f"Mind {topic}" for topic in TOPICS]
    return sum(len(model.aggregate(lessons[start : start + 40])) for start in range(0, TASKS, 40)) / TASKS


def solver():
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "solver.dfy").write_text(SOLVER)
        return open_bundle(Path(folder) / "solver.dfy")


def speed(options):
    bundle, slowest = solver(), None
    print("SIMULATION, with a capacity of 12.\n| Batch | Workers | Simulated seconds | Times faster | Kept |")
    for batch, workers in ((1, 1), (10, 40), (40, 8), (40, 16), (40, 40)):
        seconds, kept = learn(bundle, Simulation(12, 0, pace=REAL_SECONDS), batch, workers)
        slowest = slowest or seconds
        print(f"| {batch} | {workers} | {seconds:,.0f} | {slowest / seconds:.1f} | {kept:.1%} |", flush=True)


def capacity(options):
    bundle = solver()
    print("SIMULATION, at batch 40. Means of 3 seeds.\n| Capacity | Flat | Combee | Combee, counting insights |")
    for most in (4, 6, 8, 10, 12, 16, 24):
        kept = [
            fmean(learn(bundle, Simulation(most, seed, counts), 40, 1, seed)[1] for seed in range(3))
            for counts in (False, True)
        ]
        print(f"| {most} | {flat(Simulation(most, 0)):.1%} | {kept[0]:.1%} | {kept[1]:.1%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("speed").set_defaults(run=speed)
    commands.add_parser("capacity").set_defaults(run=capacity)
    command = commands.add_parser("real")
    command.set_defaults(run=real)
    command.add_argument("folder", type=Path)
    command.add_argument("--method", choices=["playbook", "gepa"], default="playbook")
    command.add_argument("--model", default="hf:HuggingFaceTB/SmolLM2-360M-Instruct")
    command.add_argument("--bf16", action="store_true", help="faster than float32 on a CPU that has it")
    command.add_argument("--seed", type=int, default=0)
    command.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
