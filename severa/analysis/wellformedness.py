"""Well-formedness conditions: what must hold for a term to be defined.

An index must be in range, a divisor not zero, a callee's `requires` met, and so on, as Dafny demands. The planner
guards its terms with these conditions, and symbolic execution looks for inputs that break them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import assert_never

from severa.analysis.simplify import instantiate, simplify
from severa.analysis.terms import (
    TRUE,
    all_of,
    any_of,
    as_real,
    binder_of,
    compare,
    components,
    conjuncts,
    element,
    floor,
    for_all,
    fresh_variable,
    implies,
    in_range,
    is_constructor,
    is_empty,
    length,
    negated,
    number,
    uses,
)
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import BOOL, CHAR, INT, NAT, REAL, TUPLE, Type
from severa.lang.walk import children

SURROGATES = range(0xD800, 0xE000)
"""The code points that are not characters."""


class WellFormedness:
    """Computes well-formedness conditions for the terms of one program.

    `new_variable` makes the bound variable of a condition on all the elements of a collection, from a stem and a type.
    """

    def __init__(self, program: Program, new_variable: Callable[[str, Type], t.Name] = fresh_variable) -> None:
        self.program = program
        self._new_variable = new_variable

    def condition(self, e: t.Expr) -> t.Expr:
        """Return a condition under which `e` is defined. The condition itself is always defined."""
        # The first cases are the nodes that bind a variable, or that evaluate an operand only sometimes.
        match e:
            case t.Binary("&&" | "==>" | "||" as op, left, right):
                reaches_right = negated(left) if op == "||" else left
                return all_of([self.condition(left), self._condition_given(reaches_right, right)])
            case t.Conditional(test, then, otherwise):
                if_true = self._condition_given(test, then)
                if_false = self._condition_given(negated(test), otherwise)
                return all_of([self.condition(test), if_true, if_false])
            case t.Comprehension(_, binders, None, body):
                return for_all(binders, self.condition(body))
            case t.Comprehension(_, binders, t.Expr() as range, body) | t.Lambda(binders, t.Expr() as range, body):
                return for_all(binders, all_of([self.condition(range), self._condition_given(range, body)]))
            case t.Let([t.Binder() as binder], [value], body):
                of_value = all_of([self.condition(value), self.fits(value, binder.type)])
                of_body = self.condition(body)
                if uses(of_body, [binder.name]):
                    of_body = replace(e, body=of_body, type=BOOL)
                return all_of([of_value, of_body])
            case t.Lambda() | t.LetSuchThat():
                # A lambda with no `requires` must test its own conditions, and `:|` never runs.
                return TRUE
        of_operands = [self.condition(child) for child in children(e) if isinstance(child, t.Expr)]
        if isinstance(e, t.FunctionCall):
            of_root = self.call_condition(e)
        else:
            of_root = simplify(self.program, self._operation_condition(e))
        return all_of([*of_operands, of_root])

    def fits(self, e: t.Expr, type: Type) -> t.Expr:
        """Return the condition under which `e` may be stored as a `type`: that each `nat` in it is at least 0."""
        if type == NAT:
            return TRUE if self.is_natural(e) else compare(e, ">=", number(0))
        if e.type == type or type.widened() == type or is_empty(e):
            return TRUE
        if type.name == TUPLE:
            return all_of(self.fits(part, wanted) for part, wanted in zip(components(e), type.args, strict=True))
        # A collection fits if each member does: quantify over a sequence's indices, or else over the members or keys.
        if type.name == "seq":
            key = self._new_variable("i", INT)
            is_present = in_range(number(0), key, length(e))
            demands = []
        else:
            key = self._new_variable("x", type.args[0].widened())
            is_present = compare(key, "in", e)
            demands = [self.fits(key, type.args[0])]
        if type.name in ("seq", "map"):
            demands.append(self.fits(element(e, key), type.args[-1]))
        return for_all([binder_of(key)], implies(is_present, all_of(demands)))

    def call_condition(self, call: t.FunctionCall) -> t.Expr:
        """Return what a call demands of arguments that are defined: the parameters' types, and the `requires`."""
        function = self.program.function(call.name)
        typed = [self.fits(arg, param.type) for arg, param in zip(call.args, function.params, strict=True)]
        required = [instantiate(self.program, call, clause.condition) for clause in function.requires]
        return simplify(self.program, all_of([*typed, *required]))

    def is_natural(self, e: t.Expr) -> bool:
        """Whether the form or the type of an integer term shows that it is at least 0."""
        match e:
            case t.Binary("+" | "*" | "/", left, right) | t.Conditional(_, left, right):
                return self.is_natural(left) and self.is_natural(right)
            case t.Binary("%") | t.Unary("|") | t.Literal():
                return True
        return e.type == NAT

    def character_condition(self, code: t.Expr) -> t.Expr:
        """Return a condition under which `code as char` is defined. It allows only codes below the surrogates."""
        return in_range(number(0), code, number(SURROGATES.start))

    def _condition_given(self, premise: t.Expr, e: t.Expr) -> t.Expr:
        """Return the condition of a term that is evaluated only where the premise holds."""
        known = conjuncts(premise)
        return implies(premise, all_of(part for part in conjuncts(self.condition(e)) if part not in known))

    def _operation_condition(self, e: t.Expr) -> t.Expr:
        """Return what the operation at the root demands of operands that are defined."""
        e = t.concrete(e)
        match e:
            case t.Index(target, key) if target.type.name == "map":
                return compare(key, "in", target)
            case t.Index(target, index) | t.Update(target, index):
                if target.type.name != "seq":
                    return TRUE
                if self.is_natural(index):
                    return compare(index, "<", length(target))
                return in_range(number(0), index, length(target))
            case t.Slice(target, low, high):
                positions = [number(0), *(end for end in (low, high) if end), length(target)]
                return all_of(compare(a, "<=", b) for a, b in pairwise(positions))
            case t.Binary("/" | "%", _, divisor):
                return compare(divisor, "!=", number(0, divisor.type))
            case t.Tabulate(size):
                return self.fits(size, NAT)
            case t.Convert(operand, to):
                return self._conversion_condition(operand, to)
            case t.Field(target, name):
                return TRUE if name.endswith("?") else self._field_condition(target, name)
            case t.Construct(name, args):
                fields = self.program.constructors(e.type)[name].fields
                return all_of(self.fits(arg, field.type) for arg, field in zip(args, fields, strict=True))
            case t.Literal() | t.Name() | t.FunctionValue() | t.Unary() | t.Binary() | t.Display() | t.Hinted():
                return TRUE
            case t.Apply() | t.FieldUpdate():
                return TRUE  # not modelled: a function value's `requires`, and which constructor an update needs
            case t.FunctionCall() | t.Conditional() | t.Comprehension() | t.Let() | t.Lambda() | t.LetSuchThat():
                return TRUE  # `condition` deals with these
            case t.Chain() | t.Match():
                return TRUE  # neither is in a checked program
            case _:
                assert_never(e)

    def _conversion_condition(self, operand: t.Expr, to: Type) -> t.Expr:
        if operand.type == REAL and to != REAL:
            whole = floor(operand)
            return all_of([compare(as_real(whole), "==", operand), self.fits(whole, to)])
        if operand.type == CHAR:
            return TRUE
        if to == CHAR:
            return self.character_condition(operand)
        return self.fits(operand, to)

    def _field_condition(self, target: t.Expr, name: str) -> t.Expr:
        """A field may be read only from a value whose constructor has it."""
        constructors = self.program.constructors(target.type).values()
        owners = [
            constructor.name for constructor in constructors if any(field.name == name for field in constructor.fields)
        ]
        # A tuple's component and a map's keys have no constructor, and are always there.
        if len(owners) == len(constructors):
            return TRUE
        return any_of(is_constructor(target, owner) for owner in owners)
