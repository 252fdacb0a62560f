"""Z3 against the runtime, on random conditions whose quantifiers are bounded, so that both can judge them."""

import random
import re

import pytest

from severa.analysis.witness import satisfy
from severa.lang.checker import check_expression
from severa.lang.types import BOOL, INT
from severa.logic.solve import decide
from severa.runtime.machine import Machine

pytestmark = pytest.mark.slow

# In a form, <type> is an expression of that type, and `#` a new variable, which <type+other> may use as an `other`.
LEAVES = {
    "bool": ["true", "false"],
    "int": ["(-2)", "(-1)", "0", "1", "2", "3"],
    "real": ["0.0", "0.5", "(-1.5)", "2.0"],
    "char": ["'1'", "'a'", "'é'"],
    "string": ['""', '"a"', '"a1"'],
    "Colour": ["Red", "Green", "Blue"],
    "Shape": ["Dot", "Line(1)"],
    "seq": ["[0][1..]", "[1]", "[2, -1, 2]"],
    "set": ["({0} - {0})", "{1}", "{-1, 1, 2}"],
    "colours": ["{Red}", "{Red, Green, Blue}"],
    "flags": ["{true}", "{true, false}"],
    "bag": ["multiset{1}", "multiset{1, 1, 2}"],
    "map": ["map[1 := 2]", "map[0 := 1, 2 := 1]"],
    "table": ["map[true := 1]", "map[true := 0, false := 1]"],
    "tally": ["multiset{Red}", "multiset{Red, Green, Blue, Blue}"],
    "List": ["Cons(1, Nil)"],
}
COMPARED = ("int", "real", "char", "set", "colours", "flags", "bag")
FORMS = {
    "bool": [
        *(f"<{kind}> {op} <{kind}>" for kind in LEAVES for op in ("==", "!=")),
        *(f"<{kind}> {op} <{kind}>" for kind in COMPARED for op in ("<", ">=")),
        *(f"<bool> {op} <bool>" for op in ("&&", "||", "==>", "<==>")),
        *(f"<int> in <{kind}>" for kind in ("seq", "set", "bag", "map")),
        *("!<bool>", "<seq> < <seq>", "<string> <= <string>", "<set> !! <set>", "<bag> !! <bag>", "<Shape>.Box?"),
        *("(<int>, <int>) in <map>.Items", "Contains(<string>, <string>)", "IsEven(<int> % 4)", "<char> !in <string>"),
    ],
    "int": [
        *(f"<int> {op} <int>" for op in "+-*"),
        *(f"<int> {op} {divisor}" for op in "/%" for divisor in ("2", "(-3)")),
        *(f"|<{kind}>|" for kind in ("seq", "set", "bag", "map", "string", "colours")),
        *(
            "-<int>",
            "<real>.Floor",
            "<char> as int",
            "Sum(<seq>)",
            "Length(<List>)",
            "Digits(<string>)",
            "<bag>[<int>]",
        ),
        *("(<seq> + [7])[0]", "(<seq> + [<int>, 7])[<int> % 2]", "<map>[1 := <int>][1]", "(<int>, <bool>).0"),
        *("var # := <Shape>; if #.Dot? then 0 else #.size", "var # := <map>; if 2 in # then #[2] else 0"),
        *("var #: int := <int>; <int+int>", "Twice(# => # + 1, <int>)"),
    ],
    "real": ["<real> + <real>", "<real> * <real>", "<real> / (-3.0)", "<int> as real"],
    "char": ['(<string> + "b")[0]', "(<int> % 9 + 48) as char"],
    "string": ["<string> + <string>", "[<char>]", '(<string> + "b")[1..]'],
    "Colour": [],
    "Shape": ["Line(<int>)", "Box(<int>, <int> % 3)"],
    "seq": ["<seq> + <seq>", "[<int>, <int>]", "(<seq> + [0])[0 := <int>]", "(<seq> + [0, 1])[<int> % 2..2]"],
    "set": [
        *(f"<set> {op} <set>" for op in "+-*"),
        *("{<int>, <int>}", "<map>.Keys", "<map>.Values"),
        *("set #: int | # in <set> && <bool+int>", "set #: nat | # in <seq> :: <int+int>"),
    ],
    "colours": [*(f"<colours> {op} <colours>" for op in "+-*"), "{<Colour>}", "set #: Colour | <bool+Colour>"],
    "flags": [*(f"<flags> {op} <flags>" for op in "+-*"), "{<bool>}", "<table>.Keys", "set #: bool | <bool+bool>"],
    "bag": [*(f"<bag> {op} <bag>" for op in "+-*"), "multiset(<seq>)", "multiset(<set>)", "<bag>[<int> := <int> % 3]"],
    "map": ["<map> + <map>", "<map> - <set>", "<map>[<int> := <int>]", "map #: int | # in <set> :: <int+int>"],
    "table": ["<table> + <table>", "<table> - <flags>", "<table>[<bool> := <int>]"],
    "tally": [*(f"<tally> {op} <tally>" for op in "+-*"), "multiset(<colours>)", "<tally>[<Colour> := 1]"],
    "List": ["Cons(<int>, <List>)"],
}
QUANTIFIERS = [
    "forall #: int :: -2 <= # < 3 ==> <bool+int>",
    "exists #: nat :: # < 3 && <bool+int>",
    "forall #: nat :: # in <set> ==> <bool+int>",
    "exists #: char :: # in <string> && <bool+char>",
    "forall #: Colour :: <bool+Colour>",
    "forall #: seq<nat> :: # in [<seq>, <seq>] ==> <bool+seq>",
    "exists #: set<int> :: # in [<set>, <set>] && <bool+set>",
    "forall #: set<nat> :: # in [<set>] ==> <bool+set>",
    "forall #: map<nat, int> :: # in [<map>] ==> <bool+map>",
    "forall #: multiset<int> :: # in [<bag>] ==> <bool+bag>",
    "exists #: List<int> :: # in [<List>] && <bool+List>",
]
HOLE = re.compile(rf"(?<![a-zL])<({'|'.join(LEAVES)})(?:\+(\w+))?>")


