"""Prints the tree as Dafny 4 text. What is printed parses back to the same tree."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import assert_never

from severa.lang import tree as t
from severa.lang.print_expressions import WIDTH, ExpressionPrinter, as_expression, decimal, ghost_prefix, indent
from severa.lang.types import UNTYPED, Type

__all__ = ["Printer", "decimal", "indent", "show", "show_program"]


def show(node: t.Node | Type) -> str:
    """The text of a type, an expression, a statement or a declaration."""
    printer = Printer()
    if isinstance(node, Type):
        return printer.type(node)
    if isinstance(node, t.Declaration):
        return printer.declaration(node)
    if isinstance(node, t.Stmt):
        return printer.statement(node)
    return printer.top(node.condition if isinstance(node, t.Clause) else as_expression(node))


def show_program(declarations: Iterable[t.Declaration]) -> str:
    """The text of a file that holds these declarations."""
    return "\n\n".join(map(show, declarations)) + "\n"


class Printer(ExpressionPrinter):
    """Prints statements and declarations for people. `emit` has the variant for Dafny."""

    # Statements
    def block(self, block: t.Block) -> str:
        return "\n".join(["{", *(indent(self.statement(s)) for s in block.statements), "}"])

    def clauses(self, keyword: str, clauses: Iterable[t.Clause]) -> str:
        """Each clause on an indented line of its own, after a line break."""
        text = ""
        for clause in clauses:
            head = f"{self.mark(clause.span)}{keyword} {self.attributes(clause.attributes)}"
            text += "\n" + indent(head + self.condition(clause.condition))
        return text

    def _decreases(self, measures: Sequence[t.Expr]) -> str:
        return f"\n  {self.mark(measures[0].span)}decreases {self.items(measures)}" if measures else ""

    def _with_body(self, head: str, body: t.Block) -> str:
        """A head and its block. The brace goes on a line of its own if the head has clauses."""
        return head + ("\n" if "\n" in head else " ") + self.block(body)

    def statement(self, s: t.Stmt) -> str:
        label = ""
        if isinstance(s, t.Block | t.While | t.For) and s.label:
            label = f"label {self.name(s.label)}: "
        return self.mark(s.span) + label + self._statement(s)

    def _statement(self, s: t.Stmt) -> str:
        s = t.concrete(s)
        match s:
            case t.Block():
                return self.block(s)
            case t.Declare(patterns, values, ghost):
                head = f"{ghost_prefix(ghost)}var {self.patterns(patterns)}"
                return f"{head} := {self._values(values)};" if values else f"{head};"
            case t.Assign(targets, values):
                return f"{self.items(targets)} := {self._values(values)};"
            case t.Choose(binders, condition, declares):
                if declares:
                    head = f"{ghost_prefix(binders[0].ghost)}var {self.patterns(binders)}"
                else:
                    head = ", ".join(self.variable(b.name) for b in binders)
                return f"{head} :| {self.expr(condition)};"
            case t.Perform(call):
                return f"{self.expr(call)};"
            case t.Invoke(targets, name, args, type_args):
                text = f"{self.name(name)}{self.type_args(type_args)}({self.items(args)});"
                return f"{self.items(targets)} := {text}" if targets else text
            case t.If():
                return self._if(s)
            case t.Switch(subject, cases):
                # A case's statements are a block without its braces.
                arms = [self.case(c) + self.block(c.body)[1:-2] for c in cases if isinstance(c.body, t.Block)]
                return "\n".join([f"match {self.expr(subject)} {{", *map(indent, arms), "}"])
            case t.While(condition, invariants, decreases, body):
                clauses = self.clauses("invariant", invariants) + self._decreases(decreases)
                return self._with_body(f"while {self._head(condition)}{clauses}", body)
            case t.For(binder, start, stop, downward, invariants, body):
                bounds = f"{self.expr(start)} {'downto' if downward else 'to'} {self.expr(stop)}"
                head = f"for {self.patterns([binder])} := {bounds}"
                return self._with_body(head + self.clauses("invariant", invariants), body)
            case t.Jump(kind, label):
                return f"{kind} {self.name(label)};" if label else f"{kind};"
            case t.Return(values):
                return f"return {self._values(values)};" if values else "return;"
            case t.Assert(condition, proof):
                head = f"assert {self.condition(condition)}"
                return f"{head} by {self.block(proof)}" if proof else f"{head};"
            case t.Calc():
                return self._calc(s)
            case t.Forall(_, _, ensures, body):
                return self._with_body(f"forall {self.domain(s)}{self.clauses('ensures', ensures)}", body)
            case _:
                assert_never(s)

    def _if(self, s: t.If) -> str:
        text = f"if {self._head(s.condition)} {self.block(s.then)}"
        if not s.otherwise:
            return text
        match s.otherwise.statements:
            case [t.If() as chained]:
                return f"{text} else {self.statement(chained)}"
        return f"{text} else {self.block(s.otherwise)}"

    def _calc(self, s: t.Calc) -> str:
        steps = []
        for op, hint in zip(s.ops, s.hints, strict=True):
            steps.append(f"{op} {self.block(hint)}" if hint.statements else op)
        # Each line is followed by the step to the next, and the last by none.
        rows = [f"  {self._head(line)};\n{step}" for line, step in zip(s.lines, [*steps, ""], strict=False)]
        return "calc {\n" + "\n".join(rows) + "}"

    def _values(self, values: Sequence[t.Expr]) -> str:
        """The right side of `:=` or `return`. A bare hint's `;` would seem to end the statement."""
        if len(values) == 1 and not isinstance(values[0], t.Hinted):
            return self.top(values[0])
        return self.items(values)

    def _head(self, e: t.Expr) -> str:
        """An expression in a place where a leading `{` would be taken for a block."""
        text = self.expr(e)
        return f"({text})" if text.startswith("{") else text

    # Declarations

    def keyword(self, function: t.Function) -> str:
        """What a function's declaration starts with."""
        return ghost_prefix(function.ghost) + function.kind

    def _formals(self, binders: Iterable[t.Binder], *, fields: bool = False) -> str:
        """Parameters, results or a constructor's `fields`, in their parentheses."""

        def formal(binder: t.Binder) -> str:
            text = self.attributes(binder.attributes) + ghost_prefix(binder.ghost)
            if binder.name:
                text += f"{self.name(binder.name) if fields else self.variable(binder.name)}: "
            text += self.type(binder.type)
            return f"{text} := {self.expr(binder.default)}" if binder.default else text

        return f"({', '.join(map(formal, binders))})"

    def declaration(self, d: t.Declaration) -> str:
        return self.comment(d.doc) + self.mark(d.span) + self._declaration(d)

    def comment(self, doc: str) -> str:
        """A doc comment and a line break. Comments nest, so any marks of one inside it are broken up."""
        lines = doc.replace("*/", "* /").replace("/*", "/ *").split("\n")
        return "/** " + "\n  * ".join(lines) + " */\n" if doc else ""

    def _declaration(self, d: t.Declaration) -> str:
        head = self.attributes(d.attributes) + self.name(d.name)
        if d.type_params:
            head += f"<{', '.join(map(self._type_parameter, d.type_params))}>"
        d = t.concrete(d)
        match d:
            case t.Include(path):
                return f"include {self.literal(t.Literal('string', path))}"
            case t.Synonym(_, meaning):
                return f"type {head} = {self.type(meaning)}"
            case t.Datatype():
                return self._datatype(d, head)
            case t.Function():
                return self._constant(d, head) if d.kind == "const" else self._function(d, head)
            case t.Method():
                return self._method(d, head)
            case _:
                assert_never(d)

    def _type_parameter(self, param: t.TypeParameter) -> str:
        text = param.variance + self.name(param.name)
        return f"{text}({', '.join(param.traits)})" if param.traits else text

    def _datatype(self, datatype: t.Datatype, head: str) -> str:
        options = [self._constructor(constructor) for constructor in datatype.constructors]
        docs = [self.comment(constructor.doc) for constructor in datatype.constructors]
        if any(docs):
            bars = [f"{doc}| {option}" for doc, option in zip(docs, options, strict=True)]
            return f"datatype {head} =\n" + indent("\n".join(bars))
        line = f"datatype {head} = {' | '.join(options)}"
        return line if len(line) <= WIDTH else f"datatype {head} =\n  " + "\n  | ".join(options)

    def _constructor(self, constructor: t.Constructor) -> str:
        text = self.attributes(constructor.attributes) + self.name(constructor.name)
        return text + self._formals(constructor.fields, fields=True) if constructor.fields else text

    def _constant(self, constant: t.Function, head: str) -> str:
        [result] = constant.results
        text = f"{self.keyword(constant)} {head}"
        if result.type != UNTYPED:
            text += f": {self.type(result.type)}"
        return f"{text} := {self.top(constant.body)}" if constant.body else text

    def _function(self, function: t.Function, head: str) -> str:
        [result] = function.results
        returned = self._formals([result]) if result.name else self.type(result.type)
        text = f"{self.keyword(function)} {head}{self._formals(function.params)}"
        if function.kind == "function":
            text += f": {returned}"
        text += self._contract(function)
        return f"{text}\n{{\n{indent(self.body(function.body))}\n}}" if function.body else text

    def _method(self, method: t.Method, head: str) -> str:
        results = f" returns {self._formals(method.results)}" if method.results else ""
        keyword = "lemma" if method.ghost else "method"
        text = f"{keyword} {head}{self._formals(method.params)}{results}{self._contract(method)}"
        return f"{text}\n{self.block(method.body)}" if method.body else text

    def _contract(self, routine: t.Routine) -> str:
        requires = self.clauses("requires", routine.requires)
        ensures = self.clauses("ensures", routine.ensures)
        return requires + ensures + self._decreases(routine.decreases)
