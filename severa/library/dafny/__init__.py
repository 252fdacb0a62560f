"""Dafny programs as an agent's data: the externs of `contracts/annotation.dfy`.

`severa.lang` reads the subset that agents are written in and refuses the rest. These modules read the whole language,
but only far enough to know where each statement, clause and expression begins and ends.
"""

from severa.library.dafny.annotations import annotation_fault
from severa.library.dafny.replies import last_code_block
from severa.library.dafny.verifier import verifier_errors, verifies

__all__ = ["annotation_fault", "last_code_block", "verifier_errors", "verifies"]
