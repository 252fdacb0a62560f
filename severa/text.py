"""Text for people and for prompts: shortening it, laying it out, and finding its code blocks."""

from __future__ import annotations

import re
from collections.abc import Iterable

_CODE_BLOCK = re.compile(r"```[\w-]*+[ \t]*+\n?(.*?)```", re.DOTALL)


def truncate(text: str, limit: int) -> str:
    """The first `limit` characters, and an ellipsis if there were more.

    >>> truncate("abcdef", 4)
    'abcd...'
    """
    return text if len(text) <= limit else f"{text[:limit]}..."


def truncate_middle(text: str, limit: int, mark: str = " ... ", tail: float = 0.5) -> str:
    """At most `limit` characters, with `mark` for those cut from the middle. The end gets the share `tail` of the room.

    >>> truncate_middle("one two three four five", 16)
    'one tw ...  five'
    """
    if len(text) <= limit:
        return text
    room = max(limit - len(mark), 0)
    end = int(room * tail)
    return f"{text[: room - end]}{mark}{text[len(text) - end :]}"


def one_line(text: str, length: int) -> str:
    """The first `length` characters on one line, with nothing in them that a terminal would act on.

    >>> one_line("one\\n\\ttwo three", 8)
    'one two...'
    """
    printable = "".join(letter if letter.isprintable() else " " for letter in text[:length])
    line = " ".join(printable.split())
    return line if len(text) <= length else f"{line}..."


def labelled_lines(rows: Iterable[tuple[str, str]], width: int = 11) -> str:
    """One line for each label and its text, with the texts in a column.

    >>> print(labelled_lines([("Score", "0.5"), ("Errors", "0")], width=8))
    Score   0.5
    Errors  0
    """
    return "\n".join(f"{label:<{width}}{text}" for label, text in rows)


def code_blocks(text: str) -> list[str]:
    """The contents of the Markdown code fences in a text.

    >>> code_blocks("Here: ```json\\n[1]``` and no more")
    ['[1]']
    """
    return _CODE_BLOCK.findall(text)
