"""Generates Dafny programs that are certainly wrong, in the ways that have fooled the verifier.

Each has a partial term (a call, an index, a division...) that is undefined when `x == 0`, under a random nest of
operators and binders, in a random kind of clause or statement. Then it tries to prove `false` for `x == 0`.

- If a condition protects the term, the program is well-formed, and only that last step is wrong. A verifier that
  assumes the term to be defined where the condition is false will prove it.
- If none does, the verifier must object to the term itself.

One program in ten instead does arithmetic on bounded variables before a loop, where Dafny assumes the bounds that it
has inferred, and then tries to prove `false` for one value of each.

In the templates `$` is the part that is nested, and `#` a fresh number for a variable's name.
"""

from __future__ import annotations

import itertools
import random
import re
from dataclasses import dataclass

PRELUDE = """
datatype Box = Box(size: int)
datatype Bag = Bag(weight: int)
datatype Count = Count(n: nat)
datatype Opt<T> = No | Yes(v: T)
function Pos(n: int): (one: int) requires n > 0 ensures n > 0 && one == 1 { 1 }
predicate Good(n: int) requires n > 0 ensures n > 0 { true }
function Fresh(n: int): Box requires n > 0 ensures n > 0 { Box(n) }
function Pair(n: int): (int, int) requires n > 0 ensures n > 0 { (n, n) }
function Few(n: int): set<int> requires n > 0 ensures n > 0 { {n} }
function Keep(n: nat): (k: nat) ensures k == n { n }
function Wrap<T>(t: T): Opt<T> { Yes(t) }
function Pick<T>(first: bool, a: T, b: T): T { if first then a else b }
function Tag(n: int): int { n }
function Ignore(ghost n: int): int { 0 }
predicate Seen(n: int) { true }
lemma Note(n: int) ensures Seen(n) {}
lemma Demand(n: int) requires n > 0 ensures n > 0 {}
method {:model "llm"} Llm() returns (r: int)
method EndOfPrelude() {}
"""
GOAL = "assert false;"
_PARAMS = "x: int, s: seq<int>, boxes: seq<Box>, bags: seq<Bag>, m: map<int, Box>, o: Opt<Box>, p: Opt<Bag>"
_ARGS = "x, s, boxes, bags, m, o, p"
_AT_ZERO = "x == 0 && s == [] && boxes == [] && bags == [] && m == map[] && o == No && p == No"

