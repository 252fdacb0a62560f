"""`severa fetch tau2`: gets the data files of one commit of τ²-bench."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import httpx2

from severa.domains.tau2 import files
from severa.errors import DataError, UsageError
from severa.files import private_folder
from severa.progress import log

SOURCE = f"https://raw.githubusercontent.com/sierra-research/tau2-bench/{files.COMMIT}"
LICENSE = "LICENSE"
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Checksums:
    """The SHA-256 sums by which one domain's download is checked."""

    database: str
    train_tasks: str
    """Of the train tasks in a canonical form. The pinned commit alone vouches for the test tasks."""


CHECKSUMS: Mapping[str, Checksums] = {
    "retail": Checksums(
        "413a65160adbdb5fde0ffc0015c49b6d70250b10c18128de169b597af7766765",
        "70043e4fd5c561db4e486779843a56f101d9951c6d1fb1ed363512ff1fd471e7",
    ),
    "airline": Checksums(
        "1af9fea6e03ca7ca15a22bb3fcaf3e351393e3fc9070b6777947da8996f7531b",
        "641487a75c0b0a479b1cbfc98284885dbb6ab5b90b3311a888b402b45a1072ac",
    ),
}


def fetch_tau2(mirror: str | None = None) -> Path:
    """Download the data, from GitHub or a `mirror`, and return its folder in the cache.

    The folder appears whole or not at all, and a sound one is kept.
    """
    source = mirror or SOURCE
    target = files.fetched_folder()
    if not _mismatch(target):
        log.info("the data is already there")
        return target
    names = [f"{domain}/{name}" for domain in CHECKSUMS for name in (files.DATABASE, files.TASKS, files.SPLIT)]
    try:
        with private_folder(target.parent) as scratch:
            draft = scratch / "data"
            for name in (LICENSE, *names):
                log.info(f"fetching {name}")
                folder = "" if name == LICENSE else f"/{files.DOMAINS_FOLDER}"
                _download(f"{source.rstrip('/')}{folder}/{name}", draft / name)
            if mismatch := _mismatch(draft):
                raise DataError(f"what {source} sent is not τ²-bench at {files.COMMIT[:7]}: {mismatch}")
            # Another process may have finished first.
            if _mismatch(target):
                shutil.rmtree(target, ignore_errors=True)
                draft.rename(target)
    except OSError as error:
        raise UsageError(f"cannot write {target}: {error.strerror}") from None
    return target


def _download(url: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    help = f"try again, or clone sierra-research/tau2-bench and name it with `--data FOLDER` or {files.VARIABLE}"
    try:
        with (
            httpx2.stream("GET", url, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as response,
            path.open("wb") as file,
        ):
            if not response.is_success:
                raise DataError(f"cannot fetch {url}: the server answered {response.status_code}\n  help: {help}")
            for chunk in response.iter_bytes():
                if file.tell() + len(chunk) > files.MAX_BYTES:
                    raise DataError(f"cannot fetch {url}: it is larger than {files.MAX_BYTES >> 20} MiB")
                file.write(chunk)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise DataError(f"cannot fetch {url}: {error or type(error).__name__}\n  help: {help}") from None


def _mismatch(root: Path) -> str:
    """Say how the data in this folder differs from the pinned commit's, or return "" if it does not."""
    for domain, expected in CHECKSUMS.items():
        try:
            if hashlib.sha256((root / domain / files.DATABASE).read_bytes()).hexdigest() != expected.database:
                return f"{domain}/{files.DATABASE} has the wrong checksum"
            tasks = files.read_tasks(root / domain / files.TASKS)
            split = files.read_json(root / domain / files.SPLIT, files.OfficialSplit)
        except (OSError, DataError):
            return f"a file of {domain} cannot be read"
        if train_checksum({id: task for id, task in tasks.items() if id in split.train}) != expected.train_tasks:
            return f"the train tasks of {domain} have the wrong checksum"
    return ""


def train_checksum(tasks: Mapping[str, files.TaskEntry]) -> str:
    """Hash tasks in a canonical form, which has only the fields that severa reads."""
    canonical = json.dumps({id: task.model_dump() for id, task in tasks.items()}, sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()
