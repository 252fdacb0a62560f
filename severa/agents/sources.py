"""What a path stands for: which files hold programs, and which spec each must answer to."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from severa.agents.bundle import PROGRAM, is_bundle
from severa.errors import UsageError
from severa.lang import tree as t
from severa.lang.loader import load_file, load_text
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, Source, SourceError, read_text
from severa.proof.candidates import join_candidate
from severa.proof.gate import admit, admitted, read_program, read_spec

SPEC, CANDIDATE = "spec.dfy", "candidate.dfy"
_NOT_THE_USERS = ("node_modules", "site-packages")


def program_files(path: Path) -> list[Path]:
    """The file itself, or the Dafny files under a folder, hidden folders and installed packages aside."""
    try:
        found = sorted(_files_under(path)) if path.is_dir() else [path] * path.exists()
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from None
    if not found:
        raise UsageError(f"there is no .dfy file under {path}" if path.is_dir() else f"{path} does not exist")
    return found


def _files_under(top: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(top, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _NOT_THE_USERS]
        yield from (Path(folder, name) for name in files if name.lower().endswith(".dfy"))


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
