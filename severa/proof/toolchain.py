"""Finds a Dafny that severa can drive, and the Z3 to give it."""

import functools
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from severa.errors import DafnyError
from severa.proof import dafny2
from severa.proof.process import run_contained

OLDEST_DAFNY_4 = (4, 8)  # the oldest release on which severa's command line is known to work
_VERSION = re.compile(r"^(?:Dafny )?(\d+\.\d+\.\d+)", re.MULTILINE)
_VERSION_SECONDS = 60
_LAUNCHER_BYTES = 8192
_ABSOLUTE_PATH = re.compile(rb"/[\w.+@/-]+")


@dataclass(frozen=True)
class Dafny:
    """A Dafny program that answered with a supported version, and its solver."""

    path: Path
    version: str
    z3: Path

    @property
    def legacy(self) -> bool:
        """Whether this is Dafny 2.3. What it needs is in the two modules called `dafny2`."""
        return self.version.startswith("2.")


def find_dafny() -> Dafny:
    """The Dafny that SEVERA_DAFNY names, else the best one in severa's install folder or on PATH."""
    if os.name != "posix":
        raise DafnyError("severa runs Dafny on Linux and macOS only; on Windows, use WSL")
    if named := os.environ.get("SEVERA_DAFNY"):
        path = shutil.which(Path(named).expanduser())
        try:
            if path is None:
                raise DafnyError("it is not a program that can be run")
            return identify(Path(path).absolute())
        except DafnyError as error:
            raise DafnyError(
                f"SEVERA_DAFNY is `{named}`, but {error}\n"
                "  help: set it to the `dafny` program itself, or unset it and run `severa setup`"
            ) from None
    return _best_of(_installed_programs())


def install_folder() -> Path:
    """Where `severa setup` puts Dafny 4."""
    import platformdirs

    return platformdirs.user_data_path("severa") / "dafny"


@functools.cache
def identify(path: Path) -> Dafny:
    """Ask the program at `path` for its version, and refuse one that severa's rules were not written for."""
    version = _ask_version(path)
    release = tuple(map(int, version.split(".")[:2]))
    if release != dafny2.RELEASE and not OLDEST_DAFNY_4 <= release < (5, 0):
        raise DafnyError(f"{path} is Dafny {version}, and severa needs 4.8 or a later 4.x, or 2.3")
    return Dafny(path, version, find_z3())


def find_z3() -> Path:
    """The `z3` program of the z3-solver package. The one on PATH may be too old for honest proofs to pass."""
    import sysconfig
    from importlib import metadata

    places: list[Path] = []
    for package in metadata.distributions(name="z3-solver"):
        recorded = [str(file) for file in package.files or () if file.name == "z3"]
        # `pip install --target` moves the program but does not record where.
        places += [Path(str(package.locate_file(name))) for name in [*recorded, "bin/z3"]]
    # conda-forge's build puts it in the environment's scripts folder, and lists it in no package.
    places.append(Path(sysconfig.get_path("scripts"), "z3"))
    for path in places:
        if path.is_file() and os.access(path, os.X_OK):
            return path.resolve()
    raise DafnyError(
        "the `z3` program of the z3-solver package is missing\n"
        "  help: run `pip install --force-reinstall 'z3-solver>=4.15.3,<5.2'` in severa's environment"
    )


@functools.cache
def solver_version(z3: Path) -> str:
    """What a Z3 program says its version is."""
    try:
        return run_contained([z3, "--version"], wall_limit=_VERSION_SECONDS).stdout.strip()
    except OSError as error:
        raise DafnyError(f"{z3} cannot be started ({error.strerror})") from None


def dafny_environment() -> dict[str, str]:
    """The environment for `dafny` and `dotnet`. A .NET tool finds a private runtime only through DOTNET_ROOT."""
    environment = {**os.environ, "DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1"}
    if not environment.get("DOTNET_ROOT") and (dotnet := find_dotnet()):
        real = dotnet.resolve()
        # conda-forge and Homebrew put a launcher in bin/, and the real file beside the runtime.
        for folder in (real.parent.parent / "lib" / "dotnet", real.parent.parent / "libexec", real.parent):
            if (folder / "dotnet").is_file():
                environment["DOTNET_ROOT"] = str(folder)
                break
    return environment


