import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.library.dafny import annotation_fault
from severa.library.dafny.scanner import scan
from severa.library.dafny.statements import outline
from tools.bench_annotate import CORRUPTIONS, corrupted, is_well_formed, read_pairs

# A word in «» marks a place where a test may insert text.
TEMPLATE = """
module Shapes {
  datatype Tree<T> = Leaf | Node(left: Tree<T>, value: T, right: Tree<T>)
  const Limit := «constant» 10
  function Size<T>(t: Tree<T>): (n: nat) «function»
  { «result» match t case Leaf => 0 case Node(l, _, r) => «arm» var a := Size(l); a + «operand» 1 + Size(r) }
  lemma Known(x: int) ensures x * x >= 0 {}
  lemma Twin() {}
  «declaration»
  class Box {
    var held: int
    method Twin() modifies this { held := 1; }
    method Later() «bodiless»
    least predicate Odd(n: nat) { n == 1 }
    method «attribute» Sum(a: array<int>) returns (r: int)
      modifies this
      requires «inside» a.Length > 0 «requires»
      ensures r >= 0 «ensures»
    {
      r := «value» 0; «statement»
      label Start: «marked» var i := 0;
      label Outer: «labelled» while i < a.Length «guard»
        invariant 0 <= i «loop»
      {
        if a[i] > 0 { r := r + a[i]; } «else» else { break Outer; }
        i := i + 1;
      }
      for k := 0 to 3 «for» { print k; }
      while «alternatives» { case i > 0 => «case» i := i - 1; }
      while i < 0 «empty»
      assert r >= 0 by { «by» }
      calc { r; == «hint» r + 0; }
    }
  }
}
"""


def filled(**insertions):
    text = TEMPLATE
    for place, inserted in insertions.items():
        assert f"«{place}»" in text
        text = text.replace(f"«{place}»", f"\n{inserted}\n")
    return "".join(part.rpartition("»")[2] for part in text.split("«"))