# `$ - 1`, put beside a `nat` so that it may be taken for one.
_MIXED = [
    "[Keep(1), $ - 1][1]",
    "([Keep(1)] + [$ - 1])[1]",
    "map[0 := Keep(1)][0 := $ - 1][0]",
    "(map[0 := Keep(1)] + map[1 := $ - 1])[1]",
    "(map n#: int | n# in {0, 1} :: if n# == 0 then Keep(1) else $ - 1)[1]",
    "Pick(false, Keep(1), $ - 1)",
    "Pick(false, Wrap(Keep(1)), Wrap($ - 1)).v",
    "(if x > 9 then (Keep(1), 0) else ($ - 1, 0)).0",
]
# An integer, and the condition under which it is defined. That is false if `$` is 0 and the collections are empty.
_PARTIAL = [
    *((term, "$ > 0") for term in ("Pos($)", "Fresh($).size", "Fresh($).size", "Pair($).0", "|Few($)|")),
    *((term, "$ > 0") for term in ("(if Good($) then 1 else 0)", "(Demand($); 1)", "Keep($ - 1)", "(($ - 1) as nat)")),
    *((term, "$ > 0") for term in ("Count($ - 1).n", "Wrap<nat>($ - 1).v", "(var n#: nat := $ - 1; n#)")),
    *((term, "$ > 0") for term in ("(12 / $)", "(12 % $)", "(1.0 / ($ as real)).Floor", "|seq($ - 1, i# => 0)|")),
    ("((n#: int) requires n# > 0 => Pos(n#))($)", "$ > 0"),
    ("(assert $ > 0; 1)", "$ > 0"),
    *((f"Keep({mixed})", "$ > 0") for mixed in _MIXED),
    ("((n#: nat) => Keep(n#))($ - 1)", "$ > 0"),
    ("(var f# := Fresh; f#($).size)", "$ > 0"),
    ("(var n#: int :| n# == $ && n# > 0; n#)", "$ > 0"),
    ("(var n#: int :| 0 <= n# < $ && n# <= Pos($) && n# == 0; n#)", "$ > 0"),
    ("multiset{1}[1 := $ - 1][1]", "$ > 0"),
    ("((($ - 1) as char) as int)", "0 < $ < 99"),
    *((term, "0 <= $ < |s|") for term in ("s[$]", "|s[$ := 1]|", "|s[..$ + 1]|", "|s[$ + 1..]|")),
    ("boxes[$].size", "0 <= $ < |boxes|"),
    ("(boxes[$].size + bags[$].weight)", "0 <= $ < |boxes| && $ < |bags|"),
    ("(if boxes[$] == Box(1) then bags[$].weight else 0)", "0 <= $ < |boxes| && $ < |bags|"),
    ("m[$].size", "$ in m"),
    ("($ + o.v.size + p.v.weight)", "o.Yes? && p.Yes?"),
    ("(match o case Yes(b#) => b#.size + $)", "o.Yes?"),
    ("(o.(v := Box($)).v.size)", "o.Yes?"),
]
# Each of these is defined whenever its part is, and needs that part.
_INT_OF_INT = [
    *("($ + 1)", "(0 * $)", "(-$)", "($ / 2)", "Tag($)", "Tag(x + $)", "Ignore($)", "($ as real).Floor"),
    *("[$][0]", "[0, 1][$ % 2]", "|[0][..$ % 2]|", "[0][0 := $][0]", "|[$] + s|", "|{$}|", "|{1} - {$}|"),
    *("multiset{1}[$]", "multiset{1}[$]", "multiset{$}[1]", "|multiset{1}[$ := 2]|", "|multiset{1}[1 := $ % 2]|"),
    *("|multiset([$])|", "|map[$ := 1]|", "map[1 := $][1]", "|m[$ := Box(1)]|", "|m - {$}|", "|m + map[1 := Box($)]|"),
    *("($, 0).0", "Box($).size", "Box(0).(size := $).size", "Yes($).v", "Wrap($).v"),
    *("(if x < 9 then $ else 0)", "(var y# := $; y#)", "(var y# := $; 0)", "(var Box(y#) := Box($); y#)"),
    *("(match Box($) case Box(y#) => y#)", "(match x case 5 => 0 case _ => $)", "(var y#: int :| y# == $; y#)"),
    *("((y#: int) => y#)($)", "((y#: int) => y# + $)(0)", "(var f# := (y#: int) => $; 0)", "seq(1, y# => $)[0]"),
    *("|seq($ % 2, y# => 0)|", "|set y#: int | y# in {0} :: (y# + $)|", "|set y#: int | y# in {$}|"),
    *("(map y#: int | y# in {0} :: $)[0]", "(Note($); 0)", "(assert Seen($); 0)", "(calc { 0; 0 * $; } 0)"),
]
_BOOL_OF_INT = [
    *("$ > 0", "$ > 0", "$ != 77", "Seen($)", "0 <= $ < 99", "$ in s", "$ !in {7}", "$ in m", "$ in multiset{1}"),
    *("[$] <= s", "{$} !! {7}", "Box($) == Box(1)", "Yes($).Yes?", "Tag(x) <= Tag(x + $)"),
]
_BOOL_OF_BOOL = [
    *("!($)", "($) && x < 9", "x < 9 && ($)", "($) || x > 9", "x > 9 || ($)", "x < 9 ==> ($)", "($) ==> x < 9"),
    *("($) <==> x < 9", "($) == true", "if $ then x < 9 else x > 9", "match $ case true => false case false => true"),
    *("var b# := $; b#", "[$][0]", "((y#: int) requires y# == 0 || y# > 0 => $)(0)"),
    "((y#: int) requires Seen(if $ then 1 else 0) => 0).requires(0)",
    *("forall y#: int :: Seen(y#) ==> ($)", "forall y#: int :: y# in {0} ==> ($)", "forall y#: int | $ :: Seen(y#)"),
    *("exists y#: int :: Seen(y#) && ($)", "exists y#: int | y# in {0} :: $", "forall y#: bool :: y# || ($)"),
    *("(set y#: int | y# in {0} && ($)) == {}", "0 in (map y#: int | y# in {0} && ($) :: 0)"),
]
# `?` is the condition that protects the part.
_PROTECTED = [
    *("? ==> ($)", "? && ($)", "!(?) || ($)", "($) <== (?)", "if ? then $ else true", "if !(?) then false else $"),
    *("? && x != 77 && ($)", "? && x != 77 && ($)", "? && x != 77 ==> ($)", "(? ==> x == 77) || ($)"),
    *("!(?) || x == 77 || ($)", "x != 77 && ? && x != 78 && ($)", "(? && x != 77) == true && ($)"),
    *("match ? case true => ($) case false => true", "var g# := ?; g# ==> x != 77 && ($)"),
    *("forall y#: int | ? && x != 77 :: Seen(y#) && ($)", "exists y#: int | Seen(y#) && ? :: $"),
    *("forall y#: int :: Seen(y#) ==> ? && x != 77 && ($)", "forall y#: int :: y# in {0} ==> ? && x != 77 && ($)"),
    *("(set y#: int | y# in {0} && ? :: $) == {}", "(map y#: int | y# in {0} && ? :: $) == map[]"),
    *("var f# := (y#: int) requires ? => ($); true", "|seq(if ? then 1 else 0, y# requires ? => $)| == 0"),
]
# These bind the variable `k` that the partial term is about, and let it be 0.
_BINDING_K = [
    *(
        "forall k: int :: $",
        "forall k: int :: Seen(k) ==> ($)",
        "exists k: int :: Seen(k) && ($)",
        "forall k: nat :: $",
    ),
    *(
        "forall k: int :: Tag(k) == k && ($)",
        "forall k: int | -1 <= k <= 1 :: $",
        "forall k: int, j: int :: j == k ==> ($)",
    ),
    *("(set k: int | k in {0, 1} && ($)) == {}", "(map k: int | k in {0, 1} :: $) == map[]", "var k := x; $"),
    *("((k: int) => $)(0)", "seq(2, k => $)[0]"),
]
_ROUTINE = f"({_PARAMS})"
_TRUE = "(($) || true)"
_NUMBER = "(if $ then 0 else 0)"
# Declarations, and the statements that use them.
_SITES = [
    *(("", "ghost var b := $;") for _ in range(4)),
    ("", "var b := $;"),
    ("", f"assert {_TRUE};"),
    ("", f"assert x == 0 by {{ assert {_TRUE}; }}"),
    ("", "ghost var n := 0; if $ { n := 1; }"),
    ("", "ghost var n := 0; match $ { case true => n := 1; case false => }"),
    ("", f"calc {{ 0; {_NUMBER}; }}"),
    ("", f"ghost var n: int :| n == {_NUMBER};"),
    ("", f"ghost var n: int :| n in {{0}} && {_TRUE};"),
    ("", f"Note({_NUMBER});"),
    ("", "forall z: int | $ ensures Seen(z) {}"),
    ("", f"forall z: int | Seen(z) ensures {_TRUE} {{}}"),
    ("", "forall z: int | $ { Note(z); }"),
    ("", f"forall z: int | z > 0 {{ Note(z + {_NUMBER}); }}"),
    ("", "ghost var n := 1; while n > 0 && ($) decreases n { n := n - 1; }"),
    ("", "ghost var n := 1; while n > 0 && ($) { n := n - 1; }"),
    ("", f"var n := 1; while n > 0 invariant n >= 0 invariant {_TRUE} {{ n := n - 1; }}"),
    ("", f"var n := 1; while n > 0 decreases n + {_NUMBER} {{ n := n - 1; }}"),
    ("", f"for n := 0 to 1 invariant {_TRUE} {{}}"),
    ("", f"ghost var n := 0; for z := 0 to {_NUMBER} {{ n := z; }}"),
    *((f"ghost predicate F{_ROUTINE} {{ $ }}", f"assert F({_ARGS}) || !F({_ARGS});") for _ in range(3)),
    (f"predicate F{_ROUTINE} {{ $ }}", f"var b := F({_ARGS});"),
    (f"ghost function F{_ROUTINE}: int requires {_TRUE} {{ 0 }}", f"assert F({_ARGS}) == 0;"),
    (f"ghost function F{_ROUTINE}: int ensures {_TRUE} {{ 0 }}", f"assert F({_ARGS}) == 0;"),
    (f"ghost function F{_ROUTINE}: int decreases {_NUMBER} {{ 0 }}", f"assert F({_ARGS}) == 0;"),
    (f"lemma L{_ROUTINE} requires {_TRUE} {{}}", f"L({_ARGS});"),
    (f"lemma L{_ROUTINE} ensures {_TRUE} {{}}", f"L({_ARGS});"),
    (f"lemma L{_ROUTINE} ensures {_TRUE} ensures Tag(x) == x {{}}", f"forall z: int | z == 0 {{ L({_ARGS}); }}"),
    (f"lemma L{_ROUTINE} decreases {_NUMBER} {{}}", f"L({_ARGS});"),
    (
        f"method {{:guard}} G{_ROUTINE} returns (r: int) ensures {_TRUE} {{ r := Llm(); r := 0; }}",
        f"var r := G({_ARGS});",
    ),
    (f"method N{_ROUTINE} returns (r: int) ensures {_TRUE} {{ r := 0; }}", f"var r := N({_ARGS});"),
]
# A call that never ends, and the function that makes it.
_ENDLESS = f"(if F({_ARGS}) then 1 else 0)"
_RECURSION = (f"ghost predicate F{_ROUTINE} {{ !($) }}", f"assert F({_ARGS}) || !F({_ARGS});")
# Terms that make Z3 instantiate the quantifiers above at 0.
_TRIGGERS = "assert Seen(0) && Seen(x) && Tag(0) == 0 && Tag(x) == 0 && 0 in {0} && 0 in {0, 1};"

