"""The commands, as a user runs them."""

import json
import os
import shutil
import subprocess
import sys

import click
import pytest

from severa.cli.main import main
from tests.support import CONFORMANCE, EXAMPLES, ROOT, severa, shipped_bundle

TICKET = '{"ticket": "Broken.", "paid": 100, "days": 1}'
HEAVY = {"z3", "numpy", "scipy", "gmpy2", "torch", "transformers", "openai", "anthropic", "pydantic"}
NUMERIC = 'method {:agent} {:data "train.csv"} F(x: real) returns (y: real) ensures y >= 0.0'


def loaded_by(*args):
    done = subprocess.run([sys.executable, "-X", "importtime", *args], capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


def test_help_and_import_load_nothing_heavy():
    assert "severa" in loaded_by("-c", "import severa")
    assert not (loaded_by("-c", "import severa") | loaded_by("-m", "severa", "--help")) & (HEAVY | {"lark"})


@pytest.mark.slow
def test_running_a_bundle_loads_only_what_its_externs_need():
    bundle = ROOT / "tests" / "agents" / "format_1"
    assert loaded_by("-m", "severa", "run", str(bundle), "--input", '{"x": 4}') & HEAVY == {"gmpy2"}


@pytest.fixture
def run_refund(tmp_path, monkeypatch):
    """The arguments of `python` that run a bundle with a language model, up to that MODEL."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text('def ask(*args): return {"kind": "Refund", "cents": 7}')
    (tmp_path / "own.toml").write_text('models = ["python:own:ask"]')
    return ["-m", "severa", "run", str(shipped_bundle("refund", tmp_path / "refund")), "--input", TICKET, "--model"]


@pytest.mark.slow
@pytest.mark.parametrize(("model", "needed"), [("python:own:ask", set()), ("router:own.toml", {"pydantic"})])
def test_running_with_a_language_model_loads_only_what_that_needs(run_refund, model, needed):
    assert loaded_by(*run_refund, f"Llm={model}") & (HEAVY | {"httpx2", "starlette"}) == needed


@pytest.mark.slow
def test_running_a_bundle_takes_half_a_second_of_cpu(run_refund, tmp_path):
    settings = {"PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}

    def cpu_seconds():
        before = os.times()
        command = [sys.executable, *run_refund, "Llm=python:own:ask"]
        subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)
        after = os.times()
        return after.children_user + after.children_system - before.children_user - before.children_system

    # The first run compiles the bytecode, and a busy machine can slow any one of the others.
    assert any(cpu_seconds() <= 0.5 for _ in range(5))


@pytest.mark.slow
@pytest.mark.dafny
def test_a_new_user_gets_from_init_to_a_running_agent(tmp_path):
    assert severa("init", "offers", "--template", "decision", cwd=tmp_path).returncode == 0
    assert severa("init", "offers", "--template", "decision", cwd=tmp_path).returncode == 2
    (tmp_path / "offers" / "generous.py").write_text(
        "def ask(*args):\n    print('thinking')\n    return {'kind': 'Discount', 'percent': 90}"
    )
    done = severa("synthesize", "offers/spec.dfy", "--model", "Llm=python:generous:ask", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["bundle"] == "out/offers"
    shutil.rmtree(tmp_path / "offers")
    done = severa(
        "run", "out/offers", "--input", "-", "--trace", "t.json", cwd=tmp_path, input='{"message": "", "orders": 0}'
    )
    assert json.loads(done.stdout) == {"kind": "Discount", "percent": 10}
    assert "used its fallback" in done.stderr
    assert json.loads((tmp_path / "t.json").read_text())["fallback_rate"] == 1
    assert severa("verify", "out/offers", cwd=tmp_path).returncode == 0


@pytest.mark.slow
@pytest.mark.dafny
def test_verify_points_at_the_users_line_in_text_and_json(tmp_path):
    (tmp_path / "wrong.dfy").write_text("method {:agent} Above(x: int) returns (r: int)\n{\n  r := x / x;\n}\n")
    args = "verify", "wrong.dfy", "--spec", CONFORMANCE / "gate" / "spec.dfy"
    text, form = severa(*args, cwd=tmp_path), severa(*args, "--format", "json", cwd=tmp_path)
    assert (text.returncode, form.returncode) == (1, 1)
    assert "wrong.dfy:3:3: error: possible division by zero" in text.stdout
    [result] = json.loads(form.stdout)["results"]
    assert result["verdict"] == "not proved" and 3 in [d["line"] for d in result["diagnostics"]]


def test_emit_prints_the_loop_and_needs_no_dafny():
    folder = EXAMPLES / "refund"
    done = severa(
        "verify", folder / "candidate.dfy", "--spec", folder / "spec.dfy", "--emit", env={"SEVERA_DAFNY": "/no"}
    )
    assert done.returncode == 0 and "while" in done.stdout and "{:error" not in done.stdout


@pytest.mark.slow
@pytest.mark.dafny
def test_setup_says_what_it_found():
    assert json.loads(severa("setup", "--json").stdout)["version"][:2] in ("2.", "4.")


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(
    ("files", "env", "status", "words"),
    [
        ({}, {}, 2, "cannot read spec.dfy"),
        ({"spec.dfy": b""}, {}, 2, "no declarations"),
        ({"spec.dfy": b"\x00\x01\xff"}, {}, 2, "binary"),
        ({"spec.dfy": b"method {:agent} F( {"}, {}, 2, "spec.dfy:1:"),
        ({"spec.dfy": b'include "b.dfy"', "b.dfy": b'include "spec.dfy"'}, {}, 2, "include each other"),
        ({"spec.dfy": b"const c := " + b"(" * 10_000 + b"1" + b")" * 10_000}, {}, 2, "nested"),
        ({"spec.dfy": NUMERIC.encode()}, {}, 2, "train.csv"),
        ({"spec.dfy": NUMERIC.encode(), "train.csv": b"x,z\n1,2\n"}, {}, 2, "no column `y`"),
        ({"spec.dfy": NUMERIC.encode(), "train.csv": b"x,y\n1,2\n2,many\n"}, {}, 2, "train.csv:3"),
        ({"spec.dfy": NUMERIC.encode(), "train.csv": b"x,y\n1,2\n"}, {"SEVERA_DAFNY": "/no"}, 3, "SEVERA_DAFNY"),
        ({"spec.dfy": b"method {:agent} F() returns (y: int) ensures y < y"}, {}, 1, "no bundle was written"),
        ({"spec.dfy": b"lemma L() ensures false {} method {:agent} F() returns (y: int)"}, {}, 1, "the spec itself"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_its_cause_and_leaves_the_bundle_alone(tmp_path, refund_bundle, files, env, status, words):
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    before = {path: path.read_bytes() for path in refund_bundle.iterdir()}
    done = severa("synthesize", "spec.dfy", "--out", refund_bundle, "--replace", cwd=tmp_path, env=env)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr and len(done.stderr) < 2_000
    assert {path: path.read_bytes() for path in refund_bundle.iterdir()} == before


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["--input", "{"], 2, "not JSON"),
        (["--input", "[1]"], 2, "object of named arguments"),
        (["--input", "[" * 10_000], 2, "Nested"),
        (["--input", TICKET.replace("100", "-1")], 2, "`paid`"),
        (["--input", TICKET.replace("100", "NaN")], 2, "NaN"),
        (["--input", TICKET], 3, "--model Llm=MODEL"),
        (["--input", TICKET, "--model", "Llm"], 2, "NAME=MODEL"),
        (["--input", TICKET, "--model", "Llm=python:absent:f"], 3, "cannot be imported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_run_explains_a_mistake_in_json_too(refund_bundle, args, status, words):
    done = severa("run", refund_bundle, *args, "--json")
    assert done.returncode == status
    assert words in done.stderr and words in json.loads(done.stdout)["error"]


def all_commands(group):
    for one in group.commands.values():
        yield one
        if isinstance(one, click.Group):
            yield from all_commands(one)


def test_every_command_and_option_has_help():
    for one in all_commands(main):
        assert one.help, one.name
        for option in one.params:
            if isinstance(option, click.Option):
                assert option.help.endswith("."), (one.name, option.name)
