"""How often the first wrong step is found. docs/methods/benchmarks.md gives the method.

python tools/bench_first_error.py planted [--seed N]          wrong writes planted in τ²-bench's conversations
python tools/bench_first_error.py cost                        what exact evidence adds to `replay` and `eval`
python tools/bench_first_error.py agentrx TRACES              exact evidence on AgentRx's conversations
python tools/bench_first_error.py split TRACES FOLDER         train.jsonl and test.jsonl, for `severa judge`
"""

import argparse
import json
import random
import sys
import time
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from severa.api import replaying  # noqa: E402
from severa.conversations.formats.messages import read_messages  # noqa: E402
from severa.conversations.replay.checking import ContractChecker, replay_log  # noqa: E402
from severa.domains.tau2.environment import Tau2World  # noqa: E402
from severa.domains.tau2.files import TaskEntry  # noqa: E402
from severa.domains.tau2.retail import RetailTools  # noqa: E402
from severa.first_error.mistakes import earliest  # noqa: E402
from severa.first_error.reports import first_errors_of_episodes  # noqa: E402
from severa.first_error.writes import checked_writes  # noqa: E402
from severa.models.chat import Call  # noqa: E402
from severa.proof.gate import read_program  # noqa: E402
from severa.rollouts.datasets import TaskDataset  # noqa: E402
from severa.runtime.machine import Machine  # noqa: E402
from severa.store import digest  # noqa: E402
from severa.tasks.environments.interface import Task  # noqa: E402
from tests.domains.tau2.data import DATA, DOMAINS, environment  # noqa: E402
from tests.domains.tau2.players import Reference  # noqa: E402
from tests.first_error.planting import KINDS, Opaque, disturbed, planted, successes  # noqa: E402

TARGET = 0.95


def contract_only(program, log):
    """Replay a log without looking for first errors."""
    return replay_log(ContractChecker(replaying.open_contract(program)), log)


def plant(seed):
    met = True
    for domain in DOMAINS:
        rng, tau2, hits, alarms = random.Random(seed), environment(domain), defaultdict(Counter), defaultdict(Counter)
        ways, seconds = {"with state()": tau2, "score only": Opaque(tau2)}, Counter()
        for task, entries in successes(domain):
            for label, clean in (("as recorded", entries), ("disturbed", disturbed(domain, task, entries, rng))):
                alarms[label]["runs"] += 1
                for way, world in ways.items():
                    if found := earliest(checked_writes(world, task, clean)[0]):
                        alarms[label][way] += 1
                        print(f"  alarm, task {task.id}, {label}, {way}: {found}", file=sys.stderr)
            for kind in KINDS:
                if drawn := planted(domain, task, entries, kind, rng):
                    hits[kind]["runs"] += 1
                    for way, world in ways.items():
                        started = time.process_time()
                        found = earliest(checked_writes(world, task, drawn[0])[0])
                        seconds[way] += time.process_time() - started
                        hits[kind][way] += (
                            hit := bool(found and (found.step, found.kind) == (drawn[1], "wrong write"))
                        )
                        if not hit and world is tau2:
                            print(f"  missed, task {task.id}, {kind} at {drawn[1]}: {found}", file=sys.stderr)
        total = sum(hits.values(), Counter())
        for label, counts in {**hits, "all planted": total, **{f"alarms, {k}": v for k, v in alarms.items()}}.items():
            print(f"{domain}, {label}: {counts['runs']} runs; " + "; ".join(f"{way} {counts[way]}" for way in ways))
        print(f"{domain}, CPU ms a run: " + "; ".join(f"{w} {1000 * seconds[w] / total['runs']:.0f}" for w in ways))
        met &= total["with state()"] >= TARGET * total["runs"]
    return met


