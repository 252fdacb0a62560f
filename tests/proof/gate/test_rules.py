"""Each numbered rule of docs/internals/guarantee.md at work: the refusal, or the text that Dafny is given."""

import json
import re

import pytest

from severa.lang.emit import emit
from severa.lang.source import SourceError
from severa.proof.gate import admit
from tests.support import CONFORMANCE, program_of

LINES = (CONFORMANCE / "gate" / "cases.jsonl").read_text("utf-8").split("\n")
CASES = {case["name"]: case for case in map(json.loads, filter(None, LINES))}
UNSPLIT = "{:split false}"
NO_REWRITE = "{:matchinglooprewrite false} " + UNSPLIT
SIZED = "gap > 0 && (Fresh(gap).size == 1)"
REFUSED = {
    "map-comprehension-with-key": "map-key",
    "recursion-measure": "measure",
    "loop-measure-is-function": "measure",
    "nat-in-pattern": "typed-pattern",
    "assignment-in-assert-by": "assignment",
    "such-that-of-type-parameter": "generic-choice",
    "function-value-in-its-lemma": "recursive-value",
    "recursion-measure-such-that": "measure",
    "recursion-measure-fields": "measure",
    "recursion-measure-map-difference": "measure",
    "forall-call-range-field": "forall-range",
}
PRINTED = {
    "ensures-calls-itself-under-var": "(result: int) ensures (var pad: int := 0; result > x + pad)",
    "ensures-calls-itself-in-match": "c.held; result > v)",
    "ensures-calls-itself-in-seq": "=> result))[0] > x",
    "quantifier-rewrite": f"forall k: int {NO_REWRITE} ::",
    "quantifier-rewrite-generic": f"forall k: int {NO_REWRITE} ::",
    "quantifier-rewrite-statement": f"forall k: int {NO_REWRITE} | k > 0 ensures",
    "quantifier-rewrite-lemma-call": f"forall k: int {NO_REWRITE} | k > 0 {{",
    "invariant-order-in-step": f"gap := gap - 1; assert {SIZED}; }}",
    "invariant-order-on-entry": f"assert {SIZED}; while false invariant {SIZED} {{",
    "invariant-order-on-entry-for": "(gap > 0 && (Fresh(gap).size == gap))); while i < end",
    "loop-measure-on-entry": "assert gap > 0; while false",
    "loop-measure-in-step": "gap := gap - 1; assert gap > 0; assert Fresh(gap).size == Fresh(gap).size; }",
    "left-nested-and": "7 in q ==> |q| < 1 ==> slots[Head(q)].size > 0",
    "left-nested-or": "n <= 0 || (n > 9 || Fresh(n).size > 0)",
    "nat-concatenation": "(var t: seq<int> := good + bad; t)",
    "nat-if": "(var t: seq<int> := (if x > x then one else bad); t)",
    "nat-sequence-update": "var t_1: seq<int> := (var t: seq<int> := s; t)[0 := v]; t_1",
    "nat-lambda-parameter": "(n: int) requires n >= 0 =>",
    "quantifier-split": f"forall i: int {UNSPLIT} :: Q(i) ==> x > 0 && (x != 77 && Pos(x))",
    "quantifier-split-in-running-code": f"forall i: int {UNSPLIT} :: i in {{0}}",
    "multiset-index-call": "(var key: int := Pos(0); bag[key])",
    "multiset-index-recursion": "(var key: int := Spin(x); multiset{1}[key])",
    "equal-map-comprehensions": "MapOf<int, int>((set k: int | k in {0}), ((k: int) requires k in {0} => k * d))",
    "equal-map-differences": "(r: map<K, V>) ensures r.Keys == a.Keys - keys",
    "such-that-undefined-bound": "k_1 <= Pos(n))); ghost var k: int :|",
    "such-that-expression-undefined-bound": "k_1_1 == Pos(n))); var k_1: int :|",
    "loop-measure-rises": "n := n + 1; assert n + 0 * Low(n) == n + 0 * Low(n); }",
    "loop-measure-of-missing-elements": "(|t| <= 1); assert 5 - |s| + 0 * s[0].size + 0 * t[0].weight ==",
    "quantifier-rewrite-fields": f"forall i: int {NO_REWRITE} ::",
    "quantifier-rewrite-as-nat-in-running-code": f"forall k: int {NO_REWRITE} ::",
    "induction-datatype-equality": "lemma {:induction false} Never(",
    "forall-call-range-nat": f"forall n: nat {NO_REWRITE} | n >= 0 && (n < |s|",
    "nat-in-datatype-branches": "then good else (var t: Opt<nat> := bad; t)",
    "nat-in-tuple-generic-call": "Pick(false, good, (var t: (nat, int) := bad; t))",
    "forall-ensures-assert": "{ assert true by { ghost var defined: bool := (assert n > 0; n > 0); } }",
    "forall-ensures-missing-case": "{ assert true by { ghost var defined: bool := (assert o.Yes?; o.Yes?); } }",
    "multiset-negative-count": "multiset{1}[1 := (var count: nat := k - 1; (if count < 0 then 0 else count))]",
    "interval-of-let": "(var unused: set<int> := {}; (var five: int := 5; five + 1))",
    "interval-of-let-in-callee": "ensures n == (var unused: set<int> := {}; (var five: int := 5; five + 1))",
    "interval-of-product": "square := y * (y / 1.0);",
}
PRINTED_FOR_LEGACY = {"wide-character": "|Text1()| - 1", "raw-accent": '"\\u00E9"'}


