"""An evaluation of the refund agent whose model writes down each call, and misbehaves as files tell it to."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import severa

MODEL = """
import os, pathlib, signal, time
from scripted_answers import answer

def ask(instructions, ticket, paid):
    here = pathlib.Path(ticket)
    with open(here / "calls", "a") as calls:
        print(paid, os.getpid(), file=calls)
    if (here / f"kill-once-{paid}").exists():
        (here / f"kill-once-{paid}").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    if (here / f"kill-{paid}").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    while (here / f"hang-{paid}").exists():
        time.sleep(0.02)
    return answer(paid)
"""
ANSWERS = """
def answer(paid):
    return [{"kind": "Refund", "cents": paid}, "Escalate", {"kind": "Refund", "cents": paid + 1}, "?"][paid % 4]
"""
MODELS = {"Llm": "python:scripted_clerk:ask"}
ROWS = range(1, 13)
VARYING = ("seconds", "seconds_an_example", "seconds_an_episode", "calls", "cached", "resumed")


class Scene:
    def __init__(self, bundle, folder):
        self.bundle, self.folder, self.data = bundle, folder, folder / "rows.jsonl"
        (bundle / "scripted_clerk.py").write_text(MODEL)
        (bundle / "scripted_answers.py").write_text(ANSWERS)
        rows = [{"ticket": str(folder), "paid": n, "days": 0, "d": {"kind": "Refund", "cents": n}} for n in ROWS]
        self.data.write_text("\n".join(map(json.dumps, rows)))

    def evaluate(self, **settings):
        return severa.evaluate_agent(self.bundle, self.data, **{"models": MODELS} | settings)

    def calls(self):
        """Each call's row and process, since this was last asked."""
        path = self.folder / "calls"
        found = [tuple(map(int, line.split())) for line in path.read_text().splitlines()] if path.exists() else []
        path.unlink(missing_ok=True)
        return found

    def rows_asked(self):
        return {row for row, _ in self.calls()}

    @contextmanager
    def stuck(self, rows, *options):
        """The command line, once it has finished all but these rows."""
        flags = [self.folder / f"hang-{row}" for row in rows]
        for flag in flags:
            flag.touch()
        args = [self.bundle, "--data", self.data, "--model", f"Llm={MODELS['Llm']}", "--json", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-m", "severa", "eval", *args], **pipes) as command:
            try:
                while sum(path.read_text().count("\n") for path in journals()) < len(ROWS) - len(rows):
                    assert command.poll() is None, command.stderr.read()
                    time.sleep(0.05)
                yield command
            finally:
                command.kill()
                for flag in flags:
                    flag.unlink()


def journals():
    return list(Path(os.environ["SEVERA_CACHE"]).glob("journals/*"))


def outcome(done):
    """Every figure and every trace, but for the times and for what this run paid."""
    figures = {name: value for name, value in done.figures.items() if name not in VARYING}
    figures["intervals"] = {name: value for name, value in figures["intervals"].items() if name not in VARYING}
    return figures, done.rows()
