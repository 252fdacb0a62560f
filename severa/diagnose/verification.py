"""`severa verify`: proves programs, folders and bundles. What is needed only for a proof is imported only for one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from severa.agents.files import is_fragment, program_files
from severa.diagnose.records import Record, Records
from severa.diagnose.results import Result, Verification
from severa.errors import DafnyError, UsageError
from severa.proof.cache import VerdictCache

__all__ = ["Result", "Verification", "emitted", "verify"]

StrPath = str | os.PathLike[str]


def verify(
    path: StrPath | Iterable[StrPath],
    spec: StrPath | None = None,
    *,
    time_limit: int = 20,
    cache: bool = True,
    run_externs: bool = False,
    progress: Callable[[str], None] = lambda message: None,
) -> Verification:
    """Prove the programs at one path or several. With `spec`, each is an untrusted candidate for it.

    A program's faults are in the result. A missing path, an unreadable `spec` or a missing Dafny raises.
    The user's own externs are imported only with `run_externs`, to confirm a counterexample.
    """
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else list(map(Path, path))
    against = Path(spec) if spec else None
    files = _files(paths, against)
    verdicts = _cache_outside([*paths, against] if against else paths, progress) if cache else None
    records = Records(verdicts, against, time_limit) if verdicts else None
    found = _recall(files, records) if records else {}
    if waiting := [file for file in files if file not in found]:
        from severa.diagnose.proving import Proving

        found |= Proving(against, time_limit, run_externs, records, progress).prove(waiting)
    included = {Path(source) for record in found.values() for source in record.sources}
    results = [found[file].result for file in files]
    return Verification(tuple(r for r in results if not is_fragment(r.path, r.diagnostics, included, paths)))


def emitted(paths: Sequence[StrPath], spec: StrPath | None = None) -> str:
    """The text that Dafny 4 would be given for each program. Nothing is proved."""
    from severa.agents.sources import read_as_placed
    from severa.lang.emit import emit
    from severa.proof.gate import read_spec

    against = read_spec(Path(spec)) if spec else None
    return "\n".join(emit(read_as_placed(file, against)).text for file in _files(paths, spec))


def _files(paths: Sequence[StrPath], spec: StrPath | None) -> list[Path]:
    files = {file.absolute(): file for path in paths for file in program_files(Path(path))}
    if spec and len(files) > 1:
        files.pop(Path(spec).absolute(), None)
    if not files:
        raise UsageError("there is nothing to verify")
    return list(files.values())


def _cache_outside(paths: Sequence[Path], progress: Callable[[str], None]) -> VerdictCache | None:
    cache = VerdictCache()
    if tree := cache.tree_around(paths):
        progress(f"not using the cache in {cache.folder}: it is inside {tree}; set SEVERA_CACHE to a folder outside")
        return None
    return cache


def _recall(files: Sequence[Path], records: Records) -> dict[Path, Record]:
    def recalled() -> dict[Path, Record]:
        return {file: record for file in files if (record := records.get(file))}

    if len(found := recalled()) == len(files):
        return found
    # A missing Dafny is reported later, if some program gets as far as needing it.
    with suppress(DafnyError):
        records.confirm_toolchain()
        return recalled()
    return {}
