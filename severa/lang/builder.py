"""The rules of grammar.lark for types, patterns and expressions: one method each, given the span and the parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

from severa.lang import tree as t
from severa.lang.lexer import Token, number_value, text_value
from severa.lang.source import Span, refusal
from severa.lang.tree import COMPARISONS, LEVEL
from severa.lang.types import BOOL, STRING, TUPLE, UNTYPED, Type
from severa.lang.walk import enforce_limits, join

MAX_TYPE_DEPTH = 40
Attributes = tuple[t.Attribute, ...]
Domain = tuple[tuple[t.Binder, ...], t.Expr | None, Attributes]
_LISTS = {"params", "type_params", "attributes", "types", "exprs", "patterns", "alternatives", "arguments", "names"}
_WORDS = {"function_kind", "method_kind", "ghost", "variance", "trait", "clause_kind", "arrow", "calc_op", "ghost_var"}
_WORDS |= {"direction", "jump_kind", "bullet", "prefix", "quantifier", "member", "type_name"}


class TokenText(str):
    """A word's text, which knows its kind and its place."""

    kind: str
    span: Span

    def __new__(cls, word: Token) -> Self:
        token = super().__new__(cls, word.text)
        token.kind, token.span = word.kind, word.span
        return token


def variables(patterns: Sequence[t.Pattern]) -> tuple[t.Binder, ...]:
    for pattern in patterns:
        if not isinstance(pattern, t.Binder):
            raise refusal("syntax", "`:|` binds plain variables", pattern.span, "write a name")
    return tuple(p for p in patterns if isinstance(p, t.Binder))


def _type(name: str, args: Sequence[Type], span: Span) -> Type:
    level = list(args)
    for _ in range(MAX_TYPE_DEPTH):
        level = [arg for outer in level for arg in outer.args]
    if level:
        raise refusal("too-deep", f"a type is nested over {MAX_TYPE_DEPTH} deep", span, "use a datatype")
    return Type(name, tuple(args), span)