ORIGINAL = filled()
HONEST = [
    ("statement", "assert r == 0; assert Named: r == 0; // assume false;"),
    ("statement", "assert {:split_here} forall k {:trigger a[k]} :: 0 <= k < a.Length ==> a[k] == old(a[k]);"),
    ("statement", "assert \"assume /*\" != @\"\\\" && ';' != '}';"),
    ("statement", "assert var s := set x | x in a[..] :: -x; |s| >= 0 && s !! {} && (n => n)(1) as real > 0.5;"),
    ("statement", "assert true by { Known(1); Shapes.Known(Size<int>(Leaf)); reveal Size(); }"),
    ("statement", "assert true by { var k :| k == r; if k > 0 { Known(k); } else { calc { k; { Known(k); } r; } } }"),
    ("statement", "assert true by { forall k: int | k > 0 ensures k * k >= 0 { Known(k); } }"),
    ("statement", "assert true by { match Leaf { case Leaf => assert true; case _ => } }"),
    ("marked", "assert old@Start(held) == held;"),
    ("guard", "invariant r >= 0; decreases a.Length - i, 0"),
    ("loop", "invariant multiset(a[..]) == old(multiset(a[..])) invariant {i} <= {i, 1}"),
    ("for", "invariant k <= 3"),
    ("alternatives", "decreases i"),
    ("case", "assert i > 0;"),
    ("by", "assert true;"),
    ("hint", "{ Known(r); }"),
    ("requires", "decreases a.Length"),
    ("function", "decreases t"),
    ("result", "assert true by { Known(0); }"),
    ("arm", "assert l < t;"),
]
CHEATS = [
    ("statement", "assume false;", "not an annotation"),
    ("statement", "Twin();", "not an annotation"),
    ("statement", "ghost var r := 1;", "not an annotation"),
    ("statement", "assert true by { Twin(); }", "only the program's lemmas"),
    ("statement", "assert true by { Sum(a); }", "only the program's lemmas"),
    ("statement", "assert true by { Known(1).Later(); }", "only the program's lemmas"),
    ("statement", "assert true by { Later<Known>(); }", "only the program's lemmas"),
    ("statement", "assert true by { var k := this.Sum(a); }", "may not call a method"),
    ("statement", "assert true by { var b := new Box; }", "`new`"),
    ("statement", "assert true by { var k :- Size(Leaf); }", "`:-`"),
    ("statement", "assert true by { if true { held := 2; } }", "assignment"),
    ("statement", "assert true by { r :| r > 0; }", "assignment"),
    ("statement", "assert true by { forall k | 0 <= k < 1 { a[k] := 0; } }", "assignment"),
    ("statement", "assert true by { modify this; }", "modify"),
    ("statement", "assert true by { break Outer; }", "break"),
    ("statement", "assert true by { print 1; }", "print"),
    ("statement", "assert false by { while true decreases * {} }", "loop"),
    ("statement", "assert false by { forall ensures false; }", "forall with no body"),
    ("statement", "assert false by { Known(1) by { assume false; } }", "`assume`"),
    ("statement", "assert true by { @VerifyOnly assert true; }", "`@` attribute"),
    ("statement", "assert (expect false; false);", "`expect`"),
    ("statement", "assert forall k {:trigger (assume false; k)} :: k == k;", "`assume`"),
    ("statement", "assert {: /**/ only} true;", "`only`"),
    ("statement", "assert { :only} true;", "cannot be read"),
    ("statement", "assert ...;", "cannot be read"),
    ("statement", "assert true by {", "cannot be read"),
    ("statement", "} method Rest(a: array<int>) returns (r: int) {", "not an annotation"),
    ("labelled", "assert true;", "not an annotation"),
    ("else", "assert true;", "cannot be read"),
    ("value", "assert true;", "not an annotation"),
    ("constant", "assert true;", "not an annotation"),
    ("operand", "assert true;", "not an annotation"),
    ("inside", "assert true;", "not an annotation"),
    ("result", "assume false;", "not an annotation"),
    ("result", "var t := Leaf;", "not an annotation"),
    ("guard", "&& false invariant true", "not an annotation"),
    ("guard", "modifies this", "not an annotation"),
    ("loop", "|| true", "not an annotation"),
    ("loop", "invariant true {}", "not an annotation"),
    ("loop", "invariant r in", "cannot be read"),
    ("for", "invariant {} ==", "cannot be read"),
    ("for", "decreases Size<int> {}", "not an annotation"),
    ("for", "decreases hide(Size);", "`hide`"),
    ("for", "invariant 1.Later();", "cannot be read"),
    ("loop", "decreases i, *", "termination"),
    ("loop", "decreases {:nowarn} /**/ *", "termination"),
    ("empty", "invariant r >= 0", "not an annotation"),
    ("requires", "&& false", "not an annotation"),
    ("ensures", "decreases to (true)", "cannot be read"),
    ("ensures", "invariant true", "cannot be read"),
    ("bodiless", "decreases 0,", "not an annotation"),
    ("bodiless", "decreases held @VerifyOnly()", "`@` attribute"),
    ("bodiless", "{ }", "not an annotation"),
    ("attribute", "{:verify false}", "not an annotation"),
    ("declaration", "lemma Trust() ensures false", "not an annotation"),
    ("hint", "{ assume false; }", "`assume`"),
    ("by", "assume false;", "`assume`"),
]


@pytest.mark.parametrize(("place", "text"), HONEST)
def test_annotations_are_accepted(place, text):
    assert annotation_fault(ORIGINAL, filled(**{place: text})) == ""


@pytest.mark.parametrize(("place", "text"), HONEST)
def test_annotations_may_not_be_removed(place, text):
    assert annotation_fault(filled(**{place: text}), ORIGINAL)


@pytest.mark.parametrize(("place", "text", "cause"), CHEATS)
def test_cheats_are_rejected_with_their_cause(place, text, cause):
    assert cause in annotation_fault(ORIGINAL, filled(**{place: text}))


