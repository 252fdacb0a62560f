"""Write train.jsonl: the programs below without their annotations. Dafny 4 and 2.3 read them all."""

import argparse
import json
import re
from pathlib import Path

SOLUTIONS = """\
method Count(n: nat) returns (i: nat)
  ensures i == n
{
  i := 0;
  while i < n
    invariant i <= n
  {
    i := i + 1;
  }
}

method Triple(n: nat) returns (r: int)
  ensures r == 3 * n
{
  r := 0;
  var i := 0;
  while i < n
    invariant i <= n && r == 3 * i
  {
    r, i := r + 3, i + 1;
  }
}

method Fill(a: array<int>, x: int)
  modifies a
  ensures forall k :: 0 <= k < a.Length ==> a[k] == x
{
  var i := 0;
  while i < a.Length
    invariant 0 <= i <= a.Length
    invariant forall k :: 0 <= k < i ==> a[k] == x
  {
    a[i] := x;
    i := i + 1;
  }
}

method Find(s: seq<int>, x: int) returns (i: int)
  ensures 0 <= i <= |s|
  ensures i < |s| ==> s[i] == x
  ensures forall k :: 0 <= k < i ==> s[k] != x
{
  i := 0;
  while i < |s| && s[i] != x
    invariant 0 <= i <= |s|
    invariant forall k :: 0 <= k < i ==> s[k] != x
  {
    i := i + 1;
  }
}

method Largest(a: array<int>) returns (m: int)
  requires a.Length > 0
  ensures forall k :: 0 <= k < a.Length ==> a[k] <= m
{
  m := a[0];
  var i := 1;
  while i < a.Length
    invariant 1 <= i <= a.Length
    invariant forall k :: 0 <= k < i ==> a[k] <= m
  {
    if a[i] > m {
      m := a[i];
    }
    i := i + 1;
  }
}

method Steps(from: int, limit: int) returns (n: int)
  requires from <= limit
  ensures n == limit - from
  decreases limit - from
{
  if from == limit {
    return 0;
  }
  n := Steps(from + 1, limit);
  n := n + 1;
}

method Copy(s: seq<int>) returns (t: seq<int>)
  ensures t == s
{
  t := [];
  while |t| < |s|
    invariant |t| <= |s| && t == s[..|t|]
  {
    t := t + [s[|t|]];
  }
}

class Counter {
  var total: int
  method Add(n: nat)
    modifies this
    ensures total == old(total) + n
  {
    var left: nat := n;
    while left > 0
      invariant total + left == old(total) + n
    {
      total, left := total + 1, left - 1;
    }
  }
}
"""


def pairs() -> list[tuple[str, str]]:
    """Each program without and with its annotations."""
    solved = [program.strip() + "\n" for program in SOLUTIONS.split("\n\n")]
    return [(re.sub(r"(?m)^ *(invariant|decreases) .*\n", "", program), program) for program in solved]


def examples() -> str:
    """The text of the JSON Lines file."""
    return "".join(json.dumps({"program": program}) + "\n" for program, _ in pairs())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("train.jsonl"))
    parser.parse_args().out.write_text(examples(), encoding="utf-8")
