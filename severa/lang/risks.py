"""Recognises the terms that Dafny may assume to be defined in a place where it never checked that they are.

Most of the verifier bugs in docs/internals/guarantee.md have that one cause. Lowering prints round such terms, and
`severa.proof.rules` refuses those that it cannot print round.
"""

from __future__ import annotations

from collections.abc import Container

from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import COLLECTIONS, TUPLE, Type
from severa.lang.walk import children, free_variables, walk

# Dafny may choose any of these as a quantifier's trigger, and give each of its operands a variable of its own.
_TRIGGERS = (t.FunctionCall, t.Apply, t.Invoke, t.Construct, t.Display, t.Index, t.Slice, t.Update, t.Field)


def may_not_exist(program: Program, n: t.Node) -> bool:
    """Whether this is a datatype value that may be undefined: an element, or a field that some constructors lack.

    Once such a value is compared or taken apart, Dafny assumes that it was made by one of its type's constructors.
    """
    if not isinstance(n, t.Field | t.Index) or not _has_constructors(program, n.type):
        return False
    if isinstance(n, t.Index):
        return True
    for constructor in program.constructors(n.target.type).values():
        if all(field.name != n.name for field in constructor.fields):
            return True
    return False


def is_printed_as_call(n: t.Node) -> bool:
    """Whether lowering replaces this operation by a call: `seq(n, f)`, or by rule 15, what makes a map."""
    if isinstance(n, t.Binary | t.Comprehension):
        return n.type.name == "map"
    return isinstance(n, t.Tabulate)


def is_risky(program: Program, n: t.Node) -> bool:
    """Whether Dafny draws facts from the mere assumption that this one node is defined."""
    return isinstance(n, t.FunctionCall | t.Apply | t.LetSuchThat) or is_printed_as_call(n) or may_not_exist(program, n)


def nests_risky_term(program: Program, quantifier: t.Node, total: Container[str]) -> bool:
    """Rule 2: whether Dafny could lift a term out from under the condition that makes it defined.

    `total` names the functions that are defined everywhere and promise nothing about an argument.
    """

    def has_call(node: t.Node) -> bool:
        return any(
            isinstance(n, t.Apply) or (isinstance(n, t.FunctionCall) and n.name not in total) for n in walk(node)
        )

    def has_doubtful_value(node: t.Node) -> bool:
        return any(isinstance(n, t.LetSuchThat) or may_not_exist(program, n) or makes_nat(n) for n in walk(node))

    def makes_nat(n: t.Node) -> bool:
        """Whether this node makes a value that must be proved to hold no negative `nat`."""
        if not isinstance(n, t.Convert | t.Construct | t.Display | t.Update | t.Binder):
            return False
        return program.contains(n.type, "nat")

    def nests(n: t.Node) -> bool:
        """Whether this node could be part of a trigger, and has an operand that may be undefined."""
        if isinstance(n, t.Let):
            # Dafny looks through `var` when it chooses triggers.
            [value] = n.values
            if has_doubtful_value(value):
                return True
            return has_call(value) and any(isinstance(part, _TRIGGERS) for part in walk(n.body))
        if isinstance(n, t.Binary) and n.op in ("in", "!in") and has_call(n.left):
            return True
        if _operates_on_collection(n):
            operands = [part for part in children(n) if not isinstance(part, t.FunctionCall)]
        elif isinstance(n, _TRIGGERS):
            operands = children(n)
        else:
            return False
        # A plain element or field is a trigger itself, and so stays where it is.
        compound = [part for part in children(n) if not isinstance(part, t.Index | t.Field)]
        return any(map(has_call, operands)) or any(map(has_doubtful_value, compound))

    return any(map(nests, walk(quantifier)))


def is_risky_range(program: Program, condition: t.Node) -> bool:
    """Rule 7: whether Dafny would learn too much by assuming this condition defined for values of the wrong type."""

    def reveals_type(n: t.Node) -> bool:
        if isinstance(n, t.Binary) and n.op in ("==", "!="):
            return _has_constructors(program, n.left.type)
        kinds = t.FunctionCall | t.Apply | t.FunctionValue | t.Field | t.Let | t.LetSuchThat | t.Lambda
        return isinstance(n, kinds) or is_printed_as_call(n)

    return any(map(reveals_type, walk(condition)))


def has_risky_bound(program: Program, choice: t.Choose | t.LetSuchThat) -> bool:
    """Rule 16: whether a term that Dafny might try as the solution of this `:|` could be undefined."""
    variables = {binder.name for binder in choice.binders}
    for term in walk(choice.condition):
        # A term that uses all the variables cannot be the value of one of them.
        if is_risky(program, term) and not variables <= free_variables(term).keys():
            return True
    return False


def _has_constructors(program: Program, type: Type) -> bool:
    return type.name == TUPLE or type.name in program.datatypes


def _operates_on_collection(n: t.Node) -> bool:
    """Whether this is an operator on a collection. To Dafny, such an operator is a call too."""
    match n:
        case t.Unary(_, last) | t.Binary(_, _, last):
            return last.type.name in COLLECTIONS
    return False
