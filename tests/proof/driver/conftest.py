"""Stand-ins for the programs that the driver starts."""

import sys
import textwrap

import pytest

from severa.proof.toolchain import identify


@pytest.fixture
def program(tmp_path):
    """Writes an executable Python script at a path under `tmp_path`."""

    def write(name, source):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!{sys.executable}\nimport json, os, pathlib, sys\n{textwrap.dedent(source)}")
        path.chmod(0o755)
        return path

    return write


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """A machine with an empty home, whose PATH is `tmp_path/bin` and then `tmp_path/later`."""
    for name in ("SEVERA_DAFNY", "DOTNET_ROOT", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{tmp_path / 'later'}")
    yield
    identify.cache_clear()
