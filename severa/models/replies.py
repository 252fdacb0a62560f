"""Finds the answer in what a model wrote."""

from __future__ import annotations

import re

_TAGS = r"think|thinking|reasoning|thought"
_BLOCK = re.compile(rf"\s*(?:<({_TAGS})>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z))\s*", re.DOTALL | re.IGNORECASE)
_LONE_END = re.compile(r"\A(?:(?!<think>).)*?(?:^</think>|</think>$)\s*", re.DOTALL | re.MULTILINE)


def without_reasoning(text: str) -> str:
    """Only blocks that open the reply are reasoning. Some chat templates write the opening tag themselves.

    >>> without_reasoning("<think>2 + 2</think> 4"), without_reasoning("2 + 2\\n</think>\\n4")
    ('4', '4')
    """
    start = 0
    while block := _BLOCK.match(text, start):
        start = block.end()
    return text[start:] if start or "</think>" not in text else _LONE_END.sub("", text)
