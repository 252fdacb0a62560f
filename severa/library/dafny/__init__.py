"""Dafny programs as an agent's data: the externs of `contracts/annotation.dfy`.

`severa.lang` reads the subset that agents are written in and refuses the rest. These modules read the whole language,
but only far enough to know where each statement, clause and expression begins and ends.

- `scanner`: text to tokens.
- `outline`, `expressions` and `statements`: a recursive-descent parser, in three layers, from tokens to an outline.
- `annotations`: compares two outlines, to tell whether only annotations were added.
- `verifier`: runs Dafny on a model's text.
"""

import re

from severa.library.dafny.annotations import annotation_fault
from severa.library.dafny.verifier import verifier_errors, verifies

__all__ = ["annotation_fault", "last_code_block", "verifier_errors", "verifies"]

_FENCE = re.compile(r"^ *```.*\n?", re.MULTILINE)


def last_code_block(reply: str) -> str:
    """Return the program in a model's reply.

    A reply with no fence is taken whole, and a block that is not closed runs to the end.
    """
    blocks = _FENCE.split(reply)[1::2]  # Prose and code take turns.
    return blocks[-1] if blocks else reply
