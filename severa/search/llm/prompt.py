"""The opening of the conversation with a planner: the notation, the library, the spec and some of its data."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from severa.lang import tree as t
from severa.lang.loader import general_files, load_text
from severa.lang.printer import show
from severa.lang.program import Program
from severa.lang.source import Source, SourceError
from severa.models.chat import Message
from severa.proof.admission import is_trusted
from severa.runtime.public import dumps, to_json
from severa.search.problem import SynthesisProblem

_DATA_CHARACTERS = 4_000
_MOST_ROWS = 30
_LONGEST_TEXT = 4_000


def opening(problem: SynthesisProblem) -> tuple[Message, ...]:
    spec = problem.spec
    assert spec.agent is not None
    instructions = (Path(__file__).parent / "instructions.md").read_text(encoding="utf-8")
    parts = [f"# The spec\n{fenced(_spec(spec), 'dafny')}"]
    if trusted := [f"`{d.name}`" for d in spec.written if is_trusted(d)]:
        parts.append(f"These externs and axioms are trusted, and no others can be added: {', '.join(trusted)}.")
    if problem.train and problem.loss:
        about = f"Some of the {len(problem.train)} training examples. The loss is `{problem.loss.name}`."
        parts.append(f"# The data\n{about}\n{fenced(chr(10).join(_rows(problem)), 'json')}")
    parts.append(f"Write the candidate for `{spec.agent.name}`.")
    return Message("system", f"{instructions}\n{_library(spec)}"), Message("user", "\n\n".join(parts))


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def brief(value: Any, limit: int = 600) -> str:
    text = dumps(to_json(value, rounded=True))
    return text if len(text) <= limit else f"{text[:limit]}..."


def _spec(spec: Program) -> str:
    def shown(d: t.Declaration) -> str:
        if isinstance(d, t.Function) and isinstance(d.body, t.Literal) and len(str(d.body.value)) > _LONGEST_TEXT:
            d = replace(d, body=replace(d.body, value=f"{str(d.body.value)[:_LONGEST_TEXT]} [...]"))
        return show(d)

    return "\n\n".join(map(shown, spec.written))


def _library(spec: Program) -> str:
    """The files that a candidate for this spec could include, without the bodies that callers cannot use."""
    sections = []
    for name in general_files():
        try:
            declarations = load_text(Source("<library>", f'include "{name}"'))
        except SourceError:
            continue
        new = [d for d in declarations if d not in spec.written]
        if not any(is_trusted(d) or d.name in spec.global_names for d in new):
            own = [_outline(d) for d in new if d.span.source.name == name and d.doc]
            sections += ["\n".join([f'// include "{name}"', *own])] * bool(own)
    about = "Proved helpers. To use one, start the candidate with its `include`, and give your own helpers other names."
    return f"# The library\n{about}\n{fenced((chr(10) * 2).join(sections), 'dafny')}"


def _outline(d: t.Declaration) -> str:
    if isinstance(d, t.Method) or (isinstance(d, t.Function) and d.ensures):
        d = replace(d, body=None, decreases=())
    return " ".join(line.strip() for line in show(d).split("\n"))


def _rows(problem: SynthesisProblem) -> Iterator[str]:
    room = _DATA_CHARACTERS
    for example in random.Random(problem.seed).sample(problem.train, min(len(problem.train), _MOST_ROWS)):
        row = brief({**example.inputs, **example.outputs, **example.extras}, _DATA_CHARACTERS // 3)
        if (room := room - len(row)) < 0:
            return
        yield row
