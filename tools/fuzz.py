"""Fuzzes the parser, the data readers or the log readers with atheris. docs/methods/benchmarks.md has the results.

python tools/fuzz.py parser|data|logs [--minutes 10] [--seed N] [--folder out/fuzz]
python tools/fuzz.py parser|data|logs FILE...      runs those inputs alone, and shows their tracebacks

Minutes are CPU time. A run goes on after a finding, and keeps the shortest input of each kind. It then exits with 1.
"""

from __future__ import annotations

import argparse
import gc
import hashlib
import os
import random
import resource
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path
from types import FunctionType, ModuleType

from fuzzing import data, logs, programs

from severa.errors import SeveraError

TARGETS = {"parser": programs, "data": data, "logs": logs}
SLOW_SECONDS = 10
"""Tracing slows the readers several times: the longest inputs take over 3 seconds in linear time."""
LONGEST_INPUT = 50_000
MOST_MEMORY = 3 * 2**30


class TooSlow(BaseException):
    """Not an `Exception`, so that nothing in severa can catch it."""


class Trials:
    """Runs inputs through a target, tallies what becomes of them, and keeps those that show a bug."""

    def __init__(self, target: ModuleType, folder: Path) -> None:
        self.target = target
        self.folder = folder
        self.outcomes: Counter[str] = Counter()
        self.findings: dict[str, int] = {}
        """For each kind of finding, the length of its shortest input."""
        self.slowest = 0.0
        signal.signal(signal.SIGPROF, _too_slow)

    def run(self, content: bytes) -> None:
        started = time.process_time()
        try:
            signal.setitimer(signal.ITIMER_PROF, SLOW_SECONDS)
            try:
                outcome = self.target.run(content, self.folder)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except SeveraError:
            outcome = "refused"
        except (Exception, TooSlow) as error:
            outcome = "findings"
            self._keep(content, error)
        self.outcomes[outcome] += 1
        self.slowest = max(self.slowest, time.process_time() - started)

    def _keep(self, content: bytes, error: BaseException) -> None:
        """Save the shortest input of each kind. A kind is an error's type, and the last line of ours that it left."""
        frames = traceback.extract_tb(error.__traceback__)
        place = [frame for frame in frames if {"severa", "fuzzing"} & set(Path(frame.filename).parts[-4:-1])][-1]
        kind = f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
        if kind not in self.findings:
            print(f"finding: {self.folder / kind}: {str(error)[:100]!r}", flush=True)
        if len(content) < self.findings.get(kind, LONGEST_INPUT + 1):
            self.findings[kind] = len(content)
            (self.folder / kind).write_bytes(content)

    def __str__(self) -> str:
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in self.outcomes.most_common())
        return f"{self.outcomes.total():,} inputs: {outcomes}; the slowest took {self.slowest:.1f} s"


def _too_slow(*_: object) -> None:
    raise TooSlow(f"over {SLOW_SECONDS} s")


def fuzz(target: ModuleType, folder: Path, minutes: float, seed: int) -> None:
    """Run libFuzzer with the target's own mutations. It ends the process when the time is up."""
    import atheris

    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    seeds = target.seeds()
    trials = Trials(target, folder)
    for content in seeds:
        (corpus / hashlib.sha1(content).hexdigest()).write_bytes(content)
    # Only branches are traced. Tracing comparisons too is slower, and the mutations already know the keywords.
    for function in gc.get_objects():
        if type(function) is FunctionType and str(function.__module__).startswith(target.TRACED):
            function.__code__ = atheris.patch_code(function.__code__, trace_dataflow=False)
    resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, resource.getrlimit(resource.RLIMIT_AS)[1]))
    end = time.process_time() + 60 * minutes

    def mutate(content: bytes, room: int, chosen: int) -> bytes:
        chance = random.Random(chosen)
        if chance.random() < 0.1:  # now and then libFuzzer's own, which knows no syntax
            return atheris.Mutate(content, min(room, len(content) + 100))
        return target.mutate(content, chance.choice(seeds), chance)[:room]

    def run(content: bytes) -> None:
        trials.run(content)
        if time.process_time() > end:
            print(f"{minutes:g} CPU minutes, {len(seeds)} seeds, {trials}", flush=True)
            os._exit(int(bool(trials.findings)))  # libFuzzer's own limit is on wall time

    options = [f"-seed={seed}", f"-max_len={LONGEST_INPUT}", "-mutate_depth=3", f"-artifact_prefix={folder}/"]
    options += ["-entropic_scale_per_exec_time=1", "-reduce_inputs=0", "-rss_limit_mb=0", "-timeout=300"]
    atheris.Setup([sys.argv[0], str(corpus), *options], run, custom_mutator=mutate)
    atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=Path("out/fuzz"))
    args = parser.parse_args()
    target = TARGETS[args.target]
    folder = args.folder / args.target
    folder.mkdir(parents=True, exist_ok=True)
    for path in args.files:
        try:
            print(f"{path}: {target.run(path.read_bytes(), folder)}")
        except SeveraError as error:
            print(f"{path}: refused: {error}")
    if not args.files:
        fuzz(target, folder, args.minutes, args.seed)


if __name__ == "__main__":
    main()
