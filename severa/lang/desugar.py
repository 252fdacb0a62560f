"""Rewrites the conveniences of the written language into the core, which Dafny and the runtime then share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TypeVar

from severa.lang import tree as t
from severa.lang.program import FreshNames, Program
from severa.lang.source import Span, refusal
from severa.lang.types import BOOL, NAT, TUPLE, Generic, Type
from severa.lang.walk import MAX_DEPTH, MAX_NODES, enforce_limits, join, relation, rewrite, truth, variable

N = TypeVar("N", bound=t.Node)
_Binding = tuple[t.Binder, t.Expr]
_MAX_REPEATED = 2_000
_MISSING = "a value might match no case"
_CALC_ORDERS = (("<", "<=", "=="), (">", ">=", "=="), ("==>", "<==>", "=="), ("<==", "<==>", "=="))


def desugar(program: Program, node: N, names: FreshNames) -> N:
    return rewrite(node, _Desugar(program, names).node)


class _Desugar:
    def __init__(self, program: Program, names: FreshNames) -> None:
        self.program, self.names = program, names

    def node(self, n: t.Node) -> t.Node:
        match n:
            case t.Binary("<==", left, right):
                return replace(n, op="==>", left=right, right=left)
            case t.Chain():
                return self._chain(n)
            case t.Comprehension("forall" | "exists" as kind, _, t.Expr() as range, body):
                return replace(n, range=None, body=relation("==>" if kind == "forall" else "&&", range, body, n.span))
            case t.Let(patterns, values, body, ghost):
                demands, bindings = self._unpack(patterns, values)
                body = self._demanding(demands, self._lets(bindings[len(values) :], body, ghost))
                return self._lets(bindings[: len(values)], body, ghost, n.span)
            case t.Match():
                return self._match(n)
            case t.FieldUpdate():
                return self._field_update(n)
            case t.Block():
                return replace(n, statements=tuple(new for s in n.statements for new in self._statement(s)))
            case t.Calc():
                return _calc(n)
            case t.Function():
                return _name_result(n)
        return n

    def _temporary(self, value: t.Expr, stem: str) -> tuple[t.Expr, list[_Binding]]:
        """Something that can be repeated in place of `value`, and the binding that it needs, if any."""
        if isinstance(value, t.Name | t.Literal):
            return value, []
        binder = t.Binder(self.names.fresh(stem), _plain(value.type), span=value.span)
        return variable(binder), [(binder, value)]

    def _lets(
        self, bindings: Sequence[_Binding], body: t.Expr, ghost: bool = False, span: Span | None = None
    ) -> t.Expr:
        for binder, value in reversed(bindings):
            body = t.Let((binder,), (value,), body, ghost, type=body.type, span=span or value.span)
        return body

    def _demanding(self, conditions: Sequence[t.Expr], body: t.Expr) -> t.Expr:
        for condition in reversed(conditions):
            body = t.Hinted(
                t.Assert(condition, reason=_MISSING, span=condition.span), body, type=body.type, span=body.span
            )
        return body

    def _chain(self, e: t.Chain) -> t.Expr:
        # Inner operands are written twice, so nested chains would grow without bound.
        for operand in e.operands[1:-1]:
            enforce_limits(operand, depth=2 * MAX_DEPTH, size=_MAX_REPEATED)
        if e.ops[0] == "!!":
            return join("&&", [relation("!!", a, b, e.span) for a, b in combinations(e.operands, 2)], e.span)
        return join(
            "&&", [relation(op, e.operands[i], e.operands[i + 1], e.span) for i, op in enumerate(e.ops)], e.span
        )

    def _take_apart(self, pattern: t.Pattern, value: t.Expr) -> tuple[list[t.Expr], list[_Binding]]:
        """What must hold, in order, for `value` to match, and what the pattern then binds."""
        if isinstance(pattern, t.Binder):
            return [], [(replace(pattern, type=_plain(pattern.type)), value)] * (pattern.span.text != "_")
        if isinstance(pattern, t.Literal):
            return [relation("==", value, _signed(pattern), pattern.span)], []
        constructors = self.program.constructors(pattern.type)
        tests: list[t.Expr] = [t.Field(value, f"{pattern.name}?", type=BOOL, span=pattern.span)] * (
            len(constructors) > 1
        )
        bindings: list[_Binding] = []
        for part, field in zip(pattern.parts, self._fields(pattern.type, pattern.name), strict=True):
            inner = self._take_apart(part, t.Field(value, field.name, type=field.type, span=part.span))
            tests, bindings = tests + inner[0], bindings + inner[1]
        return tests, bindings

    def _fields(self, type: Type, constructor: str) -> Sequence[t.Binder]:
        if type.name == TUPLE:
            return [t.Binder(str(i), arg) for i, arg in enumerate(type.args)]
        return self.program.constructors(type)[constructor].fields

    def _unpack(self, patterns: Sequence[t.Pattern], values: Sequence[t.Expr]) -> tuple[list[t.Expr], list[_Binding]]:
        """For `var`: the conditions to prove, and one binding for each value, followed by those for their parts."""
        demands, wholes, parts = list[t.Expr](), list[_Binding](), list[_Binding]()
        for pattern, value in zip(patterns, values, strict=True):
            if isinstance(pattern, t.Binder):
                wholes.append((pattern, value))
            else:
                whole = t.Binder(self.names.fresh("whole"), _plain(value.type), span=value.span)
                tests, bindings = self._take_apart(pattern, variable(whole))
                demands, wholes, parts = demands + tests, [*wholes, (whole, value)], parts + bindings
        return demands, wholes + parts

    def _arm(self, case: t.Case, subject: t.Expr) -> tuple[t.Expr, list[_Binding]]:
        options = [self._take_apart(pattern, subject) for pattern in case.patterns]
        span = case.patterns[0].span
        return join("||", [join("&&", tests, span) for tests, _ in options], span), options[0][1]

    def _match(self, e: t.Match) -> t.Expr:
        subject, named = self._temporary(e.subject, "subject")
        result: t.Expr | None = None
        for case in reversed(e.cases):
            assert isinstance(case.body, t.Expr)
            test, bindings = self._arm(case, subject)
            body = self._lets(bindings, case.body)
            if result is None:
                result = self._demanding([replace(test, span=e.subject.span)] * (test != truth(True, e.span)), body)
            else:
                result = t.Conditional(test, body, result, type=e.type, span=e.span)
        assert result is not None
        return self._lets(named, result)

    def _statement(self, s: t.Stmt) -> Iterator[t.Stmt]:
        if isinstance(s, t.Switch):
            yield from self._switch(s)
        elif isinstance(s, t.Declare) and s.values:
            demands, bindings = self._unpack(s.patterns, s.values)
            declared = [t.Declare((binder,), (value,), s.ghost, span=s.span) for binder, value in bindings]
            yield from declared[: len(s.values)]
            yield from (t.Assert(demand, reason=_MISSING, span=s.span) for demand in demands)
            yield from declared[len(s.values) :]
        elif isinstance(s, t.Declare):
            yield from (replace(s, patterns=(pattern,)) for pattern in s.patterns)
        else:
            yield s

    def _switch(self, s: t.Switch) -> Iterator[t.Stmt]:
        subject, named = self._temporary(s.subject, "subject")
        yield from (t.Declare((binder,), (value,), span=s.subject.span) for binder, value in named)
        rest = t.Block((t.Assert(truth(False, s.span), reason=_MISSING, span=s.subject.span),), span=s.span)
        for case in reversed(s.cases):
            assert isinstance(case.body, t.Block)
            test, bindings = self._arm(case, subject)
            body = [*(t.Declare((b,), (value,), span=b.span) for b, value in bindings), *case.body.statements]
            if case is s.cases[-1]:
                rest = t.Block((t.Assert(test, reason=_MISSING, span=s.subject.span), *body), span=case.span)
            else:
                rest = t.Block((t.If(test, t.Block(tuple(body), span=case.span), rest, span=test.span),), span=s.span)
        yield from rest.statements if len(s.cases) > 1 else [rest]

    def _field_update(self, e: t.FieldUpdate) -> t.Expr:
        """`d.(f := v)` builds the value anew, so that each field is checked like any constructor's."""
        type = e.type
        target, named = self._temporary(e.target, "before")
        options = [TUPLE] if type.name == TUPLE else list(self.program.constructors(type))
        owners = [name for name in options if set(e.names) <= {f.name for f in self._fields(type, name)}]
        given = dict(zip(e.names, e.values, strict=True))
        for name in given if len(owners) > 1 else ():
            given[name], more = self._temporary(given[name], "after")
            named += more
        result: t.Expr | None = None
        for owner in reversed(owners):
            fields = self._fields(type, owner)
            args = tuple(given.get(f.name) or t.Field(target, f.name, type=f.type, span=e.span) for f in fields)
            built = t.Display(TUPLE, args, type=type) if owner == TUPLE else self.program.construct(type, owner, args)
            value, test = replace(built, span=e.span), t.Field(target, f"{owner}?", type=BOOL, span=e.span)
            if result is None:
                result = self._demanding([test] * (len(options) > 1), value)
            else:
                result = t.Conditional(test, value, result, type=type, span=e.span)
        assert result is not None
        return self._lets(named, result)


