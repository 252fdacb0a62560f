"""The manual's examples run, its commands exist, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import click
import pytest

from severa import evaluate_agent
from severa.cli.main import main
from severa.lang.loader import library_files
from tests.docs.pages import PAGES, block, blocks, prose
from tests.docs.reader import free_port, run
from tests.support import ROOT, severa, shipped_bundle


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """The current folder, with the programs that examples name."""
    monkeypatch.chdir(tmp_path)
    for name in ("desk", "shop"):
        shipped_bundle(name, tmp_path / "programs" / name)
    for name in ("curve", "refund"):
        shutil.copytree(ROOT / "programs" / name, tmp_path / "programs" / name)


@pytest.mark.slow
@pytest.mark.dafny
def test_the_readmes_first_agent(checkout):
    Path("spec.dfy").write_text(block("README.md", "dafny"))
    assert severa("synthesize", "spec.dfy", "--out", "out/refund").returncode == 0
    exec(block("README.md", "python"), names := {})
    assert names["decision"].cents == 4200


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(
    ("page", "holding", "outcome"),
    [
        ("reference/python", "", "run.trace.calls"),
        ("guide/conversations", "", "len(conversation.history) == 4"),
        ("methods/pruning", "", "len(pruned.kept) == 2"),
        ("guide/replay", "", "conversation.breaches"),
        ("guide/evaluation", "open_pool", "severa.to_json(trial.outputs) == {'d': 'Escalate'}"),
    ],
)
def test_a_python_example(checkout, page, holding, outcome):
    exec(block(f"docs/{page}.md", "python", holding), names := {})
    assert eval(outcome, names)


@pytest.mark.slow
def test_the_example_of_an_environment(checkout):
    Path("own_desk.py").write_text(block("docs/guide/evaluation.md", "python"))
    done = evaluate_agent("programs/desk", models={"Llm": lambda *_: "HandOver"}, environment="python:own_desk:Desk")
    assert done.figures["by_task"] == {"A1": [0.0], "A2": [1.0]}


@pytest.mark.slow
def test_the_examples_of_serving(checkout, monkeypatch, capsys):
    Path("hasty.py").write_text("def ask(*args):\n    return {'kind': 'SignIn', 'email': 'ann@example.com'}")
    port, (client, application) = free_port(), blocks("docs/guide/serving.md", "python")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ExitStack() as servers:
        run(f"severa serve programs/desk --model Llm=python:hasty:ask --port {port} &", servers)
        exec(client.text.replace("8400", port), {})
    assert "name='SignIn'" in capsys.readouterr().out
    exec(application.text.replace('"openai:gpt-5-mini"', '"python:hasty:ask"'), names := {})
    assert callable(names["app"])


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(
    ("page", "holding", "made", "shown"),
    [
        ("guide/evaluation", "severa report", "curve.html", 0),
        ("methods/pruning", "prune traces", "pruned-graphs/0001-pens.svg", 1),
    ],
)
def test_a_shell_example(checkout, page, holding, made, shown):
    script = f'severa() {{ {shlex.quote(sys.executable)} -m severa "$@"; }}\n{block(f"docs/{page}.md", "sh", holding)}'
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0 and Path(made).exists(), done.stderr
    assert all(output.text in done.stdout for output in blocks(f"docs/{page}.md", "text")[:shown])


def command_of(words):
    command = main
    while isinstance(command, click.Group) and words and words[0].islower() and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def test_every_command_in_a_shell_block_parses():
    scripts = [one.text.replace("\\\n", "") for page in PAGES for one in blocks(page, "sh")]
    lines = [line for script in scripts for line in re.findall(r"^severa (.*)", script, re.M)]
    assert len(lines) > 60
    for line in lines:
        command, words = command_of(shlex.split(re.sub(r" (&$|[>|] .*)", "", line), comments=True))
        assert command.make_context(line, words)


def test_every_option_in_the_text_exists():
    found = [line for page in PAGES for line in re.findall(r"`severa ([a-z][^`]*)`", prose(page, code=True))]
    assert len(found) > 100
    for line in found:
        command, _ = command_of(line.split())
        known = {name for param in command.params for name in (*param.opts, *param.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", line)) <= {*known, "--help"}, line


def test_every_path_in_the_repository_exists():
    pattern = r"(?<![\w/.])(?:severa|tools|tests|programs|trainers|contracts|fallbacks)/[\w./-]*\w(?![\w*/])"
    paths = {path for page in PAGES for path in re.findall(pattern, page.read_text(encoding="utf-8"))}
    assert len(paths) > 100
    assert [path for path in paths if not (ROOT / path).exists() and path not in library_files()] == []


def test_every_link_has_its_file_and_its_heading():
    def headings(page):
        titles = re.findall(r"^#+ (.*)", prose(page, code=True), re.M)
        return ["", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)]

    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page))]
    assert len(links) > 200
    for page, file, heading in links:
        target = page.parent / file if file else page
        assert target.exists() and (not heading or heading in headings(target)), (page.name, file, heading)


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/(\w+/[\w-]+\.md)", prose(ROOT / "README.md")))
    assert linked == {f"{page.parent.name}/{page.name}" for page in ROOT.glob("docs/*/*.md")}


@pytest.mark.slow
def test_the_generated_pages_are_up_to_date():
    done = subprocess.run([sys.executable, "tools/write_reference.py", "--check"], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_every_page_that_the_code_cites_exists():
    sources = [path for top in ("severa", "tools", "contracts") for path in (ROOT / top).rglob("*.*")]
    texts = [path.read_text(encoding="utf-8") for path in sources if path.suffix in (".py", ".dfy")]
    cited = {page for text in texts for page in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert len(cited) > 10
    assert [page for page in cited if not (ROOT / page).exists()] == []
