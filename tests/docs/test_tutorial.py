"""Follows the tutorial: writes its files, runs its commands, and looks for the output that it shows."""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.docs.pages import blocks
from tests.docs.reader import free_port, run


def patched(text, diff):
    old, new = ("".join(line[1:] for line in diff.splitlines(True) if line[0] == sign) for sign in "-+")
    assert text.count(old) == 1
    return text.replace(old, new)


@pytest.mark.slow
@pytest.mark.dafny
def test_the_tutorial_reaches_a_served_agent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    port, output, shown = free_port(), "", 0
    with ExitStack() as servers:
        for language, name, text in blocks("docs/guide/tutorial.md"):
            text = text.replace("8400", port)
            if language == "diff":
                Path(name).write_text(patched(Path(name).read_text(), text))
            elif name:
                with Path(name).open("a") as file:
                    file.write(text)
            elif language == "sh":
                output = "".join(run(line, servers) for line in text.splitlines())
            else:
                pattern = r"\n(.*\n)*?".join(re.escape(line).replace(r"\.\.\.", ".*") for line in text.splitlines())
                assert re.search(f"^{pattern}$", output, re.M), output
                shown += 1
    assert shown >= 5
    assert "Book" not in output
    assert "no more than are free" in Path("desk.html").read_text(encoding="utf-8")
