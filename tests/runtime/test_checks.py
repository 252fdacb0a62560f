"""The checks on entry, on exit and on externs. Most programs here are wrong, to give those checks work."""

import pytest

from severa.analysis.adversarial import attack
from severa.analysis.generate import inputs
from severa.errors import ContractError, ExternError, InputError, PreconditionError
from severa.runtime.machine import Machine
from tests.support import example, program_of

EXTERNS = """
ghost predicate InCorpus(n: int)
function {:extern "tools", "half"} Half(n: int): (r: int) ensures 2 * r <= n
method {:extern "tools", "find"} Find(n: int) returns (r: nat) ensures InCorpus(r)
"""


def agent(clauses, body, **externs):
    program = program_of(f"{EXTERNS} method {{:agent}} A(x: int) returns (r: int) {clauses} {{ {body} }}")
    return Machine(program, externs=externs, check_seconds=0.2)


def test_a_false_requires_is_named():
    with pytest.raises(PreconditionError, match="`x > 0`") as caught:
        agent("requires x > 0", "r := x;").run({"x": 0}, {})
    assert caught.value.clause == "x > 0"


def test_an_undecided_requires_raises():
    with pytest.raises(PreconditionError, match="could not be checked"):
        agent("requires forall i :: 0 <= i < x ==> i % 2 < 2", "r := x;").run({"x": 10**30}, {})


def test_a_false_ensures_returns_nothing():
    with pytest.raises(ContractError, match=r"`r > x` \(too small\)"):
        agent('ensures {:error "too small"} r > x', "r := x;").run({"x": 0}, {})


def test_a_negative_nat_never_leaves():
    with pytest.raises(ContractError, match="negative"):
        Machine(program_of("method {:agent} A() returns (r: seq<nat>) { r := [0 - 1]; }")).run({}, {})


@pytest.mark.parametrize(
    ("given", "words"), [({}, "needs the argument `x`"), ({"x": 1, "xx": 2}, "did you mean `x`"), ({"x": "1"}, "`x`: ")]
)
def test_wrong_arguments(given, words):
    with pytest.raises(InputError, match=words):
        agent("", "r := x;").run(given, {})


def test_an_extern_function_is_asked_once_in_a_run():
    answers = iter(range(0, -9, -1))
    machine = agent("ensures r == Half(x)", "r := Half(x) + Half(x) - Half(x);", Half=lambda n: next(answers))
    assert [machine.run({"x": 4}, {}).output for _ in range(2)] == [0, -1]


@pytest.mark.parametrize(
    ("half", "error", "words"),
    [
        (lambda n: n, ContractError, r"`Half` broke its `ensures` `2 \* r <= n`: given \[4\], it returned 4"),
        (lambda n: "2", ExternError, "wrong type"),
        (lambda n: 1 / 0, ExternError, "ZeroDivisionError"),
    ],
)
def test_an_extern_is_held_to_its_declaration(half, error, words):
    with pytest.raises(error, match=words):
        agent("", "r := Half(x);", Half=half).run({"x": 4}, {})


def test_an_extern_methods_call_is_in_the_trace():
    run = agent("ensures InCorpus(r)", "r := Find(x);", Find=lambda n: n + 1).run({"x": 4}, {})
    assert (run.output, run.trace.to_json()["tools"]) == (5, [{"name": "Find", "args": [4], "output": 5}])


@pytest.mark.parametrize(
    "body",
    [
        "var f: int -> int; r := f(x);",
        "var pair: (int, int -> int); r := pair.0;",
        "var f := Nothing(); r := f(x);",
        "var n: int := Any(); r := n + 1;",
    ],
)
def test_a_variable_with_no_default_cannot_be_read_before_it_is_assigned(body):
    helpers = "method Nothing() returns (f: int -> int) {} method Any<T>() returns (t: T) {}"
    program = program_of(f"{helpers} method {{:agent}} A(x: int) returns (r: int) {{ {body} }}")
    with pytest.raises(ContractError, match="is read before it is given a value"):
        Machine(program).run({"x": 0}, {})


def test_each_program_gets_the_module_beside_it(tmp_path, monkeypatch):
    (tmp_path / "beside").mkdir()  # a folder of that name on the path is not the module
    monkeypatch.syspath_prepend(tmp_path)
    text = EXTERNS.replace('"tools"', '"beside"') + "method {:agent} A() returns (r: int) { r := Half(9); }"
    for answer in (1, 2):
        (folder := tmp_path / str(answer)).mkdir()
        (folder / "beside.py").write_text(f"def half(n): return {answer}")
        assert Machine(program_of(text), folder).run({}, {}).output == answer


def test_inputs_are_found_for_a_narrow_requires():
    found = inputs(agent("requires x * 7 == 864192 || 1000 < x * 3 < 1004", "r := x;"), 5)
    assert {row["x"] for row in found} == {123456, 334}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["curve", "desk", "refund", "threshold"])
@pytest.mark.parametrize("seed", range(3))
def test_the_examples_withstand_hostile_models(name, seed):
    assert attack(Machine(example(name)), seed=seed, runs=150, seconds=20) is None


def test_the_attack_finds_a_fallback_that_trusts_its_sample():
    program = program_of("""
        method {:model "llm"} Llm() returns (r: int)
        method {:agent} {:guard} A() returns (r: int) ensures 0 <= r <= 100000
        { r := Llm(); r := if r < 0 then 0 else r; }
    """)
    assert attack(Machine(program)).error.clause == "0 <= r <= 100000"
