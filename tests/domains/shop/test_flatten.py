import shutil
import subprocess
import sys

import pytest

from severa.proof.gate import read_as_placed
from tests.support import ROOT

pytestmark = pytest.mark.slow


def flatten(*args):
    return subprocess.run([sys.executable, ROOT / "tools" / "flatten", *args], capture_output=True, text=True)


def test_every_generated_agent_is_up_to_date():
    done = flatten("--check")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "shop" in done.stdout


def test_an_edit_is_noticed_and_written(tmp_path):
    folder = shutil.copytree(ROOT / "programs" / "shop", tmp_path / "shop")
    source, target = folder / "candidate.dfy", folder / "agent.dfy"
    source.write_text(source.read_text().replace("Reply only in JSON.", "Be brief."))
    assert flatten("--check", folder).returncode == 1
    assert "Be brief." not in target.read_text()
    assert flatten(folder).returncode == 0
    assert "Be brief." in target.read_text() and "include " not in target.read_text()
    assert read_as_placed(target).agent.name == "Step"
