"""The rules of grammar.lark for declarations and statements: one method each, given the span and the parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from severa.lang import tree as t
from severa.lang.build_expressions import Attributes, Domain, ExpressionBuilder, Token, variables
from severa.lang.lexer import text_value
from severa.lang.source import Span, refusal
from severa.lang.types import BOOL, UNTYPED, Type
from severa.lang.walk import enforce_limits

_Clauses = tuple[tuple[str, t.Clause], ...]


def _only(clauses: _Clauses, *kinds: str) -> list[Any]:
    """The clauses of each kind. Those of `decreases` are bare expressions."""
    for kind, clause in clauses:
        if kind not in kinds:
            raise refusal("syntax", f"`{kind}` does not belong here", clause.span, f"use `{'` or `'.join(kinds)}`")
    return [tuple(c.condition if k == "decreases" else c for k, c in clauses if k == kind) for kind in kinds]


def _body(block: t.Block | None, span: Span) -> t.Block:
    if block is None:
        raise refusal("no-body", "with no body, this would be believed and not proved", span, "give it a body in `{ }`")
    return block


def _no_attributes(attributes: Attributes) -> None:
    if attributes:
        raise refusal("attribute", f"`{{:{attributes[0].name}}}` is not allowed here", attributes[0].span, "remove it")


class DeclarationBuilder(ExpressionBuilder):
    def _head(self, attributes: Attributes, name: Token, type_params: Sequence[t.Node] = ()) -> dict[str, Any]:
        return {"name": str(name), "attributes": attributes, "type_params": type_params, "span": name.span}

    # Declarations

    def include(self, span: Span, path: Token) -> t.Node:
        return t.Include(text_value(path.span), span=path.span)

    def datatype(self, span: Span, attributes: Attributes, name: Token, generics: Any, *constructors: Any) -> t.Node:
        return t.Datatype(constructors=constructors, **self._head(attributes, name, generics))

    def constructor(self, span: Span, attributes: Attributes, name: Token, *fields: t.Binder) -> t.Node:
        return t.Constructor(str(name), fields, attributes=attributes, span=name.span)

    def param(self, span: Span, attributes: Attributes, ghost: str, name: Any, type: Type, default: Any) -> t.Node:
        return t.Binder(str(name or ""), type, bool(ghost), default, attributes=attributes, span=span)

    field = param

    def synonym(self, span: Span, attributes: Attributes, name: Token, generics: Any, meaning: Type) -> t.Node:
        return t.Synonym(meaning=meaning, **self._head(attributes, name, generics))

    def const(self, span: Span, ghost: str, attributes: Attributes, name: Token, type: Any, value: Any) -> t.Node:
        head, results = self._head(attributes, name), (t.Binder("", type or UNTYPED, span=span),)
        return t.Function(params=(), results=results, ghost=bool(ghost), body=value, kind="const", **head)

    def function(self, span: Span, ghost: str, kind: str, *parts: Any) -> t.Node:
        attributes, name, generics, params, result, clauses, body = parts
        if result is None and kind == "function":
            raise refusal("syntax", f"`{name}` has no result type", name.span, "write `: type` after the `)`")
        results = (result or t.Binder("", BOOL, span=span),)
        kind = "function" if result else kind
        requires, ensures, decreases = _only(clauses, "requires", "ensures", "decreases")
        function = t.Function("", params, results, requires, ensures, decreases, bool(ghost), body, kind)
        return replace(function, **self._head(attributes, name, generics))

    def method(self, span: Span, kind: str, *parts: Any) -> t.Node:
        attributes, name, generics, params, results, clauses, body = parts
        requires, ensures, decreases = _only(clauses, "requires", "ensures", "decreases")
        method = t.Method("", params, results or (), requires, ensures, decreases, kind == "lemma", body)
        return replace(method, **self._head(attributes, name, generics))

    def result(self, span: Span, *parts: Any) -> t.Node:
        return t.Binder(str(parts[0]) if len(parts) == 2 else "", parts[-1], span=span)

    def type_param(self, span: Span, variance: str, name: Token, *traits: str) -> t.Node:
        return t.TypeParameter(str(name), tuple(dict.fromkeys(traits)), variance, span=name.span)

    def attribute(self, span: Span, name: Token, *args: t.Expr) -> t.Node:
        for arg in args:
            enforce_limits(arg)
        return t.Attribute(str(name), args, span=span)

    def clauses(self, span: Span, *groups: _Clauses) -> _Clauses:
        return tuple(clause for group in groups for clause in group)

    def clause(self, span: Span, kind: str, attributes: Attributes, exprs: Sequence[t.Expr]) -> _Clauses:
        if kind == "decreases":
            _no_attributes(attributes)
        elif len(exprs) > 1:
            raise refusal("syntax", f"`{kind}` takes one condition", exprs[1].span, "join them with `&&`")
        return tuple((kind, t.Clause(expr, attributes=attributes, span=expr.span)) for expr in exprs)

    # Statements

    def block(self, span: Span, *statements: t.Stmt) -> t.Block:
        return t.Block(statements, span=span)

    def declare(self, span: Span, var: str, patterns: tuple[t.Pattern, ...], values: Any) -> t.Node:
        return t.Declare(patterns, values or (), var != "var", span=span)

    def declare_such_that(self, span: Span, var: str, patterns: Sequence[t.Pattern], condition: t.Expr) -> t.Node:
        return t.Choose(tuple(replace(b, ghost=var != "var") for b in variables(patterns)), condition, True, span=span)

    def assign(self, span: Span, names: Sequence[Token], values: tuple[t.Expr, ...]) -> t.Node:
        return t.Assign(tuple(self.name(name.span, name) for name in names), values, span=span)

    def assign_such_that(self, span: Span, names: Sequence[Token], condition: t.Expr) -> t.Node:
        return t.Choose(tuple(t.Binder(str(name), span=name.span) for name in names), condition, False, span=span)

    def perform(self, span: Span, name: Token, type_args: Any, arguments: Any) -> t.Node:
        return t.Perform(self.apply(span, self.name(name.span, name), type_args, arguments), span=span)

    def if_statement(self, span: Span, condition: t.Expr, then: t.Block, otherwise: Any) -> t.Node:
        chained = isinstance(otherwise, t.If)
        return t.If(condition, then, self.block(otherwise.span, otherwise) if chained else otherwise, span=span)

    def switch(self, span: Span, subject: t.Expr, *cases: t.Case) -> t.Node:
        return t.Switch(subject, cases, span=span)

    def statement_case(self, span: Span, patterns: tuple[t.Pattern, ...], *statements: t.Stmt) -> t.Node:
        return t.Case(patterns, t.Block(statements, span=span), span=span)

    def while_loop(self, span: Span, condition: t.Expr, clauses: _Clauses, body: t.Block | None) -> t.Node:
        invariants, decreases = _only(clauses, "invariant", "decreases")
        return t.While(condition, invariants, decreases, _body(body, span), span=span)

    def for_loop(self, span: Span, binder: t.Binder, start: t.Expr, direction: str, *parts: Any) -> t.Node:
        stop, clauses, body = parts
        [invariants] = _only(clauses, "invariant")
        return t.For(binder, start, stop, direction == "downto", invariants, _body(body, span), span=span)

    def labelled(self, span: Span, name: Token, statement: t.Stmt) -> t.Node:
        if isinstance(statement, t.While | t.For | t.Block) and not statement.label:
            return replace(statement, label=str(name))
        raise refusal("unsupported", "only a loop or a block can have a label", name.span, "add braces")

    def jump(self, span: Span, kind: str, label: Token | None) -> t.Node:
        return t.Jump(kind, str(label or ""), span=span)

    def return_statement(self, span: Span, values: Any) -> t.Node:
        return t.Return(values or (), span=span)

    def forall_statement(self, span: Span, domain: Domain, clauses: _Clauses, body: t.Block | None) -> t.Node:
        [ensures] = _only(clauses, "ensures")
        return t.Forall(domain[0], domain[1], ensures, _body(body, span), domain[2], span=span)

    def assertion(self, span: Span, attributes: Attributes, condition: t.Expr, proof: Any = None) -> t.Node:
        _no_attributes(attributes)
        return t.Assert(condition, proof, span=span)

    def calc(self, span: Span, usual: str | None, *parts: Any) -> t.Node:
        steps = parts[1:-1:2]
        ops = tuple(op or usual or "==" for op, _ in steps)
        return t.Calc(parts[::2], ops, tuple(hint for _, hint in steps), span=span)

    def calc_step(self, span: Span, op: str | None, *hints: t.Stmt) -> tuple[str | None, t.Block]:
        only = hints[0] if len(hints) == 1 else None
        return op, only if isinstance(only, t.Block) else t.Block(hints, span=span)
