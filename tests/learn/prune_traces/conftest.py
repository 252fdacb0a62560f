import json

import pytest
from click.testing import CliRunner

from severa.cli.main import main


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Writes `in.jsonl` from rows, text or bytes, and runs `severa prune traces` on it."""
    monkeypatch.chdir(tmp_path)

    def run(content, *options):
        if isinstance(content, list):
            content = "".join(f"{json.dumps(row)}\n" for row in content)
        (tmp_path / "in.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
        arguments = ["prune", "traces", "in.jsonl", "--out", "out.jsonl", *map(str, options)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run
