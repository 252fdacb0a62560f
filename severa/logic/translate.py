"""Typed core expressions as Z3 terms.

One invariant makes `unsat` sound. Every symbol that is left unknown can be given a meaning (the extern's, the true
size, "is finite", the value of an untranslated part) under which all `facts` are true and every term has the value
that Dafny gives its expression. So what Z3 finds false under all meanings is false in Dafny. The program must be one
whose functions terminate and whose trusted list is true.
"""

from __future__ import annotations

import operator
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import assert_never

import z3

from severa.lang import tree as t
from severa.lang.program import Program, instantiation
from severa.lang.types import BOOL, COLLECTIONS, INT, NAT, REAL, Type
from severa.logic.collections import CollectionTerms
from severa.logic.sorts import ENTRY, Term, Untranslatable, erased

# The operators whose meaning does not depend on the type of their operands.
_UNTYPED_OPERATORS: dict[str, Callable[[Term, Term], Term]] = {
    "&&": z3.And,
    "||": z3.Or,
    "==>": z3.Implies,
    "<==>": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
}
# On integers, Z3's `/` and `%` are Euclidean, like Dafny's.
_NUMERIC_OPERATORS: dict[str, Callable[[Term, Term], Term]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class TermScope:
    """The terms for the variables, and the types for the type parameters."""

    values: Mapping[str, Term]
    types: Mapping[str, Type]

    def bind(self, values: Mapping[str, Term]) -> TermScope:
        """This scope with more variables."""
        return replace(self, values={**self.values, **values})


class Translator(CollectionTerms):
    """Translates the expressions of one query. Past the deadline, a time on `clock`, it raises `TimeoutError`."""

    def __init__(self, program: Program, deadline: float, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__(program)
        self.deadline = deadline
        self.clock = clock
        self._recursive: dict[tuple[str, tuple[Type, ...]], Term] = {}

    def term(self, e: t.Expr, scope: TermScope) -> Term:
        """An expression's term. A part that has no exact one is left unknown.

        Raises `Untranslatable` only if the expression's own type has no sort.
        """
        if self.clock() > self.deadline:
            raise TimeoutError
        try:
            return self._exact(e, scope)
        except Untranslatable:
            return self.opaque(self.sort(e.type.substitute(scope.types)))

    def _exact(self, e: t.Expr, scope: TermScope) -> Term:
        """An expression's term by its own form. Raises `Untranslatable` if that form has none."""

        def term(part: t.Expr) -> Term:
            return self.term(part, scope)

        def type_of(part: t.Expr) -> Type:
            return part.type.substitute(scope.types)

        e = t.concrete(e)
        match e:
            case t.Literal():
                return self._literal(e)
            case t.Name(name):
                return scope.values[name]
            case t.Hinted(_, body):
                return term(body)
            case t.Unary("!", operand):
                return z3.Not(term(operand))
            case t.Unary("-", operand):
                return -term(operand)
            case t.Unary("|", operand):
                return self.size(type_of(operand), term(operand))
            case t.Unary("multiset", operand):
                return self.multiset(type_of(operand), term(operand))
            case t.Binary("in" | "!in" as op, left, right):
                member = self.has(type_of(right), term(right), term(left))
                return member if op == "in" else z3.Not(member)
            case t.Binary(op, left, right):
                if op in _UNTYPED_OPERATORS:
                    return _UNTYPED_OPERATORS[op](term(left), term(right))
                if type_of(left).name in COLLECTIONS:
                    return self.operate(op, type_of(left), term(left), term(right))
                return _NUMERIC_OPERATORS[op](term(left), term(right))
            case t.Conditional(condition, then, otherwise):
                return z3.If(term(condition), term(then), term(otherwise))
            case t.Let([t.Binder(name)], [value], body):
                return self.term(body, scope.bind({name: term(value)}))
            case t.Comprehension():
                return self._comprehension(e, scope)
            case t.FunctionCall(name, args, instance=instance):
                instance = tuple(type.substitute(scope.types) for type in instance)
                return self._call(self.program.function(name), instance, [term(arg) for arg in args])
            case t.Construct(name, args) | t.Display("()" as name, args):
                return self.construct(type_of(e), name, [term(arg) for arg in args])
            case t.Display(_, items):
                return self.display(type_of(e), [term(item) for item in items])
            case t.Field(target, "Floor") if type_of(target) == REAL:
                return z3.ToInt(term(target))
            case t.Field(target, name):
                access = self.view if type_of(target).name == "map" else self.field
                return access(type_of(target), term(target), name)
            case t.Index(target, index):
                return self.index(type_of(target), term(target), term(index))
            case t.Slice(target, low, high):
                return self.slice(term(target), low and term(low), high and term(high))
            case t.Update(target, index, value):
                return self.update(type_of(target), term(target), term(index), term(value))
            case t.Convert(operand, to):
                if (type_of(operand) == REAL) == (to == REAL):
                    return term(operand)  # `int`, `nat` and `char` share a sort.
                return z3.ToReal(term(operand)) if to == REAL else z3.ToInt(term(operand))
            case t.Lambda() | t.Apply() | t.FunctionValue() | t.Tabulate() | t.LetSuchThat():
                raise Untranslatable  # Z3 has no function values, and no choice that is Dafny's.
            case t.Unary() | t.Let() | t.Chain() | t.Match() | t.FieldUpdate():
                raise Untranslatable  # The core has none of these but the forms above.
            case _:
                assert_never(e)

    def _literal(self, e: t.Literal) -> Term:
        if isinstance(e.value, str):
            codes = [z3.IntVal(ord(character), self.context) for character in e.value]
            return codes[0] if e.kind == "char" else self.display(Type("seq", (INT,)), codes)
        if e.kind == "bool":
            return z3.BoolVal(e.value, self.context)
        # `str` refuses an integer of over 4,300 digits; `Decimal` does not.
        numerator, denominator = (f"{Decimal(part):f}" for part in Fraction(e.value).as_integer_ratio())
        if e.kind == "real":
            return z3.RealVal(f"{numerator}/{denominator}", self.context)
        return z3.IntVal(numerator, self.context)

    def _comprehension(self, e: t.Comprehension, scope: TermScope) -> Term:
        """A quantifier as Z3's own, or a set or a map as an array that a new fact defines."""
        values = {binder.name: self.fresh(binder.type.substitute(scope.types)) for binder in e.binders}
        bound = list(values.values())
        inner = scope.bind(values)
        with self.binding([*self.bound, *bound]):
            conditions = [self._ranges_over(binder.type, values[binder.name], scope) for binder in e.binders]
            if e.range:
                conditions.append(self.term(e.range, inner))
            in_range = self.all(conditions)
            body = self.term(e.body, inner)
        if e.kind == "forall":
            return z3.ForAll(bound, z3.Implies(in_range, body))
        if e.kind == "exists":
            return z3.Exists(bound, z3.And(in_range, body))
        element = e.body.type.substitute(scope.types)
        if e.kind == "map":
            entry = Type(ENTRY, (element,))
            present = self.construct(entry, "present", [body])
            absent = self.construct(entry, "absent", [])
            return self.array(bound[0], z3.If(in_range, present, absent))
        # `set x | P` is `P` itself at each `x`. Any other set holds what some values in range give.
        if len(bound) == 1 and body.eq(bound[0]):
            return self.array(bound[0], in_range)
        return self.pointwise(element, lambda member: z3.Exists(bound, z3.And(in_range, member == body)))

    def _ranges_over(self, written: Type, value: Term, scope: TermScope) -> Term:
        """That a bound variable of the written type takes this value of its sort."""
        type = written.substitute(scope.types)
        if not (written.has_generic() and type.mentions("int", "nat")):
            return self.within(type, value)
        # Dafny infers type arguments for itself, and might take `nat` where severa took `int`, or the reverse.
        perhaps = z3.And(self.within(erased(type), value), self.opaque(self.sort(BOOL)))
        return z3.Or(self.within(_narrowed(type), value), perhaps)

    def _call(self, function: t.Function, instance: tuple[Type, ...], args: list[Term]) -> Term:
        """A call. A body is inlined, unless it is recursive: then it is defined once for each `instance`."""
        scope = TermScope(_by_parameter(function, args), instantiation(function, instance))
        if function.body is None:
            return self._bodyless_call(function, instance, args, scope)
        if function.name not in self.program.reached(function.name):
            return self.term(function.body, scope)
        if (function.name, instance) not in self._recursive:
            self._define_recursive(function, function.body, instance)
        return self._recursive[function.name, instance](*args)

    def _bodyless_call(
        self, function: t.Function, instance: tuple[Type, ...], args: list[Term], scope: TermScope
    ) -> Term:
        """An unknown value, with the fact that it meets the function's `ensures` wherever the call is defined."""
        [result] = function.results
        type = result.type.substitute(scope.types)
        value = self.unknown((function.name, instance), args, self.sort(type))
        after = scope.bind({result.name: value})
        promises = [self.within(type, value), *(self.term(clause.condition, after) for clause in function.ensures)]
        # Translating may replace the list of facts, so the fact is made before that is looked up.
        fact = z3.Implies(self._defined(function, scope, stepwise=False), self.all(promises))
        self.facts.append(fact)
        return value

    def _define_recursive(self, function: t.Function, body: t.Expr, instance: tuple[Type, ...]) -> None:
        """Give Z3 the definition of a recursive function, for one list of type arguments."""
        types = instantiation(function, instance)
        params = [self.fresh(param.type.substitute(types)) for param in function.params]
        result = function.results[0].type.substitute(types)
        # It is entered before it is defined, because its body calls it.
        symbol = z3.RecFunction(self.name(), *(param.sort() for param in params), self.sort(result))
        self._recursive[function.name, instance] = symbol
        scope = TermScope(_by_parameter(function, params), types)
        # Dafny proves that it ends only where it is defined. Elsewhere its equation might have no solution.
        with self.binding(params):
            defined = self._defined(function, scope, stepwise=True)
            definition = z3.If(defined, self.term(body, scope), self.opaque(self.sort(result)))
        z3.RecAddDefinition(symbol, params, definition)

    def _defined(self, function: t.Function, scope: TermScope, *, stepwise: bool) -> Term:
        """That the arguments in `scope` have their types and meet the function's `requires`."""
        conditions = []
        for param in function.params:
            type = param.type.substitute(scope.types)
            conditions.append(self.within(type, scope.values[param.name], stepwise=stepwise))
        for clause in function.requires:
            conditions.append(self.term(clause.condition, scope))
        return self.all(conditions)


def _by_parameter(function: t.Function, args: list[Term]) -> dict[str, Term]:
    """The arguments, by the names of their parameters."""
    return {param.name: arg for param, arg in zip(function.params, args, strict=True)}


def _narrowed(type: Type) -> Type:
    """The type with `nat` for every `int`."""
    return NAT if type == INT else replace(type, args=tuple(map(_narrowed, type.args)))
