"""Keeps ghost code, which exists only for the proof, from deciding what runs (rule 8), and removes it for the runtime.

One pass does both, so the statements that the runtime drops are exactly those that were checked to have no effect.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar, assert_never

from severa.lang import tree as t
from severa.lang.bounds import finite_domains
from severa.lang.program import Program, callees
from severa.lang.source import Diagnostic
from severa.lang.walk import free_variables, rewrite, truth, walk

N = TypeVar("N", bound=t.Node)
_ONLY_FOR_PROOFS = "ghost values may appear only in clauses, assertions, lemmas and ghost variables"


def check_ghosts(program: Program, routine: t.Routine, errors: list[Diagnostic]) -> t.Routine:
    """Check a routine, and mark as ghost each variable that is first given a ghost value, as Dafny 4 does."""
    ghosts = _GhostAnalysis(program, routine, errors)

    # A proof is dropped whole, so it may call nothing that has an effect.
    proofs: list[t.Node] = [routine] if routine.ghost else []
    proofs += [node for node in walk(routine) if isinstance(node, t.Assert | t.Forall)]
    for proof in proofs:
        for call in walk(proof):
            if isinstance(call, t.Invoke) and not program.routines[call.name].ghost:
                ghosts.refuse(call, f"a proof cannot call the method `{call.name}`", "call a lemma or a function")
    if routine.ghost:
        return routine

    # Going through the body reports its errors, and finds which variables are ghost.
    if isinstance(routine, t.Function) and routine.body:
        ghosts.demand_compiled(routine.body)
    elif isinstance(routine, t.Method) and routine.body:
        ghosts.block(routine.body)

    def mark(node: t.Node) -> t.Node:
        if isinstance(node, t.For) and node.binder.name in ghosts.variables:
            return replace(node, binder=replace(node.binder, ghost=True))
        if isinstance(node, t.Let | t.Declare) and _declared_name(node) in ghosts.variables:
            return replace(node, ghost=True)
        return node

    return rewrite(routine, mark)


def running_body(program: Program, method: t.Method) -> t.Block:
    """A checked method's body without its ghost code."""
    assert method.body is not None
    return erase(program, _GhostAnalysis(program, method, []).block(method.body))


def erase(program: Program, node: N) -> N:
    """Remove from expressions the hints, and the arguments and bindings that only they need."""

    def change(n: t.Node) -> t.Node:
        match n:
            case t.Hinted(_, body):
                return body
            case t.Let(body=body) if _declared_name(n) not in free_variables(body):
                return body
            case t.Lambda():
                return replace(n, requires=None)
            case t.FunctionCall(name, args) | t.Invoke(_, name, args):
                # A ghost parameter keeps its position, and gets a dummy.
                kept = []
                for param, arg in zip(program.routines[name].params, args, strict=True):
                    kept.append(truth(False, arg.span) if param.ghost else arg)
                return replace(n, args=tuple(kept))
        return n

    return rewrite(node, change)


def cannot_run(program: Program, e: t.Expr) -> t.Node | None:
    """The part of a clause, or of a function that it calls, which no amount of time could evaluate."""
    seen: set[str] = set()
    stack = [e]
    while stack:
        erased = erase(program, stack.pop())
        for part in walk(erased):
            match part:
                # An unbounded quantifier can still be put to Z3, but an unbounded collection cannot be built.
                case t.Comprehension("set" | "map") if finite_domains(program, part) is None:
                    return part
                case t.LetSuchThat() | t.Field(name="requires"):
                    return part
        for name in sorted(callees(erased) - seen):
            seen.add(name)
            function = program.function(name)
            if function.body:
                stack.append(function.body)
            elif not function.has("extern"):
                return function
    return None


def _declared_name(n: t.Let | t.Declare) -> str:
    """The name of the one variable that a `var` has in the core."""
    [binder] = n.patterns
    assert isinstance(binder, t.Binder)
    return binder.name


class _GhostPart(NamedTuple):
    """A part of an expression that only the proof may use."""

    node: t.Node
    description: str
    help: str = _ONLY_FOR_PROOFS


