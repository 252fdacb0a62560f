"""Installs Dafny: version 4 through `dotnet tool` where that can be had, else Debian's 2.3."""

import os
import shutil
import subprocess
from pathlib import Path

from severa.errors import DafnyError
from severa.progress import log
from severa.proof.process import run_contained
from severa.proof.toolchain import Dafny, dafny_environment, find_dafny, find_dotnet, find_z3, identify, install_folder
from severa.text import truncate

DAFNY_VERSION = "4.11.0"
_DOWNLOAD_SECONDS = 300
_GET_DOTNET = "install the .NET SDK 8 or later (https://dotnet.microsoft.com/download) and run `severa setup` again"


def ensure_dafny() -> Dafny:
    """The Dafny to use: installed if there is none, and upgraded from 2.3 if `dotnet` is at hand."""
    if os.environ.get("SEVERA_DAFNY") or os.name != "posix":
        return find_dafny()
    found = _already_there()
    if found and not found.legacy:
        return found
    return install_dafny()


def install_dafny() -> Dafny:
    """Install the best Dafny that this machine can get, and log each step. Safe to repeat."""
    find_z3()  # Without it no Dafny is of use, so fail before downloading one.
    if dotnet := find_dotnet():
        try:
            return _install_with_dotnet(dotnet)
        except DafnyError as error:
            log.info(f"Dafny {DAFNY_VERSION} could not be installed: {error}")
    return _already_there() or _install_with_apt()


def _already_there() -> Dafny | None:
    try:
        return find_dafny()
    except DafnyError:
        return None


def _install_with_dotnet(dotnet: Path) -> Dafny:
    folder = install_folder()
    log.info(f"installing Dafny {DAFNY_VERSION} into {folder}")
    command = [str(dotnet), "tool", "install", "dafny", "--version", DAFNY_VERSION, "--tool-path", str(folder)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Run in that folder, so that a global.json or NuGet.config of the user's project has no say.
        done = run_contained(command, wall_limit=_DOWNLOAD_SECONDS, cwd=folder, env=dafny_environment())
    except OSError as error:
        raise DafnyError(f"{error.filename}: {error.strerror}") from None
    if done.status is None:
        raise DafnyError(f"`dotnet tool install` did not finish within {_DOWNLOAD_SECONDS} s")
    # Some SDKs count "already installed" as a failure, so what is in the folder decides.
    if not (folder / "dafny").exists():
        raise DafnyError(f"`dotnet tool install` failed: {_excerpt(done.stderr or done.stdout)}")
    identify.cache_clear()
    return identify(folder / "dafny")


def _install_with_apt() -> Dafny:
    if not shutil.which("apt-get"):
        raise DafnyError(f"Dafny cannot be installed without a working `dotnet` or `apt-get`\n  help: {_GET_DOTNET}")
    as_root = _root_prefix()
    if as_root is None:
        raise DafnyError(
            "installing Debian's Dafny needs root\n"
            f"  help: as root, run `apt-get update && apt-get install dafny`; or, for Dafny 4, {_GET_DOTNET}"
        )
    log.info("installing Debian's Dafny package with apt-get")
    apt = [*as_root, "apt-get"]
    _run([*apt, "update"])  # fails when any one source does; the install below says whether that mattered
    done = _run([*apt, "install", "--yes", "--no-install-recommends", "dafny"])
    if done.returncode != 0:
        raise DafnyError(f"`apt-get install dafny` failed: {_excerpt(done.stderr)}\n  help: {_GET_DOTNET}")
    identify.cache_clear()
    return find_dafny()


def _root_prefix() -> list[str] | None:
    """What to put before a command to run it as root, or None if sudo is missing or cannot ask for a password."""
    if os.geteuid() == 0:
        return []
    if shutil.which("sudo") and (os.isatty(0) or _run(["sudo", "-n", "true"]).returncode == 0):
        return ["sudo", "env", "DEBIAN_FRONTEND=noninteractive"]
    return None


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    # Not contained: sudo needs the terminal, and killing dpkg half-way would damage the system.
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", env=environment
    )


def _excerpt(output: str) -> str:
    return truncate(" ".join(output.split()), 400) or "it printed nothing"
