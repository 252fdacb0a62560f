"""Gives each file under some paths its verdict. What only a new proof needs is imported only for one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from severa.errors import DafnyError, UsageError
from severa.proof.cache import VerdictCache
from severa.proof.files import is_fragment, program_files
from severa.proof.records import Record, Records
from severa.proof.results import Examiner, Verification


def verify_files(
    paths: Sequence[Path],
    spec: Path | None,
    examiner: Examiner,
    *,
    time_limit: int,
    cache: bool,
    progress: Callable[[str], None],
) -> Verification:
    """Prove the programs at these paths. With `spec`, each is an untrusted candidate for it."""
    files = files_to_verify(paths, spec)
    verdicts = _cache_outside([*paths, spec] if spec else paths, progress) if cache else None
    records = Records(verdicts, spec, time_limit) if verdicts and examiner.repeatable else None
    found = _recall(files, records) if records else {}
    if waiting := [file for file in files if file not in found]:
        from severa.proof.proving import Proving

        found |= Proving(spec, time_limit, examiner, verdicts, records, progress).prove(waiting)
    included = {Path(source) for record in found.values() for source in record.sources}
    results = [found[file].result for file in files]
    return Verification(tuple(r for r in results if not is_fragment(r.path, r.diagnostics, included, paths)))


def files_to_verify(paths: Sequence[Path], spec: Path | None) -> list[Path]:
    files = {file.absolute(): file for path in paths for file in program_files(path)}
    if spec and len(files) > 1:
        files.pop(spec.absolute(), None)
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
