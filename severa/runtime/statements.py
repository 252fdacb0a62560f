"""Compiles the statements of one method, from which ghost code has been removed."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Sequence
from typing import assert_never

from severa.lang import tree as t
from severa.lang.walk import variable, walk
from severa.runtime import syntax as py
from severa.runtime.expressions import ExpressionCompiler
from severa.runtime.sites import CallSites


class StatementCompiler:
    """Compiles one method. That takes its call site before its arguments, and returns a tuple of its results.

    Python can leave only the innermost loop. A jump further out is kept in the variable `jump` while the loops between
    are left. So a `break Outer` in an inner loop becomes:

        while ...:                      # Outer
            while ...:
                jump = "break Outer"
                break
            if jump == "break Outer":   # it has arrived
                jump = ""
                break
            if jump:                    # it is for a loop further out
                break
    """

    def __init__(self, expressions: ExpressionCompiler, sites: CallSites, method: t.Method) -> None:
        self.expressions = expressions
        self.sites = sites
        self.method = method
        self._loops: list[str] = []
        """The labels of the Python loops round the code being compiled, innermost last."""
        self._calls: Counter[str] = Counter()
        """How many calls of each method have been compiled, which numbers their sites."""

    def body(self, statements: Sequence[t.Stmt]) -> list[ast.stmt]:
        """The statements at the start of a Python function."""
        return [_set_jump(""), *self.statements(statements)]

    def leave(self) -> ast.stmt:
        """The `return` of the method's results."""
        results = [variable(result) for result in self.method.results]
        return ast.Return(py.pack(self.expressions.exprs(results)))

    def declare(self, binder: t.Binder) -> ast.stmt:
        """Give a variable its type's default value, or None if there is none.

        Dafny proves that a variable is assigned before it is read, but Python may pass it along before then.
        """
        default = self.expressions.program.default(binder.type)
        value = self.expressions.expr(default) if default else ast.Constant(None)
        return py.assign([py.VARIABLE + binder.name], py.pack([value]))

    def statements(self, statements: Sequence[t.Stmt]) -> list[ast.stmt]:
        """The statements of a Python block, which cannot be empty."""
        compiled: list[ast.stmt] = []
        for statement in statements:
            compiled += self._statement(statement)
        return compiled or [ast.Pass()]

    def _statement(self, s: t.Stmt) -> list[ast.stmt]:
        s = t.concrete(s)
        match s:
            case t.Block():
                return self._block(s)
            case t.Declare([binder], values) if isinstance(binder, t.Binder):
                return [self._assign([binder], values) if values else self.declare(binder)]
            case t.Assign(targets, values):
                return [self._assign(targets, values)]
            case t.Invoke():
                return [self._invoke(s)]
            case t.If(condition, then, otherwise):
                compiled_then = self._block(then)
                compiled_otherwise = self._block(otherwise) if otherwise else []
                return [ast.If(self.expressions.expr(condition), compiled_then, compiled_otherwise)]
            case t.While(condition, body=body, label=label):
                test = self.expressions.expr(condition)
                return self._then_jump(s, ast.While(test, self._turn(label, body), orelse=[]))
            case t.For(binder, start, stop, downward, body=body, label=label):
                ends = self.expressions.exprs([start, stop])
                turns = self.expressions.apply(_downward if downward else range, *ends)
                loop = ast.For(py.store(py.VARIABLE + binder.name), turns, self._turn(label, body), orelse=[])
                return self._then_jump(s, loop)
            case t.Jump(kind, label):
                if label == self._loops[-1]:
                    return [_jump(kind)]
                return [_set_jump(f"{kind} {label}"), ast.Break()]
            case t.Return():
                return [self.leave()]
            case t.Choose() | t.Assert() | t.Forall():
                raise AssertionError(f"{type(s).__name__} is ghost, and does not run")
            case t.Declare() | t.Perform() | t.Switch() | t.Calc():
                raise AssertionError(f"this {type(s).__name__} is not in the core")
            case _:
                assert_never(s)

    def _block(self, block: t.Block) -> list[ast.stmt]:
        if not _jumps_to(block, [block.label]):
            return self.statements(block.statements)
        # A block that a jump leaves is a loop of one turn.
        body = self._inside(block.label, block)
        once = ast.While(ast.Constant(True), [*body, ast.Break()], orelse=[])
        return self._then_jump(block, once)

    def _assign(self, targets: Sequence[t.Name | t.Binder], values: Sequence[t.Expr]) -> ast.stmt:
        """A simultaneous assignment: every value is worked out before any variable changes."""
        names = [py.VARIABLE + target.name for target in targets]
        return py.assign(names, py.pack(self.expressions.exprs(values)))

    def _invoke(self, s: t.Invoke) -> ast.stmt:
        """A call of a method, which is given the caller's site with this call added to it."""
        step = self.sites.step(self.method.name, s.name, self._calls[s.name])
        self._calls[s.name] += 1
        site = py.plus(py.load("site"), step)
        args = self.expressions.exprs(s.args)
        callee = self.expressions.routine(s.name)
        call = py.call(callee, py.load("state"), self.expressions.depth(), site, *args)
        return py.assign([py.VARIABLE + target.name for target in s.targets], call)

    def _inside(self, label: str, block: t.Block) -> list[ast.stmt]:
        """Compile a block as the body of the Python loop that stands for `label`."""
        self._loops.append(label)
        compiled = self.statements(block.statements)
        self._loops.pop()
        return compiled

    def _turn(self, label: str, body: t.Block) -> list[ast.stmt]:
        """A loop's body, which first takes a step of the budget."""
        # The body stays a block of its own, as it may have a label too.
        return [ast.Expr(py.on_state("tick")), *self._inside(label, t.Block((body,)))]

    def _then_jump(self, source: t.Stmt, loop: ast.stmt) -> list[ast.stmt]:
        """The loop, then the next stage of any jump that left it on its way further out."""
        if not _jumps_to(source, self._loops):
            return [loop]
        compiled = [loop]
        enclosing = self._loops[-1]
        for kind in ("break", "continue"):
            has_arrived = py.equals(py.load("jump"), f"{kind} {enclosing}")
            compiled.append(ast.If(has_arrived, [_set_jump(""), _jump(kind)], orelse=[]))
        compiled.append(ast.If(py.load("jump"), [ast.Break()], orelse=[]))
        return compiled


def _jumps_to(statement: t.Stmt, labels: Sequence[str]) -> bool:
    """Whether a statement holds a `break` or a `continue` for one of these labels."""
    return any(isinstance(node, t.Jump) and node.label in labels for node in walk(statement))


def _set_jump(target: str) -> ast.stmt:
    return ast.Assign([py.store("jump")], ast.Constant(target))


def _jump(kind: str) -> ast.stmt:
    return ast.Break() if kind == "break" else ast.Continue()


def _downward(start: int, stop: int) -> range:
    """The turns of `for i := start downto stop`, which leave out `start` and take in `stop`."""
    return range(start - 1, stop - 1, -1)
