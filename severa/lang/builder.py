"""Builds the tree as the parser reduces: one method for each rule of grammar.lark, given the rule's span and parts.

The methods are found by the rules' names, and their parameters follow the rules' parts, so read the two side by side.
An optional part that is absent comes as None.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

from severa.lang import tree as t
from severa.lang.lexer import Token, number_value, text_value
from severa.lang.source import Span, refusal
from severa.lang.tree import COMPARISONS, LEVEL
from severa.lang.types import BOOL, STRING, TUPLE, UNTYPED, Type
from severa.lang.walk import enforce_limits, join

MAX_TYPE_DEPTH = 40
# The comparisons that may be chained: ascending, descending, or disjoint.
_CHAINS = ({"<", "<=", "==", "!="}, {">", ">=", "==", "!="}, {"!!"})
# How these end the text before a leading `&&` or `||` shows that an operand is missing, and how far back to look.
_DANGLING_OPERATORS = ("&&", "||", "+", "-", "!=", " ==", " <", " >", " <=", " >=")
_MAX_LOOKBEHIND = 200
Attributes = tuple[t.Attribute, ...]
_Clauses = tuple[tuple[str, t.Clause], ...]
"""Clauses of any kinds, each with its keyword."""
# Rules with no method: these give the tuple of their parts...
_LISTS = {"params", "type_params", "attributes", "types", "exprs", "patterns", "alternatives", "arguments", "names"}
# ...and these their text.
_TEXTS = {"function_kind", "method_kind", "ghost", "variance", "trait", "clause_kind", "arrow", "calc_op", "ghost_var"}
_TEXTS |= {"direction", "jump_kind", "bullet", "prefix", "quantifier", "member", "type_name"}


class TokenText(str):
    """A token's text, which knows its kind and its place."""

    kind: str
    span: Span

    def __new__(cls, token: Token) -> Self:
        text = super().__new__(cls, token.text)
        text.kind = token.kind
        text.span = token.span
        return text


class _Domain(NamedTuple):
    """What stands between a quantifier's keyword and its `::`."""

    binders: tuple[t.Binder, ...]
    range: t.Expr | None
    attributes: Attributes


class _BoundVariable(NamedTuple):
    """One variable of a domain, with the conditions and attributes that are written after it."""

    binder: t.Binder
    conditions: list[t.Expr]
    attributes: Attributes


def _plain_variables(patterns: Sequence[t.Pattern]) -> tuple[t.Binder, ...]:
    """The left side of a `:|`, which the grammar reads as patterns so as to share a rule with `:=`."""
    binders = []
    for pattern in patterns:
        if not isinstance(pattern, t.Binder):
            raise refusal("syntax", "`:|` binds plain variables", pattern.span, "write a name")
        binders.append(pattern)
    return tuple(binders)


def _type(name: str, args: Sequence[Type], span: Span) -> Type:
    """A type with these arguments, unless that is nested too deeply for the passes that recurse over it."""
    level = list(args)
    for _ in range(MAX_TYPE_DEPTH):
        level = [arg for outer in level for arg in outer.args]
    if level:
        raise refusal("too-deep", f"a type is nested over {MAX_TYPE_DEPTH} deep", span, "use a datatype")
    return Type(name, tuple(args), span)