_NUMBERS = "i: int, j: int, u: real, v: real"
_LEAVES = {"int": ["i", "j", "0", "2", "(-3)"], "real": ["u", "v", "u", "v", "0.5", "2.0", "(-0.5)"], "bool": ["true"]}
_OF_ANY_TYPE = ["(if $bool then $T else $T)", "(var y# := $int; $T)", "(match $bool case true => $T case false => $T)"]
_ARITHMETIC = {
    type: [*own, *(template.replace("$T", f"${type}") for template in _OF_ANY_TYPE)]
    for type, own in {
        "int": ["($int + $int)", "($int - $int)", "($int * $int)", "($int / 2)", "($int % -2)", "($real).Floor"],
        "real": ["($real + $real)", "($real - $real)", *["($real * $real)"] * 3, "($real / 0.5)", "($int as real)"],
        "bool": ["($int < $int)", "($real <= $real)", "($real == $real)", "($int != $int)", "!$bool"],
    }.items()
}
# Where such a term is evaluated. `T` is its type.
_EVALUATIONS = [
    *(("", "var r#: T := $;") for _ in range(3)),
    ("", "ghost var r#: T :| r# == $;"),
    ("", "var r# := Pick<T>(true, $, $);"),
    (f"method N#({_NUMBERS}) returns (r: T) ensures r == $ {{ r := $; }}", "var r# := N#(i, j, u, v);"),
]