def find_dotnet() -> Path | None:
    """The `dotnet` program on PATH, in DOTNET_ROOT, or where Microsoft's install script puts it."""
    folders = [*os.get_exec_path(), os.environ.get("DOTNET_ROOT", ""), str(Path.home() / ".dotnet")]
    found = shutil.which("dotnet", path=os.pathsep.join(filter(None, folders)))
    return Path(found).absolute() if found else None


def installation() -> list[object]:
    """All that decides what `find_dafny` finds, short of running anything. It changes when Dafny is replaced."""
    named = os.environ.get("SEVERA_DAFNY")
    found = [shutil.which(Path(named).expanduser())] if named else _installed_programs()
    programs = [Path(program).absolute() for program in found if program]
    files: list[Path] = []
    for program in programs:
        files += [program, *_launched(program)]
    return [named, [stamp(file) for file in files]]


def stamp(file: Path) -> list[object]:
    """A value that changes whenever the file does."""
    try:
        status = file.stat()
    except OSError:
        return [str(file)]
    return [str(file), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _launched(program: Path) -> list[Path]:
    """The files that a launcher script names. It often stays the same when they change."""
    try:
        with program.open("rb") as file:
            head = file.read(_LAUNCHER_BYTES)
    except OSError:
        return []
    if not head.startswith(b"#!"):
        return []
    named = [Path(os.fsdecode(name)) for name in _ABSOLUTE_PATH.findall(head)]
    return [path for path in named if os.path.isfile(path)]  # noqa: PTH113 (`Path.is_file` raises on a locked folder)


def _installed_programs() -> list[Path]:
    """Each distinct `dafny` program in severa's install folder and on PATH, in that order."""
    programs: dict[Path, Path] = {}
    for folder in [str(install_folder()), *filter(None, os.get_exec_path())]:
        if found := shutil.which("dafny", path=folder):
            programs.setdefault(Path(found).resolve(), Path(found).absolute())
    return list(programs.values())


def _best_of(programs: list[Path]) -> Dafny:
    """The first Dafny 4 among these programs, or else the first 2.3."""
    find_z3()  # so that a missing Z3 is not reported as a problem of each Dafny
    legacy: list[Dafny] = []
    refusals: list[str] = []
    for program in programs:
        try:
            dafny = identify(program)
        except DafnyError as error:
            refusals.append(str(error))
            continue
        if not dafny.legacy:
            return dafny
        legacy.append(dafny)
    if legacy:
        return legacy[0]
    cause = "no usable Dafny was found: " + "; ".join(refusals) if refusals else "Dafny was not found"
    raise DafnyError(f"{cause}\n  help: run `severa setup` to install it, or set SEVERA_DAFNY to a `dafny` program")


def _ask_version(path: Path) -> str:
    """Run a program to learn its version, by Dafny 4's option and then by 2.3's. Raises `DafnyError`."""
    answers = []
    for option in ("--version", dafny2.VERSION_OPTION):
        try:
            answer = run_contained([path, option], wall_limit=_VERSION_SECONDS, env=dafny_environment())
        except OSError as error:
            if error.filename not in (path, str(path)):
                raise  # not this program's doing: the temporary folder may be full
            raise DafnyError(f"{path} cannot be started ({error.strerror})") from None
        if answer.status is None:
            raise DafnyError(f"{path} did not print its version within {_VERSION_SECONDS} s")
        if found := _VERSION.search(answer.stdout):
            return found[1]
        answers += (answer.stderr + answer.stdout).strip().splitlines()
    said = f" (it said: {answers[0][:200]})" if answers else ""
    raise DafnyError(f"{path} did not print a Dafny version{said}")
