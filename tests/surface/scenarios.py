"""One run of each command on the shipped programs, with scripted models.

It uses only the command line, so it can drive any version of severa that is on `PYTHONPATH`.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

MODELS = """
import json


def refund(instructions, ticket, paid):
    if "thrifty" in instructions or len(ticket) % 3 == 0:
        return "Escalate"
    return {"kind": "Refund", "cents": paid + len(ticket) % 2}


def escalate(instructions, ticket, paid):
    return "Escalate"


def shop(instructions, history):
    if any(event.action.kind == "Cancel" for event in history):
        return {"kind": "Say", "text": "That is done. Goodbye."}
    return {"kind": "cancel", "id": 7}


def reflector(question):
    return json.dumps({"advice": "Be thrifty.", "add": [{"text": "Be thrifty.", "section": "strategies"}]})


def judge(prompt):
    return json.dumps({"analysis": "The second sum is off.", "wrong": [1]})


def decider(prompt):
    return json.dumps({"reasons": "It costs too much.", "decision": "skip"})
"""
FILES = {
    "scripted.py": MODELS,
    "cascade.toml": 'format = 1\nmodels = ["python:scripted:refund", "python:scripted:escalate"]\n',
    "wrong.dfy": "method {:agent} Half(n: int) returns (r: int)\n  ensures r >= 0\n{\n  r := n / 2;\n}\n",
    "vacuous.dfy": "method {:agent} Size(n: nat) returns (r: nat)\n  ensures r >= 0\n",
    "runs.jsonl": '{"task": "1 + 1 + 3", "steps": ["1 + 1 = 2", "2 + 3 = 6"], "first_error": 1}\n',
    "thoughts.jsonl": '{"thinking": "3 + 4 = 7. Wait, let me check. 4 + 3 = 7. Correct. So the answer is 7."}\n',
}

_REFUND = "--model Llm=python:scripted:refund"
_TICKETS = "--data programs/refund/tickets.csv"
_INPUT = """--input '{"ticket": "Arrived broken!!!", "paid": 4200, "days": 3}'"""
# In order: later commands read what earlier ones wrote.
COMMANDS = {
    "synthesize": f"synthesize programs/refund/spec.dfy {_REFUND} --out out/refund",
    "synthesize a formula": "synthesize programs/curve/spec.dfy --out out/curve",
    "synthesize with a body": "synthesize programs/shop/agent.dfy --out out/shop",
    "verify": "verify programs/refund wrong.dfy",
    "audit": "audit vacuous.dfy",
    "run": f"run out/refund {_INPUT} --trace trace.json",
    "run with a bad input": "run out/refund --input {}",
    "eval": f"eval out/refund {_TICKETS} --out out/evaluation --trace runs-trace.jsonl",
    "eval of a formula": "eval out/curve",
    "eval unguarded": f"eval out/refund {_TICKETS} --unguarded",
    "eval with a bank": "eval out/refund --bank bank.db",
    "eval with a router": "eval out/refund --model Llm=router:cascade.toml",
    "eval of episodes": "eval out/shop --model Llm=python:scripted:shop --limit 3 --trials 2 --max-steps 8"
    " --trace log.jsonl",
    "eval of unguarded episodes": "eval out/shop --model Llm=python:scripted:shop --limit 3 --max-steps 8 --unguarded"
    " --trace unguarded.jsonl",
    "replay": "replay out/shop unguarded.jsonl --out out/replay",
    "replay of a log with no messages": "replay out/shop runs.jsonl",
    "judge": "judge runs.jsonl --judge python:scripted:judge",
    "faithfulness": "faithfulness --model python:scripted:decider --sample 4",
    "train": f"train out/refund --recipe playbook {_TICKETS} --out out/advised --set steps=2 --set batch.size=4"
    " --set reflection.model=python:scripted:reflector",
    "route": "route programs/refund --model Llm=router:cascade.toml --train 6 --test 4 --out out/router",
    "prune traces": "prune traces thoughts.jsonl --out pruned.jsonl",
    "report": "report out/refund out/evaluation out/replay out/advised.training --out page.html",
}
# The files of JSON that those commands store.
STORED = (
    "trace.json",
    "runs-trace.jsonl",
    "log.jsonl",
    "out/refund/manifest.json",
    "out/refund/history.json",
    "out/evaluation/evaluation.jsonl",
    "out/replay/replay.jsonl",
    "out/advised/history.json",
    "out/advised.training/metrics.jsonl",
    "out/router/table.json",
)


def run_all(folder):
    """What each command printed as JSON, with its exit status, and then the contents of each stored file."""
    for name in ("refund", "curve", "shop"):
        shutil.copytree(ROOT / "programs" / name, folder / "programs" / name)
    for name, text in FILES.items():
        (folder / name).write_text(text)
    results = {}
    for name, line in COMMANDS.items():
        done = subprocess.run(
            [sys.executable, "-m", "severa", *shlex.split(line), "--json"],
            cwd=folder,
            env={**os.environ, "SEVERA_CACHE": str(folder / "cache")},
            capture_output=True,
            text=True,
        )
        assert done.stdout, (name, done.stderr)
        results[name] = {"status": done.returncode, "json": json.loads(done.stdout)}
    for name in STORED:
        text = (folder / name).read_text()
        rows = text.splitlines() if name.endswith(".jsonl") else [text]
        results[name] = {"json": [json.loads(row) for row in rows]}
    return results


def key_paths(value, above=""):
    """Every key in a JSON value, as a path such as `guards[].clauses`."""
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, f"{above}[]")}
    if not isinstance(value, dict):
        return set()
    paths = set()
    for key, item in value.items():
        path = f"{above}.{key}" if above else key
        paths |= {path} | key_paths(item, path)
    return paths
