"""Recorded runs of Dafny 4.11 on several modules, moved to the lines and names of severa's own layout."""

import json
import re

import pytest

from severa.lang.emit import emit
from severa.proof.report import ProofOutcome, read_report
from severa.proof.schedule import ModuleBatch
from severa.proof.units import split_into_units
from tests.support import CONFORMANCE, program_of

RUNS = {
    run["name"]: run for run in map(json.loads, (CONFORMANCE / "transcripts.jsonl").read_text("utf-8").splitlines())
}
MODULES = dict(re.findall(r"module (\w+) \{\n(?:  import opened Spec\n)?(.*?)\n\}", RUNS["batch"]["program"], re.S))
TEXTS = [f"{MODULES['Spec']}\n{MODULES[name]}" for name in ("C1", "C2", "C3")]
LAYOUT = ModuleBatch(TEXTS)


def line_of(text, module):
    return LAYOUT.text[: LAYOUT.text.index(text, LAYOUT.text.index(module))].count("\n") + 1


def reports(name="batch", stdout=lambda text: text, log=lambda text: text):
    run = RUNS[name]
    lines = {"11": line_of("method Above", "Unit1x"), "2": line_of("Safe", "Unit1x"), "15": line_of("Cubes", "Unit2x")}
    said = re.sub(r"\((\d+),\d+\)", lambda at: f"({lines.get(at[1], 1)},0)", run["stdout"])
    rows = re.sub(r"C(\d)\.", lambda row: f"Unit{int(row[1]) - 1}x.", run["log"].replace("Spec.", "C1."))
    return LAYOUT.reports(read_report(run["exit"], stdout(said), "", log(rows)))


@pytest.mark.parametrize("name", ["batch", "batch out of resource"])
def test_each_module_gets_its_outcome_and_its_messages_in_its_own_lines(name):
    found = reports(name)
    assert [report.outcome for report in found] == [ProofOutcome.PROVED, ProofOutcome.NOT_PROVED, ProofOutcome.GAVE_UP]
    [message] = found[1].messages
    own = TEXTS[1].split("\n")
    assert [own[line - 1].split()[1] for line, _ in message.related] == ["Above(x:", "Safe(x:"]


def test_only_a_proof_that_the_clock_did_not_stop_would_end_the_same_on_any_machine():
    assert [report.is_repeatable(5) for report in reports()] == [True, True, False]
    assert [report.is_repeatable(5) for report in reports("batch out of resource")] == [True, True, True]
    assert not reports(log=lambda text: text.replace("00:00:00.0312540", "00:00:04.9"))[1].is_repeatable(5)


def test_dafny_4_gets_no_attribute_that_a_plain_program_could_not_have():
    units = split_into_units(emit(program_of('include "fallbacks/shares.dfy"\n' + TEXTS[2])), legacy=False)
    attributes = set(re.findall(r"\{:(\w+)", ModuleBatch([unit.text for unit in units]).text))
    assert len(units) > 1 and attributes <= {"axiom", "induction", "split", "matchinglooprewrite"}


def test_a_type_error_settles_nothing():
    assert reports("batch with a type error") is None


@pytest.mark.parametrize(
    "damage",
    [
        {"stdout": lambda text: text[: text.index("Dafny program")]},
        {"stdout": lambda text: text[text.index("p.dfy", text.index("this proposition")) :]},
        {"stdout": lambda text: text.replace("1 error", "2 errors")},
        {"stdout": lambda text: "p.dfy(1,0): Error: of no unit\n" + text},
        {"stdout": lambda text: "DafnyPrelude.bpl(9,0): Error: elsewhere\n" + text},
        {"log": lambda text: None},
        {"log": lambda text: text.replace("Unit1x.Above (correctness),Failed", "Unit1x.Above (correctness),Passed")},
        {"log": lambda text: text.replace("Unit0x.Above (correctness),Passed", "Unit0x.Above (correctness),Failed")},
        {"log": lambda text: text + "Other.Thing (correctness),Failed,00:00:00.1,1,0\n"},
    ],
)
def test_output_and_log_that_do_not_tally_settle_nothing(damage):
    assert reports(**damage) is None
