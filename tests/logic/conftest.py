import pytest

from tests.support import program_of

DECLARATIONS = """
include "contracts/math.dfy"
include "contracts/text.dfy"
datatype Option<T> = None | Some(value: T)
datatype Colour = Red | Green | Blue
datatype Shape = Dot | Line(size: int) | Box(size: int, depth: nat)
datatype List<T> = Nil | Cons(head: T, tail: List<T>)
datatype Even = Zero | AfterOdd(odd: Odd)
datatype Odd = AfterEven(even: Even, weight: nat)
datatype Rose = Rose(children: seq<Rose>)
datatype Order = Order(id: string, tags: set<Colour>, counts: map<string, nat>, lines: seq<Shape>, first: Shape)
const Limit: int := 10
function Square(n: int): int { n * n }
function Sum(s: seq<int>): int { if s == [] then 0 else s[0] + Sum(s[1..]) }
function Length<T>(l: List<T>): nat { match l case Nil => 0 case Cons(_, rest) => 1 + Length(rest) }
function Digits(s: string): nat { if s == [] then 0 else (if IsDigit(s[0]) then 1 else 0) + Digits(s[1..]) }
predicate IsEven(n: nat) { n == 0 || IsOdd(n - 1) }
predicate IsOdd(n: nat) { n != 0 && IsEven(n - 1) }
function Twice(f: int -> int, n: int): int { f(f(n)) }
ghost predicate Everything<T(!new)>(x: T, s: set<T>) { forall y: T :: y == x || y in s }

// Outside their domains, the equations of these three have no solution.
function ByRequires(n: int): int requires n >= 0 decreases n { if n < 0 then ByRequires(n) + 1 else n }
function ByType(n: nat): int { if n < 0 then ByType(n) + 1 else n }
function ByElement(s: seq<nat>): int { if |s| > 0 && s[0] < 0 then ByElement(s) + 1 else 0 }
// So has this one's `ensures`.
function {:extern "m", "f"} {:axiom} Below(n: int): (r: nat) requires n > 0 ensures r < n
function {:extern "m", "g"} {:axiom} Score(n: int): int
"""


@pytest.fixture(scope="session")
def program():
    return program_of(DECLARATIONS)
