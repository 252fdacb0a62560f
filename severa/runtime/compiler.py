"""Compiles a program's routines and clauses to Python functions, each when it is first needed.

`method M(x: int) returns (r: int) { r := F(x); }` becomes, in outline:

    def M(state, depth, site, x):
        r, = 0,
        r, = F(state, depth + 1, x),
        return r,

`state` is the `RunState`, `depth` counts the Python frames in use, and `site` names the chain of calls so far. A
function takes no site, and returns its bare value.
"""

from __future__ import annotations

import ast
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

from severa.errors import LimitError
from severa.lang import guards
from severa.lang import tree as t
from severa.lang.ghosts import erase, running_body
from severa.lang.walk import free_variables
from severa.runtime import syntax as py
from severa.runtime.boundary import Boundary
from severa.runtime.clauses import ClauseCheck
from severa.runtime.expressions import ExpressionCompiler
from severa.runtime.externs import Extern
from severa.runtime.guards import Guard
from severa.runtime.history import folded_parameter, recall, remember
from severa.runtime.provenance import Provenance
from severa.runtime.sites import CallSites
from severa.runtime.state import Compiled
from severa.runtime.statements import StatementCompiler


class Compiler:
    """Compiles one program. It is safe to use from many threads, and what it returns holds no state of its own.

    `find_extern` gives the callable for an extern, and `guard` is the class that runs each guard's loop.
    """

    def __init__(
        self, boundary: Boundary, find_extern: Callable[[t.Routine], Callable[..., Any]], guard: type[Guard]
    ) -> None:
        self.boundary = boundary
        self.program = boundary.program
        self.find_extern = find_extern
        self.guard = guard
        self.sites = CallSites(self.program)
        self._provenance = Provenance(self.program, self._expression, self._share)
        self._expressions = ExpressionCompiler(boundary, self._provenance)
        self._namespace = self._expressions.namespace
        self._checks: dict[tuple[str, str], list[ClauseCheck]] = {}
        self._lock = threading.Lock()

    def routine(self, name: str) -> Compiled:
        """A function or a method, compiled. A method takes its call site before its arguments."""
        with self._linked():
            self._expressions.routine(name)
        compiled: Compiled = self._namespace[py.ROUTINE + name]
        return compiled

    def expression(self, e: t.Expr, variables: Iterable[str]) -> Compiled:
        """A core expression as a function of these variables."""
        with self._linked():
            return self._expression(e, variables)

    def checks(self, routine: t.Routine, keyword: str) -> list[ClauseCheck]:
        """A routine's `requires`, over its parameters, or its `ensures`, over those and then its results."""
        with self._linked():
            return self._clauses(routine, keyword)

    @contextmanager
    def _linked(self) -> Iterator[None]:
        """After what is inside, compile all the routines that it needs, and all that those need: a worklist."""
        with self._lock:
            needed = self._expressions.needed
            try:
                yield
                while needed:
                    # Compiling it adds to the list. It is struck off only afterwards, so that a failure is met again.
                    last = len(needed) - 1
                    name = needed[last]
                    if py.ROUTINE + name not in self._namespace:
                        self._namespace[py.ROUTINE + name] = self._routine(self.program.routines[name])
                    del needed[last]
            except (SyntaxError, RecursionError):
                raise LimitError("the program is nested too deeply to run; loops may nest 19 deep") from None

    def _expression(self, e: t.Expr, variables: Iterable[str]) -> Compiled:
        """As `expression`, for a caller that holds the lock."""
        body = ast.Return(self._expressions.expr(erase(self.program, e)))
        return self._define([py.VARIABLE + name for name in variables], [body])

    def _clauses(self, routine: t.Routine, keyword: str) -> list[ClauseCheck]:
        """As `checks`, for a caller that holds the lock."""
        if (routine.name, keyword) not in self._checks:
            # A check is run from the core form of its clause, and shown as it was written.
            written = next(d for d in self.program.written if isinstance(d, t.Routine) and d.name == routine.name)
            binders = (*routine.params, *routine.results) if keyword == "ensures" else routine.params
            names = [binder.name for binder in binders]
            pairs = zip(getattr(written, keyword), getattr(routine, keyword), strict=True)
            trusted = keyword == "ensures" and routine.has("extern")
            self._checks[routine.name, keyword] = [self._check(text, core, names, trusted) for text, core in pairs]
        return self._checks[routine.name, keyword]

    def _check(self, written: t.Clause, core: t.Clause, names: Sequence[str], trusted: bool) -> ClauseCheck:
        """One clause. A `trusted` one, which is an extern's `ensures`, also establishes facts."""
        test = self._expression(core.condition, names)
        check = ClauseCheck.of(written, core, test, self._provenance.used_by(core.condition))
        if trusted and check.abstract:
            recording = self._provenance.establishing(core.condition)
            return replace(check, establish=self._expression(recording, names))
        return check

    def _share(self, variable: str, value: Compiled) -> None:
        """Give a variable to all compiled code."""
        self._namespace[py.VARIABLE + variable] = value

    def _define(self, params: Sequence[str], body: list[ast.stmt]) -> Compiled:
        """The Python function with this body, which takes the state and the depth before `params`."""
        py.execute(py.define("compiled", ["state", "depth", *params], body), self._namespace)
        compiled: Compiled = self._namespace.pop("compiled")
        return compiled

    def _routine(self, r: t.Routine) -> Compiled:
        """What stands for a routine in compiled code: a call of Python, a reader of facts, or its compiled body."""
        if r.has("extern"):
            return self._extern(r)
        if isinstance(r, t.Function) and r.name in self._provenance.abstract:
            return self._provenance.reader(r)

        params = [py.VARIABLE + param.name for param in r.params]
        if isinstance(r, t.Method):
            params.insert(0, "site")
        if isinstance(r, t.Method) and r.body:
            with self._expressions.in_method(r):
                body = self._method(r)
        elif isinstance(r, t.Function) and r.body:
            value = self._expressions.expr(erase(self.program, r.body))
            body = self._function(r, value)
        else:
            body = [ast.Return(self._expressions.undecided(f"`{r.name}` has no body"))]

        if r.name in self.program.reached(r.name):
            # A recursive routine takes a step at each call, and moves to a new stack when this one is deep.
            is_deep = py.on_state("is_deep", py.load("depth"))
            again = py.on_state("deeper", py.load(py.ROUTINE + r.name), *map(py.load, params))
            body.insert(0, ast.If(is_deep, [ast.Return(again)], orelse=[]))
        return self._define(params, body)

    def _extern(self, routine: t.Routine) -> Compiled:
        # Its module is imported at the first call, so a path that is never taken needs none.
        find = cache(partial(self.find_extern, routine))
        requires = self._clauses(routine, "requires")
        ensures = self._clauses(routine, "ensures")
        extern = Extern(self.boundary, routine, find, requires, ensures)
        return extern.as_method if isinstance(routine, t.Method) else extern.as_function

    def _function(self, function: t.Function, value: ast.expr) -> list[ast.stmt]:
        """The body that returns `value`. That of a fold over a sequence is memoised: see `history`."""
        folded = folded_parameter(function)
        # What is memoised outlives the run, and the facts of abstract functions do not.
        if folded is None or (function.body and self._provenance.used_by(function.body)):
            return [ast.Return(value)]
        others = [py.load(py.VARIABLE + param.name) for param in function.params if param is not folded]
        key = py.pack([ast.Constant(function.name), *others])
        sequence = py.load(py.VARIABLE + folded.name)
        # if (known := recall(key, sequence)) is not None: return known
        # return remember(key, sequence, value)
        known = ast.NamedExpr(py.store("known"), self._expressions.apply(recall, key, sequence))
        is_known = ast.Compare(known, [ast.IsNot()], [ast.Constant(None)])
        return [
            ast.If(is_known, [ast.Return(py.load("known"))], orelse=[]),
            ast.Return(self._expressions.apply(remember, key, sequence, value)),
        ]

    def _method(self, method: t.Method) -> list[ast.stmt]:
        """A method's body, without its ghost code."""
        block = running_body(self.program, method)
        statements = StatementCompiler(self._expressions, self.sites, method)
        if method.has("guard"):
            return self._guard(method, guards.take_apart(self.program, method, block), statements)
        results = [statements.declare(result) for result in method.results]
        return [*results, *statements.body(block.statements), statements.leave()]

    def _guard(self, method: t.Method, parts: guards.GuardParts, statements: StatementCompiler) -> list[ast.stmt]:
        """A guard's body: prepare, define the fallback as a function of the results, and hand over to the loop."""
        expressions = self._expressions
        model = self.program.routines[parts.call.name]
        assert isinstance(model, t.Method)
        loop = self.guard(self.boundary, method, model, self._clauses(method, "ensures"))
        prepare = statements.body(parts.prepare)

        # The fallback may run twice, so it gets copies of the variables: each run starts as the proof has it.
        results = [result.name for result in method.results]
        in_scope = {param.name for param in method.params} | _declared(parts.prepare)
        used = free_variables(t.Block(parts.fallback))
        captured = [name for name in used if name in in_scope and name not in results]
        with expressions.nested():
            fallback = py.define(
                "fallback",
                params=[py.VARIABLE + name for name in results],
                body=[*statements.body(parts.fallback), statements.leave()],
                captured=[py.VARIABLE + name for name in captured],
            )

        # The arguments of `Guard.__call__`.
        own_args = py.pack(py.load(py.VARIABLE + param.name) for param in method.params)
        model_args = py.pack(expressions.exprs(parts.call.args))
        defaults = py.pack(expressions.exprs(guards.defaults(self.program, parts.call)))
        context = (py.load("state"), expressions.depth(2), py.load("site"))
        sample = expressions.apply(loop, *context, own_args, model_args, defaults, py.load("fallback"))
        return [*prepare, fallback, ast.Return(sample)]


def _declared(statements: Sequence[t.Stmt]) -> set[str]:
    """The variables that are in scope after these statements and are not ghost."""
    names: set[str] = set()
    for statement in statements:
        if isinstance(statement, t.Declare):
            names.update(pattern.name for pattern in statement.patterns if isinstance(pattern, t.Binder))
    return names