class ExpressionBuilder:
    def __init__(self) -> None:
        self.bracketed: dict[Span, tuple[Type, ...]] = {}

    def build(self, rule: str, span: Span, parts: list[Any]) -> Any:
        if rule in _LISTS:
            return tuple(parts)
        return "".join(parts) if rule in _WORDS else getattr(self, rule)(span, *parts)

    # Types

    def named_type(self, span: Span, name: str, args: Sequence[Type] = ()) -> Type:
        return replace(STRING, span=span) if name == "string" and not args else _type(name, args, span)

    def tuple_type(self, span: Span, parts: tuple[Type, ...] = ()) -> Type:
        # `(a, b) -> c` takes two arguments and `((a, b)) -> c` one, so `function_type` must see the brackets.
        self.bracketed[span] = parts
        return replace(parts[0], span=span) if len(parts) == 1 else _type(TUPLE, parts, span)

    def function_type(self, span: Span, left: Type, arrow: str, right: Type) -> Type:
        return _type(arrow, (*self.bracketed.get(left.span, (left,)), right), span)

    # Patterns and bound variables

    def binder(self, span: Span, name: TokenText, type: Type | None) -> t.Binder:
        return t.Binder(str(name), type or UNTYPED, span=span)

    def negative_pattern(self, span: Span, literal: t.Literal) -> t.Node:
        if isinstance(literal.value, bool | str):
            raise refusal("syntax", "only a number can be negative", span, "remove the `-`")
        return t.Literal(literal.kind, -literal.value, span=span)

    def shape(self, span: Span, name: TokenText | None, *parts: t.Pattern) -> t.Node:
        return parts[0] if name is None and len(parts) == 1 else t.Shape(str(name or TUPLE), parts, span=span)

    def bound(self, span: Span, binder: t.Binder, source: Any, attributes: Attributes, range: Any) -> Any:
        member = source and t.Binary("in", t.Name(binder.name, span=binder.span), source, span=span)
        return binder, [condition for condition in (member, range) if condition], attributes

    def domain(self, span: Span, *bounds: Any) -> Domain:
        conditions = [condition for bound in bounds for condition in bound[1]]
        attributes = tuple(attribute for bound in bounds for attribute in bound[2])
        return tuple(bound[0] for bound in bounds), join("&&", conditions, span) if conditions else None, attributes

    # Expressions

    def expr(self, span: Span, *parts: Any) -> t.Node:
        return replace(group(parts[::2], parts[1::2]), span=span)

    def operator(self, span: Span, op: TokenText) -> tuple[str, Span]:
        return str(op), span

    def bulleted(self, span: Span, bullet: str, operand: t.Expr) -> t.Node:
        before = span.source.text[max(0, span.start - 200) : span.start].rstrip()
        if before.endswith(("&&", "||", "+", "-", "!=", " ==", " <", " >", " <=", " >=")):
            raise refusal("syntax", f"unexpected `{bullet}`", span, "an operand is missing before it")
        return operand

    def convert(self, span: Span, operand: t.Expr, name: str) -> t.Node:
        return t.Convert(operand, Type(name, (), span), span=span)

    def prefixed(self, span: Span, op: str, operand: t.Expr) -> t.Node:
        return t.Unary(op[0], t.Unary("!", operand, span=span) if op == "!!" else operand, span=span)

    def conditional(self, span: Span, condition: t.Expr, then: t.Expr, otherwise: t.Expr) -> t.Node:
        return t.Conditional(condition, then, otherwise, span=span)

    def let(self, span: Span, var: str, patterns: Any, values: tuple[t.Expr, ...], body: t.Expr) -> t.Node:
        return t.Let(patterns, values, body, var != "var", span=span)

    def let_such_that(self, span: Span, var: str, patterns: Any, condition: t.Expr, body: t.Expr) -> t.Node:
        return t.LetSuchThat(variables(patterns), condition, body, span=span)

    def match(self, span: Span, subject: t.Expr, *cases: t.Case) -> t.Node:
        return t.Match(subject, cases, span=span)

    def expr_case(self, span: Span, patterns: tuple[t.Pattern, ...], body: t.Expr) -> t.Node:
        return t.Case(patterns, body, span=span)

    def quantified(self, span: Span, kind: str, domain: Domain, body: t.Expr) -> t.Node:
        return t.Comprehension(kind, domain[0], domain[1], body, None, domain[2], span=span)

    def set_comprehension(self, span: Span, domain: Domain, body: t.Expr | None) -> t.Node:
        if body is None and len(domain[0]) > 1:
            help = "add `:: element`; as one argument among several, put the comprehension in parentheses"
            raise refusal("syntax", "a set over several variables must say what it collects", span, help)
        return self.quantified(span, "set", domain, body or t.Name(domain[0][0].name, span=domain[0][0].span))

    def map_comprehension(self, span: Span, domain: Domain, first: t.Expr, second: t.Expr | None) -> t.Node:
        return t.Comprehension("map", domain[0], domain[1], second or first, second and first, domain[2], span=span)

    def lambda_params(self, span: Span, *params: Any) -> tuple[t.Binder, ...]:
        return tuple(p if isinstance(p, t.Binder) else self.binder(span, p, None) for p in params)

    def lambda_expr(self, span: Span, binders: tuple[t.Binder, ...], *parts: t.Expr) -> t.Node:
        return t.Lambda(binders, join("&&", parts[:-1], span) if parts[:-1] else None, parts[-1], span=span)

    def hinted(self, span: Span, hint: t.Stmt, body: t.Expr) -> t.Node:
        return t.Hinted(hint, body, span=span)

    def lemma_then(self, span: Span, call: t.Expr, body: t.Expr) -> t.Node:
        return t.Hinted(t.Perform(call, span=call.span), body, span=span)

    def argument(self, span: Span, label: TokenText | None, value: t.Expr) -> tuple[str, t.Expr]:
        return str(label or ""), value

    def apply(self, span: Span, target: t.Expr, type_args: Any, arguments: Sequence[tuple[str, t.Expr]]) -> t.Expr:
        labels = tuple(label for label, _ in arguments)
        return t.Apply(target, tuple(a for _, a in arguments), type_args or (), labels * any(labels), span=span)

    def field_access(self, span: Span, target: t.Expr, name: str) -> t.Node:
        return t.Field(target, name, span=span)

    def field_value(self, span: Span, name: TokenText, value: t.Expr) -> tuple[str, t.Expr]:
        return str(name), value

    def field_update(self, span: Span, target: t.Expr, *updates: tuple[str, t.Expr]) -> t.Node:
        return t.FieldUpdate(target, tuple(name for name, _ in updates), tuple(v for _, v in updates), span=span)

    def index(self, span: Span, target: t.Expr, index: t.Expr) -> t.Node:
        return t.Index(target, index, span=span)

    def slice(self, span: Span, target: t.Expr, low: t.Expr | None, high: t.Expr | None) -> t.Node:
        return t.Slice(target, low, high, span=span)

    def update(self, span: Span, target: t.Expr, index: t.Expr, value: t.Expr) -> t.Node:
        return t.Update(target, index, value, span=span)

    def name(self, span: Span, name: TokenText) -> t.Name:
        return t.Name(str(name), span=span)

    def parenthesised(self, span: Span, *items: t.Expr) -> t.Node:
        return replace(items[0], span=span) if len(items) == 1 else t.Display(TUPLE, items, span=span)

    def seq_display(self, span: Span, *items: t.Expr) -> t.Node:
        return t.Display("seq", items, span=span)

    def set_display(self, span: Span, *items: t.Expr) -> t.Node:
        return t.Display("set", items, span=span)

    def multiset_display(self, span: Span, *items: t.Expr) -> t.Node:
        return t.Display("multiset", items, span=span)

    def map_display(self, span: Span, *items: t.Expr) -> t.Node:
        return t.Display("map", items, span=span)

    def multiset_of(self, span: Span, operand: t.Expr) -> t.Node:
        return t.Unary("multiset", operand, span=span)

    def tabulate(self, span: Span, size: t.Expr, function: t.Expr) -> t.Node:
        return t.Tabulate(size, function, span=span)

    def size(self, span: Span, operand: t.Expr) -> t.Node:
        return t.Unary("|", operand, span=span)

    def literal(self, span: Span, token: TokenText) -> t.Node:
        if token.kind in ("TEXT", "CHARACTER"):
            return t.Literal("string" if token.kind == "TEXT" else "char", text_value(span), span=span)
        if token.kind == "REAL_NUMBER":
            return t.Literal("real", number_value(span), span=span)
        if token.kind == "INTEGER":
            return t.Literal("int", int(number_value(span)), span=span)
        return t.Literal("bool", token == "true", span=span)


