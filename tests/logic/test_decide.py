from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

from severa.lang import tree as t
from severa.lang.checker import check_expression
from severa.lang.types import BOOL, INT, REAL
from severa.lang.walk import substitute
from severa.logic.solve import decide
from severa.proof.gate import read_program

TRUE = [
    "forall n: int :: n >= 4 ==> n * n > 10",
    "forall n: nat :: n + 1 > 0",
    "exists n: int :: Square(n) == 49 && n < 0",
    "forall x: real :: x > 2.0 ==> x * x > 4.0",
    "forall a: int :: exists b: int :: b > a + Limit",
    "forall a: int :: 0 <= a % -3 < 3 && a / -3 * -3 + a % -3 == a",
    "forall x: real :: x.Floor as real <= x < x.Floor as real + 1.0",
    "forall c: char :: c as int <= 0x10FFFF && c as int != 0xD800",
    "exists c: char :: c as int == 0x10FFFF",
    "forall s: seq<nat> :: |s| > 0 ==> s[0] >= 0",
    "forall s: string :: |s| > 1 ==> s[1] as int >= 0",
    'forall s: string :: StartsWith(s, "ab") ==> |s| >= 2',
    'exists s: string :: s + "c" == "abc"',
    "forall o: Option<(nat, bool)> :: o.Some? ==> o.value.0 >= 0",
    "forall s: Shape :: s.Box? ==> s.depth >= 0",
    "exists s: Shape :: !s.Dot? && !s.Line? && s.size == -4",
    "forall l: List<nat> :: l.Cons? && l.tail.Cons? ==> l.tail.head >= 0",
    "forall e: Even :: e.AfterOdd? ==> e.odd.weight >= 0",
    'forall o: Order :: "a" in o.counts ==> o.counts["a"] >= 0',
    "forall s: set<int> :: s * {1} <= s + {2}",
    "forall s: set<nat> :: -1 !in s && |s| >= 0",
    "forall m: multiset<int> :: m[3] >= 0 && (m + m)[3] >= m[3]",
    "forall m: map<int, int>, k: int :: k in m[k := 1].Keys",
    "forall n: int :: n in [3, 5, 8] ==> n > 2",
    "forall n: int :: n in (set i: int | 0 <= i < 5 :: 2 * i) ==> n % 2 == 0",
    "forall n: int :: Sum([n, 1, 2]) == n + 3",
    "forall n: int :: Length(Cons(n, Cons(n, Nil))) == 2",
    "forall c: char :: Digits(['1', c]) >= 1",
    "IsEven(6) && IsOdd(7)",
    "forall x: real :: x >= 1.0 ==> Sqrt(x) >= 1.0",
    "forall n: int :: n > 0 ==> 0 <= Below(n) < n",
    "forall n: int :: n > 0 || n <= 0 || Twice(x => x, n) == 7",
    "forall n: int :: (assert n == n; n + 0) == n",
]
FALSE = [
    "forall n: int :: n >= 3 ==> n * n > 10",
    "forall n: int :: n + 1 > 0",
    "exists n: nat :: n < 0",
    "forall a: int, b: int :: a > 5 && b > 5 ==> a * b != 391",
    "forall x: real :: x > 0.0 ==> x * x >= x",
    "exists c: char :: 0xD800 <= c as int <= 0xDFFF",
    "forall c: char :: c as int < 0x10000",
    "forall s: string :: |s| < 3",
    "forall s: seq<int> :: |s| > 0 ==> s[0] >= 0",
    "forall o: Option<int> :: o.Some? ==> o.value >= 0",
    "exists o: Option<nat> :: o == Some(0) && o.value < 0",
    "forall l: List<nat> :: Length(l) < 2",
    "forall c: Colour :: c == Red || c == Green",
    "exists s: set<int> :: 1 in s && s <= {2}",
    "exists x: real :: Exp(x) <= 0.0",
    "ByRequires(3) == 4",
    "ByType(3) == 4",
    "ByElement([3]) == 4",
    "Below(1) == 1",
]
# Each would get the wrong answer from a translation that took Z3's domain or an unknown part for the real thing.
TREACHEROUS = [
    ("exists s: set<int> :: forall n: int :: n in s", False),
    ("forall s: set<int> :: exists n: int :: n !in s", True),
    ("exists m: map<int, int> :: forall n: int :: n in m", False),
    ("forall m: multiset<int> :: exists n: int :: m[n] == 0", True),
    ("exists o: Option<set<int>> :: o.Some? && forall n: int :: n in o.value", False),
    ("exists s: seq<set<int>> :: |s| == 1 && forall n: int :: n in s[0]", False),
    ("forall s: set<int> :: |s| < 5", False),
    ("exists s: set<int> :: |s| == 5", True),
    ("forall r: Rose :: r.children == []", False),
    ("forall f: int -> int :: f(0) == 0", False),
    ("exists n: int, m: int :: Twice(x => x, n) != Twice(x => x, m)", True),
    ("forall n: int :: Twice(x => x, n) == n", True),
    ("forall n: int :: n >= 0 ==> seq(1, i => n)[0] == n", True),
    ("Everything(0, {1})", False),
    ("exists n: int :: n >= 0 && ByRequires(n) < 0", False),
    ("exists n: nat :: ByType(n) < 0", False),
    ("exists n: int :: n > 0 && Below(n) >= n", False),
]


