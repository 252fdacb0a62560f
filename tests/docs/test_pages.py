"""The manual's examples run, and its links lead somewhere."""

import re

from tests.support import ROOT, severa

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("programs/*/README.md")]


def block(page, language):
    return re.search(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)[1]


def test_the_readmes_first_agent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spec.dfy").write_text(block("README.md", "dafny"))
    assert severa("synthesize", "spec.dfy", "--out", "out/refund").returncode == 0
    exec(block("README.md", "python"), names := {})
    assert names["decision"].cents == 4200


def test_the_python_example_of_the_commands_page(monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(block("docs/commands.md", "python"), names := {})
    assert names["run"].trace.calls


def test_the_python_example_of_the_conversations_page(monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(block("docs/conversations.md", "python"), names := {})
    assert len(names["conversation"].history) == 4


def test_every_link_has_its_file():
    prose = {page: re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8")) for page in PAGES}
    links = [(page, target) for page in PAGES for target in re.findall(r"\]\((?!https:|#)([^)#]+)", prose[page])]
    assert len(links) > 20
    assert [(page.name, target) for page, target in links if not (page.parent / target).exists()] == []