class ExpressionBuilder:
    """The rules for types, patterns and expressions."""

    def __init__(self) -> None:
        self.bracketed: dict[Span, tuple[Type, ...]] = {}
        """For each type that was written in parentheses, the types between them."""

    def build(self, rule: str, span: Span, parts: list[Any]) -> Any:
        """What stands for a rule of this name. The parser calls this at each reduction."""
        if rule in _LISTS:
            return tuple(parts)
        if rule in _TEXTS:
            return "".join(parts)
        return getattr(self, rule)(span, *parts)

    # Types

    def named_type(self, span: Span, name: str, args: Sequence[Type] = ()) -> Type:
        if name == "string" and not args:
            return replace(STRING, span=span)
        return _type(name, args, span)

    def tuple_type(self, span: Span, parts: tuple[Type, ...] = ()) -> Type:
        # `(a, b) -> c` takes two arguments and `((a, b)) -> c` one, so `function_type` must see the brackets.
        self.bracketed[span] = parts
        if len(parts) == 1:
            return replace(parts[0], span=span)
        return _type(TUPLE, parts, span)

    def function_type(self, span: Span, left: Type, arrow: str, right: Type) -> Type:
        params = self.bracketed.get(left.span, (left,))
        return _type(arrow, (*params, right), span)

    # Patterns and bound variables

    def binder(self, span: Span, name: TokenText, type: Type | None) -> t.Binder:
        return t.Binder(str(name), type or UNTYPED, span=span)

    def negative_pattern(self, span: Span, literal: t.Literal) -> t.Node:
        if isinstance(literal.value, bool | str):
            raise refusal("syntax", "only a number can be negative", span, "remove the `-`")
        return t.Literal(literal.kind, -literal.value, span=span)

    def shape(self, span: Span, name: TokenText | None, *parts: t.Pattern) -> t.Node:
        if name is None and len(parts) == 1:
            return parts[0]  # only in parentheses
        return t.Shape(str(name or TUPLE), parts, span=span)

    def bound(
        self, span: Span, binder: t.Binder, collection: t.Expr | None, attributes: Attributes, range: t.Expr | None
    ) -> _BoundVariable:
        conditions: list[t.Expr] = []
        if collection:  # `x <- s` is `x | x in s`
            conditions.append(t.Binary("in", t.Name(binder.name, span=binder.span), collection, span=span))
        if range:
            conditions.append(range)
        return _BoundVariable(binder, conditions, attributes)

    def domain(self, span: Span, *variables: _BoundVariable) -> _Domain:
        conditions = [condition for variable in variables for condition in variable.conditions]
        return _Domain(
            binders=tuple(variable.binder for variable in variables),
            range=join("&&", conditions, span) if conditions else None,
            attributes=tuple(attribute for variable in variables for attribute in variable.attributes),
        )

    # Expressions

    def expr(self, span: Span, *parts: Any) -> t.Node:
        grouped = _group_by_precedence(operands=parts[::2], operators=parts[1::2])
        return replace(grouped, span=span)

    def operator(self, span: Span, op: TokenText) -> tuple[str, Span]:
        return str(op), span

    def bulleted(self, span: Span, bullet: str, operand: t.Expr) -> t.Node:
        # A leading `&&` or `||` means nothing. After another operator, it shows that an operand was left out.
        before = span.source.text[max(0, span.start - _MAX_LOOKBEHIND) : span.start].rstrip()
        if before.endswith(_DANGLING_OPERATORS):
            raise refusal("syntax", f"unexpected `{bullet}`", span, "an operand is missing before it")
        return operand

    def convert(self, span: Span, operand: t.Expr, name: str) -> t.Node:
        return t.Convert(operand, Type(name, (), span), span=span)

    def prefixed(self, span: Span, op: str, operand: t.Expr) -> t.Node:
        if op == "!!":  # The lexer takes two negations for the operator of disjointness.
            operand = t.Unary("!", operand, span=span)
        return t.Unary(op[0], operand, span=span)

    def conditional(self, span: Span, condition: t.Expr, then: t.Expr, otherwise: t.Expr) -> t.Node:
        return t.Conditional(condition, then, otherwise, span=span)

    def let(self, span: Span, var: str, patterns: Any, values: tuple[t.Expr, ...], body: t.Expr) -> t.Node:
        return t.Let(patterns, values, body, ghost=var != "var", span=span)

    def let_such_that(self, span: Span, var: str, patterns: Any, condition: t.Expr, body: t.Expr) -> t.Node:
        return t.LetSuchThat(_plain_variables(patterns), condition, body, span=span)

    def match(self, span: Span, subject: t.Expr, *cases: t.Case) -> t.Node:
        return t.Match(subject, cases, span=span)

    def expr_case(self, span: Span, patterns: tuple[t.Pattern, ...], body: t.Expr) -> t.Node:
        return t.Case(patterns, body, span=span)

    def quantified(self, span: Span, kind: str, domain: _Domain, body: t.Expr) -> t.Node:
        return t.Comprehension(kind, domain.binders, domain.range, body, attributes=domain.attributes, span=span)

    def set_comprehension(self, span: Span, domain: _Domain, body: t.Expr | None) -> t.Node:
        if body is None and len(domain.binders) > 1:
            help = "add `:: element`; as one argument among several, put the comprehension in parentheses"
            raise refusal("syntax", "a set over several variables must say what it collects", span, help)
        if body is None:  # `set x | P` is `set x | P :: x`.
            [binder] = domain.binders
            body = t.Name(binder.name, span=binder.span)
        return self.quantified(span, "set", domain, body)

    def map_comprehension(self, span: Span, domain: _Domain, first: t.Expr, second: t.Expr | None) -> t.Node:
        # It is `map k | P :: first := second`, or with no key, `map k | P :: first`.
        key, value = (first, second) if second else (None, first)
        return t.Comprehension("map", domain.binders, domain.range, value, key, domain.attributes, span=span)

    def lambda_params(self, span: Span, *params: Any) -> tuple[t.Binder, ...]:
        # The one parameter of `x => e` comes as a bare token.
        return tuple(param if isinstance(param, t.Binder) else self.binder(span, param, None) for param in params)

    def lambda_expr(self, span: Span, binders: tuple[t.Binder, ...], *parts: t.Expr) -> t.Node:
        *conditions, body = parts
        requires = join("&&", conditions, span) if conditions else None
        return t.Lambda(binders, requires, body, span=span)

    def hinted(self, span: Span, hint: t.Stmt, body: t.Expr) -> t.Node:
        return t.Hinted(hint, body, span=span)

    def lemma_then(self, span: Span, call: t.Expr, body: t.Expr) -> t.Node:
        return t.Hinted(t.Perform(call, span=call.span), body, span=span)

    def argument(self, span: Span, label: TokenText | None, value: t.Expr) -> tuple[str, t.Expr]:
        return str(label or ""), value

    def apply(self, span: Span, target: t.Expr, type_args: Any, arguments: Sequence[tuple[str, t.Expr]]) -> t.Expr:
        labels = tuple(label for label, _ in arguments)
        args = tuple(value for _, value in arguments)
        if not any(labels):
            labels = ()
        return t.Apply(target, args, type_args or (), labels, span=span)

    def field_access(self, span: Span, target: t.Expr, name: str) -> t.Node:
        return t.Field(target, name, span=span)

    def field_value(self, span: Span, name: TokenText, value: t.Expr) -> tuple[str, t.Expr]:
        return str(name), value

    def field_update(self, span: Span, target: t.Expr, *updates: tuple[str, t.Expr]) -> t.Node:
        names = tuple(name for name, _ in updates)
        values = tuple(value for _, value in updates)
        return t.FieldUpdate(target, names, values, span=span)

    def index(self, span: Span, target: t.Expr, index: t.Expr) -> t.Node:
        return t.Index(target, index, span=span)

    def slice(self, span: Span, target: t.Expr, low: t.Expr | None, high: t.Expr | None) -> t.Node:
        return t.Slice(target, low, high, span=span)

    def update(self, span: Span, target: t.Expr, index: t.Expr, value: t.Expr) -> t.Node:
        return t.Update(target, index, value, span=span)

    def name(self, span: Span, name: TokenText) -> t.Name:
        return t.Name(str(name), span=span)

    def parenthesised(self, span: Span, *items: t.Expr) -> t.Node:
        if len(items) == 1:
            return replace(items[0], span=span)
        return t.Display(TUPLE, items, span=span)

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
        if token.kind == "TEXT":
            return t.Literal("string", text_value(span), span=span)
        if token.kind == "CHARACTER":
            return t.Literal("char", text_value(span), span=span)
        if token.kind == "REAL_NUMBER":
            return t.Literal("real", number_value(span), span=span)
        if token.kind == "INTEGER":
            return t.Literal("int", int(number_value(span)), span=span)
        return t.Literal("bool", token == "true", span=span)