def cost():
    """Each figure is the least of three measurements. The models take no time, so no use of `eval` pays more."""

    def timed(work):
        started = time.process_time()
        return work(), time.process_time() - started

    def least(work):
        return min((timed(work) for _ in range(3)), key=lambda pair: pair[1])

    def show(what, count, bare, whole):
        print(f"{what}: {count} runs, {1000 * bare / count:.2f} CPU ms a run without, {whole / bare:.2f} times with")

    program, log = ROOT / "programs" / "tau2_retail", DATA / "retail" / "trajectories.jsonl"
    done, bare = least(lambda: contract_only(program, log))
    for what, options in (("replay", {}), ("replay --environment", {"environment": "tau2:retail", "data": DATA})):
        show(what, len(done.conversations), bare, least(partial(replaying.replay, program, log, **options))[1])

    tau2, machine = environment("retail"), Machine(read_program(program / "agent.dfy"))
    tasks = [task for task in tau2.tasks("test") if task.needs_write][:20]

    def attempts(kept):
        scripts = [Reference(machine, replace(task, reference=task.reference[:kept]), False) for task in tasks]
        names = [method.name for method in machine.program.methods("model")]
        return [
            TaskDataset(tau2, max_steps=100).run(machine, dict.fromkeys(names, script), task)
            for script, task in zip(scripts, tasks, strict=True)
        ]

    for what, kept in (("eval, all the reference's calls", None), ("eval, all but the last", -1)):
        played, bare = least(partial(attempts, kept))
        show(what, len(played), bare, bare + least(partial(first_errors_of_episodes, played, tau2))[1])
    return True


class Briefed:
    """τ²'s retail database, with the expected actions of one of AgentRx's conversations as its task."""

    replayable = True

    def __init__(self, row):
        actions, self.tables = row["gold_answer"]["actions"], environment("retail").tables
        reference, tools = [Call(one["name"], json.dumps(one["kwargs"])) for one in actions], RetailTools(self.tables)
        for call in reference:
            tools(call)
        self.target = tools.db.changes()
        self.task = Task(row["id"], "", bool(self.target), tuple(reference))

    def start(self, task):
        entry = TaskEntry.model_validate(
            {"id": task.id, "user_scenario": {"instructions": ""}, "evaluation_criteria": {}}
        )
        return Tau2World(RetailTools(self.tables), entry, self.target)


def agentrx(traces):
    counts, rows = defaultdict(Counter), [row for row in _rows(traces) if row["source"] == "agentrx"]
    log = [[{**step, "role": step["agent"]} for step in row["steps"]] for row in rows]
    replayed = contract_only(ROOT / "programs" / "tau2_retail", log).conversations
    for row, messages, checked in zip(rows, log, replayed, strict=True):
        # `think` is a tool of the first τ-bench that does nothing.
        entries = [entry for entry in read_messages(messages) if getattr(entry.move, "name", "") != "think"]
        briefed = Briefed(row)
        writes, unchecked = checked_writes(briefed, briefed.task, entries)
        breaches = [breach.turn for breach in checked.breaches if not breach.rule.startswith("(")]
        state = earliest(writes)
        steps = {
            "wrong write": state.step if state and state.kind == "wrong write" else None,
            "wrong or missing write": state and state.step,
            "breach": min(breaches, default=None),
        }
        settled = [step for step in (steps["wrong write"], steps["breach"]) if step is not None]
        steps["all exact evidence"] = min(settled, default=steps["wrong or missing write"])
        print(f"  {row['id']}: labelled {row['first_error']}, {steps} {unchecked}", file=sys.stderr)
        for name, step in steps.items():
            gap = None if step is None else abs(step - row["first_error"])
            counts[name].update(runs=1, applies=gap is not None, exact=gap == 0, within_one=gap in (0, 1))
    for name, own in counts.items():
        print(f"{name}: " + ", ".join(f"{key} {count:d}" for key, count in own.items()))
    return True


def split(traces, folder):
    """A quarter of BIG-Bench Mistake's questions, by a hash, are tests, and so are all the agents' runs."""
    parts = {"train": [], "test": []}
    for row in _rows(traces):
        trains = row["source"] == "big-bench-mistake" and int(digest(row["task"])[:8], 16) % 4
        parts["train" if trains else "test"].append(json.dumps(row) + "\n")
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in parts.items():
        (folder / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
        print(f"{name}: {len(lines)} runs")
    return True


def _rows(traces):
    return [json.loads(line) for line in traces.read_text(encoding="utf-8").splitlines()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(required=True)
    for name, work, paths in (
        ("planted", plant, ()),
        ("cost", cost, ()),
        ("agentrx", agentrx, ["traces"]),
        ("split", split, ["traces", "folder"]),
    ):
        part = parts.add_parser(name)
        part.set_defaults(work=work)
        for path in paths:
            part.add_argument(path, type=Path)
    parts.choices["planted"].add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    sys.exit(not options.pop("work")(**options))
