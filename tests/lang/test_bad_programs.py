"""A table of mistakes, each with its code and the text that is underlined."""

import pytest

from severa.lang.source import SourceError
from tests.support import program_of

PRELUDE = """datatype Shape = Dot | Box(width: int, height: int)
function Twice(n: int): int { 2 * n }
method Two() returns (a: int, b: int) { a, b := 1, 2; }
"""


def diagnose(text):
    with pytest.raises(SourceError) as refusal:
        program_of(text)
    return refusal.value.diagnostics


@pytest.mark.parametrize(
    ("body", "code", "underlined", "advice"),
    [
        ("r = 1;", "syntax", "=", ":="),
        ("r := 1\n r := 2;", "syntax", "1", ";"),
        ("r := 1 + ;", "syntax", ";", "expression"),
        ("r := 2 ^ 3;", "syntax", "^", "power"),
        ("s[0] := 1;", "syntax", "[", "in place"),
        ("var u := s[1:2];", "syntax", ":", "low..high"),
        ("if n > 0 and n < 9 { }", "syntax", "and", "&&"),
        ("if n not in s { }", "syntax", "not", "!in"),
        ("if n > 0 { } elif n < 0 { }", "syntax", "n", "else if"),
        ("r := len(s);", "unknown-name", "len", "|s|"),
        ("var b: Box;", "unknown-name", "Box", "a case of `Shape`"),
        ("if n > 0 then r := 1;", "syntax", "then", "braces"),
        ("assert true && false || true;", "syntax", "||", "parentheses"),
        ("assert true ==> false <== true;", "syntax", "<==", "parentheses"),
        ("assert 0 < n > 1;", "syntax", "0 < n > 1", "&&"),
        ("assert n > 0 && && n > 1;", "syntax", "&& n", "missing"),
        ('var u := "open;', "syntax", '"', "close"),
        ("var u := 'ab';", "syntax", "'", "double quotes"),
        ('var u := "\\u00e9";', "syntax", "\\u", "\\U{E9}"),
        ('var u := "\\U{D800}";', "syntax", "\\U{D800}", "\\U{E9}"),
        ("var u := 1e1000;", "too-large", "1e1000", "shorten"),
        ("var a := new int[3];", "unsupported", "new", "`seq`"),
        ("print n;", "unsupported", "print", "return"),
        ("var b: bv8;", "unsupported", "bv8", "`int`"),
        ("r := Twize(1);", "unknown-name", "Twize", "`Twice`"),
        ("var x: float;", "unknown-name", "float", "`real`"),
        ("r := s.Length;", "unknown-name", "s.Length", "|x|"),
        ("r := Dot.widht;", "unknown-name", "Dot.widht", "`width`"),
        ("r := 1.5;", "type", "1.5", ".Floor"),
        ("var x := 1.5 * 2;", "type", "2", "1.0"),
        ("var x := 1.5 % 1.0;", "type", "1.5 % 1.0", "`int`"),
        ('assert "a" in "abc";', "type", '"a"', "Contains"),
        ("assert s > s;", "type", "s > s", "works on"),
        ("r := true as int;", "type", "true as int", "converts"),
        ("var x: seq;", "type", "seq", "seq<T>"),
        ("Twice(1);", "type", "Twice(1);", "assign"),
        ("assert forall x :: x == x;", "type", "x", "declare"),
        ("r := Twice(1, 2);", "arguments", "Twice(1, 2)", "(n: int)"),
        ("r := Two();", "arguments", "r := Two();", "one variable for each"),
        ("r, r := 1, 2;", "assignment", "r, r := 1, 2;", "once"),
        ("for i := 0 to n { i := 0; }", "assignment", "i", "copy"),
        ("var x := 1; var x := 2;", "duplicate", "x", "rename"),
        ("var _x := 1;", "name", "_x", "rename"),
        ("break;", "jump", "break;", "label"),
        ("match Dot { case Box(w) => }", "pattern", "Box(w)", "Box(_, _)"),
        ("calc { 1; < 2; > 1; }", "calc", "calc { 1; < 2; > 1; }", "direction"),
        ("assert Twice == Twice;", "function-equality", "Twice == Twice", "datatype"),
        ("ghost var g := 1; r := g;", "ghost", "g", "ghost values"),
    ],
)
def test_mistake_in_a_method(body, code, underlined, advice):
    [error] = diagnose(f"{PRELUDE}method M(n: int, s: seq<int>) returns (r: int) {{\n{body}\n}}")
    assert (error.code, error.span.text, error.span.line) == (code, underlined, 5)
    assert advice in error.help


@pytest.mark.parametrize(
    ("text", "code", "underlined"),
    [
        ("class C {}", "unsupported", "class"),
        ("import opened M", "unsupported", "import"),
        ("method M(a: array<int>) {}", "unsupported", "array"),
        ("type Small = n: int | n < 9", "unsupported", "type Small = n: int | n < 9"),
        ("function method F(): int { 1 }", "unsupported", "function method"),
        ("datatype D = D { const c := 1 }", "unsupported", "{"),
        ("datatype D = D(ghost g: int)", "unsupported", "ghost g: int"),
        ("datatype D = D(type: string)", "syntax", "type"),
        ("def f(): pass", "syntax", "def"),
        ("function F() { 1 }", "syntax", "F"),
        ("function F(): int { return 1; }", "syntax", "return"),
        ("method M() {", "syntax", "{"),
        ("/* /* */ const A := 1", "syntax", "/*"),
        ("method M() invariant true {}", "syntax", "true"),
        ("const A := 1 const A := 2", "duplicate", "A"),
        ("type T = seq<T>", "type", "T"),
        ("const A := B const B := A", "type", "A"),
        ("datatype A = X datatype B = X const C := X", "ambiguous", "X"),
    ],
)
def test_mistake_in_a_declaration(text, code, underlined):
    error = diagnose(text)[0]
    assert (error.code, error.span.text) == (code, underlined)
    assert error.help


def test_several_mistakes_are_reported_at_once():
    assert [d.span.line for d in diagnose("const A := (1\nconst B := 2\nconst C := +")] == [1, 3]
    assert [d.span.text for d in diagnose("const A: int := true\nmethod M() { x := 1; y := 2; }")] == ["true", "x", "y"]


def test_a_message_has_the_place_the_underlined_line_and_a_next_step():
    [error] = diagnose("const Refund := 1\nconst B := Refnd + 1")
    assert str(error).split("\n") == [
        "test.dfy:2:12: error: nothing is called `Refnd` here",
        "    2 | const B := Refnd + 1",
        "      |            ^^^^^",
        "  help: did you mean `Refund`?",
    ]


def test_a_message_cannot_steer_the_terminal():
    [error] = diagnose('const A: int := "\x1b[2J"')
    assert "\x1b" not in str(error)
