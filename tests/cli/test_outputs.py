"""No command writes over what it reads, over another of its outputs or over a bundle, and none ends in a traceback."""

import errno
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import severa
from severa.cli.main import main
from tests.support import shipped_bundle

FILES = {
    "own/agent.dfy": """
        include "part.dfy"
        const {:text "policy.md"} POLICY: string
        method {:agent} {:data "rows.csv"} Greet(name: string) returns (r: string) { r := Shout(POLICY + name); }
    """,
    "own/part.dfy": 'function {:extern "shouting", "shout"} Shout(s: string): string',
    "own/policy.md": "Hello, ",
    "own/rows.csv": "name,r\n" + "".join(f"n{i},x\n" for i in range(20)),
    "own/shouting.py": "from volume import shout",
    "own/volume.py": "shout = str.upper",
    "escalating.py": "def ask(*args):\n    return 'Escalate'",
    "outer.toml": 'models = ["router:inner.toml"]',
    "inner.toml": 'models = ["python:escalating:ask"]',
    "ticket.json": '{"ticket": "Broken.", "paid": 100, "days": 1}',
    "runs.jsonl": '{"task": "Add.", "steps": ["1 + 1 = 3"], "first_error": 0}',
    "thoughts.jsonl": '{"thinking": "It is 2. Wait, is it? Yes."}',
}
RUN = "run refund --input @ticket.json --model Llm=router:outer.toml"
EVAL = "eval refund --data ticket.json --model Llm=python:escalating:ask"


@pytest.fixture
def here(tmp_path, monkeypatch, refund_bundle):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    shutil.copytree(refund_bundle, "other")
    Path("soft").symlink_to("ticket.json")
    Path("hard").hardlink_to("ticket.json")
    Path("elsewhere").symlink_to("other")
    Path("page.html").symlink_to("other/weights.json")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".pyc"}


def command(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *((f"{RUN} --trace {name}", "is the input") for name in ("ticket.json", "soft", "hard", "own/../ticket.json")),
        *((f"{RUN} --trace {name}", "is the input") for name in ("inner.toml", "escalating.py", "refund/agent.dfy")),
        (f"{RUN} --trace refund/experience.db", "is the input"),
        (f"{RUN} --trace other/manifest.json", "a file of the bundle"),
        (f"{RUN} --trace elsewhere/weights.json", "a file of the bundle"),
        (f"{RUN} --trace page.html", "a file of the bundle"),
        (f"{EVAL} --bank refund/playbooks.json", "is the input"),
        (f"{EVAL} --bank new.db --trace new.db", "another output"),
        (f"{EVAL} --out kept --trace kept/evaluation.jsonl", "another output"),
        (f"{EVAL} --out kept --trace kept", "another output"),
        ("judge runs.jsonl --examples ./runs.jsonl", "is the input"),
        ("judge runs.jsonl --judge python:escalating:ask --examples escalating.py", "is the input"),
        ("faithfulness --model router:outer.toml --trace inner.toml", "is the input"),
        ("prune traces thoughts.jsonl --out other/agent.dfy", "a file of the bundle"),
        ("prune traces thoughts.jsonl --out escalating.py --model python:escalating:ask", "is the input"),
        ("prune traces thoughts.jsonl --out drawn/0001.svg --pictures drawn", "another output"),
        ("report refund --out other/playbooks.json", "a file of the bundle"),
        ("report refund --out page.html", "is not a page"),
        ("synthesize refund/agent.dfy --out refund --replace", "is the input"),
    ],
)
def test_an_output_that_would_replace_something_is_refused_before_the_work(here, line, cause):
    before, done = contents(), command(line)
    assert (done.exit_code, done.stdout) == (2, "") and cause in done.stderr, done.stderr
    assert contents() == before


def test_a_python_call_spares_all_that_a_program_reaches(here):
    before = contents()
    for name in (name for name in FILES if name.startswith("own/")):
        with pytest.raises(severa.UsageError, match="is the input"):
            severa.evaluate_agent("own", trace=name)
    assert contents() == before


def test_a_corpus_is_an_input(here):
    shipped_bundle("cited_qa", Path("qa"))
    corpus = shutil.copy("qa/corpus.jsonl", "mine.jsonl")
    done = CliRunner().invoke(main, ["run", "qa", "--trace", corpus], env={"SEVERA_CORPUS": corpus})
    assert done.exit_code == 2 and "is the input" in done.stderr


def test_an_earlier_trace_is_replaced_with_its_mode_even_inside_a_bundle(here):
    trace = Path("refund/trace.json")
    trace.touch(0o600)
    assert [command(f"{RUN} --trace {trace}").exit_code for _ in range(2)] == [0, 0]
    assert json.loads(trace.read_text())["first_try_rate"] == 1 and trace.stat().st_mode & 0o777 == 0o600


def test_a_hard_link_to_another_bundles_file_leaves_that_file_alone(here):
    Path("linked").hardlink_to("other/weights.json")
    assert command(f"{RUN} --trace linked").exit_code == 0
    assert json.loads(Path("other/weights.json").read_text()) == {}


def test_standard_streams(here):
    def run(options, **streams):
        line = [sys.executable, "-m", "severa", *shlex.split(f"{RUN} {options}")]
        return subprocess.run(line, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **streams})

    assert json.loads(run("--trace /dev/stderr").stderr)["format"] == 1
    with Path("ticket.json").open() as ticket:
        assert "is the input" in run("--input - --trace ticket.json", stdin=ticket).stderr
    if Path("/dev/full").exists():
        with Path("/dev/full").open("w") as full:
            done = run("--json", stdout=full)
        assert done.returncode == 2 and "No space left" in done.stderr and len(done.stderr.splitlines()) == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (MemoryError(), "out of memory"),
        (RuntimeError("can't start new thread"), "out of memory"),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "free some space"),
        (RuntimeError(f"Error while serializing: {os.strerror(errno.EDQUOT)}"), "free some space"),
    ],
)
def test_exhaustion_is_a_message_in_a_command_and_an_error_in_python(here, monkeypatch, fault, words):
    def fail(*args, **options):
        raise fault

    monkeypatch.setattr("severa.evaluate.evaluation.open_pool", fail)
    monkeypatch.setattr("severa.diagnose.verification.verify", fail)
    done = command("verify own --json")
    assert done.exit_code == 2 and words in done.stderr and json.loads(done.stdout)["kind"] == "ResourceError"
    with pytest.raises(severa.UsageError, match=words):
        severa.evaluate_agent("refund")