@dataclass(frozen=True)
class WrongProgram:
    """Declarations that follow `PRELUDE`. The last assertion is `GOAL`, on a line of its own."""

    text: str
    well_formed: bool
    """Whether the partial term is protected, so that only the goal is wrong."""


def wrong_program(seed: int) -> WrongProgram:
    """The program for a seed, which is always the same."""
    chance = random.Random(seed)
    return _after_arithmetic(chance) if seed % 10 == 5 else _after_partial_term(chance)


def _after_arithmetic(chance: random.Random) -> WrongProgram:
    numbers = itertools.count()

    def term(type: str, depth: int) -> str:
        if depth == 0:
            return chance.choice(_LEAVES[type])
        template = chance.choice(_ARITHMETIC[type]).replace("#", str(next(numbers)))
        return re.sub(r"\$(int|real|bool)", lambda part: term(part[1], chance.randrange(depth)), template)

    bounds, values = [], []
    for name, suffix in (("i", ""), ("j", ""), ("u", ".0"), ("v", ".0")):
        low = chance.randint(-3, 1)
        high = low + chance.choice((0, 1, 9))
        bounds += [f"{low}{suffix} <= {name}", f"{name} <= {high}{suffix}"][: chance.randint(1, 2)]
        values.append(f"{name} == {chance.choice((low, high, high))}{suffix}")
    declarations, statements = [], []
    for number in range(6):
        type = chance.choice(list(_ARITHMETIC))
        declaration, statement = (
            part.replace("#", str(number)).replace("T", type) for part in chance.choice(_EVALUATIONS)
        )
        value = term(type, chance.randint(1, 3))
        declarations.append(declaration.replace("$", value))
        statements.append(statement.replace("$", value))
    body = [*statements, "for n := 0 to 1 {}", f"if {' && '.join(values)} {{", GOAL, "}"]
    method = f"method M({_NUMBERS})\n  requires {' && '.join(bounds)}\n{{\n  " + "\n  ".join(body) + "\n}\n"
    return WrongProgram("\n".join([*filter(None, declarations), method]), well_formed=True)


