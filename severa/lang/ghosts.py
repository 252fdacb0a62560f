"""Ghost code exists only for the proof. This refuses its use by code that runs, and removes it for the runtime."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from severa.lang import tree as t
from severa.lang.bounds import finite_domains
from severa.lang.program import Program, callees
from severa.lang.source import Diagnostic
from severa.lang.walk import free_variables, rewrite, truth, walk

N = TypeVar("N", bound=t.Node)
_ONLY_FOR_PROOFS = "ghost values may appear only in clauses, assertions, lemmas and ghost variables"


def check_ghosts(program: Program, routine: t.Routine, errors: list[Diagnostic]) -> t.Routine:
    """Check a routine, and mark as ghost each variable that is first given a ghost value, as Dafny 4 does."""
    ghosts = _Ghosts(program, routine, errors)
    for proof in walk(routine):
        if isinstance(proof, t.Assert | t.Forall) or (proof is routine and routine.ghost):
            for call in walk(proof):
                if isinstance(call, t.Invoke) and not program.routines[call.name].ghost:
                    ghosts.refuse(call, f"a proof cannot call the method `{call.name}`", "call a lemma or a function")
    if routine.ghost:
        return routine
    if isinstance(routine, t.Function) and routine.body:
        ghosts.demand_compiled(routine.body)
    elif isinstance(routine, t.Method) and routine.body:
        ghosts.run(routine.body)

    def mark(n: t.Node) -> t.Node:
        if isinstance(n, t.For) and n.binder.name in ghosts.variables:
            return replace(n, binder=replace(n.binder, ghost=True))
        return replace(n, ghost=True) if isinstance(n, t.Let | t.Declare) and _name(n) in ghosts.variables else n

    return rewrite(routine, mark)


def running_body(program: Program, method: t.Method) -> t.Block:
    """A checked method's body without its ghost code."""
    assert method.body is not None
    return erase(program, _Ghosts(program, method, []).block(method.body))


def erase(program: Program, node: N) -> N:
    """Remove from expressions the hints, and the arguments and bindings that only they need."""

    def change(n: t.Node) -> t.Node:
        match n:
            case t.Hinted(_, body):
                return body
            case t.Let(body=body) if _name(n) not in free_variables(body):
                return body
            case t.Lambda():
                return replace(n, requires=None)
            case t.Call(name, args) | t.Invoke(_, name, args):
                pairs = zip(program.routines[name].params, args, strict=True)
                return replace(n, args=tuple(truth(False, arg.span) if param.ghost else arg for param, arg in pairs))
        return n

    return rewrite(node, change)


def cannot_run(program: Program, e: t.Expr) -> t.Node | None:
    """The part of a clause, or of a function that it calls, which no amount of time could evaluate."""
    seen: set[str] = set()
    stack = [e]
    while stack:
        for n in walk(erased := erase(program, stack.pop())):
            if isinstance(n, t.LetSuchThat) or (isinstance(n, t.Field) and n.name == "requires"):
                return n
            if isinstance(n, t.Comprehension) and n.kind in ("set", "map") and finite_domains(program, n) is None:
                return n
        for name in sorted(callees(erased) - seen):
            seen.add(name)
            function = program.function(name)
            if function.body:
                stack.append(function.body)
            elif not function.has("extern"):
                return function
    return None


def _name(n: t.Let | t.Declare) -> str:
    [binder] = n.patterns
    assert isinstance(binder, t.Binder)
    return binder.name


