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

pytestmark = [pytest.mark.slow, pytest.mark.dafny]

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
def here(usual_umask, tmp_path, monkeypatch, refund_bundle):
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
        ("report refund --out page.html", "a file of the bundle"),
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
    assert command(f"{RUN} --trace linked").exit_code == 2
    assert json.loads(Path("other/weights.json").read_text()) == {}


WRITERS = [
    f"{RUN} --trace made",
    f"{EVAL} --trace made",
    f"{EVAL} --out kept",
    "replay desk log.jsonl --out kept",
    "judge runs.jsonl --examples made",
    "faithfulness --model python:escalating:ask --sample 1 --trace made",
    "prune traces thoughts.jsonl --out made --no-pictures",
    "prune traces thoughts.jsonl --out pruned.jsonl --pictures kept",
    "report refund --out made",
]
STRANGERS = [
    b"x,y\n1,2\n",
    b'{"thinking": "It is 3.", "task": "Add.", "steps": [], "wrong": []}\n',
    b'{"record": "A-12", "format": 1, "trace": {}}\n',
    b"<!DOCTYPE html>\n<html>\n<title>Mine</title>\n",
    b'<svg xmlns="http://www.w3.org/2000/svg"></svg>',
    b"\xff\xfe\x00\x01",
]


def written_by(line):
    """Runs a command, and gives its output: the one file that it made, or the one that it made in `kept`."""
    assert (done := command(line)).exit_code == 0, done.stderr
    [path] = Path("kept").iterdir() if "kept" in line else [Path("made")]
    return path


@pytest.fixture
def with_log(here):
    shipped_bundle("desk", Path("desk"))
    messages = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello."}]
    Path("log.jsonl").write_text(json.dumps({"messages": messages}))


def mode(path):
    return Path(path).stat().st_mode & 0o777


@pytest.mark.parametrize("line", WRITERS)
def test_an_output_replaces_an_earlier_one_or_an_empty_file_and_nothing_else(with_log, line):
    path = written_by(line)
    assert written_by(line) == path
    for text in STRANGERS:
        path.write_bytes(text)
        before, done = contents(), command(line)
        assert done.exit_code == 2 and "exists and is not" in done.stderr and contents() == before, text
    path.write_bytes(b"")
    assert written_by(line).stat().st_size > 0


@pytest.mark.parametrize("line", [line for line in WRITERS if "made" in line and "report" not in line])
def test_an_output_to_which_the_user_has_added_rows_is_kept(here, line):
    with written_by(line).open("a") as file:
        file.write('\n{"mine": 1}\n')
    assert "exists and is not" in command(line).stderr


def test_a_file_that_comes_during_the_work_is_kept(here):
    def ask(*args):
        Path("made").write_text("mine")
        return "Escalate"

    with pytest.raises(severa.UsageError, match="is not a trace"):
        severa.evaluate_agent("refund", "ticket.json", models={"Llm": ask}, trace="made")
    assert Path("made").read_text() == "mine"


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.parametrize(("given", "wanted"), [(0o644, 0o644), (0o444, 0o644), (0o640, 0o640), (0o600, 0o600)])
def test_an_output_is_no_more_readable_than_an_input(with_log, line, given, wanted):
    assert mode(written_by(line)) == 0o644
    for name in ("ticket.json", "log.jsonl", "runs.jsonl", "thoughts.jsonl", "escalating.py", "refund/agent.dfy"):
        Path(name).chmod(given)
    assert mode(written_by(line)) == wanted


def test_an_input_in_a_private_folder_is_private_outside_it(here):
    Path("secret").mkdir(0o700)
    shutil.copy("runs.jsonl", "secret")
    for out in ("secret/inside", "outside"):
        severa.judge_runs("secret/runs.jsonl", examples=out)
    assert (mode("secret/inside"), mode("outside")) == (0o644, 0o600)


def test_a_bank_is_closed_before_private_rows_go_in(here):
    Path("rows.csv").write_text("ticket,paid,days,d\nBroken.,100,1,Escalate\n")
    for given in (0o644, 0o600):
        Path("rows.csv").chmod(given)
        severa.evaluate_agent("refund", "rows.csv", models={"Llm": "python:escalating:ask"}, bank="bank.db")
        assert mode("bank.db") == given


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
    ("error", "words"),
    [
        (MemoryError(), "out of memory"),
        (RuntimeError("can't start new thread"), "out of memory"),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "free some space"),
        (RuntimeError(f"Error while serializing: {os.strerror(errno.EDQUOT)}"), "free some space"),
    ],
)
def test_exhaustion_is_a_message_in_a_command_and_an_error_in_python(here, monkeypatch, error, words):
    def fail(*args, **options):
        raise error

    monkeypatch.setattr("severa.api.evaluation.open_executor", fail)
    monkeypatch.setattr("severa.api.verification.verify", fail)
    done = command("verify own --json")
    assert done.exit_code == 2 and words in done.stderr and json.loads(done.stdout)["kind"] == "ResourceError"
    with pytest.raises(severa.UsageError, match=words):
        severa.evaluate_agent("refund")
