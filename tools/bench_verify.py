"""Measures `severa verify`: many candidates against one Dafny process each, and a second run against the first.

python tools/bench_verify.py [--candidates N] [--only candidates|again]
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from severa.lang.emit import emit
from severa.proof.driver import run_dafny
from severa.proof.gate import admit, read_spec
from severa.proof.schedule import cores
from severa.proof.toolchain import find_dafny

ROOT = Path(__file__).resolve().parent.parent
SPEC = ROOT / "programs" / "curve" / "spec.dfy"
FOLDERS = ("programs", "contracts", "fallbacks", "severa/domains")

HELPERS = """\
method {:guard} Between(lo: real, hi: real) returns (p: real)
  requires lo <= hi
  ensures lo <= p <= hi
{
  p := Param();
  p := if p < lo then lo else if p > hi then hi else p;
}

lemma Scaling(a: real, v: real)
  requires a >= 1.0 && v >= 0.0
  ensures a * v >= v
{
}
"""
# Each is right if `low` is at least 1. The last has a function of its own, and so needs a Dafny module of its own.
SHAPES = (
    """
method {:agent} Curve(x: real) returns (y: real) {
  var scale := Between($low, $high);
  var exponent := Between(0.5, 0.8);
  y := scale * Pow(x, exponent);
  Scaling(scale, Pow(x, exponent));
  SqrtIsPow(x);
  PowInExponent(x, 0.5, exponent);
  PowInExponent(x, exponent, 0.8);
}""",
    """
method {:agent} Curve(x: real) returns (y: real) {
  var scale := Between($low, $high);
  var offset := Between(0.0, $high);
  y := scale * Sqrt(x) + offset;
  Scaling(scale, Sqrt(x));
  SqrtIsPow(x);
  PowInExponent(x, 0.5, 0.8);
}""",
    """
function Bound(x: real): real requires x >= 0.0 {
  $low * (if Pow(x, 0.8) > Sqrt(x) then Pow(x, 0.8) else Sqrt(x))
}

method {:agent} Curve(x: real) returns (y: real) {
  var offset := Between(0.0, $high);
  y := Bound(x) + offset;
}""",
)


@dataclass(frozen=True)
class Timed:
    """What some work returned, and the seconds that it took. `cpu` is that of its child processes."""

    value: Any
    wall: float
    cpu: float

    def show(self, name: str, fast: Timed | None = None) -> None:
        ratio = f"  {self.wall / fast.wall:5.1f} times the wall, {self.cpu / fast.cpu:5.1f} the CPU" if fast else ""
        print(f"  {name:<32}{self.wall:7.2f} s wall {self.cpu:7.2f} s CPU{ratio}", flush=True)


def timed(work: Callable[[], Any]) -> Timed:
    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    wall = time.perf_counter()
    used = cpu()
    value = work()
    return Timed(value, time.perf_counter() - wall, cpu() - used)


def verify(cache: Path, *arguments: object) -> list[dict[str, Any]]:
    """The results of the command, as a fresh process."""
    command = [sys.executable, "-m", "severa", "verify", "--json", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"SEVERA_CACHE": str(cache)}, capture_output=True)
    if done.returncode > 1:
        sys.exit(done.stderr.decode())
    return list(json.loads(done.stdout)["results"])


def candidate(i: int) -> str:
    """The text of a candidate. No two are alike, and every fourth is wrong."""
    low = (0.5 if i % 4 == 3 else 1.0) + i / 1000
    return HELPERS + Template(SHAPES[i % len(SHAPES)]).substitute(low=f"{low:.3f}", high=f"{2 + i / 10:.1f}")


def candidates(count: int, scratch: Path) -> bool:
    """Time one `severa verify` against a Dafny process for each candidate. True if their verdicts agree."""
    print(f"{count} candidates, a quarter of them wrong, from a cold cache")
    folder = scratch / "candidates"
    folder.mkdir()
    for i in range(count):
        (folder / f"{i:04}.dfy").write_text(candidate(i))
    together = timed(lambda: verify(scratch / "cache-1", folder, "--spec", SPEC))
    together.show("severa verify")
    verdicts = [result["verdict"] for result in together.value]

    # Reading and printing the programs are left out of the time of the runs that severa is compared with.
    dafny = find_dafny()
    spec = read_spec(SPEC)
    texts = [emit(admit(spec, candidate(i)), legacy=dafny.legacy).text for i in range(count)]
    same = True
    for workers in sorted({1, cores()}):
        with ThreadPoolExecutor(workers) as pool:
            apart = timed(lambda: list(pool.map(lambda text: run_dafny(dafny, text).outcome.value, texts)))
        apart.show(f"a process each, {workers} at a time", together)
        same &= apart.value == verdicts
    refuted = sum(bool(result["counterexample"]) for result in together.value)
    print(
        f"  {verdicts.count('proved')} proved, {refuted} counterexamples; the verdicts {'agree' if same else 'DIFFER'}"
    )
    return same


def again(scratch: Path) -> bool:
    """Time a run from a cold cache against one from a warm cache. True if their results agree."""
    print(f"severa verify {' '.join(FOLDERS)}")
    first, second = (timed(lambda: verify(scratch / "cache-2", *FOLDERS)) for _ in range(2))
    second.show("again")
    first.show("the first time", second)
    print(f"  {len(first.value)} files; the results {'agree' if first.value == second.value else 'DIFFER'}")
    return bool(first.value == second.value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=40)
    parser.add_argument("--only", choices=["candidates", "again"])
    options = parser.parse_args()
    print(f"Dafny {find_dafny().version}, {cores()} cores, load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as name:
        agreed = []
        if options.only != "again":
            agreed.append(candidates(options.candidates, Path(name)))
        if options.only != "candidates":
            agreed.append(again(Path(name)))
    print(f"load at the end {os.getloadavg()[0]:.1f}")
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