def expression(rng, kind, depth, scope):
    usable = [name for name, of in scope.items() if of == kind]
    if depth <= 0 or rng.random() < 0.1:
        return rng.choice(usable if usable and rng.random() < 0.8 else LEAVES[kind])
    forms = [*FORMS[kind], f"if <bool> then <{kind}> else <{kind}>"]
    form = rng.choice(QUANTIFIERS if kind == "bool" and rng.random() < 0.3 else forms)
    name = f"v{rng.getrandbits(32)}"

    def part(hole):
        return expression(rng, hole[1], depth - 1, scope | ({name: hole[2]} if hole[2] else {}))

    return f"({HOLE.sub(part, form.replace('#', name))})"


@pytest.mark.parametrize("seed", range(4))
def test_a_verdict_is_what_the_runtime_computes(program, seed):
    rng, machine, decided = random.Random(seed), Machine(program), 0
    for _ in range(75):
        text = expression(rng, "bool", 4, {})
        condition = check_expression(program, text, {}, BOOL)
        verdict = decide(program, condition, 0.3)
        assert verdict in (None, machine.evaluator(condition, {})({})), text
        decided += verdict is not None
    assert decided > 40


def test_what_has_a_solution_is_never_impossible(program):
    rng, machine, variables = random.Random(0), Machine(program), {"n": INT}
    for _ in range(60):
        text = expression(rng, "bool", 3, {"n": "int"})
        condition = check_expression(program, text, variables, BOOL)
        holds = machine.evaluator(condition, variables)
        if any(holds({"n": n}) for n in range(-3, 4)):
            assert satisfy(program, [condition], variables, 0.3) != "impossible", text
