"""Rewrites the conveniences of the written language into the core, which Dafny and the runtime then share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import TypeVar, assert_never

from severa.lang import tree as t
from severa.lang.program import FreshNames, Program
from severa.lang.source import Span, refusal
from severa.lang.types import BOOL, NAT, TUPLE, Generic, Type
from severa.lang.walk import MAX_CORE_DEPTH, MAX_CORE_NODES, enforce_limits, join, relation, rewrite, truth, variable

N = TypeVar("N", bound=t.Node)
_Binding = tuple[t.Binder, t.Expr]
_MAX_REPEATED = 2_000
"""How many nodes an operand may have if a chain repeats it."""
_NO_CASE = "a value might match no case"
# The operators that may occur together in a `calc`. The first that does occur relates its first line to its last.
_CALC_ORDERS = (("<", "<=", "=="), (">", ">=", "=="), ("==>", "<==>", "=="), ("<==", "<==>", "=="))


def desugar(program: Program, node: N, names: FreshNames) -> N:
    """The core form of a checked node. The variables that it adds are named by `names`."""
    return rewrite(node, _Desugarer(program, names).node)


class _Desugarer:
    """Rewrites one node at a time, from the leaves up."""

    def __init__(self, program: Program, names: FreshNames) -> None:
        self.program = program
        self.names = names

    def node(self, n: t.Node) -> t.Node:
        """The core form of a node whose parts are already in the core."""
        if isinstance(n, t.Expr):
            return self._expression(n)
        if isinstance(n, t.Calc):  # It may be a hint in an expression, and so not in any block.
            return _calc(n)
        if isinstance(n, t.Block):
            return replace(n, statements=tuple(new for s in n.statements for new in self._statement(s)))
        if isinstance(n, t.Function):
            return _name_result(n)
        return n

    def _expression(self, e: t.Expr) -> t.Expr:
        e = t.concrete(e)
        match e:
            case t.Binary("<==", left, right):  # Rule 9
                return replace(e, op="==>", left=right, right=left)
            case t.Chain():  # Rule 9
                return self._chain(e)
            case t.Comprehension("forall" | "exists" as kind, range=t.Expr() as range, body=body):
                op = "==>" if kind == "forall" else "&&"
                return replace(e, range=None, body=relation(op, range, body, e.span))
            case t.Let():
                return self._let(e)
            case t.Match():
                return self._match(e)
            case t.FieldUpdate():
                return self._field_update(e)
            case t.Literal() | t.Name() | t.Unary() | t.Binary() | t.Conditional() | t.Convert() | t.Hinted():
                return e
            case t.LetSuchThat() | t.Comprehension() | t.Lambda() | t.Apply() | t.FunctionCall() | t.FunctionValue():
                return e
            case t.Construct() | t.Display() | t.Tabulate() | t.Field() | t.Index() | t.Slice() | t.Update():
                return e
            case _:
                assert_never(e)

    def _let(self, e: t.Let) -> t.Expr:
        """`var (a, b) := e; body` as `var whole := e; var a := whole.0; var b := whole.1; body`."""
        wholes, tests, parts = self._unpack(e.patterns, e.values)
        body = self._asserting(tests, self._let_all(parts, e.body, e.ghost))
        return self._let_all(wholes, body, e.ghost, e.span)

    def _temporary(self, value: t.Expr, stem: str) -> tuple[t.Expr, list[_Binding]]:
        """Something that can be repeated in place of `value`, and the binding that it needs, if any."""
        if isinstance(value, t.Name | t.Literal):
            return value, []
        binder = t.Binder(self.names.fresh(stem), _without_top_nat(value.type), span=value.span)
        return variable(binder), [(binder, value)]

    def _let_all(
        self, bindings: Sequence[_Binding], body: t.Expr, ghost: bool = False, span: Span | None = None
    ) -> t.Expr:
        """`body` inside one `var` for each binding, the first outermost."""
        for binder, value in reversed(bindings):
            body = t.Let((binder,), (value,), body, ghost, type=body.type, span=span or value.span)
        return body

    def _asserting(self, conditions: Sequence[t.Expr], body: t.Expr) -> t.Expr:
        """`body`, after assertions that a pattern matches. Dafny then proves that no case is missing."""
        for condition in reversed(conditions):
            hint = t.Assert(condition, reason=_NO_CASE, span=condition.span)
            body = t.Hinted(hint, body, type=body.type, span=body.span)
        return body

    def _chain(self, e: t.Chain) -> t.Expr:
        """`a < b <= c` as `a < b && b <= c`."""
        # Inner operands are written twice, so nested chains would grow without bound.
        for operand in e.operands[1:-1]:
            enforce_limits(operand, depth=MAX_CORE_DEPTH, size=_MAX_REPEATED)
        if e.ops[0] == "!!":
            # Every two are disjoint, and not only neighbours.
            links = [relation("!!", a, b, e.span) for a, b in combinations(e.operands, 2)]
        else:
            links = []
            for op, (left, right) in zip(e.ops, pairwise(e.operands), strict=True):
                links.append(relation(op, left, right, e.span))
        return join("&&", links, e.span)

    def _destructure(self, pattern: t.Pattern, value: t.Expr) -> tuple[list[t.Expr], list[_Binding]]:
        """What must hold, in order, for `value` to match, and what the pattern then binds."""
        match pattern:
            case t.Binder():
                if pattern.span.text == "_":
                    return [], []
                binder = replace(pattern, type=_without_top_nat(pattern.type))
                return [], [(binder, value)]
            case t.Literal():
                return [relation("==", value, _signed(pattern), pattern.span)], []
            case t.Shape():
                tests: list[t.Expr] = []
                bindings: list[_Binding] = []
                if len(self.program.constructors(pattern.type)) > 1:
                    tests.append(t.Field(value, f"{pattern.name}?", type=BOOL, span=pattern.span))
                for part, field in zip(pattern.parts, self._fields(pattern.type, pattern.name), strict=True):
                    part_value = t.Field(value, field.name, type=field.type, span=part.span)
                    part_tests, part_bindings = self._destructure(part, part_value)
                    tests += part_tests
                    bindings += part_bindings
                return tests, bindings
            case _:
                assert_never(pattern)

    def _fields(self, type: Type, constructor: str) -> Sequence[t.Binder]:
        """A constructor's fields. Those of a tuple are called 0, 1 and so on."""
        if type.name == TUPLE:
            return [t.Binder(str(i), arg) for i, arg in enumerate(type.args)]
        return self.program.constructors(type)[constructor].fields

    def _unpack(
        self, patterns: Sequence[t.Pattern], values: Sequence[t.Expr]
    ) -> tuple[list[_Binding], list[t.Expr], list[_Binding]]:
        """For `var`: a binding for each whole value, the conditions to prove of those, and bindings for their parts."""
        wholes: list[_Binding] = []
        tests: list[t.Expr] = []
        parts: list[_Binding] = []
        for pattern, value in zip(patterns, values, strict=True):
            if isinstance(pattern, t.Binder):
                wholes.append((pattern, value))
                continue
            whole = t.Binder(self.names.fresh("whole"), _without_top_nat(value.type), span=value.span)
            wholes.append((whole, value))
            pattern_tests, pattern_parts = self._destructure(pattern, variable(whole))
            tests += pattern_tests
            parts += pattern_parts
        return wholes, tests, parts

    def _arm(self, case: t.Case, subject: t.Expr) -> tuple[t.Expr, list[_Binding]]:
        """The condition for taking a case, and what it binds. A case with alternatives binds nothing."""
        alternatives = [self._destructure(pattern, subject) for pattern in case.patterns]
        span = case.patterns[0].span
        conjunctions = [join("&&", tests, span) for tests, _ in alternatives]
        condition = join("||", conjunctions, span)
        _, bindings = alternatives[0]
        return condition, bindings

    def _match(self, e: t.Match) -> t.Expr:
        """Conditionals, built from the last case up. The last case's condition is asserted, and not tested."""
        subject, named = self._temporary(e.subject, "subject")
        result: t.Expr | None = None
        for case in reversed(e.cases):
            assert isinstance(case.body, t.Expr)
            test, bindings = self._arm(case, subject)
            body = self._let_all(bindings, case.body)
            if result is not None:
                result = t.Conditional(test, body, result, type=e.type, span=e.span)
            elif test == truth(True, e.span):  # The last case matches anything.
                result = body
            else:
                result = self._asserting([replace(test, span=e.subject.span)], body)
        assert result is not None
        return self._let_all(named, result)

    def _statement(self, s: t.Stmt) -> Iterator[t.Stmt]:
        """The core statements that take the place of one in a block."""
        s = t.concrete(s)
        match s:
            case t.Switch():
                yield from self._switch(s)
            case t.Declare():
                yield from self._declare(s)
            case t.Block() | t.Assign() | t.Choose() | t.Invoke() | t.If() | t.While() | t.For():
                yield s
            case t.Jump() | t.Return() | t.Assert() | t.Forall():
                yield s
            case t.Perform() | t.Calc():
                raise AssertionError(f"{type(s).__name__} is replaced before its block is")
            case _:
                assert_never(s)

    def _declare(self, s: t.Declare) -> Iterator[t.Stmt]:
        """One `var` for each variable."""
        if not s.values:
            for pattern in s.patterns:
                yield replace(s, patterns=(pattern,))
            return
        wholes, tests, parts = self._unpack(s.patterns, s.values)
        for binder, value in wholes:
            yield t.Declare((binder,), (value,), s.ghost, span=s.span)
        # A value is proved to match its pattern before it is taken apart.
        for test in tests:
            yield t.Assert(test, reason=_NO_CASE, span=s.span)
        for binder, value in parts:
            yield t.Declare((binder,), (value,), s.ghost, span=s.span)

    def _switch(self, s: t.Switch) -> Iterator[t.Stmt]:
        """As `_match`, for the statement. With no cases it asserts `false`."""
        subject, named = self._temporary(s.subject, "subject")
        for binder, value in named:
            yield t.Declare((binder,), (value,), span=s.subject.span)

        # `rest` is what runs if none of the cases above it is taken.
        unreachable = t.Assert(truth(False, s.span), reason=_NO_CASE, span=s.subject.span)
        rest = t.Block((unreachable,), span=s.span)
        for case in reversed(s.cases):
            assert isinstance(case.body, t.Block)
            test, bindings = self._arm(case, subject)
            declarations = [t.Declare((binder,), (value,), span=binder.span) for binder, value in bindings]
            body = (*declarations, *case.body.statements)
            if case is s.cases[-1]:
                exhaustive = t.Assert(test, reason=_NO_CASE, span=s.subject.span)
                rest = t.Block((exhaustive, *body), span=case.span)
            else:
                branch = t.If(test, t.Block(body, span=case.span), rest, span=test.span)
                rest = t.Block((branch,), span=s.span)
        if len(s.cases) > 1:
            yield from rest.statements
        else:
            yield rest  # The block keeps the case's variables to itself.

    def _field_update(self, e: t.FieldUpdate) -> t.Expr:
        """`d.(f := v)` builds the value anew, so that each field is checked like any constructor's."""
        type = e.type
        target, named = self._temporary(e.target, "before")
        constructors = [TUPLE] if type.name == TUPLE else list(self.program.constructors(type))
        owners = []  # the constructors that have all the updated fields
        for constructor in constructors:
            if set(e.names) <= {field.name for field in self._fields(type, constructor)}:
                owners.append(constructor)
        given = dict(zip(e.names, e.values, strict=True))
        if len(owners) > 1:
            # Each new value is written once for each constructor that has the fields.
            for name in given:
                given[name], bindings = self._temporary(given[name], "after")
                named += bindings

        # As in a `match`, the owners are tested in turn, and the last is asserted.
        result: t.Expr | None = None
        for owner in reversed(owners):
            args = []
            for field in self._fields(type, owner):
                unchanged = t.Field(target, field.name, type=field.type, span=e.span)
                args.append(given.get(field.name, unchanged))
            value: t.Expr
            if owner == TUPLE:
                value = t.Display(TUPLE, tuple(args), type=type, span=e.span)
            else:
                value = replace(self.program.construct(type, owner, tuple(args)), span=e.span)
            test = t.Field(target, f"{owner}?", type=BOOL, span=e.span)
            if result is None:
                result = self._asserting([test], value) if len(constructors) > 1 else value
            else:
                result = t.Conditional(test, value, result, type=type, span=e.span)
        assert result is not None
        return self._let_all(named, result)


