"""What several folders of tests share."""

import os
import subprocess
import sys
from pathlib import Path

from severa.agents.bundle import write_bundle
from severa.lang.loader import load_text
from severa.lang.source import Source
from severa.proof import verdicts
from severa.proof.gate import admit, admitted, read_as_placed, read_spec
from severa.tasks.bundled import companion_files

ROOT = Path(__file__).resolve().parent.parent
CONFORMANCE = ROOT / "tests" / "conformance"
EXAMPLES = CONFORMANCE / "examples"


def program_of(text):
    """An admitted program. It has not been proved."""
    return admitted(load_text(Source("test.dfy", text)))


def assumed(program):
    """A proof that no Dafny made, for the tests of other things. No product code can do this."""
    return verdicts.Proved(program, "2.3.0", verdicts._SEAL)


def example(name):
    return admit(read_spec(EXAMPLES / name / "spec.dfy"), (EXAMPLES / name / "candidate.dfy").read_text())


def shipped_bundle(name, path, *, files=None, **models):
    """A bundle of one of `programs/`, with no wait for Dafny. The test of every program in the repository proves it."""
    folder = ROOT / "programs" / name
    program = read_as_placed(folder / "agent.dfy")
    files = companion_files(program, folder, (), models.values()) | (files or {})
    write_bundle(path, assumed(program), weights={}, models=models, scores={}, files=files)
    return path


class Scripted:
    """Gives its replies in order, then the last for ever. An exception is raised."""

    deterministic = False

    def __init__(self, *replies):
        self.replies, self.requests = replies, []

    def sample(self, request):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(request)
        if isinstance(reply, BaseException):
            raise reply
        return reply


def severa(*args, cwd=None, env=None, input=None):
    """Run the command line. No mistake of a user's may show a traceback."""
    command = [sys.executable, "-m", "severa", *map(str, args)]
    done = subprocess.run(
        command, cwd=cwd, env={**os.environ, **(env or {})}, input=input or "", capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done
