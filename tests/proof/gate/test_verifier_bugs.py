"""Variations on the wrong programs that some Dafny proves. Each is admitted, and the real Dafny must find its fault."""

from itertools import product

import pytest

PRELUDE = """
datatype Slot = Slot(size: int)
datatype Opt<T> = No | Yes(v: T)
function Fresh(n: int): Slot requires n > 0 ensures n > 0 { Slot(n) }
function Few(n: int): set<int> requires n > 0 ensures n > 0 { {n} }
function Tag(n: int): int { n }
function Keep(n: nat): nat { n }
function Pick<T>(b: bool, x: T, y: T): T { if b then x else y }
"""


def conditions():
    """Rule 9: ways for two tests to protect a call, of which only the first says that `n > 0`."""
    call = "Fresh(n).size > 0"
    guards = ["n > 0 && n < 9", "0 < n < 9", "!(n <= 0 || n > 9)", "!(n > 0 ==> n > 9)", "(n > 0 && n < 9) && n < 8"]
    guards += ["(var m := n; m > 0 && m < 9)", "(n > 0 && n < 9) || n > 20", "if n > 0 then n < 9 else false"]
    for guard in guards:
        yield from (
            f"({guard}) ==> {call}",
            f"{call} <== ({guard})",
            f"!({guard}) || {call}",
            f"!(({guard}) && {call})",
        )
    yield f"(n > 0 ==> n > 9) || {call}"
    yield f"((n > 0 && n < 9) ==> n > 7) || {call}"
    yield f"forall k: int | k in {{1}} && n > 0 && n < 9 :: {call}"
    yield f"(set k: int | k in {{1}} && n > 0 && n < 9 && {call}) <= {{1}}"
    yield f"match (n > 0, n < 9) case (true, true) => {call} case _ => true"


def quantifiers():
    """Rule 2: places from which a call could be lifted."""
    yield "forall k: int | k > 0 :: Tag(k) < Tag(k + Fresh(k).size)"
    yield "forall k: int :: k > 0 ==> var next := k + Fresh(k).size; Tag(k) < Tag(next)"
    yield "forall k: int :: k > 0 ==> match Fresh(k) case Slot(n) => Tag(k) < Tag(k + n)"
    yield "!exists k: int :: k > 0 && Tag(k) >= Tag(k + Fresh(k).size)"
    yield "forall k: int :: k > 0 && k in s ==> k + Fresh(k).size in s || true"
    yield "forall k: int :: k > 0 ==> [k] != [k + Fresh(k).size]"
    yield "forall k: int :: k > 0 ==> Slot(k) != Slot(k + Fresh(k).size)"
    yield "forall k: int :: k > 0 && k in s ==> k in (if k > 1 then Few(k) else s) || true"


def laundering():
    """Rule 10: `good` holds a `nat` and `bad` holds -1, and each expression takes `bad`'s for a `nat`."""
    holders = {
        "{}": ("{}", "{}"),
        "seq<{}>": ("[{}]", "{}[0]"),
        "({}, int)": ("({}, 0)", "{}.0"),
        "Opt<{}>": ("Yes({})", "{}.v"),
        "map<int, {}>": ("map[0 := {}]", "{}[0]"),
        "seq<Opt<{}>>": ("[Yes({})]", "{}[0].v"),
        "int -> {}": ("(z: int) => {}", "{}(0)"),
    }
    mixers = ["(if b then good else bad)", "(match b case true => good case false => bad)", "Yes(good).(v := bad).v"]
    collectors = ["[good, bad][1]", "([good] + [bad])[1]", "[good][0 := bad][0]", "map[0 := good][0 := bad][0]"]
    collectors += ["(map[0 := good] + map[1 := bad])[1]", "Pick(b, good, bad)"]
    for (type, (make, take)), mixer in product(holders.items(), mixers + collectors):
        if "->" not in type or mixer in mixers:
            yield (
                f"var one: nat, minus := 1, -1; var good: {type.format('nat')} := {make.format('one')};"
                f"var bad: {type.format('int')} := {make.format('minus')}; var n := Keep({take.format(mixer)});"
            )