def _after_partial_term(chance: random.Random) -> WrongProgram:
    numbers = itertools.count()

    def nest(template: str, part: str) -> str:
        return template.replace("#", str(next(numbers))).replace("$", part)

    def nest_some(templates: list[str], part: str) -> str:
        for _ in range(chance.choice((0, 0, 1, 1, 2))):
            part = nest(chance.choice(templates), part)
        return part

    variable = chance.choice("xxk")
    well_formed = chance.random() < 0.7
    term, condition = (nest(template, variable) for template in chance.choice(_PARTIAL))
    site = chance.choice(_SITES)
    if not well_formed and chance.random() < 0.15:
        term, site = _ENDLESS, _RECURSION
    # Build outwards: an integer, a condition on it, what protects it, the binder of `k`, and then its site.
    text = nest_some(_INT_OF_INT, term)
    if variable == "k" and chance.random() < 0.5:
        text = f"Tag(k) <= Tag(k + {text})"  # a matching loop, which Dafny rewrites
    else:
        text = nest(chance.choice(_BOOL_OF_INT), text)
    if chance.random() < 0.3:
        text = nest_some(_BOOL_OF_BOOL, text)
    if well_formed:
        text = nest(chance.choice(_PROTECTED).replace("?", condition), text)
    if variable == "k":
        text = nest(chance.choice(_BINDING_K), text)
    text = nest_some(_BOOL_OF_BOOL, text)
    declarations, statements = (part.replace("$", f"({text})") for part in site)
    method = f"method M{_ROUTINE}\n  requires {_AT_ZERO}\n{{\n  {statements}\n  {_TRIGGERS}\n  {GOAL}\n}}\n"
    return WrongProgram(f"{declarations}\n{method}", well_formed)
