"""Finding and installing Dafny, on a machine that has only the stand-ins that each test puts there."""

import json
import os
import subprocess
from importlib.metadata import Distribution

import pytest

from severa.errors import DafnyError
from severa.install import ensure_dafny, install_dafny
from severa.progress import reporting
from severa.proof.toolchain import dafny_environment, find_dafny, find_z3, install_folder

pytestmark = pytest.mark.usefixtures("bare_machine")

DAFNY_4 = 'print("4.11.0+fcb2042d")'
DAFNY_2 = """
    print("Dafny 2.3.0.10506" if sys.argv[1] == "/version" else "Dafny: Error: unknown switch: --version")
    sys.exit(1)
"""
RECORD = """
    with open(os.environ["HOME"] + ".calls", "a") as calls:
        print(json.dumps([pathlib.Path(__file__).name, *sys.argv[1:]]), file=calls)
"""


@pytest.fixture
def calls(tmp_path):
    record = tmp_path / "home.calls"
    record.touch()
    return lambda: [json.loads(line) for line in record.read_text().splitlines()]


@pytest.fixture
def apt(program, tmp_path):
    package = program("package", DAFNY_2)
    install = f"    if 'install' in sys.argv: os.rename({str(package)!r}, {str(tmp_path / 'bin/dafny')!r})"
    program("bin/apt-get", RECORD + install)


def test_no_dafny_says_what_to_do():
    with pytest.raises(DafnyError, match=r"(?s)not found.*severa setup"):
        find_dafny()


def test_dafny_2_3_is_legacy(program):
    path = program("bin/dafny", DAFNY_2)
    dafny = find_dafny()
    assert (dafny.path, dafny.version, dafny.legacy) == (path, "2.3.0", True)


def test_dafny_4_is_preferred_wherever_it_is_on_path(program):
    program("bin/dafny", DAFNY_2)
    path = program("later/dafny", DAFNY_4)
    dafny = find_dafny()
    assert (dafny.path, dafny.version, dafny.legacy) == (path, "4.11.0", False)


def test_own_folder_comes_before_path_and_the_variable_before_both(program, monkeypatch):
    program("bin/dafny", DAFNY_4)
    own = program(install_folder() / "dafny", DAFNY_4)
    assert find_dafny().path == own
    named = program("elsewhere/old dafny", DAFNY_2)
    monkeypatch.chdir(named.parents[1])
    monkeypatch.setenv("SEVERA_DAFNY", "elsewhere/old dafny")
    assert find_dafny().path == named


@pytest.mark.slow
@pytest.mark.parametrize("source", [None, "print('hello')", "print('3.13.1')"])
def test_wrong_variable_does_not_fall_through(source, program, tmp_path, monkeypatch):
    program("bin/dafny", DAFNY_4)
    monkeypatch.setenv("SEVERA_DAFNY", str(program("wrong", source) if source else tmp_path / "wrong"))
    for find in (find_dafny, ensure_dafny):
        with pytest.raises(DafnyError, match=r"SEVERA_DAFNY is `.*wrong`"):
            find()


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2.2.0", "3.13.1", "4.0.0", "5.0.0"])
def test_other_versions_are_refused_and_passed_over(version, program):
    program("bin/dafny", f"print('{version}')")
    with pytest.raises(DafnyError, match=f"is Dafny {version}"):
        find_dafny()
    usable = program("later/dafny", DAFNY_2)
    assert find_dafny().path == usable


def test_dafny_that_cannot_start_is_quoted(program):
    program("bin/dafny", "sys.exit('You must install .NET to run this application.')")
    with pytest.raises(DafnyError, match=r"must install \.NET"):
        find_dafny()


def test_version_is_asked_once(program, calls):
    program("bin/dafny", RECORD + "    " + DAFNY_4)
    assert find_dafny() == find_dafny()
    assert calls() == [["dafny", "--version"]]


def test_z3_is_the_packages_and_not_the_one_on_path(program):
    import z3

    program("bin/z3", "print('Z3 version 4.8.12')")
    assert z3.get_version_string() in subprocess.check_output([find_z3(), "--version"], text=True)


def test_z3_is_found_where_conda_puts_it_although_no_package_lists_it(program, tmp_path, monkeypatch):
    z3 = program("conda/bin/z3", "")
    (record := tmp_path / "conda/site-packages/z3_solver-5.1.0.0.dist-info").mkdir(parents=True)
    (record / "RECORD").write_text("z3/__init__.py,,\n")
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [Distribution.at(record)])
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(tmp_path / "conda" / {"scripts": "bin"}[name]))
    assert find_z3() == z3.resolve()


def test_dotnet_root_is_the_folder_of_the_real_file(program, tmp_path, monkeypatch):
    assert "DOTNET_ROOT" not in dafny_environment()
    program("bin/dotnet", "")
    real = program("lib/dotnet/dotnet", "")
    assert dafny_environment()["DOTNET_ROOT"] == str(real.parent)

    (tmp_path / "bin/dotnet").unlink()
    (tmp_path / "bin/dotnet").symlink_to(program("opt/sdk/dotnet", ""))
    assert dafny_environment()["DOTNET_ROOT"] == str(tmp_path / "opt/sdk")

    monkeypatch.setenv("DOTNET_ROOT", "/chosen")
    assert dafny_environment()["DOTNET_ROOT"] == "/chosen"


def test_dotnet_upgrades_2_3_to_4_once(program, calls):
    program("bin/dafny", DAFNY_2)
    tool = program("tool", "assert os.environ['DOTNET_ROOT']\n" + DAFNY_4)
    program(
        "bin/dotnet",
        f"""{RECORD}
    assert os.environ["DOTNET_CLI_TELEMETRY_OPTOUT"] == "1"
    os.rename({str(tool)!r}, sys.argv[-1] + "/dafny")
""",
    )
    said = []
    with reporting(said.append):
        dafny = ensure_dafny()
    with reporting(said.append):
        assert dafny == ensure_dafny() == find_dafny()
    assert (dafny.path, dafny.version) == (install_folder() / "dafny", "4.11.0")
    assert calls() == [
        ["dotnet", "tool", "install", "dafny", "--version", "4.11.0", "--tool-path", str(install_folder())]
    ]
    assert said == [f"installing Dafny 4.11.0 into {install_folder()}"]


@pytest.mark.slow
def test_apt_is_used_when_dotnet_fails(program, apt, calls, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    program("bin/dotnet", "sys.exit('Unable to load the service index')")
    said = []
    with reporting(said.append):
        assert install_dafny().legacy
    assert "Unable to load the service index" in said[1]
    with reporting(said.append):
        assert install_dafny().legacy
    assert [call[:2] for call in calls()] == [["apt-get", "update"], ["apt-get", "install"]]


def test_apt_goes_through_sudo_or_else_the_command_is_given(program, apt, calls, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(DafnyError, match="apt-get install dafny"):
        install_dafny()
    assert calls() == []
    program("bin/sudo", RECORD + "    if 'apt-get' in sys.argv: os.execvp('apt-get', sys.argv[3:])")
    assert install_dafny().legacy
    assert [call[0] for call in calls()][-2:] == ["sudo", "apt-get"]


def test_failed_apt_is_quoted(program, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    program("bin/apt-get", "sys.exit('E: Unable to locate package dafny')")
    with pytest.raises(DafnyError, match=r"(?s)Unable to locate.*\.NET SDK"):
        install_dafny()


def test_no_installer_says_what_to_get():
    with pytest.raises(DafnyError, match=r"\.NET SDK 8"):
        install_dafny()