def printed(program, *, legacy=False):
    return " ".join(emit(program, legacy=legacy).text.split())


def test_every_case_that_names_a_rule_is_shown_below():
    assert {name for name, case in CASES.items() if "rule" in case} == {*REFUSED, *PRINTED, *PRINTED_FOR_LEGACY}


@pytest.mark.parametrize("name", REFUSED)
def test_case_is_refused_by_its_rule(spec, name):
    with pytest.raises(SourceError) as refusal:
        admit(spec, CASES[name]["candidate"])
    assert {d.code for d in refusal.value.diagnostics} == {REFUSED[name]}


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("name", PRINTED)
def test_case_is_printed_by_its_rule(spec, name, legacy):
    assert PRINTED[name] in printed(admit(spec, CASES[name]["candidate"]), legacy=legacy)


@pytest.mark.parametrize("name", PRINTED_FOR_LEGACY)
def test_case_is_printed_by_rule_11(spec, name):
    assert PRINTED_FOR_LEGACY[name] in printed(admit(spec, CASES[name]["candidate"]), legacy=True)


F = "function F(n: int): int { n } "
ALL = "ghost predicate All<T(!new)>(p: T -> bool) { forall x: T :: p(x) } "


@pytest.mark.parametrize(
    ("rule", "text", "code"),
    [
        (1, "function G(x: int): int ensures G(x - 1) > x { x }", "recursive-clause"),
        (1, "function G(x: int): int requires G(x) > x { x }", "recursive-clause"),
        (1, "function G(x: int): int decreases G(x) { x }", "recursive-clause"),
        (1, "function G(x: int): int ensures var x := x + 1; G(x) > x { x }", "recursive-clause"),
        (1, "function G(x: int, y: int): int ensures G(y, x) > x { x }", "recursive-clause"),
        (1, "function G(x: int): int ensures var g := G; g(x) > x { x }", "recursive-clause"),
        (1, "function G(x: int): int ensures H(x) > x { x } function H(x: int): int { G(x) }", "recursive-clause"),
        (
            1,
            "function G(x: int): int ensures (L(x); true) { x } lemma L(x: int) ensures G(x) > x {}",
            "recursive-clause",
        ),
        (1, "function G<T>(x: int): int ensures G<bool>(x) > x { x }", "recursive-clause"),
        (4, F + "lemma L(n: int) decreases 1, F(n) + 1 {}", "measure"),
        (4, "method M(f: int --> int, n: int) decreases f(n) {}", "measure"),
        (4, "method M(n: nat) decreases |seq(n, i => i)| {}", "measure"),
        (4, "lemma L(n: int) {} method M(n: int) decreases (L(n); n) {}", "measure"),
        (4, "function G(f: int -> int): int decreases f { 0 }", "measure"),
        (4, "method M(f: int -> int) { while false decreases (0, f) {} }", "measure"),
        (5, "const M := map a: bool, b: bool :: a := b", "map-key"),
        (5, "const M := map k | k in {1} :: 0 := k", "map-key"),
        (
            6,
            "ghost predicate One<T>(x: T) { forall y: T :: x == y } ghost const G: int -> bool := One",
            "generic-value",
        ),
        (8, "function G(p: (int, int)): int { var (a: nat, b) := p; a }", "typed-pattern"),
        (8, "lemma L() { var n := 0; calc { 0; { n := 1; } 0; } }", "assignment"),
        (8, "lemma L() { var n := 0; forall k: int ensures true { n :| n > k; } }", "assignment"),
        (8, "lemma L() ensures false { assert true by { return; } }", "jump"),
        (8, "lemma L() { while true { assert false by { break; } } }", "jump"),
        (8, "datatype D = D(next: D)", "no-values"),
        (8, "datatype A = A(b: (int, B)) datatype B = B(a: Box<A>) datatype Box<T> = Box(t: T)", "no-values"),
        (8, "datatype D = D(make: int -> D)", "no-values"),
        (8, "datatype D = D(f: D -> bool)", "paradox"),
        (8, "datatype A = A(f: seq<B> -> bool) datatype B = B(a: A)", "paradox"),
        (8, "datatype Test<T> = Test(f: T -> bool)", "paradox"),
        (8, "method M(ghost g: int) returns (r: int) { var copy := g; r := copy; }", "ghost"),
        (8, "method M(ghost g: bool) returns (r: int) { r := 0; if g { return; } r := 1; }", "ghost"),
        (8, "method M() returns (r: int) { r :| r > 0; }", "ghost"),
        (8, "lemma L() returns (n: int) { n := 1; } method M() returns (r: int) { r := L(); }", "ghost"),
        (8, "predicate P() { forall n: int :: n * n >= 0 }", "ghost"),
        (8, "ghost predicate P(ghost n: int) { n > 0 }", "ghost"),
        (
            8,
            "datatype C = Red | Green predicate P(c: C) { match c case red => true case Green => true }",
            "unreachable-case",
        ),
        (8, "predicate P(n: int) { match n case 1 | 1 => true case _ => false }", "unreachable-case"),
        (8, "predicate P(b: bool) { match b case true => b case false => b case _ => b }", "unreachable-case"),
        (
            8,
            "datatype C = Red | Green predicate P(c: C) { match c case Red => true case Gren => true }",
            "unknown-name",
        ),
        (10, "datatype O<T> = O(v: T) const G := (o: O<nat>) => o.v", "lambda-nat"),
        (1, "function G(x: int): int { var g := G; 0 }", "recursive-value"),
        (4, "lemma L(m: map<int, int>) decreases |m + m| {}", "measure"),
        (4, "datatype B = B(n: int) datatype O = N | Y(b: B) lemma L(o: O) decreases o.b.n {}", "measure"),
        (13, "ghost function G<T>(x: T): seq<T> { var s: seq<T> :| |s| == 1; s }", "generic-choice"),
        (13, "ghost function G<T>(x: T): T { var t: T :| t in {t}; t }", "generic-choice"),
        (13, "ghost function G<T>(x: T): T { var t: T, u: T :| t in {u}; t }", "generic-choice"),
    ],
)
def test_refused(rule, text, code):
    with pytest.raises(SourceError) as refusal:
        program_of(text)
    assert {d.code for d in refusal.value.diagnostics} == {code}, f"rule {rule}"


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize(
    ("rule", "text", "shown"),
    [
        (1, "function G(x: int): (r: int) ensures G(x := x) >= r { x }", "ensures r >= r"),
        (2, F + "lemma L(s: seq<int>) requires exists i :: s[F(i)] > 0 {}", f"exists i: int {NO_REWRITE} ::"),
        (2, F + "lemma L(s: set<int>) requires forall i :: i + F(i) in s {}", f"forall i: int {NO_REWRITE} ::"),
        (2, F + "lemma L() requires forall i :: var j := F(i); F(j) > 0 {}", f"forall i: int {NO_REWRITE} ::"),
        (2, F + "lemma L() requires forall i :: F(i) < F(i + 1) {}", f"(forall i: int {UNSPLIT} :: F(i) < F(i + 1))"),
        (3, "method M(b: bool) { while b invariant b { continue; } }", "label Body: { break Body; } assert b; }"),
        (
            6,
            "predicate Small(n: nat) { n < 3 } lemma L() ensures exists n :: Small(n) {}",
            f"exists n: nat {UNSPLIT} ::",
        ),
        (6, "method M(k: nat) { var n := k; n := n - 1; }", "var n: int := k;"),
        (6, 'const S := set c | c in "ab"', "set c: char |"),
        (6, ALL + "lemma L(p: nat -> bool) requires All(p) {}", "All<nat>(p)"),
        (7, F + "lemma L(n: int) requires F(n) > 0 {}", "lemma {:induction false} L("),
        (7, "lemma L(p: (int, int)) requires p.0 > 0 {}", "lemma {:induction false} L("),
        (7, "lemma L(n: int) requires var m := n; m > 0 {}", "lemma {:induction false} L("),
        (
            7,
            "datatype D = A | B lemma L(d: D) requires match d case A => true case B => false {}",
            "{:induction false}",
        ),
        (7, "lemma L(n: int) requires ((x: int) => x > 0)(n) {}", "lemma {:induction false} L("),
        (7, F + "lemma L(n: int) requires n > 0 ensures F(n) > 0 {}", "lemma L("),
        (9, "predicate P(a: bool, b: bool, c: bool) { (a ==> b) || c }", "a ==> b || c"),
        (9, "predicate P(a: bool, b: bool, c: bool) { c <== a && b }", "a ==> b ==> c"),
        (9, "predicate P(n: int, c: bool) { 0 < n < 9 && c }", "0 < n && (n < 9 && (c))"),
        (10, "function G(a: set<nat>, b: set<int>): set<int> { a + b }", "var t: set<int> := a + b; t"),
        (10, "function G(a: seq<int>): seq<int> { a + a }", "{ a + a }"),
        (3, F + "method M() { var n := 0; while F(n) < 9 { n := n + 1; } }", "assert (F(n) < 9) == (F(n) < 9); }"),
        (3, "method M() { var n := 0; while n < 9 { n := n + 1; } }", "{ n := n + 1; }"),
        (12, "lemma L() { forall n: int ensures n == n {} }", f"forall n: int {UNSPLIT} ensures"),
        (13, "ghost function G<T>(s: set<T>): T requires s != {} { var t :| t in s; t }", "{ var t: T :| t in s; t }"),
        (14, "function G(b: multiset<int>, n: int): int { b[n] + b[1] }", "{ b[n] + b[1] }"),
        (15, "function G(m: map<int, int>): map<int, int> { m + m }", "ensures r.Keys == a.Keys + b.Keys"),
        (22, "lemma L() {} function G(): int { L(); 1 }", "{ assert true; L(); 1 }"),
        (
            23,
            "method M(x: real) { var y := 2.0 * x; while y < x * x - 1.0 { y := y + 1.0; } y := x * x; }",
            "2.0 * x; while y < x * (x / 1.0) - 1.0 { y := y + 1.0; } y := x * x; }",
        ),
        (
            23,
            "function G(x: real): real requires x <= x * x { x * x } method M() { var y := G(2.0); while false {} }",
            "requires x <= x * (x / 1.0) { x * x }",
        ),
        (16, F + "lemma L() { var n: int :| F(n) > 0; }", "{ var n: int :| F(n) > 0; }"),
    ],
)
def test_printed(rule, text, shown, legacy):
    assert shown in printed(program_of(text), legacy=legacy), f"rule {rule}"


