"""Contracts that no single bound or choice meets. Proving their candidates is left to tools/bench_planner.py."""

import pytest

from severa.runtime.public import to_json
from tests.support import ROOT, Scripted

OFFER = {"amount": 400, "months": 24, "rate": 0.1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "inputs", "sample", "result"),
    [
        ("star_rating", {"review": "", "verified": True}, 3.9, 4),
        ("star_rating", {"review": "", "verified": False}, 5, 4),
        ("picking", {"request": "", "stock": {"a": 3, "b": 5}}, {"a": 4, "b": 1, "z": 1}, {"a": 3, "b": 1}),
        ("mixture", {"text": "", "total": 10}, [3, 3, 5], [3, 3, 4]),
        ("even_above", {"xs": [3, 7]}, 7, 8),
        ("past_fee", {"limit": 10, "fee": 2}, 12, 13),
        (
            "loan_offer",
            {"application": "", "income": 100, "score": 700},
            {"kind": "Approve", "offer": OFFER | {"amount": 450}},
            {"kind": "Approve", "offer": OFFER},
        ),
    ],
)
def test_a_near_miss_is_repaired(planned, name, inputs, sample, result):
    machine = planned((ROOT / "tests" / "specs" / f"{name}.dfy").read_text(encoding="utf-8"))
    assert to_json(machine.run(inputs, {"Llm": Scripted(sample)}).output) == result


def test_a_text_that_may_not_be_empty_says_that_there_was_no_answer(planned):
    machine = planned("""
        method {:model "llm"} Llm(question: string) returns (reply: string)
        method {:agent} Reply(question: string) returns (reply: string)
          ensures 0 < |reply| <= 80
    """)
    assert machine.run({"question": "?"}, {"Llm": Scripted(RuntimeError())}).output == "(no answer)"
