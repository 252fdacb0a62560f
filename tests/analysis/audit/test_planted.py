"""Each planted fault is found at its line with nothing beside it, and its corrected twin is clean."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from severa.analysis.audit import files
from tests.analysis.audit.planted import audited, cases, errors, expected

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
CASES = cases(HERE / "contracts.txt") | cases(HERE / "trusted.txt")


def version(name, side):
    return [re.sub("«(.*?)¦(.*?)»", lambda choice: choice[side], text) for text in CASES[name]]


@pytest.mark.parametrize("name", CASES)
def test_the_fault_is_found(name, tmp_path, monkeypatch):
    # The counts of rows and steps decide what is found, also on a slow machine.
    monkeypatch.setattr(files, "FULL", replace(files.FULL, seconds=2, solver_seconds=10))
    spec, python = version(name, 1)
    result = audited(tmp_path, spec, python)
    assert (errors(result.diagnostics), result.exit_status) == (expected(spec), 1), str(result)


@pytest.mark.parametrize("name", CASES)
def test_its_twin_is_clean(name, tmp_path, monkeypatch):
    # With nothing to find, every search would run to its limit.
    monkeypatch.setattr(files, "FULL", replace(files.FULL, seconds=0.1, rows=200, solver_seconds=0.3))
    spec, python = version(name, 2)
    result = audited(tmp_path, spec, python)
    assert result.exit_status == 0, str(result)
    assert ("cannot be imported" in str(result)) == ('"absent"' in spec)
