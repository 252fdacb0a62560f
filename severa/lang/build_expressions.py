"""The rules of grammar.lark for types, patterns and expressions: one method each, given the span and the parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from severa.lang import tree as t
from severa.lang.lexer import Word, number_value, text_value
from severa.lang.operators import group
from severa.lang.source import Span, refusal
from severa.lang.types import STRING, TUPLE, UNTYPED, Type
from severa.lang.walk import join

MAX_TYPE_DEPTH = 40
Attributes = tuple[t.Attribute, ...]
Domain = tuple[tuple[t.Binder, ...], t.Expr | None, Attributes]
_LISTS = {"params", "type_params", "attributes", "types", "exprs", "patterns", "alternatives", "arguments", "names"}
_WORDS = {"function_kind", "method_kind", "ghost", "variance", "trait", "clause_kind", "arrow", "calc_op", "ghost_var"}
_WORDS |= {"direction", "jump_kind", "bullet", "prefix", "quantifier", "member", "type_name"}


class Token(str):
    """A word's text, which knows its kind and its place."""

    kind: str
    span: Span

    def __new__(cls, word: Word) -> Self:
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

    def binder(self, span: Span, name: Token, type: Type | None) -> t.Binder:
        return t.Binder(str(name), type or UNTYPED, span=span)

    def negative_pattern(self, span: Span, literal: t.Literal) -> t.Node:
        if isinstance(literal.value, bool | str):
            raise refusal("syntax", "only a number can be negative", span, "remove the `-`")
        return t.Literal(literal.kind, -literal.value, span=span)

    def shape(self, span: Span, name: Token | None, *parts: t.Pattern) -> t.Node:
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

    def operator(self, span: Span, op: Token) -> tuple[str, Span]:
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

    def argument(self, span: Span, label: Token | None, value: t.Expr) -> tuple[str, t.Expr]:
        return str(label or ""), value

    def apply(self, span: Span, target: t.Expr, type_args: Any, arguments: Sequence[tuple[str, t.Expr]]) -> t.Expr:
        labels = tuple(label for label, _ in arguments)
        return t.Apply(target, tuple(a for _, a in arguments), type_args or (), labels * any(labels), span=span)

    def field_access(self, span: Span, target: t.Expr, name: str) -> t.Node:
        return t.Field(target, name, span=span)

    def field_value(self, span: Span, name: Token, value: t.Expr) -> tuple[str, t.Expr]:
        return str(name), value

    def field_update(self, span: Span, target: t.Expr, *updates: tuple[str, t.Expr]) -> t.Node:
        return t.FieldUpdate(target, tuple(name for name, _ in updates), tuple(v for _, v in updates), span=span)

    def index(self, span: Span, target: t.Expr, index: t.Expr) -> t.Node:
        return t.Index(target, index, span=span)

    def slice(self, span: Span, target: t.Expr, low: t.Expr | None, high: t.Expr | None) -> t.Node:
        return t.Slice(target, low, high, span=span)

    def update(self, span: Span, target: t.Expr, index: t.Expr, value: t.Expr) -> t.Node:
        return t.Update(target, index, value, span=span)

    def name(self, span: Span, name: Token) -> t.Name:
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

    def literal(self, span: Span, token: Token) -> t.Node:
        if token.kind in ("TEXT", "CHARACTER"):
            return t.Literal("string" if token.kind == "TEXT" else "char", text_value(span), span=span)
        if token.kind == "REAL_NUMBER":
            return t.Literal("real", number_value(span), span=span)
        if token.kind == "INTEGER":
            return t.Literal("int", int(number_value(span)), span=span)
        return t.Literal("bool", token == "true", span=span)
