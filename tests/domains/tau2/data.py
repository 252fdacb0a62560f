"""τ²-bench's data, which is not part of the project."""

import functools
import json
import os
from pathlib import Path

import pytest

from severa.domains.tau2.environment import Tau2
from severa.tasks.environments.interface import SPLITS
from tests.support import ROOT

DATA = Path(os.environ.get("SEVERA_TAU2_TEST_DATA") or ROOT.parent / "shared" / "data" / "tau2")
DOMAINS = ("retail", "airline")

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"τ²-bench's data and recorded traces are not in {DATA}")


@functools.cache
def environment(domain):
    return Tau2(domain, DATA)


def all_tasks(environment):
    return {task.id: task for split in SPLITS for task in environment.tasks(split)}


def rows(domain, name):
    return [json.loads(line) for line in (DATA / domain / name).read_text(encoding="utf-8").splitlines()]