def _group_by_precedence(operands: Sequence[t.Expr], operators: Sequence[tuple[str, Span]]) -> t.Expr:
    """The tree for a flat list of operands with an operator between each two. It is cut at the loosest operators."""
    if not operators:
        return operands[0]

    # Operator `i` stands between operands `i` and `i + 1`. What lies between two cuts has only tighter operators.
    level = min(LEVEL[op] for op, _ in operators)
    cuts = [i for i, (op, _) in enumerate(operators) if LEVEL[op] == level]
    parts = []
    start = 0
    for end in [*cuts, len(operators)]:
        parts.append(_group_by_precedence(operands[start : end + 1], operators[start:end]))
        start = end + 1
    ops = [operators[i][0] for i in cuts]
    span = parts[0].span.to(parts[-1].span)

    # Now join the parts. Comparisons chain, and Dafny lets neither `&&` mix with `||` nor `==>` with `<==`.
    if ops[0] in COMPARISONS and len(ops) > 1:
        one_direction = any(set(ops) <= allowed for allowed in _CHAINS)
        if not one_direction or ops.count("!=") > 1:
            raise refusal("syntax", "these comparisons do not chain", span, "join them with `&&`, or add parentheses")
        return t.Chain(tuple(ops), tuple(parts), span=span)
    if level in (LEVEL["==>"], LEVEL["&&"]) and len(set(ops)) > 1:
        other, place = next(operators[i] for i in cuts if operators[i][0] != ops[0])
        raise refusal("syntax", f"`{ops[0]}` and `{other}` cannot be mixed", place, "add parentheses")
    if ops[0] == "==>":  # the only operator that groups to the right
        result = parts[-1]
        for part in reversed(parts[:-1]):
            result = t.Binary("==>", part, result, span=part.span.to(span))
        return result
    result = parts[0]
    for op, part in zip(ops, parts[1:], strict=True):
        result = t.Binary(op, result, part, span=span.to(part.span))
    return result


