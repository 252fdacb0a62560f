"""Files that cannot be read as programs get a short message with the cause, and exit status 2."""

import pytest

from severa.errors import SeveraError
from severa.lang.emit import emit
from severa.lang.loader import library_files
from severa.lang.printer import show_program
from severa.lang.source import MAX_SOURCE_BYTES, SourceError
from severa.proof.gate import read_program


def constant(text):
    return f"const A := {text}"


def method(text):
    return f"method M(b: bool) {{ {text} }}"


NESTINGS = {
    "parentheses": lambda n: constant("(" * n + "1" + ")" * n),
    "unclosed": lambda n: constant("[" * n),
    "sizes": lambda n: constant("| " * n + "[1]" + " |" * n),
    "negations": lambda n: constant("- " * n + "1"),
    "nots": lambda n: constant("!" * n + "true"),
    "sums": lambda n: constant("1" + " + 1" * n),
    "implications": lambda n: constant("true" + " ==> true" * n),
    "chain": lambda n: constant("1" + " <= 1" * n),
    "disjoint chain": lambda n: constant("{1}" + " !! {1}" * n),
    "conversions": lambda n: constant("1" + " as int" * n),
    "slices": lambda n: constant("[1]" + "[..]" * n),
    "fields": lambda n: constant("x" + ".f" * n),
    "conditionals": lambda n: constant("if true then 1 else " * n + "1"),
    "lets": lambda n: constant("var x := 1; " * n + "x"),
    "one wide let": lambda n: constant(
        "var " + ", ".join(f"x{i}" for i in range(n)) + " := 1" + ", 1" * (n - 1) + "; 1"
    ),
    "lambdas": lambda n: constant("(x: int) => " * n + "1"),
    "quantifiers": lambda n: constant("forall x: bool :: " * n + "true"),
    "bound variables": lambda n: constant("forall " + ", ".join(f"x{i}: bool" for i in range(n)) + " :: true"),
    "matches": lambda n: constant("match 1 case _ => " * n + "1"),
    "cases": lambda n: constant("match 1 " + "".join(f"case {i} => 1 " for i in range(n)) + "case _ => 0"),
    "alternatives": lambda n: constant("match 1 case " + " | ".join(map(str, range(n))) + " => 1 case _ => 0"),
    "hints": lambda n: constant("assert true; " * n + "1"),
    "attribute": lambda n: "method {:data 1" + " + 1" * n + "} M() {}",
    "types": lambda n: "type T = " + "seq<" * n + "int" + ">" * n,
    "arrows": lambda n: "type T = " + "int -> " * n + "int",
    "synonyms": lambda n: "type T0 = int " + "".join(f"type T{i + 1} = (T{i}, T{i}) " for i in range(n)),
    "inferred types": lambda n: method("var x0 := 1;" + "".join(f"var x{i + 1} := (x{i}, x{i});" for i in range(n))),
    "constants": lambda n: "".join(f"const A{i} := A{i + 1} " for i in range(n)) + f"const A{n} := 1",
    "blocks": lambda n: method("{" * n + "}" * n),
    "else if": lambda n: method("if b { } else " * n + "{ }"),
    "labels": lambda n: method("label L: " * n + "{ }"),
    "invariants": lambda n: method("while b " + "invariant true " * n + "{ }"),
}


def complaint(tmp_path, content):
    path = tmp_path / "bad.dfy"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(SeveraError) as error:
        read_program(path)
    assert error.value.exit_status == 2
    assert "bad.dfy" in str(error.value) and len(str(error.value)) < 8_000
    return str(error.value)


@pytest.mark.slow
@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting_10_000_deep_is_refused(tmp_path, kind):
    message = complaint(tmp_path, NESTINGS[kind](10_000))
    assert any(cause in message for cause in ("nested", "too large", "too many"))


