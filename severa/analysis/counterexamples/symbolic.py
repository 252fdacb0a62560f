"""Bounded symbolic execution: asks Z3 for failing cases, over all the paths of a routine at once.

Loops and recursion are unrolled a few times. Every statement becomes a binding that takes effect only while the path
condition `_LIVE` holds, so the formula grows with the length of the code and not with the number of its paths. All
this only guides the search, so it may miss cases.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from time import process_time
from typing import NamedTuple, TypeVar, assert_never

from severa.analysis.counterexamples.monitor import with_nat_conversions
from severa.analysis.counterexamples.runs import NO_EVIDENCE, Case, CaseRunner, Slot, results_without_values
from severa.analysis.terms import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    combine,
    compare,
    components,
    conditions,
    in_range,
    monomorphic,
    not_,
    number,
    renamed_apart,
    result_type,
    uses,
)
from severa.analysis.wellformedness import SURROGATES, WellFormedness
from severa.analysis.witness import satisfy
from severa.lang import guards
from severa.lang import tree as t
from severa.lang.ghosts import erase, running_body
from severa.lang.program import Program
from severa.lang.source import NOWHERE
from severa.lang.types import ARROWS, BOOL, NAT, Type
from severa.lang.walk import join, rewrite, variable, walk
from severa.runtime.sites import CallSites
from severa.runtime.values import Undefined

R = TypeVar("R", bound=t.Routine)

_LIVE = t.Name("live", type=BOOL)
_RETURN = ("return", "")
_NOTHING = t.Block(())
_MOST_BINDINGS = 600
_MOST_CALLS_ENTERED = 40
_SECONDS_A_QUESTION = 1.0


def solved_cases(runner: CaseRunner, entry: t.Routine, unrollings: int, deadline: float) -> Iterator[Case]:
    """Yield at most one case for each way to fail.

    Z3 knows little of externs and function values, so each is a guess.
    """
    execution = _SymbolicExecution(runner.program, entry, unrollings)
    for goal in execution.goals:
        seconds = min(_SECONDS_A_QUESTION, (deadline - process_time()) / 2)
        if seconds <= 0:
            return
        model = satisfy(runner.program, [execution.formula(goal)], execution.variables, seconds)
        if isinstance(model, str):
            continue
        with suppress(Undefined, *NO_EVIDENCE):
            values = {name: runner.value_of(term, execution.variables[name]) for name, term in model.items()}
            yield execution.case(values)


def _fresh_copy(program: Program, routine: R, types: tuple[Type, ...] | None = None) -> R:
    """Return a copy of a routine that is not generic, and whose variables no other copy has."""

    def change(n: t.Node) -> t.Node:
        if isinstance(n, t.Name) and n.type.name in ARROWS:
            return t.FunctionValue(n.name, type=n.type)  # Z3 is told nothing of a variable that holds a function
        return with_nat_conversions(program, n)

    return renamed_apart(rewrite(monomorphic(routine, types), change))


def _with_bindings(bindings: Sequence[tuple[str, t.Expr]], body: t.Expr) -> t.Expr:
    """Put the body under one `var` after another. A later one may shadow an earlier."""
    if body in (TRUE, FALSE):
        return body
    for name, value in reversed(bindings):
        if value.type.name not in ARROWS:
            body = t.Let((t.Binder(name, value.type),), (value,), body, type=body.type)
    return body


def _checkable(routine: t.Routine, clauses: Sequence[t.Clause]) -> t.Expr:
    """Return the conjunction of those of these clauses that need no ghost argument or result."""
    ghosts = [binder.name for binder in (*routine.params, *routine.results) if binder.ghost]
    return all_of(condition for condition in conditions(clauses) if not uses(condition, ghosts))


class _RunTimeWellFormedness(WellFormedness):
    """The conditions under which a monitored run of a term notes no failure. They differ from Dafny's in two ways.

    Nothing is proved, so nothing is assumed: a `nat` may be negative, and a callee may fail or break its `ensures`.

    Nothing is demanded that a run does not check. Z3 is asked for one case that breaks any of these conditions, so one
    that it can break to no effect would hide all the others.
    """

    def __init__(self, program: Program, depth: int) -> None:
        super().__init__(program)
        self._depth_left = depth
        self._calls_left = _MOST_CALLS_ENTERED

    def condition(self, e: t.Expr) -> t.Expr:
        # A lambda may never be applied to the argument on which it fails.
        return TRUE if isinstance(e, t.Lambda) else super().condition(e)

    def fits(self, e: t.Expr, type: Type) -> t.Expr:
        # The monitor checks a `nat` where it is stored, and does not look inside collections and tuples.
        return super().fits(e, type) if type == NAT else TRUE

    def is_natural(self, e: t.Expr) -> bool:
        return isinstance(e, t.Literal)

    def character_condition(self, code: t.Expr) -> t.Expr:
        past_surrogates = in_range(number(SURROGATES.stop), code, number(sys.maxunicode + 1))
        return any_of([super().character_condition(code), past_surrogates])

    def call_condition(self, call: t.FunctionCall) -> t.Expr:
        """Demand the callee's `requires` and, to a bounded depth, that its body is defined and meets its `ensures`."""
        function = _fresh_copy(self.program, self.program.function(call.name), call.instance)
        demands = [_checkable(function, function.requires)]
        if function.body and self._depth_left > 0 and self._calls_left > 0:
            self._calls_left -= 1
            self._depth_left -= 1
            demands.append(self.condition(function.body))
            self._depth_left += 1
            result = (function.results[0].name, function.body)
            demands.append(_with_bindings([result], _checkable(function, function.ensures)))
        arguments = [(param.name, arg) for param, arg in zip(function.params, call.args, strict=True)]
        return _with_bindings(arguments, all_of(demands))


