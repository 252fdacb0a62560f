"""Compiles the statements of one method, from which ghost code has been removed."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Sequence

from severa.lang import tree as t
from severa.lang.walk import variable, walk
from severa.runtime import syntax as py
from severa.runtime.expressions import ExpressionCompiler
from severa.runtime.sites import CallSites


class StatementCompiler:
    """A method takes its call site before its arguments, and returns a tuple of its results.

    Python can leave only the innermost loop. A jump further out is kept in `jump` while the loops between are left.
    """

    def __init__(self, expressions: ExpressionCompiler, sites: CallSites, method: t.Method) -> None:
        self.expressions, self.sites, self.method = expressions, sites, method
        self._loops: list[str] = []
        self._calls: Counter[str] = Counter()

    def body(self, statements: Sequence[t.Stmt]) -> list[ast.stmt]:
        return [_set_jump(""), *self.statements(statements)]

    def leave(self) -> ast.stmt:
        return ast.Return(py.pack(self.expressions.expr(variable(result)) for result in self.method.results))

    def declare(self, binder: t.Binder) -> ast.stmt:
        """Dafny proves that a variable is assigned before it is read, but Python may pass it along before then."""
        default = self.expressions.program.default(binder.type)
        value = self.expressions.expr(default) if default else ast.Constant(None)
        return py.assign([py.VARIABLE + binder.name], py.pack([value]))

    def statements(self, statements: Sequence[t.Stmt]) -> list[ast.stmt]:
        return [compiled for s in statements for compiled in self._statement(s)] or [ast.Pass()]

    def _statement(self, s: t.Stmt) -> list[ast.stmt]:
        expressions = self.expressions
        match s:
            case t.Block(statements, label):
                if not any(isinstance(n, t.Jump) and n.label == label for n in walk(s)):
                    return self.statements(statements)
                return self._then_jump(s, ast.While(ast.Constant(True), [*self._inside(label, s), ast.Break()], []))
            case t.Declare([t.Binder() as binder], []):
                return [self.declare(binder)]
            case t.Declare([t.Binder(name)], values):
                return [py.assign([py.VARIABLE + name], py.pack(expressions.exprs(values)))]
            case t.Assign(targets, values):
                return [py.assign([py.VARIABLE + n.name for n in targets], py.pack(expressions.exprs(values)))]
            case t.Invoke(targets, name, args):
                site = py.plus(py.load("site"), self.sites.step(self.method.name, name, self._calls[name]))
                self._calls[name] += 1
                given = py.load("state"), expressions.depth(), site, *expressions.exprs(args)
                return [py.assign([py.VARIABLE + n.name for n in targets], py.call(expressions.routine(name), *given))]
            case t.If(condition, then, otherwise):
                branches = self._statement(then), self._statement(otherwise) if otherwise else []
                return [ast.If(expressions.expr(condition), *branches)]
            case t.While(condition, body=body, label=label):
                return self._then_jump(s, ast.While(expressions.expr(condition), self._turn(label, body), []))
            case t.For(binder, start, stop, downward, body=body, label=label):
                turns = expressions.apply(_downward if downward else range, *expressions.exprs([start, stop]))
                return self._then_jump(
                    s, ast.For(py.store(py.VARIABLE + binder.name), turns, self._turn(label, body), [])
                )
            case t.Jump(kind, label):
                return [_jump(kind)] if label == self._loops[-1] else [_set_jump(f"{kind} {label}"), ast.Break()]
            case t.Return():
                return [self.leave()]
        raise AssertionError(f"{type(s).__name__} is not a statement that runs")

    def _inside(self, label: str, block: t.Block) -> list[ast.stmt]:
        self._loops.append(label)
        compiled = self.statements(block.statements)
        self._loops.pop()
        return compiled

    def _turn(self, label: str, body: t.Block) -> list[ast.stmt]:
        return [ast.Expr(py.on_state("tick")), *self._inside(label, t.Block((body,)))]

    def _then_jump(self, source: t.Stmt, loop: ast.stmt) -> list[ast.stmt]:
        """The loop, then the next stage of any jump that left it on its way further out."""
        if not any(isinstance(n, t.Jump) and n.label in self._loops for n in walk(source)):
            return [loop]
        arrivals = [
            ast.If(py.equals(py.load("jump"), f"{kind} {self._loops[-1]}"), [_set_jump(""), _jump(kind)], [])
            for kind in ("break", "continue")
        ]
        return [loop, *arrivals, ast.If(py.load("jump"), [ast.Break()], [])]


def _set_jump(target: str) -> ast.stmt:
    return ast.Assign([py.store("jump")], ast.Constant(target))


def _jump(kind: str) -> ast.stmt:
    return ast.Break() if kind == "break" else ast.Continue()


def _downward(start: int, stop: int) -> range:
    return range(start - 1, stop - 1, -1)
