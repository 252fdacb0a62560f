"""Arithmetic formulas in text: the externs of `contracts/expressions.dfy`. They are parsed, and never run as Python."""

import math
import operator
import random
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache

from lark import Lark, LarkError, Token, Tree

from severa.runtime.public import to_json

MAX_LENGTH = 1_000
"""A longer text is not a formula."""
MAX_BITS = 20_000
"""A formula has no value at a point where it makes a longer numerator or denominator."""
POINTS = 300
"""At how many points two formulas are compared."""
# Small values make quotients whole and differences negative; large ones keep them from rounding to zero.
_MAGNITUDES = (10, 100, 10**4, 10**12)
_MAX_DENOMINATOR = 20

_GRAMMAR = r"""
?sum: product | sum "+" product -> add | sum "-" product -> subtract
?product: signed
    | product "*" signed -> multiply | product "/" signed -> divide
    | product "//" signed -> floor_divide | product "%" signed -> remainder
?signed: atom | atom "**" signed -> power | "-" signed -> negate
?atom: NUMBER -> number | NAME -> variable | "(" sum ")" | "int" "(" sum ")" -> truncate
NUMBER: /[0-9]+(\.[0-9]+)?/
NAME: /[A-Za-z_][A-Za-z0-9_]*/
%ignore " "
"""
_MARKED = re.compile(r"<<([^<>]*)>>")

_Postfix = list[Tree[Token]]
"""A formula's operations, each after its operands, so that no nesting is too deep to evaluate."""


def last_marked(reply: str) -> str:
    """Return the text between the last `<<` and `>>` of a reply, or "" if it has none."""
    found: list[str] = _MARKED.findall(reply)
    return found[-1].strip() if found else ""


def is_formula(text: str) -> bool:
    """Whether the text is a formula that an agent may answer with. Only a reference may use `**`."""
    return "**" not in text and bool(_postfix(text))


def names_in(text: str) -> frozenset[str]:
    """Return the variables of a formula. Other text has none."""
    return frozenset(str(step.children[0]) for step in _postfix(text) if step.data == "variable")


def same_formula(formula: str, reference: str, kinds: Mapping[str, object]) -> bool:
    """Whether `formula` has exactly the value of `reference` at each of the fixed points where that has one.

    This is identity testing by evaluation at random points, in exact arithmetic. `kinds` says which values each
    variable takes.
    """
    ours = _postfix(formula)
    theirs = _postfix(reference)
    if not ours or not theirs:
        return False
    quantities = {name: to_json(kinds.get(name, "Whole")) for name in sorted(names_in(formula) | names_in(reference))}
    rng = random.Random(0)  # the same points every time, since Dafny takes this for a function
    compared = False
    for index in range(POINTS):
        # The points take turns: the first has only small values, and the fourth may mix all magnitudes.
        limits = _MAGNITUDES[: index % len(_MAGNITUDES) + 1]
        point = {name: _draw(rng, kind, rng.choice(limits)) for name, kind in quantities.items()}
        wanted = _evaluate(theirs, point)
        if wanted is not None:
            if _evaluate(ours, point) != wanted:
                return False
            compared = True
    return compared


def _draw(rng: random.Random, kind: str, limit: int) -> Fraction:
    """Draw a value for a variable of one of the kinds in the contract's `Quantity`."""
    numerator = rng.randint(1, limit)
    denominators = {"Whole": 1, "Positive": rng.randint(1, _MAX_DENOMINATOR), "Share": limit}
    return Fraction(numerator, denominators[kind])


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="sum", parser="lalr", lexer="basic")


def _postfix(text: str) -> _Postfix:
    """Parse a formula. The result is empty if the text is not one."""
    if len(text) > MAX_LENGTH:
        return []
    try:
        waiting = [_parser().parse(text)]
    except LarkError:
        return []
    # A pre-order walk, read backwards, has each operation after its operands, and the left operand last.
    steps = []
    while waiting:
        steps.append(waiting.pop())
        waiting += [child for child in reversed(steps[-1].children) if isinstance(child, Tree)]
    return steps[::-1]


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    """Raise to a whole power. Raises OverflowError for a root, or before it would make too large a number."""
    if exponent.denominator != 1 or _bits(base) * abs(exponent) > MAX_BITS:
        raise OverflowError
    return base**exponent.numerator


_OPERATIONS: dict[str, Callable[..., Fraction | int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": _power,
    "negate": operator.neg,
    "truncate": math.trunc,
}


def _evaluate(steps: _Postfix, point: Mapping[str, Fraction]) -> Fraction | None:
    """Return a formula's exact value, or None after a division by zero, a root, or a number too large to go on with."""
    stack: list[Fraction] = []
    for step in steps:
        if step.data in ("number", "variable"):
            text = str(step.children[0])
            stack.append(Fraction(text) if step.data == "number" else point[text])
            continue
        try:
            operands = [stack.pop() for _ in step.children]  # the left one is on top
            stack.append(Fraction(_OPERATIONS[step.data](*operands)))
        except ArithmeticError:
            return None
        if _bits(stack[-1]) > MAX_BITS:
            return None
    return stack.pop()