class _Ghosts:
    def __init__(self, program: Program, routine: t.Routine, errors: list[Diagnostic]) -> None:
        self.program, self.errors = program, errors
        self.variables = {b.name for b in (*routine.params, *routine.results) if b.ghost}

    def refuse(self, node: t.Node, message: str, help: str = _ONLY_FOR_PROOFS) -> None:
        self.errors.append(Diagnostic("ghost", message, node.span, help))

    def ghost_part(self, e: t.Expr) -> tuple[t.Node, str, str] | None:
        """The first part of `e` that only the proof may use, what it is, and what to do about it."""
        for let in walk(e):
            if isinstance(let, t.Let) and (let.ghost or self._ghost_part(let.values[0])):
                self.variables.add(_name(let))
        return self._ghost_part(e)

    def _ghost_part(self, e: t.Expr) -> tuple[t.Node, str, str] | None:
        for n in walk(erase(self.program, e)):
            match n:
                case t.Name(name) if name in self.variables:
                    return n, f"the ghost variable `{n.span.text}`", _ONLY_FOR_PROOFS
                case t.Call(name) | t.FunctionValue(name) if self.program.routines[name].ghost:
                    return n, f"the ghost function `{name}`", "remove `ghost` from it, or use it only in proofs"
                case t.LetSuchThat():
                    return n, "`:|`", "search for the value with a loop or a recursive function"
                case t.Field(_, "requires"):
                    return n, "`.requires`", _ONLY_FOR_PROOFS
                case t.Comprehension() if finite_domains(self.program, n) is None:
                    return n, f"a `{n.kind}` with no bounds", "bound each variable, as in `0 <= i < |s|` or `x in s`"
        return None

    def demand_compiled(self, *exprs: t.Expr) -> None:
        for e in exprs:
            if found := self.ghost_part(e):
                self.refuse(found[0], f"code that runs cannot use {found[1]}", found[2])

    def run(self, s: t.Stmt) -> list[t.Stmt]:
        """What is left of a statement for the runtime."""
        match s:
            case t.Block():
                return [self.block(s)]
            case t.Declare(_, values, ghost):
                if ghost or any(map(self.ghost_part, values)):
                    self.variables.add(_name(s))
                    return []
                return [s]
            case t.Assign(targets, values):
                kept = [pair for pair in zip(targets, values, strict=True) if pair[0].name not in self.variables]
                self.demand_compiled(*(value for _, value in kept))
                return [replace(s, targets=tuple(k[0] for k in kept), values=tuple(k[1] for k in kept))] * bool(kept)
            case t.Invoke(targets, name, args) if not (method := self.program.routines[name]).ghost:
                self.demand_compiled(*(arg for param, arg in zip(method.params, args, strict=True) if not param.ghost))
                self._only_ghosts(
                    [target for result, target in zip(method.results, targets, strict=True) if result.ghost]
                )
                return [s]
            case t.If(condition, then, otherwise) if not self.ghost_part(condition):
                return [t.If(condition, self.block(then), otherwise and self.block(otherwise), span=s.span)]
            case t.While(condition) if not self.ghost_part(condition):
                return [replace(s, invariants=(), decreases=(), body=self.block(s.body))]
            case t.For(_, start, stop) if not (self.ghost_part(start) or self.ghost_part(stop)):
                return [replace(s, invariants=(), body=self.block(s.body))]
            case t.Jump() | t.Return():
                return [s]
        self._ghost_statement(s)
        return []

    def block(self, block: t.Block) -> t.Block:
        return replace(block, statements=tuple([new for s in block.statements for new in self.run(s)]))

    def _only_ghosts(self, targets: Sequence[t.Name | t.Binder], cause: str = "ghost code") -> None:
        for target in targets:
            if target.name not in self.variables:
                self.refuse(target, f"{cause} cannot decide the value of `{target.span.text}`, which is not ghost")

    def _ghost_statement(self, s: t.Stmt) -> None:
        """A statement that does not run can have no effect on those that do."""
        if isinstance(s, t.Assert | t.Forall):
            return
        test = s.condition if isinstance(s, t.If | t.While) else None
        cause = found[1] if test and (found := self.ghost_part(test)) else "ghost code"
        nodes = list(walk(s))
        labels = {n.label for n in nodes if isinstance(n, t.Block | t.While | t.For)}
        for n in nodes:
            match n:
                case t.Declare():
                    self.variables.add(_name(n))
                case t.For(binder):
                    self.variables.add(binder.name)
                case t.Choose(binders, _, True):
                    if n is s and not binders[0].ghost:
                        self.refuse(n, "code that runs cannot use `:|`", "write `ghost var`, or search with a loop")
                    self.variables |= {b.name for b in binders}
                case t.Choose(binders):
                    self._only_ghosts(binders, "`:|`")
                case t.Invoke(_, name) if not self.program.routines[name].ghost:
                    self.refuse(n, f"{cause} cannot decide whether the method `{name}` runs")
                case t.Assign(targets) | t.Invoke(targets):
                    self._only_ghosts(targets, cause)
                case t.Return() | t.Jump() if isinstance(n, t.Return) or n.label not in labels:
                    self.refuse(n, f"{cause} cannot decide where the program goes next")
