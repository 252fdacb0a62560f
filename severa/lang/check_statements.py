"""Resolves the names in a statement, checks its types, and tells calls of methods from other assignments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, assert_never

from severa.lang import tree as t
from severa.lang.check_expressions import ExpressionChecker
from severa.lang.check_patterns import check_cases
from severa.lang.inference import ScopedVariable, placeholder
from severa.lang.program import instantiation
from severa.lang.source import Span
from severa.lang.types import BOOL, INT
from severa.lang.walk import variable


class _JumpTarget(NamedTuple):
    """A loop or a labelled block, which a jump can leave."""

    written: str
    """Its label in the source, if it has one."""
    label: str
    """Its unique label in the core."""
    is_loop: bool


class StatementChecker(ExpressionChecker):
    """Checks statements, and the clauses of routines and loops."""

    results: tuple[t.Binder, ...] | None = None
    """What `return` assigns; None where it is not allowed."""
    targets: tuple[_JumpTarget, ...] = ()
    """What a jump can leave, innermost last."""

    def clauses(self, clauses: Sequence[t.Clause]) -> tuple[t.Clause, ...]:
        """Check that each clause is a condition."""
        return tuple(replace(clause, condition=self.expect(clause.condition, BOOL)) for clause in clauses)

    def block(self, block: t.Block) -> t.Block:
        """Check a block's statements in a scope of their own."""
        with self.scope():
            statements: list[t.Stmt] = []
            for s in block.statements:
                statements += self.statement(s)
            return replace(block, statements=tuple(statements))

    def statement(self, s: t.Stmt) -> list[t.Stmt]:
        """Check a written statement. It may become several, or none if it has an error."""
        s = t.concrete(s)
        match s:
            case t.Block():
                if not s.label:
                    return [self.block(s)]
                with self._target(s.label, loop=False) as label:
                    return [replace(self.block(s), label=label)]
            case t.Declare():
                return self._declare(s)
            case t.Assign(targets, values):
                return [self._assign(tuple(map(self._assignable, targets)), values, s.span)]
            case t.Return():
                return self._return(s)
            case t.Perform():
                return self._perform(s)
            case t.Choose():
                return [self._choose(s)]
            case t.If(condition, then, otherwise):
                condition = self.expect(condition, BOOL)
                then = self.block(then)
                return [t.If(condition, then, otherwise and self.block(otherwise), span=s.span)]
            case t.Switch(subject, cases):
                subject = self.infer(subject)
                return [replace(s, subject=subject, cases=check_cases(self, subject, cases, self.block))]
            case t.While():
                return [self._while(s)]
            case t.For():
                return [self._for(s)]
            case t.Jump():
                return [self._jump(s)]
            case t.Assert(condition, proof):
                return [t.Assert(self.expect(condition, BOOL), proof and self._proof(proof), span=s.span)]
            case t.Calc(lines, ops, hints):
                lines = self.infer_all(lines)
                for op, (above, below) in zip(ops, pairwise(lines), strict=False):
                    self.operate(op, above, below, below.span)
                return [replace(s, lines=lines, hints=tuple(map(self._proof, hints)))]
            case t.Forall(binders, range, ensures, body):
                with self.scope():
                    binders = self.bind(binders)
                    range = self.optional(range, BOOL)
                    ensures = self.clauses(ensures)
                    return [replace(s, binders=binders, range=range, ensures=ensures, body=self._proof(body))]
            case t.Invoke():
                raise AssertionError("the parser makes no Invoke")
            case _:
                assert_never(s)

    def _return(self, s: t.Return) -> list[t.Stmt]:
        """`return x;` becomes an assignment to the results, and a bare `return;`."""
        if self.results is None:
            self.report("jump", "a proof cannot `return`", s.span, "use `if` inside the proof")
        if not s.values:
            return [t.Return(span=s.span)]
        targets = tuple(replace(variable(result), span=s.span) for result in self.results or ())
        return [self._assign(targets, s.values, s.span), t.Return(span=s.span)]

    def _perform(self, s: t.Perform) -> list[t.Stmt]:
        """A call as a statement. It is an assignment to no variables."""
        if self._method_called([s.call]):
            return [self._assign((), [s.call], s.span)]
        errors_before = len(self.errors)
        self.infer(s.call)
        if len(self.errors) == errors_before:
            self.report("type", "only a method or lemma can be called here", s.call.span, "assign the value")
        return []

    def _choose(self, s: t.Choose) -> t.Stmt:
        if s.declares:
            binders = self.bind(s.binders, fixed="")
        else:
            names = [self._assignable(t.Name(b.name, span=b.span)) for b in s.binders]
            binders = tuple(t.Binder(name.name, name.type, span=name.span) for name in names)
        return replace(s, binders=binders, condition=self.expect(s.condition, BOOL))

    def _while(self, s: t.While) -> t.Stmt:
        condition = self.expect(s.condition, BOOL)
        invariants = self.clauses(s.invariants)
        decreases = self.infer_all(s.decreases)
        with self._target(s.label, loop=True) as label:
            return t.While(condition, invariants, decreases, self.block(s.body), label, span=s.span)

    def _for(self, s: t.For) -> t.Stmt:
        start = self.expect(s.start, INT)
        stop = self.expect(s.stop, INT)
        with self.scope(), self._target(s.label, loop=True) as label:
            binder = self.declare(s.binder, self.resolve(s.binder.type), fixed="the loop counts with it")
            self.demand(variable(binder), INT)
            invariants = self.clauses(s.invariants)
            return t.For(binder, start, stop, s.downward, invariants, self.block(s.body), label, span=s.span)

    @contextmanager
    def _target(self, written: str, *, loop: bool) -> Iterator[str]:
        """Let the jumps inside leave a loop or a block. Yields its unique label."""
        outer = self.targets
        label = self.names.fresh("Loop" if loop else "Block")
        self.targets = (*outer, _JumpTarget(written, label, loop))
        yield label
        self.targets = outer

    def _jump(self, s: t.Jump) -> t.Stmt:
        """A `break` or `continue`, with the unique label of what it leaves. Only `break` can leave a block."""
        for target in reversed(self.targets):
            is_meant = target.written == s.label if s.label else target.is_loop
            if is_meant and (target.is_loop or s.kind == "break"):
                return replace(s, label=target.label)
        self.report("jump", f"there is no loop here to `{s.kind}`", s.span, "move it into one, or check the label")
        return s

    def _proof(self, block: t.Block) -> t.Block:
        """Check the body of `by`, a hint or `forall`.

        Rule 8: Dafny forgets what happens there, so it may neither assign a variable from outside nor jump out.
        """
        saved = self.scopes, self.results, self.targets
        why = "it is declared outside this proof"
        read_only = []
        for scope in self.scopes:
            read_only.append({name: ScopedVariable(outer.binder, fixed=why) for name, outer in scope.items()})
        self.scopes = read_only
        self.results = None
        self.targets = ()
        block = self.block(block)
        self.scopes, self.results, self.targets = saved
        return block

    def _assignable(self, name: t.Name) -> t.Name:
        """The variable on the left of an assignment, under its unique name."""
        found = self.lookup(name.name)
        if found is None and name.name in self.program.global_names:
            type = self.report("assignment", f"`{name.name}` is not a variable", name.span, "use `var`")
            return replace(name, type=type)
        if found is None:
            return replace(name, type=self.no_such_name(name.name, name.span))
        if found.fixed:
            help = "copy it into a new variable with `var`"
            self.report("assignment", f"`{name.name}` cannot be assigned: {found.fixed}", name.span, help)
        return replace(name, name=found.binder.name, type=found.binder.type)

    def _method_called(self, values: Sequence[t.Expr]) -> tuple[t.Method, t.Apply] | None:
        """The method and its call, if that is the whole of a right-hand side."""
        call = values[0] if len(values) == 1 else None
        if isinstance(call, t.Apply) and isinstance(call.target, t.Name) and not self.lookup(call.target.name):
            method = self.program.routines.get(call.target.name)
            return (method, call) if isinstance(method, t.Method) else None
        return None

    def _invoke(self, method: t.Method, call: t.Apply, span: Span) -> tuple[t.Invoke, list[t.Expr]]:
        """The call, with no targets yet, and stand-ins for the values that it returns."""
        instance = self.instantiate(method, call)
        bindings = instantiation(method, instance)
        args = self.arguments(method.name, method.params, bindings, call)
        returned = [placeholder(result.type.substitute(bindings), call.span) for result in method.results]
        type_args = instance if call.type_args else ()
        return t.Invoke((), method.name, args, type_args, instance, span=span), returned

    def _assign(self, targets: tuple[t.Name, ...], values: Sequence[t.Expr], span: Span) -> t.Stmt:
        """An assignment of expressions, or a call of a method that assigns its results."""
        invoke = None
        if called := self._method_called(values):
            invoke, values = self._invoke(*called, span)
        else:
            values = self.infer_all(values)
        if len(targets) != len(values):
            message = f"{len(values)} values for {len(targets)} variables"
            self.report("arguments", message, span, "give one variable for each value, as in `var x := ...;`")
        elif len({target.name for target in targets}) < len(targets):
            self.report("assignment", "one variable is assigned twice at once", span, "assign it once")
        else:
            for target, value in zip(targets, values, strict=True):
                self.demand(value, target.type)
        return replace(invoke, targets=targets) if invoke else t.Assign(targets, tuple(values), span=span)

    def _declare(self, s: t.Declare) -> list[t.Stmt]:
        """A `var` statement, whose values may be absent, expressions, or one call of a method."""
        called = self._method_called(s.values)
        if (called or not s.values) and not all(isinstance(p, t.Binder) for p in s.patterns):
            self.report("pattern", "a pattern takes an expression apart", s.span, "assign to a plain variable first")
            return []
        if not called:
            values = self.infer_all(s.values)
            stand_ins = values or [placeholder(self.unknown()) for _ in s.patterns]
            return [replace(s, patterns=self.bindings(s.patterns, stand_ins, fixed=""), values=values)]

        # `var x := M();` becomes `var x; x := M();`.
        method, call = called
        invoke, returned = self._invoke(method, call, s.span)
        binders = [p for p in self.bindings(s.patterns, returned, fixed="") if isinstance(p, t.Binder)]
        statements: list[t.Stmt] = []
        for binder, result in zip(binders, method.results, strict=False):
            ghost = s.ghost or method.ghost or result.ghost
            statements.append(t.Declare((binder,), ghost=ghost, span=s.span))
        statements.append(replace(invoke, targets=tuple(map(variable, binders))))
        return statements
