"""Asks Z3 for cases, over all the paths of a routine with its loops and its recursion unrolled a few times.

Every statement becomes a binding that takes effect only while `_LIVE` holds, so the formula grows with the length of
the code and not with the number of its paths.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from time import process_time

from severa.analysis.counterexamples.cases import Case, Slot, result_type
from severa.analysis.counterexamples.faults import FALSE, TRUE, Faults, both, either, let, negated, violations
from severa.analysis.counterexamples.runs import NO_EVIDENCE, Runner
from severa.analysis.witness import satisfy
from severa.lang import guards
from severa.lang import tree as t
from severa.lang.ghosts import erase, running_body
from severa.lang.program import Program
from severa.lang.source import NOWHERE
from severa.lang.types import ARROWS, BOOL, INT, Type
from severa.lang.walk import free_variables, join, number, relation, variable, walk
from severa.runtime.sites import Sites
from severa.runtime.values import Undefined

_LIVE = t.Name("live", type=BOOL)
_MOST_BINDINGS = 600
_SECONDS_A_QUESTION = 1.0


def solved_cases(runner: Runner, entry: t.Routine, turns: int, deadline: float) -> Iterator[Case]:
    """At most one for each way to fail. Z3 knows little of externs and of function values, so each is a guess."""
    paths = _Paths(runner.program, entry, turns)
    for goal in paths.goals:
        seconds = min(_SECONDS_A_QUESTION, (deadline - process_time()) / 2)
        if seconds <= 0:
            return
        model = satisfy(runner.program, [paths.formula(goal)], paths.variables, seconds)
        if not isinstance(model, str):
            with suppress(Undefined, *NO_EVIDENCE):
                yield paths.case({name: runner.value_of(e, paths.variables[name]) for name, e in model.items()})


@dataclass
class _Frame:
    """One call of a method."""

    name: str
    site: str
    positions: dict[int, int]
    """For each call in its text, how many calls of the same method come before."""
    above: tuple[str, ...]
    exits: dict[tuple[str, str], list[t.Expr]] = field(default_factory=dict)
    """By the kind of jump and its label, the conditions under which one is on its way."""


class _Paths:
    def __init__(self, program: Program, entry: t.Routine, turns: int) -> None:
        self.program, self.turns = program, turns
        self.variables: dict[str, Type] = {}
        self._faults, self._sites = Faults(program), Sites(program)
        self._names: list[str] = [_LIVE.name]
        self._values: list[t.Expr] = [TRUE]
        self._slots: list[tuple[Slot, str, str | None]] = []
        self._given: list[t.Expr] = []
        self._troubles: list[t.Expr] = []
        routine = self._faults.copy(entry)
        for param, own in zip(routine.params, entry.params, strict=True):
            if param.type.name not in ARROWS:
                self.variables[param.name] = param.type
                self._slots.append((Slot("input", own.name, param.type), param.name, None))
        self._given += [clause.condition for clause in routine.requires]
        unknown = {r.name for r in routine.results if r.ghost or (routine.ghost and isinstance(routine, t.Method))}
        if isinstance(routine, t.Function) and routine.body:
            self._assign([routine.results[0].name], [erase(program, routine.body)], declares=True)
        elif isinstance(routine, t.Method) and not routine.ghost:
            self._body(routine, entry.name, ())
        checked = [c.condition for c in routine.ensures if unknown.isdisjoint(free_variables(c))]
        goals = [*(both(_LIVE, negated(condition)) for condition in checked), either(self._troubles)]
        self.goals = [goal for goal in goals if goal != FALSE]

    def formula(self, goal: t.Expr) -> t.Expr:
        return let(self._names, self._values, join("&&", [*self._given, goal], NOWHERE))

    def case(self, values: dict[str, object]) -> Case:
        """The calls that were not made are left out, and the rest are numbered."""
        found, turns = {}, Counter[Slot]()
        for slot, name, made in self._slots:
            if made is None or values[made]:
                found[replace(slot, at=turns[slot])] = values[name]
                turns[slot] += 1
        return found

    def _bind(self, name: str, value: t.Expr) -> t.Name:
        self._names.append(name)
        self._values.append(value)
        return t.Name(name, type=value.type)

    def _keep(self, value: t.Expr) -> t.Expr:
        """The value as it is here, whatever is assigned later."""
        return value if value.type.name in ARROWS else self._bind(f"kept {len(self._names)}", value)

    def _watch(self, trouble: t.Expr) -> None:
        if trouble != FALSE:
            self._troubles.append(self._keep(both(_LIVE, trouble)))

    def _evaluate(self, e: t.Expr) -> t.Expr:
        self._watch(self._faults.of(e, self.turns))
        return self._keep(e)

    def _assign(self, names: Sequence[str], values: Sequence[t.Expr], *, declares: bool = False) -> None:
        for name, value in zip(names, list(map(self._evaluate, values)), strict=True):
            old = t.Name(name, type=value.type)
            self._bind(name, value if declares else t.Conditional(_LIVE, value, old, type=value.type))

    def _declare(self, binder: t.Binder) -> None:
        self._bind(binder.name, self.program.default(binder.type) or t.FunctionValue("", type=binder.type))

    def _only_if(self, condition: t.Expr) -> t.Expr:
        """Go on under a condition. Returns the condition of the path that is thereby left."""
        left = self._keep(both(_LIVE, negated(condition)))
        self._bind(_LIVE.name, both(_LIVE, condition))
        return left

    def _rejoin(self, paths: Sequence[t.Expr]) -> None:
        if paths:
            self._bind(_LIVE.name, either([_LIVE, *paths]))

    def _outside(self, slot: Slot, results: Sequence[t.Binder]) -> None:
        """Give results the values that a model or an extern is free to choose."""
        name, made = f"answer {len(self._slots)}", f"made {len(self._slots)}"
        self.variables |= {name: slot.type, made: BOOL}
        self._slots.append((slot, name, made))
        self._given.append(relation("==", t.Name(made, type=BOOL), self._keep(_LIVE)))
        whole = t.Name(name, type=slot.type)
        for i, result in enumerate(results):
            self._bind(result.name, whole if len(results) == 1 else t.Field(whole, str(i), type=result.type))

    def _body(self, method: t.Method, site: str, above: tuple[str, ...]) -> None:
        body, counts, positions = running_body(self.program, method), Counter[str](), {}
        for call in (n for n in walk(body) if isinstance(n, t.Invoke)):
            positions[id(call)] = counts[call.name]
            counts[call.name] += 1
        frame = _Frame(method.name, site, positions, (*above, method.name))
        for result in method.results:
            self._declare(result)
        if method.has("guard"):
            parts = guards.take_apart(self.program, method, body)
            self._run(t.Block(parts.prepare), frame)
            for arg in parts.call.args:
                self._evaluate(arg)
            self._outside(Slot("reply", site, result_type(self.program.routines[parts.call.name])), method.results)
            frame.exits["return", ""] = [self._only_if(either(violations(method, method.ensures)))]
            body = t.Block(parts.fallback)
        self._run(body, frame)
        self._rejoin(frame.exits.pop(("return", ""), []))

    def _run(self, s: t.Stmt, frame: _Frame) -> None:
        match s:
            case t.Block(statements, label):
                for statement in statements:
                    self._run(statement, frame)
                self._rejoin(frame.exits.pop(("break", label), []))
            case t.Declare([t.Binder() as binder], []):
                self._declare(binder)
            case t.Declare([t.Binder(name)], values):
                self._assign([name], values, declares=True)
            case t.Assign(targets, values):
                self._assign([target.name for target in targets], values)
            case t.If(condition, then, otherwise):
                untaken = self._only_if(self._evaluate(condition))
                self._run(then, frame)
                taken = self._keep(_LIVE)
                self._bind(_LIVE.name, untaken)
                self._run(otherwise or t.Block(()), frame)
                self._rejoin([taken])
            case t.While(condition, body=body, label=label):
                self._loop(condition, body, t.Block(()), label, frame)
            case t.For():
                self._count(s, frame)
            case t.Jump(kind, label):
                frame.exits.setdefault((kind, label), []).append(self._only_if(FALSE))
            case t.Return():
                frame.exits.setdefault(("return", ""), []).append(self._only_if(FALSE))
            case t.Invoke():
                self._invoke(s, frame)

    def _count(self, loop: t.For, frame: _Frame) -> None:
        counter, stop = variable(loop.binder), self._evaluate(loop.stop)
        self._assign([counter.name], [loop.start], declares=True)
        step = t.Assign((counter,), (t.Binary("+-"[loop.downward], counter, number(1, NOWHERE), type=INT),))
        if loop.downward:
            self._loop(relation(">", counter, stop), t.Block((step, loop.body)), t.Block(()), loop.label, frame)
        else:
            self._loop(relation("<", counter, stop), loop.body, step, loop.label, frame)

    def _loop(self, condition: t.Expr, body: t.Stmt, step: t.Stmt, label: str, frame: _Frame) -> None:
        ended = [self._only_if(self._evaluate(condition))]
        for _ in range(self.turns):
            if len(self._names) < _MOST_BINDINGS:
                self._run(body, frame)
                self._rejoin(frame.exits.pop(("continue", label), []))
                self._run(step, frame)
                ended.append(self._only_if(self._evaluate(condition)))
        self._bind(_LIVE.name, either([*ended, *frame.exits.pop(("break", label), [])]))

    def _invoke(self, call: t.Invoke, frame: _Frame) -> None:
        method = self._faults.copy(self.program.routines[call.name], call.instance)
        assert isinstance(method, t.Method)
        self._assign([p.name for p in method.params], call.args, declares=True)
        self._watch(either(violations(method, method.requires)))
        if method.body is None:
            self._outside(Slot("extern", method.name, result_type(method)), method.results)
            self._given.append(negated(self._keep(both(_LIVE, either(violations(method, method.ensures))))))
        elif frame.above.count(call.name) <= self.turns and len(self._names) < _MOST_BINDINGS:
            step = self._sites.step(frame.name, call.name, frame.positions[id(call)])
            self._body(method, frame.site + step, frame.above)
            self._watch(either(violations(method, method.ensures)))
        else:
            self._only_if(FALSE)
            return
        pairs = [(target, r) for target, r in zip(call.targets, method.results, strict=True) if not r.ghost]
        self._assign([target.name for target, _ in pairs], [variable(result) for _, result in pairs])