def _without_top_nat(type: Type) -> Type:
    """The type for a variable that desugaring adds: `int` for a plain `nat`, as for any `var` with no type."""
    return type.widened() if type == NAT else type


def _signed(literal: t.Literal) -> t.Expr:
    """A pattern's literal as an expression, in which no literal is negative."""
    if isinstance(literal.value, str) or literal.value >= 0:
        return literal
    return t.Unary("-", replace(literal, value=-literal.value), type=literal.type, span=literal.span)


def _calc(s: t.Calc) -> t.Stmt:
    """A `calc` as `assert first R last by { assert step by { hint } ... }`."""
    if not s.lines:
        return t.Assert(truth(True, s.span), span=s.span)
    if len(s.lines) == 1:  # Dafny must still prove that the line is defined.
        return t.Assert(relation("==", s.lines[0], s.lines[0]), span=s.span)
    whole = _step(_calc_relation(s), s.lines[0], s.lines[-1])
    steps = []
    for op, hint, (above, below) in zip(s.ops, s.hints, pairwise(s.lines), strict=True):
        step = _step(op, above, below)
        if step.op == "==>":  # The hint may assume the left side.
            hint = t.Block((t.If(step.left, hint, span=step.span),), span=step.span)
        steps.append(t.Assert(step, hint, reason="this step of the calculation might not hold", span=step.span))
    return t.Assert(whole, t.Block(tuple(steps), span=s.span), span=s.span)


