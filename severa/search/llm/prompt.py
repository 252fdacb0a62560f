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
from severa.text import truncate

_DATA_CHARACTERS = 4_000
_MOST_ROWS = 30
_LONGEST_LITERAL = 4_000


def opening_messages(problem: SynthesisProblem) -> tuple[Message, ...]:
    """The system message, with the instructions and the library, and the user's, with the spec and its data."""
    spec = problem.spec
    assert spec.agent is not None
    parts = [f"# The spec\n{fenced(_spec_text(spec), 'dafny')}"]
    trusted = [f"`{declaration.name}`" for declaration in spec.written if is_trusted(declaration)]
    if trusted:
        parts.append(f"These externs and axioms are trusted, and no others can be added: {', '.join(trusted)}.")
    if problem.train and problem.loss:
        about = f"Some of the {len(problem.train)} training examples. The loss is `{problem.loss.name}`."
        rows = "\n".join(_sample_rows(problem))
        parts.append(f"# The data\n{about}\n{fenced(rows, 'json')}")
    parts.append(f"Write the candidate for `{spec.agent.name}`.")
    instructions = (Path(__file__).parent / "instructions.md").read_text(encoding="utf-8")
    return Message("system", f"{instructions}\n{_library_text(spec)}"), Message("user", "\n\n".join(parts))


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in the text can close."""
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def brief_json(value: Any, limit: int = 600) -> str:
    """A value as JSON with rounded numbers, cut after `limit` characters."""
    return truncate(dumps(to_json(value, rounded=True)), limit)


def _spec_text(spec: Program) -> str:
    return "\n\n".join(show(_with_short_literal(declaration)) for declaration in spec.written)


def _with_short_literal(declaration: t.Declaration) -> t.Declaration:
    """Cut a function that is one long text, such as a policy for the agent's model."""
    if isinstance(declaration, t.Function) and isinstance(declaration.body, t.Literal):
        text = str(declaration.body.value)
        if len(text) > _LONGEST_LITERAL:
            return replace(declaration, body=replace(declaration.body, value=f"{text[:_LONGEST_LITERAL]} [...]"))
    return declaration


def _library_text(spec: Program) -> str:
    """The documented declarations of each library file that a candidate for this spec could include."""
    sections = []
    for name in general_files():
        try:
            declarations = load_text(Source("<library>", f'include "{name}"'))
        except SourceError:
            continue
        added = [declaration for declaration in declarations if declaration not in spec.written]
        if any(is_trusted(declaration) or declaration.name in spec.global_names for declaration in added):
            continue  # admission would refuse the `include`
        outlines = [_outline(one) for one in added if one.span.source.name == name and one.doc]
        if outlines:
            sections.append("\n".join([f'// include "{name}"', *outlines]))
    about = "Proved helpers. To use one, start the candidate with its `include`, and give your own helpers other names."
    library = "\n\n".join(sections)
    return f"# The library\n{about}\n{fenced(library, 'dafny')}"


def _outline(declaration: t.Declaration) -> str:
    """A declaration on one line, without its body if its contract is what callers use."""
    if isinstance(declaration, t.Method) or (isinstance(declaration, t.Function) and declaration.ensures):
        declaration = replace(declaration, body=None, decreases=())
    return " ".join(line.strip() for line in show(declaration).split("\n"))


def _sample_rows(problem: SynthesisProblem) -> Iterator[str]:
    """Random training examples, for as long as they fit."""
    room = _DATA_CHARACTERS
    for example in random.Random(problem.seed).sample(problem.train, min(len(problem.train), _MOST_ROWS)):
        row = brief_json({**example.inputs, **example.outputs, **example.extras}, _DATA_CHARACTERS // 3)
        room -= len(row)
        if room < 0:
            return
        yield row
