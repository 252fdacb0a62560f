"""What a file stands for: which spec it must answer to, and which other files have a say in it."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from severa.agents.bundle import MANIFEST, PROGRAM, is_bundle
from severa.errors import UsageError
from severa.lang import tree as t
from severa.lang.loader import library_files, load_file, load_text
from severa.lang.parser import parse
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, Source, SourceError, read_text
from severa.proof.candidates import join_candidate
from severa.proof.gate import admit, admitted, read_program, read_spec

SPEC, CANDIDATE = "spec.dfy", "candidate.dfy"


def read_as_placed(path: Path, spec: Program | None = None) -> Program:
    """The admitted program in a file: a candidate for `spec`, or else what its name and neighbours make it."""
    beside = path.with_name(SPEC)
    if spec is None and path.name == CANDIDATE and beside.is_file():
        spec = read_spec(beside)
    if spec is not None:
        return admit(spec, read_text(path), str(path))
    if path.name == PROGRAM and beside.is_file():
        return _holding(read_spec(beside), path)
    if path.name == PROGRAM and is_bundle(path.parent):
        return admitted(load_text(Source(str(path), read_text(path))))
    return read_program(path)


def consulted(path: Path) -> set[Path]:
    """Every path, present or not, on which `read_as_placed(path)` or `read_spec(path)` can depend."""
    found = {path, path.with_name(MANIFEST)} if path.name == PROGRAM else {path}
    waiting = [path, path.with_name(SPEC)] if path.name in (PROGRAM, CANDIDATE) else [path]
    done: set[str] = set()
    while waiting:
        found.add(file := waiting.pop())
        # What cannot be read leads to no other file.
        with suppress(UsageError, SourceError, ValueError):
            if (real := os.path.realpath(file)) not in done:
                done.add(real)
                includes, texts = _named_in(Path(real))
                waiting += includes
                found.update(texts)
    return found


def _named_in(file: Path) -> tuple[list[Path], list[Path]]:
    """The places where a file's includes may be, and its `{:text}` files."""
    text = read_text(file)
    declarations = parse(Source(str(file), text)) if re.search(r"\b(include|text)\b", text) else ()
    names = [d.name for d in declarations if isinstance(d, t.Include)]
    library = library_files() if names else {}
    includes = [*(file.parent / name for name in names), *(library[name] for name in names if name in library)]
    return includes, [file.parent / name for d in declarations if (name := d.setting("text")) is not None]


def _holding(spec: Program, path: Path) -> Program:
    """A complete program that holds the spec unchanged and trusts nothing more."""
    own = load_file(path)
    joined = join_candidate(spec, own, own[-1].span if own else NOWHERE)
    # A candidate may leave out what the spec says. This file may not, because it is also used alone.
    held = set(map(_normal, own))
    help = f"copy it exactly from {SPEC}, or synthesize the agent again"
    faults = [
        Diagnostic("changes-spec", f"{path} does not hold the spec's `{d.name}` unchanged", d.span, help)
        for d in joined
        if _normal(d) not in held
    ]
    if faults:
        raise SourceError(faults)
    return admitted(own)


def _normal(d: t.Declaration) -> t.Declaration:
    return replace(d, attributes=tuple(sorted(d.attributes, key=lambda attribute: attribute.name)))