def group(operands: Sequence[t.Expr], operators: Sequence[tuple[str, Span]]) -> t.Expr:
    if not operators:
        return operands[0]
    level = min(LEVEL[op] for op, _ in operators)
    cuts = [i for i, (op, _) in enumerate(operators) if LEVEL[op] == level]
    parts = [group(operands[a + 1 : b + 1], operators[a + 1 : b]) for a, b in pairwise([-1, *cuts, len(operators)])]
    ops = [operators[i][0] for i in cuts]
    span = parts[0].span.to(parts[-1].span)
    if ops[0] in COMPARISONS and len(ops) > 1:
        chains = any(set(ops) <= allowed for allowed in ({"<", "<=", "==", "!="}, {">", ">=", "==", "!="}, {"!!"}))
        if not chains or ops.count("!=") > 1:
            raise refusal("syntax", "these comparisons do not chain", span, "join them with `&&`, or add parentheses")
        return t.Chain(tuple(ops), tuple(parts), span=span)
    if level in (LEVEL["==>"], LEVEL["&&"]) and len(set(ops)) > 1:
        other, place = next(operators[i] for i in cuts if operators[i][0] != ops[0])
        raise refusal("syntax", f"`{ops[0]}` and `{other}` cannot be mixed", place, "add parentheses")
    if ops[0] == "==>":
        result = parts[-1]
        for part in reversed(parts[:-1]):
            result = t.Binary("==>", part, result, span=part.span.to(span))
        return result
    result = parts[0]
    for op, part in zip(ops, parts[1:], strict=True):
        result = t.Binary(op, result, part, span=span.to(part.span))
    return result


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
    def _head(self, attributes: Attributes, name: TokenText, type_params: Sequence[t.Node] = ()) -> dict[str, Any]:
        return {"name": str(name), "attributes": attributes, "type_params": type_params, "span": name.span}

    # Declarations

    def include(self, span: Span, path: TokenText) -> t.Node:
        return t.Include(text_value(path.span), span=path.span)

    def datatype(
        self, span: Span, attributes: Attributes, name: TokenText, generics: Any, *constructors: Any
    ) -> t.Node:
        return t.Datatype(constructors=constructors, **self._head(attributes, name, generics))

    def constructor(self, span: Span, attributes: Attributes, name: TokenText, *fields: t.Binder) -> t.Node:
        return t.Constructor(str(name), fields, attributes=attributes, span=name.span)

    def param(self, span: Span, attributes: Attributes, ghost: str, name: Any, type: Type, default: Any) -> t.Node:
        return t.Binder(str(name or ""), type, bool(ghost), default, attributes=attributes, span=span)

    field = param

    def synonym(self, span: Span, attributes: Attributes, name: TokenText, generics: Any, meaning: Type) -> t.Node:
        return t.Synonym(meaning=meaning, **self._head(attributes, name, generics))

    def const(self, span: Span, ghost: str, attributes: Attributes, name: TokenText, type: Any, value: Any) -> t.Node:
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

    def type_param(self, span: Span, variance: str, name: TokenText, *traits: str) -> t.Node:
        return t.TypeParameter(str(name), tuple(dict.fromkeys(traits)), variance, span=name.span)

    def attribute(self, span: Span, name: TokenText, *args: t.Expr) -> t.Node:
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

    def assign(self, span: Span, names: Sequence[TokenText], values: tuple[t.Expr, ...]) -> t.Node:
        return t.Assign(tuple(self.name(name.span, name) for name in names), values, span=span)

    def assign_such_that(self, span: Span, names: Sequence[TokenText], condition: t.Expr) -> t.Node:
        return t.Choose(tuple(t.Binder(str(name), span=name.span) for name in names), condition, False, span=span)

    def perform(self, span: Span, name: TokenText, type_args: Any, arguments: Any) -> t.Node:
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

    def labelled(self, span: Span, name: TokenText, statement: t.Stmt) -> t.Node:
        if isinstance(statement, t.While | t.For | t.Block) and not statement.label:
            return replace(statement, label=str(name))
        raise refusal("unsupported", "only a loop or a block can have a label", name.span, "add braces")

    def jump(self, span: Span, kind: str, label: TokenText | None) -> t.Node:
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