STATEMENTS = [
    # Rule 3
    "var gap := 1; for i := 0 to 1 invariant gap > 0 invariant Fresh(gap).size == gap { gap := gap - 1; }",
    "var gap := 1; while gap > 0 invariant gap > 0 invariant Fresh(gap).size == gap { gap := gap - 1; continue; }",
    "var gap := 1; label L: for i := 0 to 1 invariant gap > 0 invariant Fresh(gap).size == gap"
    "{ while true { gap := 0; continue L; } }",
    "var gap := 0; while Fresh(gap).size < 0 invariant gap > 0 { }",
    "for i := 1 to 0 { }",
    "for i: nat := -1 to 0 { }",
    # Rule 8
    "match Yes(1) { case No => }",
    "var Yes(n) := if b then Yes(1) else No;",
    "var o: Opt<int> := No; o := o.(v := 1);",
    "calc { 1; 2; }",
    "calc { false; <== true; }",
    "ghost var n: nat :| n < 0;",
    # Rule 10
    "var f: int -> int := Keep; var n := f(-1);",
    "var f: int -> Slot := Fresh; var n := f(0);",
    "var n := ((p: (nat, int)) => p.0)((-1, 0));",
    "var s: set<nat> := {1}; var u: set<nat> := s + {-1};",
    "var m: map<nat, int> := map[]; var u: map<nat, int> := m[-1 := 0];",
    "var m: multiset<nat> := multiset{}; var u: multiset<nat> := m[-1 := 1];",
    "var s: seq<nat> := seq(1, i => -1);",
    "var s := seq(-1, i => i);",
    "var s: set<nat> := set k | k in {1} :: -k; assert -1 in s || 1 in {1};",
    # Rule 11
    "assert forall c: char :: c as int < 65536;",
    "assert forall c: char :: c <= '\\U{FFFF}';",
    'assert |"\\U{1F600}"| == 2;',
    "var c := 0xD800 as char;",
    "var c := '\\U{D000}' + '\\U{800}';",
    # A hidden text is not taken for another of its length.
    f'assert "{"a" * 50}" == "{"b" * 50}";',
]
DECLARATIONS = [
    "method M@(n: int) returns (r: int) ensures r > 0 ensures Fresh(r).size == r { r := 0; }",
    "function F@(n: int): (r: int) ensures r > 0 ensures Fresh(r).size == r { 0 }",
    "function F@(n: int): int ensures F@(n) > 0 && Fresh(F@(n)).size > 0 { 0 }",
    "lemma L@(n: int) requires n > 0 requires Fresh(n).size == n {} lemma M@() { L@(0); }",
    "function F@(n: int): int requires n > 0 decreases Fresh(n).size { F@(n - 1) }",
    "function F@(f: int -> int): int { 1 + F@(f) }",
    "lemma L@(f: int -> int) ensures false { L@(x => f(x)); }",
    "lemma L@<T>(x: T) ensures false { L@(x); }",
    "lemma L@(x: real) ensures false decreases x { L@(x / 2.0); }",
    "const C@: int := C@ + 1",
    # Rule 22
    "lemma L@(n: int) requires n > 0 {} function F@(n: int): int { L@(n); 1 }",
    "lemma L@(n: int) requires n > 0 {} function F@(n: int): int requires (L@(n); true) { 1 }",
    "lemma L@(n: int) requires n > 0 {} const C@ := (L@(0); 1)",
    "method M@() returns (r: nat) { }",
]
WRONG = [
    *(f"predicate P@(n: int) {{ {c} }} lemma L@() ensures false {{ assert P@(0); }}" for c in conditions()),
    *(
        f"lemma L@(s: set<int>) ensures false {{ assert {q}; assert Tag(0) == 0 && |[0]| == 1; }}"
        for q in quantifiers()
    ),
    *(f"method M@(b: bool) requires !b {{ {body} }}" for body in [*laundering(), *STATEMENTS]),
    *DECLARATIONS,
]


@pytest.fixture(scope="module")
def complaints(judge):
    return judge(PRELUDE, {str(i): text.replace("@", str(i)) for i, text in enumerate(WRONG)})


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("i", range(len(WRONG)))
def test_wrong_program_is_not_proved(complaints, i):
    assert complaints[str(i)], WRONG[i]
