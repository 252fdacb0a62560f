"""The way from text or a file to an admitted program: read it, check it, and apply the allow-list and the rules.

A file's name and neighbours decide which spec it must answer to, and so which other files have a say in it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from severa.errors import UsageError
from severa.lang import tree as t
from severa.lang.checker import check
from severa.lang.loader import library_files, load_candidate, load_file, load_text
from severa.lang.parser import parse
from severa.lang.program import Program
from severa.lang.source import NOWHERE, Diagnostic, Source, SourceError, Span, read_text, refusal
from severa.proof.admission import check_admissible
from severa.proof.candidates import join_candidate
from severa.proof.files import CANDIDATE, MANIFEST, PROGRAM, SPEC, is_bundle
from severa.proof.rules import check_rules


def runnable(declarations: Sequence[t.Declaration]) -> Program:
    """Check declarations and apply the allow-list. Raises `SourceError`.

    That is enough for a stored program. A rule against Dafny's bugs that is newer than its proof must not stop an agent
    that is in use: the checks at run time stand behind that proof, and `severa verify` makes a new one.
    """
    program = check(declarations)
    check_admissible(program)
    return program


def admitted(declarations: Sequence[t.Declaration]) -> Program:
    """A runnable program that also keeps the rules against Dafny's bugs, and so may be proved. Raises `SourceError`."""
    program = runnable(declarations)
    check_rules(program)
    return program


def read_program(path: Path) -> Program:
    """Admit one of the user's own files: a spec, a library or a complete program. Raises `SourceError`."""
    return admitted(load_file(path))


def read_spec(path: Path, read: Callable[[Sequence[t.Declaration]], Program] = admitted) -> Program:
    """As `read_program`, for a file that must have an `{:agent}`. `read` is `admitted` or `runnable`."""
    program = read(load_file(path))
    if program.agent is None:
        span = program.written[-1].span if program.written else NOWHERE
        raise refusal("no-agent", "no method is marked `{:agent}`", span, "mark the one to be written")
    return program


def admit(spec: Program, text: str, name: str = "candidate.dfy") -> Program:
    """The program that an untrusted candidate makes with a spec. Raises `SourceError`."""
    source = Source(name, text)
    try:
        declarations, includes = load_candidate(source)
        return admitted(join_candidate(spec, declarations, Span(source, 0, 0), includes))
    except SourceError as error:
        # Whatever is wrong with a candidate, even its syntax, is a refusal and not the caller's mistake.
        error.exit_status = 1
        raise


def read_as_placed(path: Path, spec: Program | None = None) -> Program:
    """The program in a file: a candidate for `spec`, or else what its name and neighbours make it.

    Beside a `spec.dfy`, a `candidate.dfy` is joined to that spec, and an `agent.dfy` must hold it unchanged. The
    program of a bundle need only be `runnable`. Any other is admitted.
    """
    role = path.name.lower()
    beside = path.with_name(SPEC)
    if spec is None and role == CANDIDATE and beside.is_file():
        spec = read_spec(beside)
    if spec is not None:
        return admit(spec, read_text(path), str(path))
    stored = role == PROGRAM and is_bundle(path.parent)
    if role == PROGRAM and beside.is_file():
        read = runnable if stored else admitted
        return read(_declarations_holding(read_spec(beside, read), path))
    if stored:
        # A bundle may come from anywhere, so it is read as a bare text, which can name no file outside the library.
        return runnable(load_text(Source(str(path), read_text(path))))
    return read_program(path)


def consulted(path: Path, *, as_candidate: bool = False) -> Iterator[Path]:
    """Every path, present or not, on which the program in a file can depend. Each is given before it is looked at."""
    # This mirrors `read_as_placed`. The cache is only as sound as this list is complete.
    role = path.name.lower()
    beside = path.with_name(SPEC)
    if role == PROGRAM:
        yield path.with_name(MANIFEST)
    if role in (PROGRAM, CANDIDATE) and not as_candidate:
        yield from _reached(beside, trusted=True)
        has_spec = beside.is_file()
        is_bare_bundle = not has_spec and role == PROGRAM and is_bundle(path.parent)
        as_candidate = (has_spec and role == CANDIDATE) or is_bare_bundle
    yield from _reached(path, trusted=not as_candidate)


def _reached(start: Path, *, trusted: bool) -> Iterator[Path]:
    """A file, its `{:text}` files, and each place where an include may be. Untrusted text can name only the library."""
    pending = [start]
    done: set[str] = set()
    while pending:
        file = pending.pop()
        yield file
        # What cannot be read leads to no other file.
        with suppress(UsageError, SourceError, OSError, ValueError):
            if not file.is_file():
                continue
            real = os.path.realpath(file)
            if real in done:
                continue
            done.add(real)
            text = read_text(file)
            if "include" not in text and "text" not in text:
                continue  # It is not worth parsing.
            folder = Path(real).parent
            for d in parse(Source(real, text)):
                if isinstance(d, t.Include):
                    # An include is looked for beside its file and in the library. Even an absent one counts,
                    # since the file may appear later.
                    if trusted or file is not start:
                        pending.append(folder / d.name)
                    if in_library := library_files().get(d.name):
                        pending.append(in_library)
                elif trusted and (name := d.setting("text")) is not None:
                    yield folder / name


def _declarations_holding(spec: Program, path: Path) -> tuple[t.Declaration, ...]:
    """The declarations of a complete program that holds the spec unchanged and trusts nothing more."""
    own = load_file(path)
    joined = join_candidate(spec, own, own[-1].span if own else NOWHERE)
    # A candidate may leave out what the spec says. This file may not, because it is also used alone.
    held = set(map(_sorted_attributes, own))
    help = f"copy it exactly from {SPEC}, or synthesize the agent again"
    errors = [
        Diagnostic("changes-spec", f"{path} does not hold the spec's `{d.name}` unchanged", d.span, help)
        for d in joined
        if _sorted_attributes(d) not in held
    ]
    if errors:
        raise SourceError(errors)
    return own


def _sorted_attributes(d: t.Declaration) -> t.Declaration:
    """A declaration in a form in which the order of its attributes does not count."""
    return replace(d, attributes=tuple(sorted(d.attributes, key=lambda attribute: attribute.name)))
