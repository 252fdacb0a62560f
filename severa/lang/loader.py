"""Reads a file with all that it includes, and the prompts that its `{:text}` constants name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from severa.errors import UsageError
from severa.lang import tree as t
from severa.lang.parser import parse
from severa.lang.source import Source, Span, read_text, refusal, suggestion

MAX_INCLUDE_DEPTH = 50
_DOMAINS = ("citations", "retrieval", "shop", "tau2_")
_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds the library inside the package; a checkout has it beside the package.
LIBRARY = _PACKAGE if (_PACKAGE / "contracts").is_dir() else _PACKAGE.parent


def library_files() -> dict[str, Path]:
    """severa's own Dafny files, by the name under which they are included."""
    paths = sorted(path for folder in ("contracts", "fallbacks") for path in (LIBRARY / folder).rglob("*.dfy"))
    return {path.relative_to(LIBRARY).as_posix(): path for path in paths}


def general_files() -> list[str]:
    """The names of those that belong to no one domain. Only these can all be included together."""
    return [name for name in library_files() if not name.partition("/")[2].startswith(_DOMAINS)]


def load_file(path: Path) -> tuple[t.Declaration, ...]:
    """One of the user's own files, which may include others relative to itself."""
    declarations = _declarations(Source(str(path), read_text(path)))
    return tuple(_Loader(trusted=True).read(declarations, path.resolve(), ()))


def load_text(source: Source) -> tuple[t.Declaration, ...]:
    """Text from anywhere else. It can include only severa's own files, and makes severa read no other."""
    return load_candidate(source)[0]


def load_candidate(source: Source) -> tuple[tuple[t.Declaration, ...], dict[Source, t.Include]]:
    """As `load_text`, and for each file that was read in, the `include` in `source` that led to it."""
    loader, declarations, includes = _Loader(trusted=False), list[t.Declaration](), dict[Source, t.Include]()
    for written in _declarations(source):
        declarations += (found := list(loader.read([written], None, ())))
        if isinstance(written, t.Include):
            includes |= {declaration.span.source: written for declaration in found}
    return tuple(declarations), includes


def _declarations(source: Source) -> tuple[t.Declaration, ...]:
    if declarations := parse(source):
        return declarations
    raise refusal("empty", "there are no declarations here", Span(source, 0, 0), "`severa init` writes a spec")


class _Loader:
    def __init__(self, *, trusted: bool) -> None:
        self.trusted = trusted
        self.done: set[Path] = set()

    def read(
        self, declarations: Sequence[t.Declaration], path: Path | None, above: tuple[Path, ...]
    ) -> Iterator[t.Declaration]:
        above += (path,) if path else ()
        for declaration in declarations:
            if isinstance(declaration, t.Include):
                yield from self._include(declaration, path, above)
            elif isinstance(declaration, t.Function) and self.trusted and path:
                yield _with_text(declaration, path.parent)
            else:
                yield declaration

    def _include(self, include: t.Include, path: Path | None, above: tuple[Path, ...]) -> Iterator[t.Declaration]:
        library, beside = library_files(), Path(include.span.source.name).parent
        local = path.parent / include.name if path and "\0" not in include.name else None
        local = local if local and _is_file(local) else None
        if include.name in library:
            target, name = library[include.name], include.name
            if local and Source(name, read_text(local)).text != Source(name, read_text(target)).text:
                message = f"`{include.name}` names one of severa's own files, and also another file beside this one"
                help = f'for yours, write `include "./{include.name}"`; for severa\'s, remove or rename yours'
                raise refusal("ambiguous-include", message, include.span, help)
        elif local:
            target, name = local.resolve(), str(beside / include.name)
        elif path:
            help = suggestion(include.name, library, "a path is relative to this file, or names one of severa's own")
            raise refusal("no-such-file", f"there is no file `{include.name}`", include.span, help)
        else:
            help = suggestion(include.name, library, f"those are {', '.join(library)}")
            raise refusal("include", "a candidate may include only severa's own files", include.span, help)
        if target in above:
            cycle = " -> ".join(p.name for p in (*above[above.index(target) :], target))
            raise refusal(
                "include-cycle", f"these files include each other: {cycle}", include.span, "remove one include"
            )
        if len(above) > MAX_INCLUDE_DEPTH:
            raise refusal("too-deep", f"includes are nested over {MAX_INCLUDE_DEPTH} deep", include.span, "merge files")
        if target not in self.done:
            self.done.add(target)
            yield from self.read(parse(Source(name, read_text(target))), target, above)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _with_text(constant: t.Function, folder: Path) -> t.Function:
    """Give a `{:text}` constant its file's text as its value, so that the printed program needs no other file."""
    name = constant.setting("text")
    if name is None or constant.body or constant.kind != "const":
        return constant
    try:
        text = Source(name, read_text(folder / name)).text
    except UsageError as error:
        raise refusal("no-such-file", str(error), constant.span, "the path is relative to this file") from None
    return replace(constant, body=t.Literal("string", text, span=constant.span))