class _GhostAnalysis:
    """Goes through one routine in order. `variables` holds those that are known to be ghost so far."""

    def __init__(self, program: Program, routine: t.Routine, errors: list[Diagnostic]) -> None:
        self.program = program
        self.errors = errors
        self.variables = {b.name for b in (*routine.params, *routine.results) if b.ghost}

    def refuse(self, node: t.Node, message: str, help: str = _ONLY_FOR_PROOFS) -> None:
        self.errors.append(Diagnostic("ghost", message, node.span, help))

    def ghost_part(self, e: t.Expr) -> _GhostPart | None:
        """The first part of `e` that only the proof may use. Variables that `e` binds to such parts become ghost."""
        for let in walk(e):
            if isinstance(let, t.Let) and (let.ghost or self._first_ghost_part(let.values[0])):
                self.variables.add(_declared_name(let))
        return self._first_ghost_part(e)

    def _first_ghost_part(self, e: t.Expr) -> _GhostPart | None:
        for n in walk(erase(self.program, e)):
            if isinstance(n, t.Expr) and (found := self._as_ghost_part(n)):
                return found
        return None

    def _as_ghost_part(self, e: t.Expr) -> _GhostPart | None:
        """Whether this one node, whatever is below it, cannot run."""
        e = t.concrete(e)
        match e:
            case t.Name(name):
                if name in self.variables:
                    return _GhostPart(e, f"the ghost variable `{e.span.text}`")
            case t.FunctionCall(name) | t.FunctionValue(name):
                if self.program.routines[name].ghost:
                    return _GhostPart(
                        e, f"the ghost function `{name}`", "remove `ghost` from it, or use it only in proofs"
                    )
            case t.LetSuchThat():
                return _GhostPart(e, "`:|`", "search for the value with a loop or a recursive function")
            case t.Field(_, name):
                if name == "requires":
                    return _GhostPart(e, "`.requires`")
            case t.Comprehension(kind):
                if finite_domains(self.program, e) is None:
                    help = "bound each variable, as in `0 <= i < |s|` or `x in s`"
                    return _GhostPart(e, f"a `{kind}` with no bounds", help)
            case t.Literal() | t.Unary() | t.Binary() | t.Conditional() | t.Let() | t.Lambda() | t.Apply():
                pass
            case t.Construct() | t.Display() | t.Tabulate() | t.Index() | t.Slice() | t.Update() | t.Convert():
                pass
            case t.Hinted() | t.Chain() | t.Match() | t.FieldUpdate():
                raise AssertionError(f"{type(e).__name__} is gone from the core once it is erased")
            case _:
                assert_never(e)
        return None

    def demand_compiled(self, *exprs: t.Expr) -> None:
        """Refuse each of these expressions that cannot run."""
        for e in exprs:
            if found := self.ghost_part(e):
                self.refuse(found.node, f"code that runs cannot use {found.description}", found.help)

    def block(self, block: t.Block) -> t.Block:
        """What is left of a block for the runtime."""
        kept = [self._running_part(s) for s in block.statements]
        return replace(block, statements=tuple(s for s in kept if s))

    def _running_part(self, s: t.Stmt) -> t.Stmt | None:
        """What is left of a statement for the runtime, if anything."""
        s = t.concrete(s)
        match s:
            case t.Block():
                return self.block(s)
            case t.Declare(_, values, ghost):
                if ghost or any(map(self.ghost_part, values)):
                    self.variables.add(_declared_name(s))
                    return None
                return s
            case t.Assign():
                return self._assignment(s)
            case t.Jump() | t.Return():
                return s
            case t.Assert() | t.Forall():
                return None  # The checker has seen to it that a proof changes nothing outside itself.
            # Each of the cases below falls through if the statement is ghost as a whole.
            case t.Invoke(name=name):
                if not self.program.routines[name].ghost:
                    self._check_call(s)
                    return s
            case t.If(condition, then, otherwise):
                if not self.ghost_part(condition):
                    return t.If(condition, self.block(then), otherwise and self.block(otherwise), span=s.span)
            case t.While(condition):
                if not self.ghost_part(condition):
                    return replace(s, invariants=(), decreases=(), body=self.block(s.body))
            case t.For(_, start, stop):
                if not (self.ghost_part(start) or self.ghost_part(stop)):
                    return replace(s, invariants=(), body=self.block(s.body))
            case t.Choose():
                pass
            case t.Perform() | t.Switch() | t.Calc():
                raise AssertionError(f"{type(s).__name__} is not in the core")
            case _:
                assert_never(s)
        self._check_has_no_effect(s)
        return None

    def _assignment(self, s: t.Assign) -> t.Stmt | None:
        """The assignment without its ghost targets."""
        kept = [i for i, target in enumerate(s.targets) if target.name not in self.variables]
        if not kept:
            return None
        values = tuple(s.values[i] for i in kept)
        self.demand_compiled(*values)
        return replace(s, targets=tuple(s.targets[i] for i in kept), values=values)

    def _check_call(self, s: t.Invoke) -> None:
        """A call that runs passes ghost values only to ghost parameters, and ghost results only to ghost variables."""
        method = self.program.routines[s.name]
        for param, arg in zip(method.params, s.args, strict=True):
            if not param.ghost:
                self.demand_compiled(arg)
        for result, target in zip(method.results, s.targets, strict=True):
            if result.ghost:
                self._demand_ghost([target])

    def _demand_ghost(self, targets: Sequence[t.Name | t.Binder], cause: str = "ghost code") -> None:
        """Refuse each of these variables that is not ghost. `cause` names what would assign it."""
        for target in targets:
            if target.name not in self.variables:
                self.refuse(target, f"{cause} cannot decide the value of `{target.span.text}`, which is not ghost")

    def _check_has_no_effect(self, s: t.Stmt) -> None:
        """A statement that does not run can have no effect on those that do."""
        ghost_condition = self.ghost_part(s.condition) if isinstance(s, t.If | t.While) else None
        cause = ghost_condition.description if ghost_condition else "ghost code"
        statements = [t.concrete(inner) for inner in walk(s) if isinstance(inner, t.Stmt)]
        own_labels = {inner.label for inner in statements if isinstance(inner, t.Block | t.While | t.For)}
        for inner in statements:
            match inner:
                case t.Declare():
                    self.variables.add(_declared_name(inner))
                case t.For(binder):
                    self.variables.add(binder.name)
                case t.Choose(binders, declares=True):
                    if inner is s and not binders[0].ghost:
                        self.refuse(inner, "code that runs cannot use `:|`", "write `ghost var`, or search with a loop")
                    self.variables |= {chosen.name for chosen in binders}
                case t.Choose(binders):
                    self._demand_ghost(binders, "`:|`")
                case t.Invoke(_, name) if not self.program.routines[name].ghost:
                    self.refuse(inner, f"{cause} cannot decide whether the method `{name}` runs")
                case t.Assign(targets) | t.Invoke(targets):
                    self._demand_ghost(targets, cause)
                case t.Return() | t.Jump():
                    if isinstance(inner, t.Return) or inner.label not in own_labels:
                        self.refuse(inner, f"{cause} cannot decide where the program goes next")
                case t.Block() | t.If() | t.While() | t.Assert() | t.Forall():
                    pass  # They have no effect but through the statements inside them.
                case t.Perform() | t.Switch() | t.Calc():
                    raise AssertionError(f"{type(inner).__name__} is not in the core")
                case _:
                    assert_never(inner)
