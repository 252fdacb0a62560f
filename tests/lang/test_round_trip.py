"""What is printed parses back to the same tree, and damaged text is refused without a crash."""

import random
from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.lang import tree as t
from severa.lang.emit import emit
from severa.lang.lexer import tokenize
from severa.lang.loader import library_files
from severa.lang.parser import parse
from severa.lang.printer import show, show_program
from severa.lang.source import Source, SourceError
from severa.lang.tree import LEVEL
from severa.lang.types import BOOL, INT, REAL, STRING, TUPLE, UNTYPED, Type
from severa.proof.gate import admitted
from tests.support import EXAMPLES, ROOT, program_of

pytestmark = pytest.mark.slow

HONEST = ROOT / "tests" / "proof" / "gate" / "honest.dfy"
FILES = [HONEST, *sorted(EXAMPLES.rglob("*.dfy")), *library_files().values()]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


class Trees:
    """Random written trees. They need not be well typed."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *options):
        return self.random.choice(options)

    def several(self, make, least=0):
        return tuple(make() for _ in range(self.random.randint(least, 2)))

    def name(self):
        return self.pick("a", "b'", "ok?", "to", "T")

    def type(self, depth=2):
        if not depth or self.random.random() < 0.4:
            return self.pick(INT, BOOL, STRING, Type("T"), Type(TUPLE))
        name, count = self.pick(("seq", 1), ("map", 2), (TUPLE, 2), ("->", 1), ("->", 2), ("-->", 3))
        return Type(name, tuple(self.type(depth - 1) for _ in range(count)))

    def binder(self):
        return t.Binder(self.name(), self.pick(UNTYPED, self.type()))

    def cases(self, body):
        patterns = (t.Binder("_"), t.Literal("int", -1), t.Shape("C", (t.Binder("a"),)), t.Shape(TUPLE, ()))
        return self.several(lambda: t.Case(self.several(lambda: self.pick(*patterns), 1), body()), 1)

    def expr(self, depth):
        if depth <= 0 or self.random.random() < 0.15:
            literals = (("int", 1), ("real", Fraction(5, 4)), ("bool", True), ("string", "a < b > (c)"), ("char", "'"))
            return self.pick(t.Name(self.name()), t.Name(self.name()), t.Literal(*self.pick(*literals)))

        def e():
            return self.expr(depth - 1)

        def maybe():
            return self.pick(None, e())

        return self.pick(
            *[lambda: t.Binary(self.pick(*LEVEL), e(), e())] * 6,
            lambda: t.Unary(self.pick("!", "-", "|", "multiset"), e()),
            lambda: t.Chain(self.pick(("<", "<="), (">", ">"), ("!!", "!!")), (e(), e(), e())),
            lambda: t.Conditional(e(), e(), e()),
            lambda: t.Let((self.binder(),), (e(),), e()),
            lambda: t.LetSuchThat((self.binder(),), e(), e()),
            lambda: t.Match(e(), self.cases(e)),
            lambda: t.Comprehension(self.pick("forall", "set", "map"), self.several(self.binder, 1), maybe(), e()),
            lambda: t.Lambda(self.several(self.binder), maybe(), e()),
            lambda: t.Apply(e(), self.several(e)),
            lambda: t.Apply(t.Name("F"), self.several(e), (self.type(),)),
            lambda: t.Field(e(), self.pick("f", "0", "C?")),
            lambda: t.Index(e(), e()),
            lambda: t.Slice(e(), maybe(), maybe()),
            lambda: t.Update(e(), e(), e()),
            lambda: t.FieldUpdate(e(), ("f",), (e(),)),
            lambda: t.Convert(e(), self.pick(INT, REAL)),
            lambda: t.Display(self.pick("seq", "set", "multiset", "map", TUPLE), self.pick((), (e(), e()))),
            lambda: t.Tabulate(e(), e()),
            lambda: t.Hinted(self.pick(t.Assert(e()), t.Perform(t.Apply(t.Name("L"), (e(),)))), e()),
        )()

    def block(self, depth):
        return t.Block(self.several(lambda: self.statement(depth - 1)) if depth else ())

    def statement(self, depth):
        def e():
            return self.expr(2)

        def clauses():
            return self.several(lambda: t.Clause(e()))

        return self.pick(
            lambda: t.Declare((self.binder(),), self.several(e), self.pick(True, False)),
            lambda: t.Assign((t.Name("a"),), self.several(e, 1)),
            lambda: t.Choose((self.binder(),), e(), True),
            lambda: t.If(e(), self.block(depth), self.pick(None, self.block(depth))),
            lambda: t.Switch(e(), self.cases(lambda: self.block(depth))),
            lambda: t.While(e(), clauses(), self.several(e), self.block(depth), self.pick("", "L")),
            lambda: t.For(self.binder(), e(), e(), self.pick(True, False), clauses(), self.block(depth)),
            lambda: t.Jump(self.pick("break", "continue"), self.pick("", "L")),
            lambda: t.Return(self.several(e)),
            lambda: t.Assert(e(), self.pick(None, self.block(depth))),
            lambda: t.Calc((e(), e()), (self.pick("==", "<", "==>"),), (self.block(depth),)),
            lambda: t.Forall((self.binder(),), self.pick(None, e()), clauses(), self.block(depth)),
        )()

    def declaration(self):
        clauses = [self.several(lambda: t.Clause(self.expr(2))) for _ in range(2)]
        return self.pick(
            lambda: t.Method("M", (), (), *clauses, body=self.block(2)),
            lambda: t.Function("F", (), (t.Binder("", self.type()),), *clauses, body=self.expr(4)),
        )()


def test_random_trees():
    for seed in range(500):
        declaration = Trees(seed).declaration()
        assert parse(Source(f"seed {seed}", show(declaration))) == (declaration,), show(declaration)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_real_files_with_their_doc_comments(path):
    written = parse(Source(path.name, path.read_text("utf-8")))
    again = parse(Source("printed", show_program(written)))
    assert again == written
    assert [d.doc for d in again] == [d.doc for d in written]


@seeded
@given(st.text(st.characters(exclude_categories=["Cs"])), st.text("*/\n #ifa\r"))
def test_text_stays_text(text, doc):
    constant = t.Function("A", (), (t.Binder(""),), body=t.Literal("string", text), kind="const", doc=doc)
    assert parse(Source("printed", show(constant))) == (constant,)


def test_severa_reads_what_it_gives_dafny_4():
    text = emit(program_of(HONEST.read_text("utf-8"))).text
    assert len(parse(Source("emitted", text))) == len(text.split("\n\n"))


def test_damaged_programs_are_refused_or_admitted_but_never_crash():
    written = parse(Source("honest", HONEST.read_text("utf-8")))
    names = [{word.text for word in tokenize(Source("", show(d)))} for d in written]
    chance, survivors = random.Random(0), 0
    for _ in range(600):
        at = chance.randrange(len(written))
        parts = [word.text for word in tokenize(Source("", show(written[at])))]
        place = chance.randrange(len(parts))
        parts[place : place + chance.randint(0, 2)] = chance.sample(parts, 1)
        needed = [d for d in written if d is not written[at] and (not isinstance(d, t.Routine) or d.name in names[at])]
        with suppress(SourceError):
            survivors += bool(emit(admitted([*needed, *parse(Source("damaged", " ".join(parts)))]), legacy=True))
    assert survivors > 10
