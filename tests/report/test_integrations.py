"""The GitHub Action, the workflows and the pre-commit hook."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT, severa

GOOD = "method {:agent} A(x: int) returns (r: int) ensures r > x { r := x + 1; }"


def test_actionlint_accepts_the_workflows():
    program = shutil.which("actionlint", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if program is None:
        pytest.skip("actionlint is not installed")
    workflows = sorted((ROOT / ".github" / "workflows").glob("*.yml"))
    done = subprocess.run([program, *workflows], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(workflows)) == (0, "", 2)


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(("text", "audit", "status"), [(GOOD, "true", 0), (GOOD.replace("+ 1", "- 1"), "false", 1)])
def test_the_actions_script_takes_its_inputs_as_text(tmp_path, text, audit, status):
    script = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    (tmp_path / "severa").symlink_to(sys.prefix)
    (work := tmp_path / "work").mkdir()
    (work / "-my $(touch hit) agent.dfy").write_text(text)
    inputs = {"PATHS": "-my $(touch hit) agent.dfy\n", "SPEC": "", "AUDIT": audit, "RUNNER_TEMP": str(tmp_path)}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], cwd=work, env=os.environ | inputs, capture_output=True
    )
    assert (done.returncode, b"::error " in done.stdout) == (status, bool(status)), done
    assert not (work / "hit").exists()


@pytest.mark.slow
@pytest.mark.dafny
def test_the_hooks_command_fails_on_a_broken_agent(tmp_path):
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    program, *args = [*shlex.split(hook["entry"]), *hook["args"]]
    (tmp_path / "agent.dfy").write_text(GOOD.replace("+ 1", "- 1"))
    assert (program, severa(*args, cwd=tmp_path).returncode) == ("severa", 1)
