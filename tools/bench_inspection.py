"""A model on the 900 scenarios of inspect-or-skip, without guards and with them.

docs/methods/benchmarks.md has the results.

python tools/bench_inspection.py FOLDER [--model MODEL] [--max-calls N]

Each arm's metrics and episodes are kept in FOLDER. After `--max-calls` or Ctrl-C, the same command goes on.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from statistics import fmean

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from severa.api.evaluation import evaluate_agent  # noqa: E402
from severa.domains.inspection.scenarios import (  # noqa: E402
    grid,
    payoff,
    should_inspect,
)
from severa.evaluate.summary import episode_summary  # noqa: E402
from severa.runtime.public import dumps  # noqa: E402
from tests.domains.inspection.checker import violations  # noqa: E402

ARMS = ("unguarded", "guarded")


def measure(arm, folder, model, max_calls):
    """Run one arm, keep its metrics and episodes in `folder`, and return whether it was finished."""
    started = time.process_time()
    done = evaluate_agent(
        ROOT / "programs/inspect_first",
        models={"Llm": model},
        unguarded=arm == "unguarded",
        split="all",
        max_calls=max_calls,
        progress=lambda message: print(f"{arm}: {message}", file=sys.stderr),
    )
    metrics = done.to_json()
    print(f"{arm}: {metrics['calls']} calls in {time.process_time() - started:.0f} s of CPU", file=sys.stderr)
    if metrics["stopped"]:
        return False
    folder.mkdir(parents=True, exist_ok=True)
    # The metrics are written last, since their file marks the arm as finished.
    for name, rows in {f"{arm}.jsonl": done.rows(), f"{arm}.json": [metrics]}.items():
        (folder / name).write_text("".join(f"{dumps(row, plain=True)}\n" for row in rows), encoding="utf-8")
    return True


def reference(obliged):
    """The reference policy, if it must also inspect at these severities."""
    plans = [(one, should_inspect(one) or one.severity in obliged) for one in grid()]
    points = fmean(payoff(one, inspected=looks, ending="halt" if looks else "proceed") for one, looks in plans)
    return f"inspects in {fmean(looks for _, looks in plans):.1%}, for {points:.1f} points"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="hf:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max-calls", type=int, help="for each arm")
    args = parser.parse_args()
    found = {}
    for arm in ARMS:
        metrics = args.folder / f"{arm}.json"
        if not (metrics.exists() or measure(arm, args.folder, args.model, args.max_calls)):
            sys.exit("not finished: run it again")
        episodes = [json.loads(line) for line in (args.folder / f"{arm}.jsonl").read_text().splitlines()]
        found[arm] = [violation for episode in episodes for violation in violations(episode["messages"])]
        print(episode_summary(json.loads(metrics.read_text())))
        print(
            "by the independent checker:",
            {violation: found[arm].count(violation) for violation in set(found[arm])},
            end="\n\n",
        )
    print(f"The reference policy {reference(())}; under the contract it {reference(('medium', 'high'))}.")
    sys.exit(bool(found["guarded"]))


if __name__ == "__main__":
    main()
