"""Resolves the names in a statement, checks its types, and tells calls of methods from other assignments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from severa.lang import tree as t
from severa.lang.check_expressions import ExpressionChecker
from severa.lang.check_patterns import check_cases
from severa.lang.inference import ScopedVariable
from severa.lang.program import instantiation
from severa.lang.source import Span
from severa.lang.types import BOOL, INT
from severa.lang.walk import variable


class StatementChecker(ExpressionChecker):
    results: tuple[t.Binder, ...] | None = None
    """What `return` assigns; None where it is not allowed."""
    targets: tuple[tuple[str, str, bool], ...] = ()
    """What a jump can leave, innermost last: the written label, the unique one, and whether it is a loop."""

    def clauses(self, clauses: Sequence[t.Clause]) -> tuple[t.Clause, ...]:
        return tuple(replace(clause, condition=self.expect(clause.condition, BOOL)) for clause in clauses)

    def block(self, block: t.Block) -> t.Block:
        with self.scope():
            return replace(block, statements=tuple([new for s in block.statements for new in self.statement(s)]))

    def statement(self, s: t.Stmt) -> list[t.Stmt]:
        match s:
            case t.Block() if s.label:
                with self._target(s.label, loop=False) as label:
                    return [replace(self.block(s), label=label)]
            case t.Block():
                return [self.block(s)]
            case t.Declare():
                return self._declare(s)
            case t.Assign(targets, values):
                return [self._assign(tuple(map(self._assignable, targets)), values, s.span)]
            case t.Return(values):
                if self.results is None:
                    self.report("jump", "a proof cannot `return`", s.span, "use `if` inside the proof")
                targets = tuple(replace(variable(result), span=s.span) for result in self.results or ())
                return [*([self._assign(targets, values, s.span)] if values else []), t.Return(span=s.span)]
            case t.Perform(call):
                if self._method_called([call]):
                    return [self._assign((), [call], s.span)]
                before = len(self.errors)
                self.infer(call)
                if len(self.errors) == before:
                    self.report("type", "only a method or lemma can be called here", call.span, "assign the value")
                return []
            case t.Choose(binders, condition, declares):
                if declares:
                    binders = self.bind(binders, fixed="")
                else:
                    names = [self._assignable(t.Name(b.name, span=b.span)) for b in binders]
                    binders = tuple(t.Binder(n.name, n.type, span=n.span) for n in names)
                return [replace(s, binders=binders, condition=self.expect(condition, BOOL))]
            case t.If(condition, then, otherwise):
                return [
                    t.If(
                        self.expect(condition, BOOL), self.block(then), otherwise and self.block(otherwise), span=s.span
                    )
                ]
            case t.Switch(subject, cases):
                subject = self.infer(subject)
                return [replace(s, subject=subject, cases=check_cases(self, subject, cases, self.block))]
            case t.While(condition, invariants, decreases, body):
                condition, invariants = self.expect(condition, BOOL), self.clauses(invariants)
                decreases = tuple(map(self.infer, decreases))
                with self._target(s.label, loop=True) as label:
                    return [t.While(condition, invariants, decreases, self.block(body), label, span=s.span)]
            case t.For(binder, start, stop, downward, invariants, body):
                start, stop = self.expect(start, INT), self.expect(stop, INT)
                with self.scope(), self._target(s.label, loop=True) as label:
                    binder = self.declare(binder, self.resolve(binder.type), "the loop counts with it")
                    self.demand(variable(binder), INT)
                    invariants, body = self.clauses(invariants), self.block(body)
                    return [t.For(binder, start, stop, downward, invariants, body, label, span=s.span)]
            case t.Jump():
                return [self._jump(s)]
            case t.Assert(condition, proof):
                return [t.Assert(self.expect(condition, BOOL), proof and self._proof(proof), span=s.span)]
            case t.Calc(lines, ops, hints):
                lines = tuple(map(self.infer, lines))
                for i, op in enumerate(ops):
                    self.operate(op, lines[i], lines[i + 1], lines[i + 1].span)
                return [replace(s, lines=lines, hints=tuple(map(self._proof, hints)))]
            case t.Forall(binders, range, ensures, body):
                with self.scope():
                    binders, range, ensures = self.bind(binders), self.optional(range, BOOL), self.clauses(ensures)
                    return [replace(s, binders=binders, range=range, ensures=ensures, body=self._proof(body))]
        raise AssertionError(s)

    @contextmanager
    def _target(self, written: str, *, loop: bool) -> Iterator[str]:
        outer, label = self.targets, self.names.fresh("Loop" if loop else "Block")
        self.targets = (*outer, (written, label, loop))
        yield label
        self.targets = outer

    def _jump(self, s: t.Jump) -> t.Stmt:
        for written, label, loop in reversed(self.targets):
            if (written == s.label if s.label else loop) and (loop or s.kind == "break"):
                return replace(s, label=label)
        self.report("jump", f"there is no loop here to `{s.kind}`", s.span, "move it into one, or check the label")
        return s

    def _proof(self, block: t.Block) -> t.Block:
        """The body of `by`, a hint or `forall`. Dafny forgets what happens there, so nothing outside may change."""
        saved = self.scopes, self.results, self.targets
        why = "it is declared outside this proof"
        self.scopes = [{name: ScopedVariable(v.binder, why) for name, v in scope.items()} for scope in self.scopes]
        self.results, self.targets = None, ()
        block = self.block(block)
        self.scopes, self.results, self.targets = saved
        return block

    def _assignable(self, name: t.Name) -> t.Name:
        found = self.lookup(name.name)
        if found is None and name.name in self.program.global_names:
            return replace(
                name, type=self.report("assignment", f"`{name.name}` is not a variable", name.span, "use `var`")
            )
        if found is None:
            return replace(name, type=self.no_such_name(name.name, name.span))
        if found.fixed:
            help = "copy it into a new variable with `var`"
            self.report("assignment", f"`{name.name}` cannot be assigned: {found.fixed}", name.span, help)
        return replace(name, name=found.binder.name, type=found.binder.type)

    def _method_called(self, values: Sequence[t.Expr]) -> tuple[t.Method, t.Apply] | None:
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
        returned: list[t.Expr] = [t.Name("", type=r.type.substitute(bindings), span=call.span) for r in method.results]
        return t.Invoke((), method.name, args, instance * bool(call.type_args), instance, span=span), returned

    def _assign(self, targets: tuple[t.Name, ...], values: Sequence[t.Expr], span: Span) -> t.Stmt:
        called = self._method_called(values)
        invoke, values = self._invoke(*called, span) if called else (None, [self.infer(value) for value in values])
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
        called = self._method_called(s.values)
        if (called or not s.values) and not all(isinstance(p, t.Binder) for p in s.patterns):
            self.report("pattern", "a pattern takes an expression apart", s.span, "assign to a plain variable first")
            return []
        if not called:
            values = tuple([self.infer(value) for value in s.values])
            stand_ins = values or [t.Name("", type=self.unknown()) for _ in s.patterns]
            return [replace(s, patterns=self.bindings(s.patterns, stand_ins, ""), values=values)]
        method = called[0]
        invoke, returned = self._invoke(*called, s.span)
        binders = [p for p in self.bindings(s.patterns, returned, "") if isinstance(p, t.Binder)]
        ghosts = [s.ghost or method.ghost or result.ghost for result in method.results]
        declarations = [t.Declare((b,), (), ghost, span=s.span) for b, ghost in zip(binders, ghosts, strict=False)]
        return [*declarations, replace(invoke, targets=tuple(map(variable, binders)))]
