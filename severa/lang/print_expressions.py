"""Types, patterns and expressions to Dafny 4 text, with the brackets that either version of Dafny needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from fractions import Fraction

from severa.lang import tree as t
from severa.lang.source import Span
from severa.lang.tree import COMPARISONS, LEVEL, LEVELS
from severa.lang.types import ARROWS, STRING, TUPLE, UNTYPED, Type

_ENDLESS, _CONVERT, _PREFIX, _ATOM = -1, len(LEVELS), len(LEVELS) + 1, len(LEVELS) + 2
_BRACKETS = {"seq": "[]", "set": "{}", "multiset": "{}", "map": "[]", TUPLE: "()"}
_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", "\0": "\\0", "\\": "\\\\"}
WIDTH = 100


def as_expression(node: t.Node) -> t.Expr:
    assert isinstance(node, t.Expr)
    return node


def decimal(value: Fraction) -> str | None:
    """A non-negative rational in decimal, if it has such a form."""
    places = value.denominator.bit_length()
    scaled, rest = divmod(value.numerator * 10**places, value.denominator)
    if rest:
        return None
    whole, part = divmod(scaled, 10**places)
    return f"{whole}.{str(part).zfill(places).rstrip('0') or '0'}"


def indent(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")


class ExpressionPrinter(ABC):
    """Prints for people. The methods up to `escape` are where the text for the verifier differs."""

    @abstractmethod
    def statement(self, s: t.Stmt) -> str: ...

    def name(self, name: str) -> str:
        return name

    def variable(self, name: str) -> str:
        return name

    def mark(self, span: Span) -> str:
        """Called at the start of each line that stands for a place in the source."""
        return ""

    def top(self, e: t.Expr) -> str:
        """An expression that is closed off by what surrounds it."""
        return self.expr(e, _ENDLESS)

    def condition(self, e: t.Expr) -> str:
        """The expression of a clause or an assertion."""
        return self.expr(e, 0 if isinstance(e, t.Lambda | t.Hinted) else _ENDLESS)

    def multiline(self, e: t.Expr) -> bool:
        return len(self.top(e)) > WIDTH

    def escape(self, character: str) -> str:
        return character if character.isprintable() else f"\\U{{{ord(character):X}}}"

    # Types and expressions

    def type(self, type: Type) -> str:
        if type == STRING:
            return "string"
        args = [self.type(arg) for arg in type.args]
        if type.name == TUPLE:
            return f"({', '.join(args)})"
        if type.name in ARROWS:
            bare = len(args) == 2 and type.args[0].name not in (TUPLE, *ARROWS)
            return f"{args[0] if bare else '(' + ', '.join(args[:-1]) + ')'} {type.name} {args[-1]}"
        return self.name(type.name) + self.type_args(type.args)

    def type_args(self, args: Sequence[Type]) -> str:
        return f"<{', '.join(map(self.type, args))}>" if args else ""

    def literal(self, e: t.Literal) -> str:
        if isinstance(e.value, str):
            quote = '"' if e.kind == "string" else "'"
            escaped = ("\\" + c if c == quote else _ESCAPES.get(c) or self.escape(c) for c in e.value)
            return quote + "".join(escaped) + quote
        if e.kind == "real":
            value = abs(Fraction(e.value))
            return "-" * (e.value < 0) + (decimal(value) or f"({value.numerator}.0 / {value.denominator}.0)")
        return str(e.value).lower()

    def expr(self, e: t.Expr, context: int = 0) -> str:
        text, level = self._expr(e)
        return f"({text})" if level < context else text

    def items(self, items: Iterable[t.Expr], labels: Sequence[str] = ()) -> str:
        texts = [self.expr(item) for item in items]
        # `a < b, c > (d)` would read as type arguments.
        risky = len(texts) > 1 and any("> (" in text for text in texts)
        texts = [f"({text})" if risky and " < " in text else text for text in texts]
        return ", ".join(f"{labels[i]} := {text}" if labels and labels[i] else text for i, text in enumerate(texts))

    def _expr(self, e: t.Expr) -> tuple[str, int]:
        match e:
            case t.Literal():
                text = self.literal(e)
                return text, _PREFIX if text.startswith("-") else _ATOM
            case t.Unary("|", operand):
                text = self.expr(operand)
                return f"|({text})|" if text.endswith("|") or text.startswith("|") else f"|{text}|", _ATOM
            case t.Unary("!" | "-" as op, operand):
                return op + self.expr(operand, _ATOM), _PREFIX
            case t.Binary(op, left, right):
                level = LEVEL[op]
                leans_left = op not in (*COMPARISONS, "==>") and (
                    level > LEVEL["&&"] or (isinstance(left, t.Binary) and left.op == op)
                )
                leans_right = op == "==>" and isinstance(right, t.Binary) and right.op == op
                texts = self.expr(left, level + (not leans_left)), self.expr(right, level + (not leans_right))
                return f" {op} ".join(texts), level
            case t.Chain(ops, operands):
                first, *rest = (self.expr(operand, LEVEL["=="] + 1) for operand in operands)
                return first + "".join(f" {op} {text}" for op, text in zip(ops, rest, strict=True)), LEVEL["=="]
            case t.Convert(operand, to):
                # Parenthesised as an operand, because Dafny reads `x as T < y` as the start of type arguments.
                return f"({self.expr(operand, _PREFIX)} as {self.type(to)})", _ATOM
            case t.Conditional() | t.Let() | t.LetSuchThat() | t.Match() | t.Comprehension() | t.Lambda() | t.Hinted():
                return self._endless(e), _ENDLESS
        return self._atom(e), _ATOM

    def _atom(self, e: t.Expr) -> str:
        match e:
            case t.Name(name):
                return self.variable(name)
            case t.FunctionValue(name):
                return self.name(name)
            case t.Unary(op, operand):
                return f"{op}({self.top(operand)})"
            case t.Apply(target, args, type_args, labels):
                return f"{self.expr(target, _ATOM)}{self.type_args(type_args)}({self.items(args, labels)})"
            case t.Call(name, args, type_args, _, constant):
                return self.name(name) + ("" if constant else f"{self.type_args(type_args)}({self.items(args)})")
            case t.Construct(name, args, qualifier):
                prefix = f"{self.name(qualifier)}." if qualifier else ""
                return prefix + self.name(name) + (f"({self.items(args)})" if args else "")
            case t.Field(target, name):
                text = self.expr(target, _ATOM)
                return (
                    f"({text}).{self.name(name)}"
                    if text[-1].isdigit() and name.isdigit()
                    else f"{text}.{self.name(name)}"
                )
            case t.Index(target, index):
                return f"{self.expr(target, _ATOM)}[{self.expr(index)}]"
            case t.Slice(target, low, high):
                return f"{self.expr(target, _ATOM)}[{self.expr(low) if low else ''}..{self.expr(high) if high else ''}]"
            case t.Update(target, index, value):
                return f"{self.expr(target, _ATOM)}[{self.expr(index)} := {self.expr(value)}]"
            case t.FieldUpdate(target, names, values):
                return f"{self.expr(target, _ATOM)}.({self.items(values, [self.name(name) for name in names])})"
            case t.Display(kind, items):
                keys = [self.expr(key) for key in items[::2]] if kind == "map" else []
                inside = self.items(items[1::2], keys) if keys else self.items(items)
                return f"{kind * (kind in ('map', 'multiset'))}{_BRACKETS[kind][0]}{inside}{_BRACKETS[kind][1]}"
            case t.Tabulate(size, function):
                return f"seq({self.expr(size)}, {self.top(function)})"
        raise AssertionError(e)

    def _tail(self, e: t.Expr) -> str:
        """An open expression's end. Bare, a hint could end a statement, and a lambda swallow the clause above."""
        return self.expr(e) if isinstance(e, t.Hinted | t.Lambda) else self.top(e)

    def _endless(self, e: t.Expr) -> str:
        match e:
            case t.Conditional(condition, then, otherwise):
                return f"if {self.expr(condition)} then {self.expr(then)} else {self._tail(otherwise)}"
            case t.Let(body=body) | t.LetSuchThat(body=body) | t.Hinted(body=body):
                return f"{self._preamble(e)} {self._tail(body)}"
            case t.Match(subject, cases):
                arms = "".join(f"{self.case(c)} {self.expr(as_expression(c.body))} " for c in cases)
                return f"match {self.expr(subject)} {{ {arms}}}"
            case t.Comprehension(kind, _, _, body, key):
                if kind == "set" and [body] == [t.Name(b.name) for b in e.binders] and e.range:
                    return f"set {self.domain(e)}"
                if key:
                    return f"{kind} {self.domain(e)} :: {self.expr(key)} := {self.expr(body)}"
                return f"{kind} {self.domain(e)} :: {self.expr(body) if kind == 'map' else self._tail(body)}"
            case t.Lambda(binders, requires, body):
                demand = f" requires {self.expr(requires)}" if requires else ""
                return f"({self.patterns(binders)}){demand} => {self._tail(body)}"
        raise AssertionError(e)

    def _preamble(self, e: t.Let | t.LetSuchThat | t.Hinted) -> str:
        if isinstance(e, t.Hinted):
            return self.statement(e.hint)
        if isinstance(e, t.LetSuchThat):
            return f"var {self.patterns(e.binders)} :| {self.expr(e.condition)};"
        return f"{'ghost ' * e.ghost}var {self.patterns(e.patterns)} := {self.items(e.values)};"

    def domain(self, node: t.Comprehension | t.Forall) -> str:
        range = f" | {self.expr(node.range)}" if node.range else ""
        return f"{self.patterns(node.binders)} {self.attributes(node.attributes)}".rstrip() + range

    def case(self, case: t.Case) -> str:
        return f"case {' | '.join(self.patterns([pattern]) for pattern in case.patterns)} =>"

    def patterns(self, patterns: Iterable[t.Pattern]) -> str:
        return ", ".join(map(self._pattern, patterns))

    def _pattern(self, p: t.Pattern) -> str:
        if isinstance(p, t.Literal):
            return self.literal(p)
        if isinstance(p, t.Shape):
            return f"{'' if p.name == TUPLE else self.name(p.name)}({self.patterns(p.parts)})"
        return self.variable(p.name) + ("" if p.type == UNTYPED else f": {self.type(p.type)}")

    def attributes(self, attributes: Iterable[t.Attribute]) -> str:
        return "".join(f"{{:{a.name}{' ' * bool(a.args)}{self.items(a.args)}}} " for a in attributes)

    def body(self, e: t.Expr) -> str:
        """A function's body, a branch or a binding to a line."""
        if isinstance(e, t.Let | t.LetSuchThat | t.Hinted):
            return f"{self.mark(e.span) * (not isinstance(e, t.Hinted))}{self._preamble(e)}\n{self.body(e.body)}"
        if isinstance(e, t.Conditional) and self.multiline(e):
            rest = self.body(e.otherwise)
            rest = f" {rest}" if isinstance(e.otherwise, t.Conditional) else f"\n{indent(rest)}"
            test = f"{self.mark(e.condition.span)}if {self.expr(e.condition)}"
            return f"{test} then\n{indent(self.body(e.then))}\nelse{rest}"
        if isinstance(e, t.Match):
            arms = "".join(f"  {self.case(c)} {self.expr(as_expression(c.body))}\n" for c in e.cases)
            return f"match {self.expr(e.subject)} {{\n{arms}}}"
        return self.mark(e.span) + self.condition(e)
