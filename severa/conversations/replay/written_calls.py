"""Finds speech that may be a tool call, which some agents write into their words."""

from __future__ import annotations

import re
from collections.abc import Iterable

_MARKER = re.compile(
    r"<\W?(?:tool.?calls?|tool_use|function_calls?|python_tag)(?![a-z])|<(?:function=|invoke name=)|\[TOOL_CALLS\]|"
    r"to=functions\.|```tool_(?:code|call)|^Action: .+\nAction Input:|type[\"']?[:=] ?[\"']tool_use[\"']",
    re.MULTILINE,
)
"""These show a call of any tool, even one that the agent does not have."""
_JSON_NAME = re.compile(r"""["'](?:name|tool|tool_name|action)["']:\s{0,20}["']""")
_JSON_ARGUMENTS = re.compile(r"""["'](?:arguments|args|parameters|(?:\w{1,40}_)?input)["']:""")
_RESULT = re.compile(r"\s*(?:[{\[<]|(?:observation|(?:tool|function)[ _]?\w*|result|output)\b[^\n]{0,40}:)", re.I)

_QUOTE = r"""\\{0,7}["']"""
_GAP, _WORD = r"\s{0,20}", r"\w{1,40}"
"""Bounded, so that a search takes linear time."""
_NAME_IN_SYNTAX = (
    r"NAME(?:\((?!s\))|\[|<[^\w\s/])",  # Cancel(7), Cancel[7]
    rf"NAME:?{_GAP}(?:```(?:json)?{_GAP}|`)?\{{",  # Cancel {"id": 7}
    rf"""NAME {_GAP}(?:--\w|\(?{_WORD}=|\(["'{{]|with (?:arg|param|input)[\w: ]{{0,9}}\{{)""",  # Cancel id=7
    rf"[:=(\[]{_GAP}{_QUOTE}(?:{_WORD}\.)?NAME{_QUOTE}",  # "name": "Cancel", name='Cancel', ["Cancel", ...
    rf"{_QUOTE}NAME{_QUOTE} ?:",  # {"Cancel": ...
    rf"</?(?:{_WORD}[:=])?NAME[\s/>]|>{_GAP}NAME{_GAP}<",  # <Cancel>, <name>Cancel</name>
    rf"\[(?:{_WORD}:? )?NAME\](?!\()|^/NAME",  # [Cancel], /Cancel
    r"^[\s*-]{0,9}(?i:tool|function|action|call|command|name|kind)[\w *]{0,9}[:=][\s*`]{0,9}NAME",  # tool: Cancel
    rf"^NAME: ?\n {_GAP}{_WORD}:",  # YAML
)


class WrittenCalls:
    """`tools` are the names of the agent's tools. Prose may name one, but code or data that does may call it."""

    def __init__(self, tools: Iterable[str]) -> None:
        names = "|".join(map(re.escape, sorted(tools))) or "(?!)"
        self._named = re.compile("|".join(_NAME_IN_SYNTAX).replace("NAME", rf"(?<![^\W_])(?:{names})(?!\w)"), re.M)

    def is_in(self, speech: str, answer: str | None) -> bool:
        """JSON that names none of the agent's tools is only speech if a person's words answer it."""
        if _MARKER.search(speech) or self._named.search(speech):
            return True
        is_answered = answer is not None and not _RESULT.match(answer)
        return bool(_JSON_NAME.search(speech) and _JSON_ARGUMENTS.search(speech)) and not is_answered
