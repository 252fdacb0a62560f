"""All that differs in running Dafny 2.3: its command line, its log, its quirks, and how its work is best divided.

The rest of this package is written for Dafny 4, and calls on this module where `Dafny.legacy` is true. How the text
differs is in `severa.lang.dafny2`.
"""

from __future__ import annotations

import re
import zlib
from pathlib import Path
from xml.etree import ElementTree

RELEASE = (2, 3)
VERSION_OPTION = "/version"
"""It knows neither this nor `--version`, but prints its banner before it refuses this one."""
LOG_FILE = "log.xml"

# Running it


def options(z3: Path, seconds: int, resources: int) -> list[str]:
    """Its command line, between the program's name and the file's."""
    return [
        "/compile:0",
        "/nologo",
        "/errorTrace:0",
        f"/timeLimit:{seconds}",
        f"/rlimit:{resources}",
        f"/xml:{LOG_FILE}",
        f"/z3exe:{z3}",
        # These two make 2.3 as strict as 4 about arithmetic and about unassigned variables.
        "/z3opt:smt.arith.solver=2",
        "/definiteAssignment:2",
    ]


OPTIONS_AFTER_A_FAILURE = ("/freeVarLambdaLifting",)
"""For a second try of one unit on which it failed as a tool.

Its default way of lifting a lambda crashes on some that hold a `var`, as rules 10, 14 and 15 make them. This other way
does not, but it loses honest proofs about set comprehensions, so it is never the first choice.
"""


# Reading what it says

HARMLESS_ERROR = re.compile(r"Prover error: line \d+ column \d+: unknown parameter 'model_compress'")
"""It always sets this option, which Z3 has since dropped."""
EXHAUSTED_ERROR = re.compile(r"Prover error: .*(push canceled|max\. resource limit exceeded).*")
"""It says this if the resource limit runs out while Z3 is still reading the text."""


def log_rows(log: str) -> list[tuple[str, bool, list[str]]] | None:
    """Each member in its XML log: the name, whether it passed, and its durations. None if this is no such log."""
    try:
        root = ElementTree.fromstring(log)
    except ElementTree.ParseError:
        return None
    if root.tag != "boogie":
        return None
    rows = []
    for member in root.iter("method"):
        conclusions = list(member.iter("conclusion"))
        # A member with no conclusion has not passed.
        passed = {conclusion.get("outcome") for conclusion in conclusions} == {"correct"}
        rows.append((member.get("name", ""), passed, [conclusion.get("duration", "") for conclusion in conclusions]))
    return rows


# Dividing its work. It gives Z3 all that is in sight again for each proof, so its time on a whole program grows as the
# square of the declarations. docs/internals/guarantee.md has the measurements.

GIVEN_ATTRIBUTE = "{:verify false} "
"""Marks a declaration that another unit proves, so that it is not checked again."""
MAX_CHECKED_AGAIN = 400
"""In a program of more declarations than this, the last attempt takes the proved ones as given."""
_FEWEST_DECLARATIONS = 12
"""What is worth a unit of its own, unless it is a library file. A long file's units average twice this."""


def ends_unit(size: int, last_name: str, *, section_ends: bool, library_edge: bool) -> bool:
    """Whether a unit of `size` declarations ends after the one called `last_name`.

    `section_ends` says that the next is in another section, and `library_edge` that one of the two is a library file.
    """
    large = size >= _FEWEST_DECLARATIONS
    if section_ends:
        return large or library_edge
    # A name decides, so that an edit moves few of the cuts.
    return large and zlib.crc32(last_name.encode()) % _FEWEST_DECLARATIONS == 0


def fails_as_a_whole(*, nonlinear: bool, timed_out: bool, repeatable: bool) -> bool:
    """Whether a unit's error is sure to come again in the whole program. This has been measured only on 2.3.

    A linear proof with a plain error does. Z3's success with products and quotients turns on trifles of the text.
    """
    return repeatable and not nonlinear and not timed_out
