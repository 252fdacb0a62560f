import pytest

from severa.proof.gate import read_spec
from severa.tasks.examples import read_examples

DATATYPES = """
datatype Option<T> = None | Some(value: T)
datatype Verdict = Keep | SendBack | {:json "n/a"} Void | Refund(cents: nat)
"""


@pytest.fixture
def spec(tmp_path):
    def write(text):
        (tmp_path / "spec.dfy").write_text(DATATYPES + text, encoding="utf-8")
        return read_spec(tmp_path / "spec.dfy")

    return write


@pytest.fixture
def rows(tmp_path):
    def read(program, text, name="data.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_examples(tmp_path / name, program, **options)

    return read
