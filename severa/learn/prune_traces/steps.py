"""Splits a trace into steps which, joined, are the trace again."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

SplitMode = Literal["sentences", "triggers"]

# The paper's 32, less "Let me double-check", which "Let me" covers.
_TRIGGERS = (
    "Wait|But wait|Hold on|Hmm|Maybe|Alternatively|Another approach|Another angle|Looking back|Let me|Let's see|I think"
    "|I don't see any errors|That seems right|That's correct|Seems solid|Correct|Good|Got it|Okay|Alright|Remember"
    "|Starting|First|Then|Now|Compute|Similarly|So|Thus|Therefore"
).replace("'", "['\u2019]")
TRIGGER = re.compile(rf"(?:{_TRIGGERS})\b")
"""A word with which a model starts a new thought."""

# Blocks come first, so that nothing inside one is taken for an end. An unclosed fence runs to the end of the text.
_BLOCK_OR_END = re.compile(
    r"(?P<fence>```|~~~)(?s:.*?)(?:(?P=fence)|\Z)"
    r"|\$\$[^$]{1,2000}+\$\$|\\\[(?:[^\\]|\\[^\[\]]){1,2000}+\\\]"
    r"|(?P<end>\n\s*+|[.!?][\"'\u201d)*]{0,3}[^\S\n]++(?=[\w\"\u201c*$(]))"
)
# An abbreviation, the number of an item in a list, an ellipsis or a factorial.
_FALSE_END = re.compile(
    r"(?:\b(?:e\.g|i\.e|vs|eq|Eq|Mr|Mrs|Ms|Dr|St|approx)\.|\n[ \t*#]*\d{1,2}\.|\.\.\.|(?:[\d)]|\b\w)!)\Z"
)
_LOOKBEHIND = 12
"""The characters before a mark that tell whether it ends a sentence."""


def split_steps(text: str, mode: SplitMode = "sentences") -> list[str]:
    """Split a trace at each sentence, or at each that opens with a trigger word. A step keeps the space after it.

    >>> split_steps("It is 7. Wait, is it? Yes.")
    ['It is 7. ', 'Wait, is it? ', 'Yes.']
    >>> split_steps("It is 7. Wait, is it? Yes.", "triggers")
    ['It is 7. ', 'Wait, is it? Yes.']
    """
    starts = [start for start in _sentence_starts(text) if mode == "sentences" or TRIGGER.match(text, start)]
    return [text[start:end] for start, end in pairwise([0, *starts, len(text)]) if start < end]


def ends_paragraph(step: str) -> bool:
    """Whether a blank line follows the step's text."""
    trailing_space = step[len(step.rstrip()) :]
    return trailing_space.count("\n") > 1


def _sentence_starts(text: str) -> Iterator[int]:
    """Where each sentence but the first starts. A code fence or a displayed formula is never split."""
    first = len(text) - len(text.lstrip())
    for match in _BLOCK_OR_END.finditer(text, first):
        mark, start = match.span()
        if not match["end"] or start == len(text):
            continue
        before = text[max(mark - _LOOKBEHIND, 0) : mark + 1]
        if mark < _LOOKBEHIND:
            before = f"\n{before}"  # the text starts a line too
        if not _FALSE_END.search(before) or TRIGGER.match(text, start):
            yield start
