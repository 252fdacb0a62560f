"""Prints types, patterns and expressions as Dafny 4 text, with the brackets that either version of Dafny needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import assert_never

from severa.lang import tree as t
from severa.lang.source import Span
from severa.lang.tree import COMPARISONS, LEVEL, LEVELS
from severa.lang.types import ARROWS, STRING, TUPLE, UNTYPED, Type

# How tightly an expression binds. The binary operators' levels lie between the first two of these.
_ENDLESS = -1
"""That of `if`, `var`, a lambda or a quantifier, which runs as far to the right as it can."""
_PREFIX = len(LEVELS)
_ATOM = len(LEVELS) + 1
_BRACKETS = {
    "seq": ("[", "]"),
    "set": ("{", "}"),
    "multiset": ("multiset{", "}"),
    "map": ("map[", "]"),
    TUPLE: ("(", ")"),
}
_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", "\0": "\\0", "\\": "\\\\"}
WIDTH = 100
"""A conditional or a datatype that is longer is printed for people on several lines."""


def as_expression(node: t.Node) -> t.Expr:
    """A node that the caller knows to be an expression."""
    assert isinstance(node, t.Expr)
    return node


def decimal(value: Fraction) -> str | None:
    """A non-negative rational in decimal, if it has such a form.

    >>> decimal(Fraction(5, 4)), decimal(Fraction(2)), decimal(Fraction(1, 3))
    ('1.25', '2.0', None)
    """
    places = value.denominator.bit_length()  # enough for any product of twos and fives
    scaled, rest = divmod(value.numerator * 10**places, value.denominator)
    if rest:
        return None
    whole, part = divmod(scaled, 10**places)
    digits = str(part).zfill(places).rstrip("0")
    return f"{whole}.{digits or '0'}"


def indent(text: str) -> str:
    """Move every line in by one level."""
    return "  " + text.replace("\n", "\n  ")


def ghost_prefix(ghost: bool) -> str:
    """The keyword `ghost` and a space, or nothing."""
    return "ghost " if ghost else ""


class ExpressionPrinter(ABC):
    """Prints expressions for people. The methods up to `escape` are where the text for the verifier differs."""

    @abstractmethod
    def statement(self, s: t.Stmt) -> str:
        """The text of a statement. An expression holds one as a hint."""

    def name(self, name: str) -> str:
        """The name of a declaration, a field or a label."""
        return name

    def variable(self, name: str) -> str:
        """The name of a variable."""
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
        """Whether a conditional in a function's body gets a line for each branch."""
        return len(self.top(e)) > WIDTH

    def escape(self, character: str) -> str:
        """A character of a literal that has no short escape."""
        return character if character.isprintable() else f"\\U{{{ord(character):X}}}"

    # Types and expressions

    def type(self, type: Type) -> str:
        if type == STRING:
            return "string"
        args = [self.type(arg) for arg in type.args]
        if type.name == TUPLE:
            return f"({', '.join(args)})"
        if type.name in ARROWS:
            # A single parameter needs no parentheses, unless it is a tuple or a function itself.
            bare = len(args) == 2 and type.args[0].name not in (TUPLE, *ARROWS)
            params = args[0] if bare else f"({', '.join(args[:-1])})"
            return f"{params} {type.name} {args[-1]}"
        return self.name(type.name) + self.type_args(type.args)

    def type_args(self, args: Sequence[Type]) -> str:
        return f"<{', '.join(map(self.type, args))}>" if args else ""

    def literal(self, e: t.Literal) -> str:
        if isinstance(e.value, str):
            quote = '"' if e.kind == "string" else "'"
            escaped = []
            for character in e.value:
                if character == quote:
                    escaped.append("\\" + quote)
                else:
                    escaped.append(_ESCAPES.get(character) or self.escape(character))
            return quote + "".join(escaped) + quote
        if e.kind == "real":
            value = abs(Fraction(e.value))
            text = decimal(value) or f"({value.numerator}.0 / {value.denominator}.0)"
            return f"-{text}" if e.value < 0 else text
        return str(e.value).lower()

    def expr(self, e: t.Expr, context: int = 0) -> str:
        """An expression, in parentheses if it binds less tightly than the level `context`."""
        text, level = self._expr(e)
        return f"({text})" if level < context else text

    def items(self, items: Iterable[t.Expr], labels: Sequence[str] = ()) -> str:
        """Expressions with commas between, each after `label :=` if it has a label."""
        texts = [self.expr(item) for item in items]
        if len(texts) > 1 and any("> (" in text for text in texts):
            # `a < b, c > (d)` would read as type arguments.
            texts = [f"({text})" if " < " in text else text for text in texts]
        if labels:
            texts = [f"{label} := {text}" if label else text for label, text in zip(labels, texts, strict=True)]
        return ", ".join(texts)

    def _expr(self, e: t.Expr) -> tuple[str, int]:
        """An expression's text, and how tightly it binds."""
        e = t.concrete(e)
        match e:
            case t.Literal():
                text = self.literal(e)
                return text, _PREFIX if text.startswith("-") else _ATOM
            case t.Name(name):
                return self.variable(name), _ATOM
            case t.Unary():
                return self._unary(e)
            case t.Binary():
                return self._binary(e), LEVEL[e.op]
            case t.Chain(ops, operands):
                first, *rest = (self.expr(operand, LEVEL["=="] + 1) for operand in operands)
                links = [f" {op} {text}" for op, text in zip(ops, rest, strict=True)]
                return first + "".join(links), LEVEL["=="]
            case t.Convert(operand, to):
                # Parenthesised as an operand, because Dafny reads `x as T < y` as the start of type arguments.
                return f"({self.expr(operand, _PREFIX)} as {self.type(to)})", _ATOM
            case t.FunctionValue() | t.FunctionCall() | t.Construct() | t.Display() | t.Tabulate():
                return self._atom(e), _ATOM
            case t.Apply() | t.Field() | t.Index() | t.Slice() | t.Update() | t.FieldUpdate():
                return self._postfix(e), _ATOM
            case t.Conditional() | t.Let() | t.LetSuchThat() | t.Match() | t.Comprehension() | t.Lambda() | t.Hinted():
                return self._endless(e), _ENDLESS
            case _:
                assert_never(e)

    def _unary(self, e: t.Unary) -> tuple[str, int]:
        if e.op == "|":
            text = self.expr(e.operand)
            if text.startswith("|") or text.endswith("|"):  # Two bars would read as `||`.
                text = f"({text})"
            return f"|{text}|", _ATOM
        if e.op in ("!", "-"):
            return e.op + self.expr(e.operand, _ATOM), _PREFIX
        return f"{e.op}({self.top(e.operand)})", _ATOM

    def _binary(self, e: t.Binary) -> str:
        """An operand at the operator's own level goes without parentheses only where it would be read back so."""
        level = LEVEL[e.op]
        # Logical operators of one level cannot be mixed, and comparisons would form a chain.
        left_continues = level > LEVEL["&&"] or (isinstance(e.left, t.Binary) and e.left.op == e.op)
        leans_left = e.op not in (*COMPARISONS, "==>") and left_continues
        leans_right = e.op == "==>" and isinstance(e.right, t.Binary) and e.right.op == e.op
        left = self.expr(e.left, level if leans_left else level + 1)
        right = self.expr(e.right, level if leans_right else level + 1)
        return f"{left} {e.op} {right}"

    def _atom(self, e: t.FunctionValue | t.FunctionCall | t.Construct | t.Display | t.Tabulate) -> str:
        """An expression that needs no parentheses anywhere."""
        match e:
            case t.FunctionValue(name):
                return self.name(name)
            case t.FunctionCall(name, args, type_args):
                if e.constant:
                    return self.name(name)
                return f"{self.name(name)}{self.type_args(type_args)}({self.items(args)})"
            case t.Construct(name, args, qualifier):
                text = f"{self.name(qualifier)}.{self.name(name)}" if qualifier else self.name(name)
                return f"{text}({self.items(args)})" if args else text
            case t.Display(kind, items):
                opening, closing = _BRACKETS[kind]
                if kind == "map":
                    keys = [self.expr(key) for key in items[::2]]
                    return opening + self.items(items[1::2], labels=keys) + closing
                return opening + self.items(items) + closing
            case t.Tabulate(size, function):
                return f"seq({self.expr(size)}, {self.top(function)})"
            case _:
                assert_never(e)

    def _postfix(self, e: t.Apply | t.Field | t.Index | t.Slice | t.Update | t.FieldUpdate) -> str:
        """An expression that is its target with a suffix."""
        target = self.expr(e.target, _ATOM)
        match e:
            case t.Apply(_, args, type_args, labels):
                return f"{target}{self.type_args(type_args)}({self.items(args, labels)})"
            case t.Field(_, name):
                if target[-1].isdigit() and name.isdigit():  # `p.0.1` would hold the number `0.1`.
                    target = f"({target})"
                return f"{target}.{self.name(name)}"
            case t.Index(_, index):
                return f"{target}[{self.expr(index)}]"
            case t.Slice(_, low, high):
                start = self.expr(low) if low else ""
                stop = self.expr(high) if high else ""
                return f"{target}[{start}..{stop}]"
            case t.Update(_, index, value):
                return f"{target}[{self.expr(index)} := {self.expr(value)}]"
            case t.FieldUpdate(_, names, values):
                return f"{target}.({self.items(values, labels=[self.name(name) for name in names])})"
            case _:
                assert_never(e)

    def _tail(self, e: t.Expr) -> str:
        """An open expression's end. Bare, a hint could end a statement, and a lambda swallow the clause above."""
        return self.expr(e) if isinstance(e, t.Hinted | t.Lambda) else self.top(e)

    def _endless(
        self, e: t.Conditional | t.Let | t.LetSuchThat | t.Hinted | t.Match | t.Comprehension | t.Lambda
    ) -> str:
        """An expression that runs as far to the right as it can."""
        match e:
            case t.Conditional(condition, then, otherwise):
                return f"if {self.expr(condition)} then {self.expr(then)} else {self._tail(otherwise)}"
            case t.Let() | t.LetSuchThat() | t.Hinted():
                return f"{self._preamble(e)} {self._tail(e.body)}"
            case t.Match(subject, cases):
                arms = "".join(f"{self.case(c)} {self.expr(as_expression(c.body))} " for c in cases)
                return f"match {self.expr(subject)} {{ {arms}}}"
            case t.Comprehension():
                return self._comprehension(e)
            case t.Lambda(binders, requires, body):
                clause = f" requires {self.expr(requires)}" if requires else ""
                return f"({self.patterns(binders)}){clause} => {self._tail(body)}"
            case _:
                assert_never(e)

    def _comprehension(self, e: t.Comprehension) -> str:
        head = f"{e.kind} {self.domain(e)}"
        collects_its_variable = [e.body] == [t.Name(b.name) for b in e.binders]
        if e.kind == "set" and collects_its_variable and e.range:
            return head
        if e.key:
            return f"{head} :: {self.expr(e.key)} := {self.expr(e.body)}"
        body = self.expr(e.body) if e.kind == "map" else self._tail(e.body)
        return f"{head} :: {body}"

    def _preamble(self, e: t.Let | t.LetSuchThat | t.Hinted) -> str:
        """What comes before the body, up to its `;`."""
        if isinstance(e, t.Hinted):
            return self.statement(e.hint)
        if isinstance(e, t.LetSuchThat):
            return f"var {self.patterns(e.binders)} :| {self.expr(e.condition)};"
        return f"{ghost_prefix(e.ghost)}var {self.patterns(e.patterns)} := {self.items(e.values)};"

    def domain(self, node: t.Comprehension | t.Forall) -> str:
        """A quantifier's variables, attributes and range."""
        range = f" | {self.expr(node.range)}" if node.range else ""
        return f"{self.patterns(node.binders)} {self.attributes(node.attributes)}".rstrip() + range

    def case(self, case: t.Case) -> str:
        """The head of a case, up to its `=>`."""
        return f"case {' | '.join(self.patterns([pattern]) for pattern in case.patterns)} =>"

    def patterns(self, patterns: Iterable[t.Pattern]) -> str:
        return ", ".join(map(self._pattern, patterns))

    def _pattern(self, p: t.Pattern) -> str:
        match p:
            case t.Literal():
                return self.literal(p)
            case t.Shape(name, parts):
                constructor = "" if name == TUPLE else self.name(name)
                return f"{constructor}({self.patterns(parts)})"
            case t.Binder(name, type):
                # Rule 6: in the core every variable has its type, so Dafny infers none.
                return self.variable(name) if type == UNTYPED else f"{self.variable(name)}: {self.type(type)}"
            case _:
                assert_never(p)

    def attributes(self, attributes: Iterable[t.Attribute]) -> str:
        """The attributes, each with a space after it."""
        text = ""
        for attribute in attributes:
            args = f" {self.items(attribute.args)}" if attribute.args else ""
            text += f"{{:{attribute.name}{args}}} "
        return text

    def body(self, e: t.Expr) -> str:
        """A function's body, with a line for each branch and each binding."""
        if isinstance(e, t.Let | t.LetSuchThat | t.Hinted):
            mark = "" if isinstance(e, t.Hinted) else self.mark(e.span)  # A statement marks itself.
            return f"{mark}{self._preamble(e)}\n{self.body(e.body)}"
        if isinstance(e, t.Conditional) and self.multiline(e):
            rest = self.body(e.otherwise)
            rest = f" {rest}" if isinstance(e.otherwise, t.Conditional) else f"\n{indent(rest)}"
            test = f"{self.mark(e.condition.span)}if {self.expr(e.condition)}"
            return f"{test} then\n{indent(self.body(e.then))}\nelse{rest}"
        if isinstance(e, t.Match):
            arms = "".join(f"  {self.case(c)} {self.expr(as_expression(c.body))}\n" for c in e.cases)
            return f"match {self.expr(e.subject)} {{\n{arms}}}"
        return self.mark(e.span) + self.condition(e)
