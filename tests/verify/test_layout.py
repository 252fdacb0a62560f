"""A recorded run of Dafny 4.11 on three modules, moved to the lines and names of severa's own layout."""

import json
import re

import pytest

from severa.lang.emit import emit
from severa.proof.layout import Layout
from severa.proof.pieces import cut, gather
from severa.proof.report import Outcome, read_report
from tests.support import CONFORMANCE, program_of

RUNS = {
    run["name"]: run for run in map(json.loads, (CONFORMANCE / "transcripts.jsonl").read_text("utf-8").splitlines())
}
MODULES = dict(re.findall(r"module (\w+) \{\n(?:  import opened Spec\n)?(.*?)\n\}", RUNS["batch"]["program"], re.S))
PROGRAMS = [program_of(f"{MODULES['Spec']}\n{MODULES[name]}") for name in ("C1", "C2", "C3")]
PIECES = {i: cut(emit(program), None) for i, program in enumerate(PROGRAMS)}
UNITS = dict(zip(MODULES, gather(PIECES, ()), strict=True))
LAYOUT = Layout(list(UNITS.values()), legacy=False)


def line_of(text, after=""):
    return LAYOUT.text[: LAYOUT.text.index(text, LAYOUT.text.index(after))].count("\n") + 1


def findings(name="batch", stdout=lambda text: text, log=lambda text: text):
    run = RUNS[name]
    lines = {
        "11,59": line_of("\n{", "Unit2xAbove") + 1,
        "11,52": line_of("ensures", "Unit2xAbove"),
        "2,37": line_of("r > x", "module Unit1x"),
        "15,8": line_of("Unit3xCubes"),
    }
    said = re.sub(r"\((\d+,\d+)\)", lambda at: f"({lines.get(at[1], 1)},0)", run["stdout"])
    rows = run["log"].replace("Spec.", "Unit0x.Unit0x").replace("C3.Share", "Unit3x.Share")
    rows = re.sub(r"C(\d)\.", lambda row: f"Unit{row[1].replace('2', '1')}x.Unit{row[1]}x", rows)
    found = LAYOUT.apart(read_report(run["exit"], stdout(said), "", log(rows)), 5)
    return {name: found[unit] for name, unit in UNITS.items() if unit in found}


def test_the_recorded_batch_settles_all_but_the_module_that_timed_out():
    found = findings()
    outcomes = {name: finding.outcome for name, finding in found.items()}
    assert outcomes == {"Spec": Outcome.PROVED, "C1": Outcome.PROVED, "C2": Outcome.NOT_PROVED}
    [message] = [remark.within(PIECES[1]) for remark in found["C2"].remarks]
    own = emit(PROGRAMS[1]).text.split("\n")
    assert [own[line - 1].strip() for line, _ in message.related] == ["ensures Safe(x, r)", "r > x"]


def test_dafny_4_gets_no_attribute_that_a_plain_program_could_not_have():
    assert set(re.findall(r"\{:(\w+)", LAYOUT.text)) <= {"axiom", "induction"}


def test_a_type_error_settles_nothing():
    assert findings("batch with a type error") == {}


@pytest.mark.parametrize(
    "damage",
    [
        {"stdout": lambda text: text[: text.index("Dafny program")]},
        {"stdout": lambda text: text[text.index("p.dfy", text.index("this proposition")) :]},
        {"stdout": lambda text: text.replace("1 error", "2 errors")},
        {"stdout": lambda text: "p.dfy(1,0): Error: of no unit\n" + text},
        {"stdout": lambda text: "DafnyPrelude.bpl(9,0): Error: elsewhere\n" + text},
        {"log": lambda text: None},
        {"log": lambda text: text.replace("Unit2xAbove (correctness),Failed", "Unit2xAbove (correctness),Passed")},
        {"log": lambda text: text.replace("Unit1xAbove (correctness),Passed", "Unit1xAbove (correctness),Failed")},
        {"log": lambda text: text + "Other.Thing (correctness),Failed,00:00:00.1,1,0\n"},
    ],
)
def test_output_and_log_that_do_not_tally_settle_nothing(damage):
    assert findings(**damage) == {}


def test_an_error_that_took_all_its_time_may_be_a_time_out():
    assert findings(log=lambda text: text.replace("00:00:00.0312540", "00:00:04.9")).keys() == {"Spec", "C1"}
