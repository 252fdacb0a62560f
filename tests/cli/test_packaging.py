"""Installed outside the checkout, from a wheel and from a git URL, severa has all the files that it needs."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from severa.lang.loader import library_files
from tests.support import ROOT


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(("source", "template"), [("wheel", "formula"), ("git", "decision")])
def test_init_then_synthesize(tmp_path, source, template):
    copy, site, work = tmp_path / "copy", tmp_path / "site", tmp_path / "work"
    for folder in ("severa", "contracts", "fallbacks", "trainers"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, copy)
        [package] = tmp_path.glob("*.whl")
    else:
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
        for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
            run("git", *step, cwd=copy)
        package = f"git+{copy.as_uri()}"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        package,
    )
    work.mkdir()
    options = {"cwd": work, "env": {**os.environ, "PYTHONPATH": str(site)}}
    library = run(sys.executable, "-c", "from severa.lang.loader import LIBRARY; print(LIBRARY)", **options)
    assert library.strip() == str((site / "severa").resolve())
    files = run(sys.executable, "-c", "from severa.lang.loader import *; print(*library_files())", **options)
    assert files.split() == list(library_files())
    run(site / "bin" / "severa", "init", "--template", template, **options)
    done = json.loads(run(site / "bin" / "severa", "synthesize", "spec.dfy", "--json", **options))
    assert (work / done["bundle"] / "agent.dfy").is_file()
    if template == "formula":
        distance = run(site / "bin" / "severa", "run", done["bundle"], "--input", '{"speed": 28}', **options)
        assert float(distance) == pytest.approx(1.2 * 28 + 28 * 28 / 14, abs=1)