def _clauses_by_kind(clauses: _Clauses, *kinds: str) -> list[Any]:
    """The clauses of each of these kinds; any other is refused. Those of `decreases` are bare expressions."""
    found: dict[str, list[t.Node]] = {kind: [] for kind in kinds}
    for kind, clause in clauses:
        if kind not in kinds:
            raise refusal("syntax", f"`{kind}` does not belong here", clause.span, f"use `{'` or `'.join(kinds)}`")
        found[kind].append(clause.condition if kind == "decreases" else clause)
    return [tuple(found[kind]) for kind in kinds]


def _required_body(block: t.Block | None, span: Span) -> t.Block:
    if block is None:
        raise refusal("no-body", "with no body, this would be believed and not proved", span, "give it a body in `{ }`")
    return block


def _no_attributes(attributes: Attributes) -> None:
    """Refuse attributes where the grammar reads them only so that the message can name them."""
    if attributes:
        first = attributes[0]
        raise refusal("attribute", f"`{{:{first.name}}}` is not allowed here", first.span, "remove it")


class DeclarationBuilder(ExpressionBuilder):
    """The rules for declarations and statements, and so the whole grammar."""

    def _head(self, attributes: Attributes, name: TokenText, type_params: Sequence[t.Node] = ()) -> dict[str, Any]:
        """The fields that every declaration has."""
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
        name = str(name or "")  # A field may have none.
        return t.Binder(name, type, ghost=bool(ghost), default=default, attributes=attributes, span=span)

    field = param

    def synonym(self, span: Span, attributes: Attributes, name: TokenText, generics: Any, meaning: Type) -> t.Node:
        return t.Synonym(meaning=meaning, **self._head(attributes, name, generics))

    def const(self, span: Span, ghost: str, attributes: Attributes, name: TokenText, type: Any, value: Any) -> t.Node:
        head = self._head(attributes, name)
        results = (t.Binder("", type or UNTYPED, span=span),)
        return t.Function(params=(), results=results, ghost=bool(ghost), body=value, kind="const", **head)

    def function(self, span: Span, ghost: str, kind: str, *parts: Any) -> t.Node:
        attributes, name, generics, params, result, clauses, body = parts
        if result is None and kind == "function":
            raise refusal("syntax", f"`{name}` has no result type", name.span, "write `: type` after the `)`")
        results = (result or t.Binder("", BOOL, span=span),)
        if result:
            kind = "function"  # A predicate with a result written out is printed back as a function.
        requires, ensures, decreases = _clauses_by_kind(clauses, "requires", "ensures", "decreases")
        return t.Function(
            **self._head(attributes, name, generics),
            params=params,
            results=results,
            requires=requires,
            ensures=ensures,
            decreases=decreases,
            ghost=bool(ghost),
            body=body,
            kind=kind,
        )

    def method(self, span: Span, kind: str, *parts: Any) -> t.Node:
        attributes, name, generics, params, results, clauses, body = parts
        requires, ensures, decreases = _clauses_by_kind(clauses, "requires", "ensures", "decreases")
        return t.Method(
            **self._head(attributes, name, generics),
            params=params,
            results=results or (),
            requires=requires,
            ensures=ensures,
            decreases=decreases,
            ghost=kind == "lemma",
            body=body,
        )

    def result(self, span: Span, *parts: Any) -> t.Node:
        # It is `(name: type)`, or only a type.
        name = str(parts[0]) if len(parts) == 2 else ""
        return t.Binder(name, parts[-1], span=span)

    def type_param(self, span: Span, variance: str, name: TokenText, *traits: str) -> t.Node:
        distinct_traits = tuple(dict.fromkeys(traits))
        return t.TypeParameter(str(name), distinct_traits, variance, span=name.span)

    def attribute(self, span: Span, name: TokenText, *args: t.Expr) -> t.Node:
        # No walk enters an attribute, so the limits on its declaration would miss these.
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
        return t.Declare(patterns, values or (), ghost=var != "var", span=span)

    def declare_such_that(self, span: Span, var: str, patterns: Sequence[t.Pattern], condition: t.Expr) -> t.Node:
        binders = tuple(replace(binder, ghost=var != "var") for binder in _plain_variables(patterns))
        return t.Choose(binders, condition, declares=True, span=span)

    def assign(self, span: Span, names: Sequence[TokenText], values: tuple[t.Expr, ...]) -> t.Node:
        targets = tuple(self.name(name.span, name) for name in names)
        return t.Assign(targets, values, span=span)

    def assign_such_that(self, span: Span, names: Sequence[TokenText], condition: t.Expr) -> t.Node:
        binders = tuple(t.Binder(str(name), span=name.span) for name in names)
        return t.Choose(binders, condition, declares=False, span=span)

    def perform(self, span: Span, name: TokenText, type_args: Any, arguments: Any) -> t.Node:
        call = self.apply(span, self.name(name.span, name), type_args, arguments)
        return t.Perform(call, span=span)

    def if_statement(self, span: Span, condition: t.Expr, then: t.Block, otherwise: t.Block | t.If | None) -> t.Node:
        if isinstance(otherwise, t.If):
            otherwise = self.block(otherwise.span, otherwise)
        return t.If(condition, then, otherwise, span=span)

    def switch(self, span: Span, subject: t.Expr, *cases: t.Case) -> t.Node:
        return t.Switch(subject, cases, span=span)

    def statement_case(self, span: Span, patterns: tuple[t.Pattern, ...], *statements: t.Stmt) -> t.Node:
        return t.Case(patterns, t.Block(statements, span=span), span=span)

    def while_loop(self, span: Span, condition: t.Expr, clauses: _Clauses, body: t.Block | None) -> t.Node:
        invariants, decreases = _clauses_by_kind(clauses, "invariant", "decreases")
        return t.While(condition, invariants, decreases, _required_body(body, span), span=span)

    def for_loop(self, span: Span, binder: t.Binder, start: t.Expr, direction: str, *parts: Any) -> t.Node:
        stop, clauses, body = parts
        [invariants] = _clauses_by_kind(clauses, "invariant")
        downward = direction == "downto"
        return t.For(binder, start, stop, downward, invariants, _required_body(body, span), span=span)

    def labelled(self, span: Span, name: TokenText, statement: t.Stmt) -> t.Node:
        if isinstance(statement, t.While | t.For | t.Block) and not statement.label:
            return replace(statement, label=str(name))
        raise refusal("unsupported", "only a loop or a block can have a label", name.span, "add braces")

    def jump(self, span: Span, kind: str, label: TokenText | None) -> t.Node:
        return t.Jump(kind, str(label or ""), span=span)

    def return_statement(self, span: Span, values: Any) -> t.Node:
        return t.Return(values or (), span=span)

    def forall_statement(self, span: Span, domain: _Domain, clauses: _Clauses, body: t.Block | None) -> t.Node:
        [ensures] = _clauses_by_kind(clauses, "ensures")
        body = _required_body(body, span)
        return t.Forall(domain.binders, domain.range, ensures, body, domain.attributes, span=span)

    def assertion(self, span: Span, attributes: Attributes, condition: t.Expr, proof: Any = None) -> t.Node:
        _no_attributes(attributes)
        return t.Assert(condition, proof, span=span)

    def calc(self, span: Span, default_op: str | None, *parts: Any) -> t.Node:
        # Lines and steps take turns, and the step after the last line leads nowhere.
        lines = parts[::2]
        steps = parts[1:-1:2]
        ops = tuple(op or default_op or "==" for op, _ in steps)
        hints = tuple(hint for _, hint in steps)
        return t.Calc(lines, ops, hints, span=span)

    def calc_step(self, span: Span, op: str | None, *hints: t.Stmt) -> tuple[str | None, t.Block]:
        if len(hints) == 1 and isinstance(hints[0], t.Block):
            return op, hints[0]
        return op, t.Block(hints, span=span)
