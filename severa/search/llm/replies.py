"""Finds the program in a planner's reply."""

from __future__ import annotations

import re

_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w+-]*)\s*")
_DECLARATION = re.compile(r"\s*(include|method|function|predicate|lemma|ghost|const|datatype|type|//|/\*)")


def program_in(reply: str, agent: str) -> str:
    """The last code block that holds the agent, or "" if there is none. Earlier ones are taken for drafts."""
    header = re.compile(rf"\bmethod\b[^(\n]{{0,200}}\b{re.escape(agent)}\s*\(")
    blocks = _blocks(reply)
    if not blocks:
        return reply if _DECLARATION.match(reply) and "{" in reply else ""
    with_agent = [text for _, text in blocks if header.search(text)]
    dafny = [text for language, text in blocks if language in ("dafny", "dfy", "") and _DECLARATION.match(text)]
    if len(with_agent) == 1 and with_agent[0] in dafny:
        return "\n".join(dafny)  # the helpers may have blocks of their own
    return (with_agent or dafny or [""])[-1]


def _blocks(reply: str) -> list[tuple[str, str]]:
    """Each fenced block's language and text. One that is never closed runs to the end."""
    blocks: list[tuple[str, list[str]]] = []
    fence = ""
    for line in reply.replace("\r\n", "\n").split("\n"):
        found = _FENCE.fullmatch(line) if len(line) < 100 else None
        if fence and found and found[1].startswith(fence) and not found[2]:
            fence = ""
        elif fence:
            blocks[-1][1].append(line)
        elif found:
            fence = found[1]
            blocks.append((found[2].lower(), []))
    return [(language, "\n".join(lines) + "\n") for language, lines in blocks]