@pytest.mark.slow
@pytest.mark.parametrize("depth", [95, 195])
@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting_near_the_limit_is_refused_or_can_be_printed(tmp_path, kind, depth):
    (path := tmp_path / "deep.dfy").write_text(NESTINGS[kind](depth))
    try:
        program = read_program(path)
    except SeveraError as error:
        assert "deep.dfy:1:" in str(error)
    else:
        assert emit(program).text and show_program(program.written)


@pytest.mark.slow
@pytest.mark.parametrize(
    "declaration",
    [
        "function F(): int ensures F() == @ { 0 }",
        "function F(): int requires 0 == @ { 0 }",
        "function F(): int { @ }",
        "lemma L() { assert 0 <= @ <= 1; }",
        "const A := match 0 case 0 => @ case _ => 1",
    ],
)
def test_calculations_that_double_at_each_level_are_refused(tmp_path, declaration):
    nested = "(calc { " * 30 + "0" + "; 0; } 0)" * 30
    (path := tmp_path / "deep.dfy").write_text(declaration.replace("@", nested))
    with pytest.raises(SeveraError, match=r"deep.dfy:1:.*too large"):
        read_program(path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no declarations"),
        ("// only a comment\n", "no declarations"),
        (b"\x7fELF\x02\x01\x00\x00", "binary"),
        (b"const A := 1\n// caf\xe9", ":2: this is a binary file or not UTF-8"),
        (b"\xff\xfe\x00", "not UTF-8"),
        ("/*" * 10_000, "never ends"),
        ("const A := " + "9" * 5_000, "digits"),
        ("const A := 1e" + "9" * 900, "digits"),
        (" " * (MAX_SOURCE_BYTES + 1), "larger than"),
        (constant("[" + "1," * 900_000 + "1]"), "too large"),
        ("const " * 300_000, "too large"),
        ("const A := 1 +\n" * 20_000, "more"),
        ('include "bad.dfy"', "include each other"),
        ('include "missing.dfy"', "there is no file"),
        ('include "."', "there is no file"),
        ('include "a\\0b"', "there is no file"),
        ('const {:text "missing.md"} Prompt: string', "cannot read"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_unreadable_file(tmp_path, content, cause):
    assert cause in complaint(tmp_path, content)


def test_an_include_cycle_is_named(tmp_path):
    (tmp_path / "other.dfy").write_text('include "bad.dfy"')
    assert "bad.dfy -> other.dfy -> bad.dfy" in complaint(tmp_path, 'include "other.dfy"')


def test_a_local_file_cannot_stand_in_for_one_of_the_library(tmp_path):
    (tmp_path / "contracts").mkdir()
    (local := tmp_path / "contracts" / "collections.dfy").write_text("predicate Distinct<T>(s: seq<T>) { true }")
    (main := tmp_path / "main.dfy").write_text('include "contracts/collections.dfy"')
    with pytest.raises(SourceError, match=r'for yours, write `include "\./contracts/collections\.dfy"`'):
        read_program(main)
    main.write_text('include "./contracts/collections.dfy"')
    assert list(read_program(main).routines) == ["Distinct"]
    # An unchanged copy, as one keeps for an editor, is the library's file.
    local.write_bytes(library_files()["contracts/collections.dfy"].read_bytes().replace(b"\n", b"\r\n"))
    main.write_text('include "contracts/collections.dfy" include "fallbacks/dedupe.dfy"')
    assert "Distinct" in read_program(main).routines


def test_includes_are_relative_to_their_file_and_read_once(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "a.dfy").write_text('include "b.dfy" const A := B')
    (tmp_path / "parts" / "b.dfy").write_text("const B := 1")
    (tmp_path / "main.dfy").write_text('include "parts/a.dfy" include "parts/b.dfy"')
    assert list(read_program(tmp_path / "main.dfy").routines) == ["B", "A"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_from_windows_are_read(tmp_path, encoding):
    (path := tmp_path / "spec.dfy").write_bytes('// é\r\nconst A := "é"\r\n'.encode(encoding))
    assert read_program(path).function("A").body.value == "é"
