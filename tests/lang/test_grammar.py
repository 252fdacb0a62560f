"""The grammar's tables and conflicts, and how operators group."""

import logging
import re
import subprocess
import sys

import pytest
from lark import logger

from severa.lang.automaton import TABLES
from severa.lang.parser import parse
from severa.lang.source import Source
from severa.lang.tables import generate
from tests.support import EXAMPLES, ROOT


@pytest.fixture(scope="module")
def generated():
    """The tables' text, and the rules that lark could have reduced by where it chose to shift."""
    records = []
    handler = logging.Handler()
    handler.emit = lambda record: records.append(record.getMessage())
    level, handlers, logger.handlers = logger.level, logger.handlers, [handler]
    logger.setLevel(logging.DEBUG)
    try:
        text = generate()
    finally:
        logger.handlers = handlers
        logger.setLevel(level)
    rules = (re.match(r" \* <_*(\w+?)(_(star|plus)_\d+)?[ {]", message) for message in records)
    return text, {rule[1] for rule in rules if rule}


def test_the_tables_are_those_of_the_grammar(generated):
    assert TABLES.read_text("utf-8") == generated[0], "run `python -m severa.lang.tables`"


def test_conflicts_arise_only_where_a_phrase_runs_as_far_right_as_it_can(generated):
    """lark refuses a grammar with a reduce/reduce conflict. A new name here needs a row in the table below."""
    assert generated[1] == {
        "attributes",
        "bound",
        "cases",
        "domain",
        "endless",
        "expr",
        "simple_type",
        "statement",
        "statements",
    }


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a - b - c * d % e", "(a - b) - ((c * d) % e)"),
        ("a ==> b ==> c", "a ==> (b ==> c)"),
        ("a <== b <== c", "(a <== b) <== c"),
        ("a <==> b ==> c && d == e", "a <==> (b ==> (c && (d == e)))"),
        ("!a == b", "(!a) == b"),
        ("a * b as real", "a * (b as real)"),
        ("-a as real", "(-a) as real"),
        ("-2.5.Floor", "-((2.5).Floor)"),
        ("p.0.1", "(p.0).1"),
        ("&& a && b", "a && b"),
        ("!!a", "!(!a)"),
        ("if c then 1 else 2 + 3", "if c then 1 else (2 + 3)"),
        ("1 + if c then 1 else f(2)[3] as int", "1 + (if c then 1 else ((f(2)[3]) as int))"),
        ("var x := f(1); x + 1", "var x := (f(1)); (x + 1)"),
        ("a && forall x :: p(x) || q", "a && (forall x :: (p(x) || q))"),
        ("forall x <- s, y | p(y) :: q", "forall x, y | x in s && p(y) :: q"),
        ("x => y => x + y", "(x) => ((y) => (x + y))"),
        (
            "match a case A => match b case B => 1 case C => 2",
            "match a { case A => (match b case B => 1 case C => 2) }",
        ),
        ("|s| + |t|", "(|s|) + (|t|)"),
        ("|set x | x in s|", "|(set x | x in s)|"),
        ("G(set x | x in s, y :: y)", "G((set x, y | x in s :: y))"),
        ("map k | k in s :: k := 1 + 2", "map k | k in s :: k := (1 + 2)"),
        ("F(a < b, c > d)", "F((a < b), (c > d))"),
        ("L(x); assert p; 1 + 2", "L(x); (assert p; (1 + 2))"),
    ],
)
def test_grouping(written, meant):
    assert parse(Source("a", f"const A := ({written})")) == parse(Source("b", f"const A := ({meant})"))


@pytest.mark.slow
def test_reading_a_program_loads_neither_lark_nor_the_driver_and_writes_nothing(tmp_path):
    script = f"""
import pathlib, sys
from severa.proof.gate import read_program
read_program(pathlib.Path({str(EXAMPLES / "desk" / "spec.dfy")!r}))
print(*sys.modules)
"""
    environment = {"HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True, check=True)
    assert not {"lark", "z3", "severa.proof.driver", "severa.lang.emit"} & set(done.stdout.decode().split())
    assert not list(tmp_path.iterdir())