def _calc_relation(s: t.Calc) -> str:
    """The relation between the first line and the last that follows from the steps."""
    for order in _CALC_ORDERS:
        if set(s.ops) <= set(order):
            return next(op for op in order if op in s.ops)
    if [op for op in s.ops if op != "=="] == ["!="]:
        return "!="
    raise refusal("calc", "these steps do not add up to one relation", s.span, "keep to one direction")


def _step(op: str, above: t.Expr, below: t.Expr) -> t.Binary:
    """The claim that one line of a `calc` makes about the next. The core has no `<==`."""
    if op == "<==":
        return t.Binary("==>", below, above, type=BOOL, span=below.span)
    return t.Binary(op, above, below, type=BOOL, span=below.span)


def _name_result(function: t.Function) -> t.Function:
    """Rule 1: in a function's `ensures`, a call of itself on its own parameters becomes its result.

    Dafny would believe the clause while it proves it. `severa.proof.rules` refuses every other such call.
    """
    # The lines of a `calc` are written twice, so nested ones make a tree that no walk would get through.
    for clause in function.ensures:
        enforce_limits(clause, depth=MAX_CORE_DEPTH, size=MAX_CORE_NODES)
    own_args = tuple(t.Name(param.name) for param in function.params)
    own_types = tuple(Generic(param.name) for param in function.type_params)

    def result(node: t.Node) -> t.Node:
        if not isinstance(node, t.FunctionCall) or node.name != function.name:
            return node
        if node.args == own_args and node.instance == own_types:
            return replace(variable(function.results[0]), span=node.span)
        return node

    return replace(function, ensures=tuple(rewrite(clause, result) for clause in function.ensures))
