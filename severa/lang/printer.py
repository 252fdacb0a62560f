"""The tree to Dafny 4 text. What is printed parses back to the same tree."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from severa.lang import tree as t
from severa.lang.print_expressions import WIDTH, ExpressionPrinter, as_expression, decimal, indent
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
    return "\n\n".join(map(show, declarations)) + "\n"


class Printer(ExpressionPrinter):
    # Statements

    def block(self, block: t.Block) -> str:
        return "\n".join(["{", *(indent(self.statement(s)) for s in block.statements), "}"])

    def clauses(self, keyword: str, clauses: Iterable[t.Clause]) -> str:
        lines = (
            f"{self.mark(c.span)}{keyword} {self.attributes(c.attributes)}{self.condition(c.condition)}"
            for c in clauses
        )
        return "".join(f"\n{indent(line)}" for line in lines)

    def _decreases(self, measures: Sequence[t.Expr]) -> str:
        return f"\n  {self.mark(measures[0].span)}decreases {self.items(measures)}" if measures else ""

    def _with_body(self, head: str, body: t.Block) -> str:
        return head + ("\n" if "\n" in head else " ") + self.block(body)

    def statement(self, s: t.Stmt) -> str:
        label = f"label {self.name(s.label)}: " if isinstance(s, t.Block | t.While | t.For) and s.label else ""
        return self.mark(s.span) + label + self._statement(s)

    def _statement(self, s: t.Stmt) -> str:
        match s:
            case t.Block():
                return self.block(s)
            case t.Declare(patterns, values, ghost):
                return f"{'ghost ' * ghost}var {self.patterns(patterns)}{' := ' * bool(values)}{self._values(values)};"
            case t.Assign(targets, values):
                return f"{self.items(targets)} := {self._values(values)};"
            case t.Choose(binders, condition, declares):
                names = self.patterns(binders) if declares else ", ".join(self.variable(b.name) for b in binders)
                return f"{('ghost ' * binders[0].ghost + 'var ') * declares}{names} :| {self.expr(condition)};"
            case t.Perform(call):
                return f"{self.expr(call)};"
            case t.Invoke(targets, name, args, type_args):
                text = f"{self.name(name)}{self.type_args(type_args)}({self.items(args)});"
                return f"{self.items(targets)} := {text}" if targets else text
            case t.If(condition, then, otherwise):
                text = f"if {self._head(condition)} {self.block(then)}"
                if otherwise and len(otherwise.statements) == 1 and isinstance(otherwise.statements[0], t.If):
                    return f"{text} else {self.statement(otherwise.statements[0])}"
                return f"{text} else {self.block(otherwise)}" if otherwise else text
            case t.Switch(subject, cases):
                arms = [self.case(c) + self.block(c.body)[1:-2] for c in cases if isinstance(c.body, t.Block)]
                return "\n".join([f"match {self.expr(subject)} {{", *map(indent, arms), "}"])
            case t.While(condition, invariants, decreases, body):
                clauses = self.clauses("invariant", invariants) + self._decreases(decreases)
                return self._with_body(f"while {self._head(condition)}{clauses}", body)
            case t.For(binder, start, stop, downward, invariants, body):
                bounds = f"{self.expr(start)} {'downto' if downward else 'to'} {self.expr(stop)}"
                return self._with_body(
                    f"for {self.patterns([binder])} := {bounds}{self.clauses('invariant', invariants)}", body
                )
            case t.Jump(kind, label):
                return f"{kind} {self.name(label)};" if label else f"{kind};"
            case t.Return(values):
                return f"return {self._values(values)};" if values else "return;"
            case t.Assert(condition, proof):
                return f"assert {self.condition(condition)}" + (f" by {self.block(proof)}" if proof else ";")
            case t.Calc(lines, ops, hints):
                steps = [
                    f"{op} {self.block(hint)}" if hint.statements else op for op, hint in zip(ops, hints, strict=True)
                ]
                rows = [f"  {self._head(line)};\n{step}" for line, step in zip(lines, [*steps, ""], strict=False)]
                return "calc {\n" + "\n".join(rows) + "}"
            case t.Forall(_, _, ensures, body):
                return self._with_body(f"forall {self.domain(s)}{self.clauses('ensures', ensures)}", body)
        raise AssertionError(s)

    def _values(self, values: Sequence[t.Expr]) -> str:
        return self.top(values[0]) if len(values) == 1 and not isinstance(values[0], t.Hinted) else self.items(values)

    def _head(self, e: t.Expr) -> str:
        """An expression in a place where a leading `{` would be taken for a block."""
        text = self.expr(e)
        return f"({text})" if text.startswith("{") else text

    # Declarations

    def keyword(self, function: t.Function) -> str:
        return "ghost " * function.ghost + function.kind

    def _formals(self, binders: Iterable[t.Binder], fields: bool = False) -> str:
        def formal(b: t.Binder) -> str:
            name = f"{self.name(b.name) if fields else self.variable(b.name)}: " if b.name else ""
            default = f" := {self.expr(b.default)}" if b.default else ""
            return f"{self.attributes(b.attributes)}{'ghost ' * b.ghost}{name}{self.type(b.type)}{default}"

        return f"({', '.join(map(formal, binders))})"

    def declaration(self, d: t.Declaration) -> str:
        return self.comment(d.doc) + self.mark(d.span) + self._declaration(d)

    def comment(self, doc: str) -> str:
        lines = doc.replace("*/", "* /").replace("/*", "/ *").split("\n")
        return "/** " + "\n  * ".join(lines) + " */\n" if doc else ""

    def _declaration(self, d: t.Declaration) -> str:
        generics = [p.variance + self.name(p.name) + f"({', '.join(p.traits)})" * bool(p.traits) for p in d.type_params]
        head = self.attributes(d.attributes) + self.name(d.name) + f"<{', '.join(generics)}>" * bool(generics)
        match d:
            case t.Include(path):
                return f"include {self.literal(t.Literal('string', path))}"
            case t.Synonym(_, meaning):
                return f"type {head} = {self.type(meaning)}"
            case t.Datatype(_, constructors):
                options = [
                    self.attributes(c.attributes) + self.name(c.name) + self._formals(c.fields, True) * bool(c.fields)
                    for c in constructors
                ]
                if any(docs := [self.comment(c.doc) for c in constructors]):
                    bars = [f"{doc}| {option}" for doc, option in zip(docs, options, strict=True)]
                    return f"datatype {head} =\n" + indent("\n".join(bars))
                line = f"datatype {head} = {' | '.join(options)}"
                return line if len(line) <= WIDTH else f"datatype {head} =\n  " + "\n  | ".join(options)
            case t.Function(kind="const", results=[result]):
                type = "" if result.type == UNTYPED else f": {self.type(result.type)}"
                return f"{self.keyword(d)} {head}{type}" + (f" := {self.top(d.body)}" if d.body else "")
            case t.Function(results=[result]):
                type = self._formals([result]) if result.name else self.type(result.type)
                text = f"{self.keyword(d)} {head}{self._formals(d.params)}" + f": {type}" * (d.kind == "function")
                return text + self._contract(d) + (f"\n{{\n{indent(self.body(d.body))}\n}}" if d.body else "")
            case t.Method():
                results = f" returns {self._formals(d.results)}" if d.results else ""
                text = f"{'lemma' if d.ghost else 'method'} {head}{self._formals(d.params)}{results}"
                return text + self._contract(d) + (f"\n{self.block(d.body)}" if d.body else "")
        raise AssertionError(d)

    def _contract(self, d: t.Routine) -> str:
        return self.clauses("requires", d.requires) + self.clauses("ensures", d.ensures) + self._decreases(d.decreases)
