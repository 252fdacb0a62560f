import pytest

from severa.library.dafny.scanner import UnreadableDafnyError, scan
from severa.proof.driver import run_dafny
from severa.proof.report import ProofOutcome
from severa.proof.toolchain import find_dafny

# Each holds `r := 1;`, and says whether that is code.
TRICKY = [
    ("/* /* */ r := 1; // */", False),
    ("/* /* */ */ r := 1;", True),
    ("/*/ r := 1; */", False),
    ("/**/ r := 1;", True),
    ("/* /*/ */ r := 1; // */", False),
    ("/* **/ r := 1;", True),
    ("/* //* */ r := 1; // */", False),
    ("/* // */ r := 1;", True),
    ('/* " */ r := 1; // "', True),
    ("// /*\n r := 1; // */", True),
    ("// \r r := 1;", True),
    ("// \r\n r := 1;", True),
    ("// \\\n r := 1;", True),
    *((f"// {blank} r := 1;", False) for blank in "\x0b\x0c\x1a\x85\u2028\u2029\u010a\u010d\U0001000a"),
    ("/* \u012a/ r := 1; */", False),
    ('var s := "/*"; r := 1; var t := "*/";', True),
    ('var s := "//"; r := 1;', True),
    ('var s := "\\"; r := 1; //";', False),
    ('var s := "\\\\"; r := 1; //";', True),
    ('var s := @"\\"; r := 1; //";', True),
    ('var s := @"""; r := 1; //";', False),
    ('var s := @"\n r := 1; //";', False),
    ("var c := '\"'; r := 1; //\";", True),
    ("var c := '\\''; r := 1; //'", True),
    ("var c := '/'; r := 1; //'", True),
    ("var x' := 0; var y := x'/*'; r := 1; */;", False),
    ("var 'a'b := 0; var y := 'a'b/*'; r := 1; */;", False),
    ("var 'a := 0; var y := 'a/*'; r := 1; */;", False),
    ("var ok?' := '\"'; r := 1; //\"", True),
]


def words(text):
    return [token.text for token in scan(text)[:-1]]


@pytest.mark.parametrize(("text", "is_code"), TRICKY)
def test_code_is_told_from_comments_and_strings(text, is_code):
    assert ("r" in words(text)) == is_code


@pytest.mark.slow
@pytest.mark.dafny
def test_dafny_reads_the_tricky_texts_in_the_same_way():
    program = "".join(
        f"method M{i}() returns (r: int)\n  ensures r == {int(is_code)}\n{{\n  r := 0;\n  {text}\n}}\n"
        for i, (text, is_code) in enumerate(TRICKY)
    )
    report = run_dafny(find_dafny(), program)
    assert report.outcome is ProofOutcome.PROVED, report


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a[1..2]", "a [ 1 .. 2 ]"),
        ("x !in s !inside", "x !in s ! inside"),
        ("a<==>b<==c==>d", "a <==> b <== c ==> d"),
        ("x<-s x< -s", "x <- s x < - s"),
        ("seq<seq<int>>", "seq < seq < int > >"),
        ("{:a}{ :b}", "{: a } { : b }"),
        ("0x1F_f 1_000.5 array2? x'' old@L", "0x1F_f 1_000.5 array2? x'' old @ L"),
        ("\ufeffmethod", "method"),
    ],
)
def test_the_longest_token_wins(text, expected):
    assert words(text) == expected.split()


@pytest.mark.parametrize(
    "text",
    [
        "/* /* */",
        '"open',
        '"two\nlines"',
        '"\\q"',
        '@"open',
        "/*\n#if X\n*/",
        "/*\r  \u200b#endif\n*/",
        '@"\n#line 1\n"',
        "// \U00010000",
        "// \0",
        "// \ud800",
        "a \u21d2 b",
        "a\x0cb",
    ],
)
def test_what_dafny_might_read_otherwise_is_refused(text):
    with pytest.raises(UnreadableDafnyError, match=r"line \d"):
        scan(text)


def test_lines_are_counted_through_comments_and_strings():
    assert [token.line for token in scan('a\r\n/*\r*/ b @"\n" c')] == [1, 3, 3, 4, 4]
