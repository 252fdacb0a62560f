import json
from collections.abc import Callable
from pathlib import Path

import pytest

from severa.lang.program import Program
from severa.proof.gate import read_spec
from severa.tasks.examples import Example, read_examples


@pytest.fixture
def load(tmp_path: Path) -> Callable[[str, list[dict]], tuple[Program, list[Example]]]:
    """Writes spec.dfy and train.json into `tmp_path`, and reads them back."""

    def write_and_read(text: str, rows: list[dict]) -> tuple[Program, list[Example]]:
        (tmp_path / "spec.dfy").write_text(text)
        (tmp_path / "train.json").write_text(json.dumps(rows))
        program = read_spec(tmp_path / "spec.dfy")
        return program, read_examples(tmp_path / "train.json", program)

    return write_and_read