def _plain(type: Type) -> Type:
    return type.widened() if type == NAT else type


def _signed(literal: t.Literal) -> t.Expr:
    if isinstance(literal.value, str) or literal.value >= 0:
        return literal
    return t.Unary("-", replace(literal, value=-literal.value), type=literal.type, span=literal.span)


def _calc(s: t.Calc) -> t.Stmt:
    """`assert first R last by { assert step by { hint } ... }`."""
    if len(s.lines) < 2:
        return t.Assert(relation("==", s.lines[0], s.lines[0]) if s.lines else truth(True, s.span), span=s.span)
    strong = [op for op in s.ops if op != "=="]
    order = next((order for order in _CALC_ORDERS if set(s.ops) <= set(order)), ("!=",) if strong == ["!="] else None)
    if order is None:
        raise refusal("calc", "these steps do not add up to one relation", s.span, "keep to one direction")
    steps = []
    for i, (op, hint) in enumerate(zip(s.ops, s.hints, strict=True)):
        step = _step(op, s.lines[i], s.lines[i + 1])
        if step.op == "==>":
            hint = t.Block((t.If(step.left, hint, span=step.span),), span=step.span)
        steps.append(t.Assert(step, hint, reason="this step of the calculation might not hold", span=step.span))
    whole = _step(next(op for op in order if op in s.ops), s.lines[0], s.lines[-1])
    return t.Assert(whole, t.Block(tuple(steps), span=s.span), span=s.span)


def _step(op: str, above: t.Expr, below: t.Expr) -> t.Binary:
    left, right = (below, above) if op == "<==" else (above, below)
    return t.Binary("==>" if op == "<==" else op, left, right, type=BOOL, span=below.span)


def _name_result(function: t.Function) -> t.Function:
    """In a function's `ensures`, a call of itself on its own parameters is its result (rule 1, first half)."""
    # The lines of a `calc` are written twice, so nested ones make a tree that no walk would get through.
    for clause in function.ensures:
        enforce_limits(clause, depth=2 * MAX_DEPTH, size=2 * MAX_NODES)
    own = tuple(t.Name(p.name) for p in function.params), tuple(Generic(p.name) for p in function.type_params)

    def result(n: t.Node) -> t.Node:
        itself = isinstance(n, t.Call) and n.name == function.name and (n.args, n.instance) == own
        return replace(variable(function.results[0]), span=n.span) if itself else n

    return replace(function, ensures=tuple(rewrite(clause, result) for clause in function.ensures))
