"""What the pool costs and gains: the journal, threads, and a local Ray cluster of two workers.

The model is a simulation, which sleeps and then answers. Every figure is a ratio within one run.
"""

import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import severa  # noqa: E402
from severa.evaluate.pool import open_pool  # noqa: E402
from severa.rollouts.datasets import ExampleDataset  # noqa: E402
from severa.rollouts.executor import in_order  # noqa: E402
from severa.tasks.examples import Example  # noqa: E402
from tests.rollouts.cluster import running  # noqa: E402

LATENCY = 0.2
RUNS = 128
FATAL = 64
"""The amount paid in the one run that kills its worker, if the file that its ticket names is there."""
MODEL = f"""
import os, time

def instant(instructions, ticket, paid):
    return {{"kind": "Refund", "cents": paid + paid % 2}}

def slow(instructions, ticket, paid):
    time.sleep({LATENCY})
    if paid == {FATAL} and os.path.exists(ticket):
        os.unlink(ticket)
        os.kill(os.getpid(), {signal.SIGKILL.value})
    return instant(instructions, ticket, paid)
"""


def timed(results, clock=time.perf_counter):
    """The outputs and traces of runs that are made as they are read, and how long that took."""
    started = clock()
    found = [(rollout.outputs, rollout.trace) for rollout in in_order(results)]
    return found, clock() - started


def journal_cost(agent, examples, folder):
    """CPU time through a pool with a journal, over that of the bare runs. Each is the least of five."""
    dataset = ExampleDataset()
    bare, pooled = [], []
    for _ in range(5):
        runs = enumerate(dataset.run(agent.machine, agent.models, example) for example in examples)
        _, seconds = timed(runs, time.process_time)
        bare.append(seconds)
        with open_pool(workers=1, journals=folder) as pool:
            _, seconds = timed(pool.trials(agent, examples), time.process_time)
        pooled.append(seconds)
    return {"ratio": min(pooled) / min(bare), "added_ms_a_run": 1000 * (min(pooled) - min(bare)) / len(examples)}


def measure(folder):
    """All the metrics, with `folder` for scratch files."""
    (folder / "simulated.py").write_text(MODEL)
    os.chdir(folder)
    flag = folder / "kill"
    refund = ROOT / "programs/refund/agent.dfy"
    tickets = [Example({"ticket": str(flag), "paid": n, "days": 0}, {}, n) for n in range(1, RUNS + 1)]
    points = [Example({"x": n}, {}, n) for n in range(3000)]
    instant, slow = (severa.load(refund, {"Llm": f"python:simulated:{name}"}) for name in ("instant", "slow"))
    metrics = {
        "journal, no model": journal_cost(severa.load(ROOT / "programs/curve/agent.dfy"), points, folder),
        "journal, instant model": journal_cost(instant, tickets * 4, folder),
    }
    with open_pool(workers=16) as pool:
        expected, seconds = timed(pool.trials(slow, tickets))
    asleep = slow.meter.calls * LATENCY
    metrics["16 threads"] = {"speed-up": asleep / seconds}
    (folder / "ray").mkdir()
    with running(str(folder / "ray")) as address, open_pool(address, workers=16) as pool:
        timed(pool.trials(slow, tickets[:32]))  # starts the workers
        for name, fatal in (("Ray", False), ("Ray, a worker killed", True)):
            if fatal:
                flag.touch()
            found, seconds = timed(pool.trials(slow, tickets))
            metrics[name] = {"speed-up": asleep / seconds, "same": sum(map(tuple.__eq__, found, expected))}
        assert not flag.exists()
    return metrics


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="r", ignore_cleanup_errors=True) as scratch:
        print(json.dumps(measure(Path(scratch)), indent=2))