class _SymbolicSlot(NamedTuple):
    """A slot, and the variables that stand for it in the formula."""

    slot: Slot
    value: str
    is_reached: str | None
    """The variable that says whether the run makes this call. An input has none."""


@dataclass
class _Frame:
    """One call of a method."""

    name: str
    site: str
    positions: dict[int, int]
    """For each call in its text, by `id` since calls may be equal: how many calls of the same method come before."""
    stack: tuple[str, ...]
    """The methods that are running, this one included."""
    exits: dict[tuple[str, str], list[t.Expr]] = field(default_factory=dict)
    """By the kind of jump and its label, the conditions under which one is on its way."""


class _SymbolicExecution:
    """The symbolic execution of one routine. Each of its `goals` is one way to fail."""

    def __init__(self, program: Program, entry: t.Routine, unrollings: int) -> None:
        self.variables: dict[str, Type] = {}
        self._program = program
        self._unrollings = unrollings
        self._well_formedness = _RunTimeWellFormedness(program, depth=unrollings)
        self._sites = CallSites(program)
        self._bindings: list[tuple[str, t.Expr]] = [(_LIVE.name, TRUE)]
        """The program so far, in order. A later binding shadows an earlier one, which serves as SSA form."""
        self._slots: list[_SymbolicSlot] = []
        self._assumptions: list[t.Expr] = []
        self._failures: list[t.Expr] = []
        """The conditions under which something goes wrong on the way."""
        self.goals = self._execute_entry(entry)

    def formula(self, goal: t.Expr) -> t.Expr:
        """Return the condition on the `variables` under which a run reaches a goal."""
        return _with_bindings(self._bindings, join("&&", [*self._assumptions, goal], NOWHERE))

    def case(self, values: Mapping[str, object]) -> Case:
        """Read a case from values of the `variables`.

        Calls that are not reached are left out, and the rest numbered.
        """
        found = {}
        call_counts = Counter[Slot]()
        for slot, value, is_reached in self._slots:
            if is_reached is None or values[is_reached]:
                found[replace(slot, at=call_counts[slot])] = values[value]
                call_counts[slot] += 1
        return found

    def _execute_entry(self, entry: t.Routine) -> list[t.Expr]:
        """Execute the routine on unknown inputs. Returns a goal for each `ensures`, and one for all other failures."""
        routine = _fresh_copy(self._program, entry)
        for param, original in zip(routine.params, entry.params, strict=True):
            if param.type.name not in ARROWS:
                self.variables[param.name] = param.type
                self._slots.append(_SymbolicSlot(Slot("input", original.name, param.type), param.name, None))
        self._assumptions += conditions(routine.requires)
        if isinstance(routine, t.Function) and routine.body:
            self._assign([routine.results[0].name], [erase(self._program, routine.body)], declares=True)
        elif isinstance(routine, t.Method) and not routine.ghost:
            self._execute_method(routine, site=entry.name, stack=())
        unknown = results_without_values(routine)
        goals = [all_of([_LIVE, not_(e)]) for e in conditions(routine.ensures) if not uses(e, unknown)]
        return [goal for goal in [*goals, any_of(self._failures)] if goal != FALSE]

    # Variables

    def _bind(self, name: str, value: t.Expr) -> t.Name:
        self._bindings.append((name, value))
        return t.Name(name, type=value.type)

    def _snapshot(self, value: t.Expr) -> t.Expr:
        """Return a term that keeps the value as it is here, whatever is assigned later."""
        return value if value.type.name in ARROWS else self._bind(f"kept {len(self._bindings)}", value)

    def _check(self, condition: t.Expr) -> None:
        """Count it as a failure to get here with the condition false."""
        if condition != TRUE:
            self._failures.append(self._snapshot(all_of([_LIVE, not_(condition)])))

    def _evaluate(self, e: t.Expr) -> t.Expr:
        """Check that a term is defined here, and return its value."""
        self._check(self._well_formedness.condition(e))
        return self._snapshot(e)

    def _assign(self, names: Sequence[str], values: Sequence[t.Expr], *, declares: bool = False) -> None:
        # All the values are computed before any is stored.
        computed = [self._evaluate(value) for value in values]
        for name, value in zip(names, computed, strict=True):
            if declares:
                self._bind(name, value)
            else:
                # On a path that does not come this way, the variable keeps its value.
                old = t.Name(name, type=value.type)
                self._bind(name, t.Conditional(_LIVE, value, old, type=value.type))

    def _declare(self, binder: t.Binder) -> None:
        self._bind(binder.name, self._program.default(binder.type) or t.FunctionValue("", type=binder.type))

    def _havoc(self, slot: Slot, results: Sequence[t.Binder]) -> None:
        """Give results the values that a model or an extern is free to choose."""
        answer = t.Name(f"answer {len(self._slots)}", type=slot.type)
        is_reached = t.Name(f"made {len(self._slots)}", type=BOOL)
        self.variables |= {answer.name: answer.type, is_reached.name: BOOL}
        self._slots.append(_SymbolicSlot(slot, answer.name, is_reached.name))
        self._assumptions.append(compare(is_reached, "==", self._snapshot(_LIVE)))
        values = [answer] if len(results) == 1 else components(answer)
        for result, value in zip(results, values, strict=True):
            self._bind(result.name, value)

    # Paths

    def _continue_if(self, condition: t.Expr) -> t.Expr:
        """Add to the path condition. Returns the condition of the path that is thereby left."""
        other_path = self._snapshot(all_of([_LIVE, not_(condition)]))
        self._bind(_LIVE.name, all_of([_LIVE, condition]))
        return other_path

    def _merge(self, paths: Sequence[t.Expr]) -> None:
        """Let these paths, which were left earlier, join the current one."""
        if paths:
            self._bind(_LIVE.name, any_of([_LIVE, *paths]))

    # Statements

    def _execute_method(self, method: t.Method, site: str, stack: tuple[str, ...]) -> None:
        body = running_body(self._program, method)
        frame = _Frame(method.name, site, _call_positions(body), (*stack, method.name))
        for result in method.results:
            self._declare(result)
        if method.has("guard"):
            parts = guards.take_apart(self._program, method, body)
            self._execute(t.Block(parts.prepare), frame)
            for arg in parts.call.args:
                self._evaluate(arg)
            self._havoc(Slot("reply", site, result_type(self._program.routines[parts.call.name])), method.results)
            # A sample that meets the `ensures` is returned at once. Any other goes on to the fallback.
            frame.exits[_RETURN] = [self._continue_if(not_(_checkable(method, method.ensures)))]
            body = t.Block(parts.fallback)
        self._execute(body, frame)
        self._merge(frame.exits.pop(_RETURN, []))

    def _execute(self, s: t.Stmt, frame: _Frame) -> None:
        s = t.concrete(s)
        match s:
            case t.Block(statements, label):
                for statement in statements:
                    self._execute(statement, frame)
                self._merge(frame.exits.pop(("break", label), []))
            case t.Declare(patterns, values):
                binders = [pattern for pattern in patterns if isinstance(pattern, t.Binder)]
                if values:
                    self._assign([binder.name for binder in binders], values, declares=True)
                else:
                    for binder in binders:
                        self._declare(binder)
            case t.Assign(targets, values):
                self._assign([target.name for target in targets], values)
            case t.If(condition, then, otherwise):
                # Execute both branches, one after the other, each under its own path condition.
                else_path = self._continue_if(self._evaluate(condition))
                self._execute(then, frame)
                then_path = self._snapshot(_LIVE)
                self._bind(_LIVE.name, else_path)
                self._execute(otherwise or _NOTHING, frame)
                self._merge([then_path])
            case t.While(condition, body=body, label=label):
                self._unroll(condition, body, _NOTHING, label, frame)
            case t.For():
                self._unroll_for(s, frame)
            # A jump ends the current path, which waits in `exits` until its target is reached.
            case t.Jump(kind, label):
                frame.exits.setdefault((kind, label), []).append(self._continue_if(FALSE))
            case t.Return():
                frame.exits.setdefault(_RETURN, []).append(self._continue_if(FALSE))
            case t.Invoke():
                self._invoke(s, frame)
            case t.Assert() | t.Forall() | t.Choose() | t.Calc() | t.Perform() | t.Switch():
                pass  # each is ghost, or is gone from a checked program
            case _:
                assert_never(s)

    def _unroll_for(self, loop: t.For, frame: _Frame) -> None:
        counter = variable(loop.binder)
        stop = self._evaluate(loop.stop)
        self._assign([counter.name], [loop.start], declares=True)
        step = t.Assign((counter,), (combine(counter, "-" if loop.downward else "+", 1),))
        if loop.downward:
            # A `downto` loop steps before its body.
            self._unroll(compare(counter, ">", stop), t.Block((step, loop.body)), _NOTHING, loop.label, frame)
        else:
            self._unroll(compare(counter, "<", stop), loop.body, step, loop.label, frame)

    def _unroll(self, condition: t.Expr, body: t.Stmt, step: t.Stmt, label: str, frame: _Frame) -> None:
        """Execute a loop a few times. The paths that would go on for longer are dropped."""
        finished = [self._continue_if(self._evaluate(condition))]
        for _ in range(self._unrollings):
            if len(self._bindings) < _MOST_BINDINGS:
                self._execute(body, frame)
                self._merge(frame.exits.pop(("continue", label), []))
                self._execute(step, frame)
                finished.append(self._continue_if(self._evaluate(condition)))
        self._bind(_LIVE.name, any_of([*finished, *frame.exits.pop(("break", label), [])]))

    def _invoke(self, call: t.Invoke, frame: _Frame) -> None:
        """Execute a call of a method: an extern by its contract, and any other by inlining it."""
        method = _fresh_copy(self._program, self._program.routines[call.name], call.instance)
        assert isinstance(method, t.Method)
        self._assign([param.name for param in method.params], call.args, declares=True)
        self._check(_checkable(method, method.requires))
        ensures = _checkable(method, method.ensures)
        if method.body is None:
            self._havoc(Slot("extern", method.name, result_type(method)), method.results)
            breaks_ensures = self._snapshot(all_of([_LIVE, not_(ensures)]))
            self._assumptions.append(not_(breaks_ensures))
        elif frame.stack.count(call.name) <= self._unrollings and len(self._bindings) < _MOST_BINDINGS:
            step = self._sites.step(frame.name, call.name, frame.positions[id(call)])
            self._execute_method(method, frame.site + step, frame.stack)
            self._check(ensures)
        else:
            self._continue_if(FALSE)  # past the bound, the path is dropped
            return
        pairs = [
            (target, result) for target, result in zip(call.targets, method.results, strict=True) if not result.ghost
        ]
        self._assign([target.name for target, _ in pairs], [variable(result) for _, result in pairs])


def _call_positions(body: t.Block) -> dict[int, int]:
    """Number the calls of each method in a body, as the names of call sites do."""
    positions = {}
    counts = Counter[str]()
    for call in walk(body):
        if isinstance(call, t.Invoke):
            positions[id(call)] = counts[call.name]
            counts[call.name] += 1
    return positions
