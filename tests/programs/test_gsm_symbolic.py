import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import severa
from programs.gsm_symbolic.make_data import problems
from severa.library.expressions import is_formula, last_marked, names_in, same_formula
from severa.tasks.examples import data_file, read_examples
from severa.tasks.losses import loss_for
from tests.support import ROOT, Scripted
from tools.bench_gsm_symbolic import read_problems

FOLDER = ROOT / "programs" / "gsm_symbolic"
KINDS = {"p": "Positive", "s": "Share"}
INPUTS = {"question": "{name} has {a} and gets {b}. How many?", "variables": {"a": "Whole", "b": "Whole"}}


@pytest.fixture(scope="module")
def agent():
    return severa.load(FOLDER / "agent.dfy")


@pytest.mark.parametrize(
    "text", ["0", "int(n * p / 100) + k", "--a//2%b_1", "1.5*integer", "(" * 499 + "a" + ")" * 499]
)
def test_formulas(text):
    assert is_formula(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a b",
        "2a",
        "{a}",
        "a**2",
        "a / / b",
        "+a",
        "1.",
        "int",
        "max(a)",
        "a = 1",
        "a\n",
        "\u0663",
        "a+" * 500 + "a",
    ],
)
def test_other_text(text):
    assert not is_formula(text)


@pytest.mark.parametrize(
    ("reply", "formula"), [("<<a>> so << a + b >>.", "a + b"), ("a + b", ""), ("<<a>> <<b", "a"), ("<<<a>>>", "a")]
)
def test_the_last_marked_text_is_the_answer(reply, formula):
    assert last_marked(reply) == formula


def test_names():
    assert names_in("int(a) + b1 * a - 2") == {"a", "b1"}


def test_the_axiom_is_true():
    assert last_marked("<<0>>") == "0" and is_formula("0") and names_in("0") == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "reference", "same"),
    [
        ("a * (b + 1)", "b * a + a", True),
        ("a - b - c", "a - (b + c)", True),
        ("0.1 * a + 0.2 * a", "3 * a / 10", True),
        ("int(a / b)", "a // b", True),
        ("a - a // b * b", "a % b", True),
        ("int(a)", "a", True),
        ("int(s - 0.000001)", "0", True),
        ("-(a * a)", "-a**2", True),
        ("(a + 1) / (a - b)", "(1 + a) / (a - b)", True),
        ("-" * 998 + "a", "a", True),
        ("a - b", "b - a", False),
        ("a / b", "a // b", False),
        ("int((a - b) / c)", "(a - b) // c", False),
        ("int(p)", "p", False),
        ("0", "a // (b * c * d * 60)", False),
        ("a + 0.000000000000000000001", "a", False),
        ("a * (a - 1) / (a - 1)", "a", False),
        ("1 / 0", "1 / 0", False),
        ("9**9**9**9", "a", False),
        ("a", "2**0.5", False),
        ("__import__('os')", "a", False),
    ],
)
def test_equivalence(formula, reference, same):
    assert same_formula(formula, reference, KINDS) == same


@pytest.mark.slow
@pytest.mark.dafny
def test_a_rejected_reply_is_tried_again(agent):
    run = agent.machine.run(INPUTS, {"Llm": Scripted("<<{a} + {b}>>", "<<a + name>>", "Add: <<a + b>>")})
    assert run.output == "a + b"
    assert [sample.clause for sample in run.trace.calls[0].samples] == ["IsFormula", "UsesOnly", ""]


@pytest.mark.slow
@pytest.mark.dafny
def test_the_fallback_is_zero(agent):
    run = agent.machine.run(INPUTS, {"Llm": Scripted("Seven.", 7, RuntimeError("down"))})
    assert (run.output, run.trace.fallback_rate) == ("0", 1)


@pytest.mark.slow
@pytest.mark.dafny
@settings(derandomize=True, deadline=None)
@given(text=st.lists(st.sampled_from([*"abc01.+-*/%() <>", "int("]), max_size=7).map("".join))
def test_the_contract_holds_whatever_the_model_says(agent, text):
    formula = agent.machine.run(INPUTS, {"Llm": Scripted(f"<<{text}>>")}).output
    assert is_formula(formula) and names_in(formula) <= {"a", "b"}


@pytest.mark.slow
@pytest.mark.dafny
def test_the_data_is_its_generators_and_is_scored_by_equivalence(agent):
    assert (FOLDER / "train.jsonl").read_text() == problems(0)
    examples = read_examples(data_file(agent.program), agent.program)[:12]
    loss = loss_for(agent.program, FOLDER)
    assert not any(agent.machine.breaches(example.inputs, example.outputs) for example in examples)
    assert loss.total(examples, [{"formula": f"0 + ({e.outputs['formula']})"} for e in examples]) == 0
    assert loss.total(examples, [{"formula": "0"}] * len(examples)) == 1


@pytest.mark.slow
def test_each_public_formula_equals_itself_and_not_the_fallback(public_data):
    for problem in read_problems(public_data("gsm-symbolic/problems.jsonl")):
        assert same_formula(problem["formula"], problem["formula"], problem["variables"])
        assert not same_formula("0", problem["formula"], problem["variables"])