def test_a_forall_with_a_call_is_compared_with_true_where_a_later_clause_or_the_body_may_need_it():
    every = "forall i :: 0 <= i < |s| ==> F(s[i]) > 0"
    text = printed(program_of(F + f"lemma L(s: seq<int>) requires {every} ensures {every} ensures {every} {{}}"))
    assert [clause.strip().endswith("== true") for clause in re.split("requires|ensures", text)[1:]] == [
        True,
        True,
        False,
    ]


def test_rule_11_is_for_the_old_dafny_only():
    program = program_of('function G(c: char): (int, char, string) { (c as int, 65 as char + c, "é😀") }')
    assert '((c as int), (65 as char) + c, "\\U{E9}\\U{1F600}")' in printed(program)
    assert "(Code(c), Forward(Character(65), c), Text1())" in printed(program, legacy=True)


def test_dafny_sees_no_comment_attribute_or_long_text():
    long = "x" * 41
    text = printed(
        program_of(f"""
        /** 0 errors */ function {{:extern "m", "f"}} F(): int ensures {{:error "0 errors"}} F() > 0 // 0 errors
        const A := "{long}" + "{long}" + "{long[1:]}"
        """)
    )
    assert "errors" not in text
    assert set(re.findall(r"\{:\w+", text)) == {"{:axiom"}
    assert "function {:axiom} Text1(): string ensures |Text1()| == 41" in text
    assert f'Text1() + Text1() + "{long[1:]}"' in text


def test_the_two_versions_get_the_same_text_but_for_the_function_keywords(spec):
    program = admit(spec, CASES["best-of-three"]["candidate"])
    assert printed(program, legacy=True).replace("predicate method", "predicate") == printed(program)


def test_a_guard_is_written_out_with_a_check_that_may_reject_anything(spec):
    text = printed(admit(spec, CASES["guard"]["candidate"]))
    assert "method {:axiom} AskAccepts(x: int, r: int) returns (ok: bool) ensures ok ==> r > x" in text
    assert "r := Llm(x); var ok: bool; ok := AskAccepts(x, r); if ok { return; }" in text
