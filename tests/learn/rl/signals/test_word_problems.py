import re

import pytest

from programs.word_problems.make_data import PARTS, files
from severa.proof.gate import read_program
from severa.runtime.machine import Machine
from severa.tasks.examples import read_examples, split_for
from tests.support import ROOT, Scripted

FOLDER = ROOT / "programs" / "word_problems"
QUESTION = {"question": "Tom has k pens and loses n. How many now?"}


@pytest.fixture(scope="module")
def program():
    return read_program(FOLDER / "agent.dfy")


@pytest.fixture(scope="module")
def machine(program):
    return Machine(program)


@pytest.mark.slow
def test_the_data_is_what_its_script_writes():
    assert {name: (FOLDER / name).read_text(encoding="utf-8") for name in files(0)} == files(0)


def test_each_part_of_the_split_has_names_and_objects_of_its_own(program):
    everyone = " ".join(f"{names} {things}" for _, names, things in PARTS.values()).split()
    assert len(everyone) == len(set(everyone))
    for part, rows in split_for(program, read_examples(FOLDER / "train.jsonl", program))._asdict().items():
        count, names, things = PARTS[part]
        words = {word for row in rows for word in re.findall(r"\w+", row.inputs["question"])}
        assert (len(rows), words & set(everyone)) == (count, {*names.split(), *things.split()})


@pytest.mark.parametrize(
    ("reply", "clause"),
    [
        *((reply, "") for reply in ("<<k - n>>", "<<k-n>>", "<<n * 2>>")),
        *((reply, "IsFormula") for reply in ("", "k - n", "<<k>>", "<<k - n>>.", "<<k -n>>", "<<k ^ n>>")),
        *((reply, "UsesOnly") for reply in ("<<p + q>>", "<<k - m>>", "<<T + n>>")),
    ],
)
def test_the_guard(machine, reply, clause):
    run = machine.run(QUESTION, {"Llm": Scripted(reply)})
    assert (run.trace.calls[0].samples[0].clause, run.output) == (clause, "<<0 + 0>>" if clause else reply)


@pytest.mark.parametrize(
    ("predicted", "expected", "right"),
    [
        ("<<n+k>>", "<<k + n>>", True),
        ("<<k-n>>", "<<k - n>>", True),
        ("<<n - k>>", "<<k - n>>", False),
        ("<<k + n>>", "<<k - n>>", False),
    ],
)
def test_the_score(machine, predicted, expected, right):
    assert machine.call("Correct", predicted, expected) is right