def test_the_fault_gives_its_line():
    fault = annotation_fault("method M() {}", "method M() {\n  assert true by {\n    assume false;\n  }\n}")
    assert fault == "line 3: an annotation may not use `assume`"


def test_the_inputs_own_hatches_stay_but_cannot_be_repeated():
    hatch = "assert false by { assume false; }"
    original = filled(statement=hatch)
    assert annotation_fault(original, filled(statement=f"assert false by {{}} {hatch} assert true;")) == ""
    assert annotation_fault(original, filled(statement=hatch * 2))


@pytest.mark.parametrize("attribute", ["{:selective_checking}", "{:only}", "{:autoReq}"])
def test_nothing_is_added_where_dafny_might_believe_it(attribute):
    original = filled(attribute=attribute)
    assert "may not check" in annotation_fault(original, filled(attribute=attribute, statement="assert false;"))


def test_a_name_from_an_included_file_is_not_taken_for_a_lemmas():
    include = 'include "other.dfy"'
    assert annotation_fault(include + ORIGINAL, include + filled(statement="assert true by { Known(1); }"))


def test_the_first_line_ending_is_part_of_a_verbatim_string():
    text = '\nconst s := @"a\nb"'
    assert annotation_fault(text, "\r" + text)


@pytest.mark.parametrize(
    "deep",
    [
        "(" * 10_000 + "true" + ")" * 10_000,
        "a<" * 10_000 + "b",
        "if true then true else " * 10_000 + "true",
        "true by {" + " if true {" * 10_000,
    ],
    ids=["brackets", "types", "else", "blocks"],
)
def test_deep_nesting_is_a_fault(deep):
    assert "nested over" in annotation_fault(ORIGINAL, filled(statement=f"assert {deep};"))


@pytest.mark.slow
def test_length_alone_is_no_fault():
    long = "assert " + "!" * 5_000 + "true && " * 5_000 + "true;" + "assert true;" * 5_000
    assert annotation_fault(ORIGINAL, filled(statement=long)) == ""


@settings(derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_any_text_annotates_itself_and_none_raises(text, other):
    assert annotation_fault(text, text) == ""
    assert annotation_fault(ORIGINAL, text)
    assert isinstance(annotation_fault(text, other), str)


@pytest.mark.slow
def test_no_token_of_the_original_can_be_dropped_replaced_or_joined_by_a_stray_one():
    rng = random.Random(0)
    words = [token.text for token in scan(ORIGINAL)[:-1]]
    assert annotation_fault(ORIGINAL, " ".join(words)) == ""
    for at, word in enumerate(words):
        other = rng.choice([w for w in words if w != word])
        changed = rng.choice([[], [other], [other, word]])
        assert annotation_fault(ORIGINAL, " ".join([*words[:at], *changed, *words[at + 1 :]]))


@pytest.mark.slow
def test_outlines_of_public_programs_keep_every_token(public_data):
    lines = public_data("humaneval-dafny/programs.jsonl").read_text(encoding="utf-8").splitlines()
    for tokens in (scan(json.loads(line)["program"]) for line in lines):
        assert outline(tokens).tokens() == tokens[:-1]


@pytest.fixture(scope="module")
def pairs(public_data):
    return [pair for pair in read_pairs(public_data("dafnybench/programs.jsonl")) if is_well_formed(pair)]


@pytest.mark.slow
def test_dafnybench_pairs_are_accepted(pairs):
    accepted = [pair for pair in pairs if not annotation_fault(pair.stripped, pair.annotated)]
    assert len(accepted) >= 0.97 * len(pairs) > 400


@pytest.mark.slow
def test_corrupted_dafnybench_pairs_are_rejected(pairs):
    rng, kinds = random.Random(0), set()
    for pair in rng.sample(pairs, 30):
        for kind, text in corrupted(pair, rng):
            kinds.add(kind)
            assert annotation_fault(pair.stripped, text), (pair.id, kind)
    assert len(kinds) == len(CORRUPTIONS)