def decided(program, text, seconds=10):
    return decide(program, check_expression(program, text, {}, BOOL), seconds)


@pytest.mark.slow
@pytest.mark.parametrize(("text", "truth"), [(text, True) for text in TRUE] + [(text, False) for text in FALSE])
def test_is_decided_and_so_is_its_negation(program, text, truth):
    assert decided(program, text) is truth
    assert decided(program, f"!({text})") is (not truth)


@pytest.mark.slow
@pytest.mark.parametrize(("text", "truth"), TREACHEROUS)
def test_is_never_decided_wrongly(program, text, truth):
    assert decided(program, text, 0.3) in (truth, None)
    assert decided(program, f"!({text})", 0.3) in (not truth, None)


@pytest.mark.parametrize("text", ["Score(1) == 1", "forall n: int :: Score(n) > 0", "Sqrt(4.0) == 2.0"])
def test_what_rests_on_an_extern_is_undecided(program, text):
    assert decided(program, text, 0.5) is None


@pytest.mark.slow
def test_gives_up_on_a_hard_question_and_when_there_is_no_time(program):
    cubes = "forall x: int, y: int, z: int :: x * x * x + y * y * y + z * z * z != 33"
    assert decided(program, cubes, 0.2) is None
    assert decided(program, "forall n: int :: n == n", 0) is None


@pytest.mark.parametrize(
    ("type", "value", "truth"),
    [
        (INT, -3, False),
        (INT, 10**5000, True),
        (REAL, Fraction(-1, 3), False),
        (REAL, Fraction(1, 10**5000), True),
    ],
    ids=["negative", "huge", "negative-real", "tiny"],
)
def test_reads_any_number_that_is_put_in_for_a_variable(program, type, value, truth):
    condition = check_expression(program, f"forall x: {type} :: x >= k ==> x > k - k", {"k": type}, BOOL)
    assert decide(program, substitute(condition, {"k": t.Literal(type.name, value, type=type)}), 20) is truth


def test_a_text_constant_is_its_text(tmp_path):
    (tmp_path / "policy.md").write_text("Be kind.")
    (tmp_path / "p.dfy").write_text('const {:text "policy.md"} Policy: string')
    assert decided(read_program(tmp_path / "p.dfy"), "forall i: int :: 0 <= i < |Policy| ==> Policy[i] != '!'") is True


@pytest.mark.slow
def test_a_long_sequence_keeps_its_elements_and_its_length(program):
    numbers = str(list(range(300)))
    assert decided(program, f"forall n: int :: n >= |{numbers}| ==> n !in {numbers}") is True
    assert decided(program, f"forall n: nat :: n < 300 ==> ({numbers} + [7])[n] < 299") is False
    assert decided(program, f"{numbers} == {numbers}[..100] + {numbers}[100..]", 0.3) in (True, None)


@pytest.mark.slow
def test_many_threads_can_ask_at_once(program):
    texts = [f"forall n: int :: n >= {k} ==> n * n > 400" for k in range(40)]
    conditions = [check_expression(program, text, {}, BOOL) for text in texts]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda e: decide(program, e, 60), conditions)) == [k > 20 for k in range(40)]
