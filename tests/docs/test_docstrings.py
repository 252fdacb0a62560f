"""The examples in docstrings give what they show."""

import doctest

import pytest

from tests.support import ROOT

MODULES = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in (ROOT / "severa").rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODULES)
def test_the_examples_of_a_module(name):
    # A module that needs an extra which is not installed is skipped.
    failed, attempted = doctest.testmod(pytest.importorskip(name, exc_type=ModuleNotFoundError))
    assert attempted > 0
    assert failed == 0
