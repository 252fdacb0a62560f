"""Gives each file under some paths its verdict: the core of `severa verify`.

A run that finds every file in the cache never loads the parser: what only a new proof needs is imported lazily.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from severa.errors import DafnyError, UsageError
from severa.progress import log
from severa.proof.cache import FileRecord, ResultCache, VerdictCache
from severa.proof.files import is_fragment, program_files
from severa.proof.results import Verification

if TYPE_CHECKING:
    from severa.proof.proving import Examiner


def verify_files(
    paths: Sequence[Path],
    spec: Path | None,
    examiner: Examiner,
    *,
    time_limit: int,
    cache: bool,
) -> Verification:
    """Prove the programs in these files and folders.

    With `spec`, each is an untrusted candidate for that spec. `examiner` runs each program after its proof.
    `time_limit` is in nominal seconds for each declaration. Without `cache`, no verdict is read from disk or kept.
    """
    files = files_to_verify(paths, spec)
    checked_paths = [*paths, spec] if spec else paths
    verdict_cache = _cache_outside(checked_paths) if cache else None
    result_cache = ResultCache(verdict_cache, spec, time_limit) if verdict_cache and examiner.repeatable else None
    records = _cached_records(files, result_cache) if result_cache else {}

    uncached = [file for file in files if file not in records]
    if uncached:
        from severa.proof.proving import FileProver

        records |= FileProver(spec, time_limit, examiner, verdict_cache, result_cache).prove(uncached)

    # A file that makes sense only inside another was checked there, so its own failure is left out.
    included = {Path(source) for record in records.values() for source in record.sources}
    results = [records[file].result for file in files]
    standalone = [result for result in results if not is_fragment(result.path, result.diagnostics, included, paths)]
    return Verification(tuple(standalone))


def files_to_verify(paths: Sequence[Path], spec: Path | None) -> list[Path]:
    """The Dafny files under these paths, each once. The spec is left out, unless it is the only one."""
    files = {file.absolute(): file for path in paths for file in program_files(path)}
    if spec and len(files) > 1:
        files.pop(spec.absolute(), None)
    if not files:
        raise UsageError("there is nothing to verify")
    return list(files.values())


def _cache_outside(paths: Sequence[Path]) -> VerdictCache | None:
    """The cache, unless it lies among the checked files: whoever wrote those could then have forged a proof."""
    cache = VerdictCache()
    if tree := cache.tree_around(paths):
        log.info(f"not using the cache in {cache.folder}: it is inside {tree}; set SEVERA_CACHE to a folder outside")
        return None
    return cache


def _cached_records(files: Sequence[Path], cache: ResultCache) -> dict[Path, FileRecord]:
    """The results that still hold. Dafny is started, to ask for its version, only if some file has none."""

    def look_up() -> dict[Path, FileRecord]:
        return {file: record for file in files if (record := cache.get(file))}

    records = look_up()
    if len(records) == len(files):
        return records
    # A missing Dafny is reported later, if some program gets as far as needing it.
    with suppress(DafnyError):
        cache.confirm_toolchain()
        return look_up()
    return {}
