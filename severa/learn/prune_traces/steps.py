"""Splits a trace into steps which, joined, are the trace again."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from severa.learn.prune_traces.settings import Split

# The paper's 32, less "Let me double-check", which "Let me" covers.
_TRIGGERS = (
    "Wait|But wait|Hold on|Hmm|Maybe|Alternatively|Another approach|Another angle|Looking back|Let me|Let's see|I think"
    "|I don't see any errors|That seems right|That's correct|Seems solid|Correct|Good|Got it|Okay|Alright|Remember"
    "|Starting|First|Then|Now|Compute|Similarly|So|Thus|Therefore"
).replace("'", "['\u2019]")
TRIGGER = re.compile(rf"(?:{_TRIGGERS})\b")

# Blocks come first, so that nothing inside one is taken for an end. An unclosed fence runs to the end of the text.
_BLOCK_OR_END = re.compile(
    r"(?P<fence>```|~~~)(?s:.*?)(?:(?P=fence)|\Z)"
    r"|\$\$[^$]{1,2000}+\$\$|\\\[(?:[^\\]|\\[^\[\]]){1,2000}+\\\]"
    r"|(?P<end>\n\s*+|[.!?][\"'\u201d)*]{0,3}[^\S\n]++(?=[\w\"\u201c*$(]))"
)
_NO_END = re.compile(
    r"(?:\b(?:e\.g|i\.e|vs|eq|Eq|Mr|Mrs|Ms|Dr|St|approx)\.|\n[ \t*#]*\d{1,2}\.|\.\.\.|(?:[\d)]|\b\w)!)\Z"
)


def split(text: str, kind: Split = "sentences") -> list[str]:
    """Each step keeps the space that follows it.

    >>> split("It is 7. Wait, is it? Yes.")
    ['It is 7. ', 'Wait, is it? ', 'Yes.']
    >>> split("It is 7. Wait, is it? Yes.", "triggers")
    ['It is 7. ', 'Wait, is it? Yes.']
    """
    starts = [start for start in _sentence_starts(text) if kind == "sentences" or TRIGGER.match(text, start)]
    return [text[start:end] for start, end in pairwise([0, *starts, len(text)]) if start < end]


def ends_paragraph(step: str) -> bool:
    return step[len(step.rstrip()) :].count("\n") > 1


def _sentence_starts(text: str) -> Iterator[int]:
    first = len(text) - len(text.lstrip())
    for found in _BLOCK_OR_END.finditer(text, first):
        mark, start = found.span()
        if found["end"] and start < len(text):
            before = "\n" * (mark < 12) + text[max(mark - 12, 0) : mark + 1]
            if not _NO_END.search(before) or TRIGGER.match(text, start):
                yield start
