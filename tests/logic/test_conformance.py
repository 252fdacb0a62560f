"""The translation against what Dafny 4 itself computed."""

import json

import pytest

from severa.lang import tree as t
from severa.lang.checker import check_expression
from severa.lang.types import BOOL, INT, STRING, Type
from severa.lang.walk import relation
from severa.logic.solve import decide
from severa.proof.gate import read_program
from tests.support import CONFORMANCE

TYPES = {"bool": BOOL, "int": INT, "string": STRING, "seq<int>": Type("seq", (INT,))}


def written(type, value):
    if isinstance(value, list):
        return t.Display("seq", tuple(written(INT, item) for item in value), type=type)
    return t.Literal(str(type), value, type=type)


@pytest.mark.slow
def test_no_expression_is_given_another_value_and_nearly_all_are_given_theirs():
    program = read_program(CONFORMANCE / "prelude.dfy")
    cases = [json.loads(line) for line in (CONFORMANCE / "values.jsonl").read_text(encoding="utf-8").splitlines()]
    undecided = []
    for case in cases:
        type = TYPES[case["type"]]
        sides = check_expression(program, case["expression"], {}, type), written(type, case["value"])
        verdicts = decide(program, relation("==", *sides), 0.5), decide(program, relation("!=", *sides), 0.5)
        assert verdicts[0] is not False and verdicts[1] is not True, case
        if verdicts != (True, False):
            undecided.append(case["expression"])
    assert len(undecided) <= len(cases) // 10, undecided
