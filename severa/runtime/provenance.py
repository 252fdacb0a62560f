"""Compiles what a program says of its abstract functions, so that a run can keep their `Facts`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import Any

from severa.lang import tree as t
from severa.lang.bounds import finite_domains, range_of
from severa.lang.ghosts import erase, running_body
from severa.lang.program import Program, callees
from severa.lang.types import ARROWS, BOOL, Type
from severa.lang.walk import free_variables, relation, truth, variable, walk
from severa.runtime.facts import Atom, FactConstraint, Facts, UnknownFact
from severa.runtime.state import Compiled, RunState
from severa.runtime.values import Undefined, sequence

_Record = Callable[[Facts, Atom, Any], bool]
_LEAST: dict[str, Callable[[list[Any]], Any]] = {"set": frozenset, "seq": sequence}
_FORCES_BOTH = {("&&", True), ("||", False), ("==>", False)}


class Provenance:
    """`compile` makes Python of an expression over variables, and `define` gives a variable to all compiled code."""

    def __init__(
        self,
        program: Program,
        compile: Callable[[t.Expr, Iterable[str]], Compiled],
        define: Callable[[str, Compiled], None],
    ) -> None:
        self.program, self._compile, self._define = program, compile, define
        self.abstract = frozenset(name for name, routine in program.routines.items() if _is_abstract(routine))
        self._defined: set[str] = set()
        self._numbers = count()

    def used_by(self, e: t.Expr) -> frozenset[str]:
        """The abstract functions that evaluating an expression may read or, through an extern, establish."""
        seen, waiting = set[str](), [e] if self.abstract else []
        while waiting:
            for name in callees(erase(self.program, waiting.pop())) - seen:
                seen.add(name)
                function = self.program.function(name)
                clauses = [clause.condition for clause in (*function.requires, *function.ensures)]
                waiting += [function.body] if function.body else clauses
        return self.abstract & seen

    def reader(self, function: t.Function) -> Compiled:
        """What stands for an abstract function in compiled code."""
        options, make = self._options(function), _LEAST.get(function.results[0].type.name)
        if options and make:
            return lambda state, depth, *args: state.facts.least((function.name, args), make)

        def read(state: RunState, depth: int, *args: Any) -> Any:
            return state.facts.value((function.name, args), [option(state, depth) for option in options])

        return read

    def over_known_values(self, e: t.Comprehension) -> t.Comprehension:
        """A quantifier in which a variable that an abstract predicate must hold of is bounded by that one's facts."""
        if e.kind not in ("forall", "exists") or not self.used_by(e):
            return e
        calls = [fact for fact in range_of(self.program, e) if isinstance(fact, t.Call) and self._is_free(fact.name)]
        body = e.body
        for binder in e.binders:
            if call := next((call for call in calls if variable(binder) in call.args), None):
                known = self._known_arguments(call, call.args.index(variable(binder)))
                body = relation("==>" if e.kind == "forall" else "&&", relation("in", variable(binder), known), body)
        return replace(e, body=body)

    def _known_arguments(self, call: t.Call, at: int) -> t.Expr:
        def known(state: RunState, depth: int) -> frozenset[Any]:
            return frozenset(args[at] for args in state.facts.true_of(call.name))

        self._define(name := f"{call.name} argument {at}", known)
        return replace(_applied(name, []), type=Type("set", (call.args[at].type,)))

    def _is_free(self, name: str) -> bool:
        """Whether this is an abstract function of which a run knows all that a proof can."""
        if name not in self.abstract or name in self._axiomatised:
            return False
        return not any(self.program.contains(p.type, *ARROWS) for p in self.program.routines[name].params)

    def _options(self, function: t.Function) -> list[Compiled]:
        """The values that it may be taken to have where no extern gave it one. The last is tried first."""
        [result] = function.results
        if not self._is_free(function.name):
            return []
        if result.type == BOOL:
            return [self._compile(truth(value, function.span), []) for value in (True, False)]
        default = self.program.default(result.type)
        return [self._compile(default, [])] if default else []

    @cached_property
    def _axiomatised(self) -> frozenset[str]:
        """Those of which a proof may know more than any run does: by an axiom, or by a call that is never run."""
        called = {name for r in self.program.routines.values() for name in _called_by_proofs(self.program, r)}
        called = called.union(*map(self.program.reached, called))
        found = set[str]()
        for name, routine in self.program.routines.items():
            assert isinstance(routine, t.Function | t.Method)
            if routine.ensures and (name in self.abstract or (routine.body is None and name in called)):
                found |= {name, *self.program.reached(name)}
        return self.abstract & found

    def establishing(self, e: t.Expr, wanted: bool = True) -> t.Expr:
        """A condition that is trusted to be `wanted`, rewritten to record each fact without which it could not be.

        A part that is not forced in that way, such as the left side of `||`, is only read.
        """
        if not self.used_by(e):
            return e
        match e:
            case t.Hinted(_, body):
                return self.establishing(body, wanted)
            case t.Unary("!", operand):
                return replace(e, operand=self.establishing(operand, not wanted))
            case t.Binary("&&" | "||" | "==>" as op, left, right):
                if (op, wanted) in _FORCES_BOTH:
                    return replace(e, left=self.establishing(left, op != "||"), right=self.establishing(right, wanted))
                rewritten: t.Expr = replace(e, right=self.establishing(right, wanted))
                return self._promising(e, rewritten, wanted) if self.used_by(left) else rewritten
            case t.Binary("in", member, t.Call(name) as call) if (
                wanted and name in self.abstract and call.type.name in _LEAST
            ):
                return self._fact(call, member, Facts.include)
            case t.Binary("==" | "<==>"):
                return self._equation(e, wanted)
            case t.Binary("!="):
                return _negated(self._equation(replace(e, op="=="), not wanted))
            case t.Conditional(_, then, otherwise):
                return replace(e, then=self.establishing(then, wanted), otherwise=self.establishing(otherwise, wanted))
            case t.Let(body=body):
                return replace(e, body=self.establishing(body, wanted))
            case t.Comprehension("forall", body=t.Binary("==" | "<==>", a, b)) if wanted and a.type == BOOL:
                if not finite_domains(self.program, e):
                    forth, back = replace(e, body=relation("==>", a, b)), replace(e, body=relation("==>", b, a))
                    return self.establishing(relation("&&", forth, back))
            case t.Call(name) if name in self.abstract:
                fact = self._fact(e, truth(wanted, e.span))
                return fact if wanted else _negated(fact)
            case t.Call(name) if (definition := self.program.function(name).body) is not None:
                return self._establishing_call(e, definition, wanted)
        if isinstance(e, t.Comprehension) and wanted == (e.kind == "forall"):
            each = replace(e, body=self.establishing(e.body, wanted))
            if finite_domains(self.program, each):
                return each
        return self._promising(e, e, wanted)

    def _promising(self, part: t.Expr, rewritten: t.Expr, wanted: bool) -> t.Expr:
        """`rewritten`, or if that needs an unknown value, a promise that `part` is `wanted`. The rest then goes on."""
        variables = free_variables(erase(self.program, part))
        attempt, test = (self._compile(e, variables) for e in (rewritten, part))
        functions = self.used_by(part)

        def promise(state: RunState, depth: int, *args: Any) -> Any:
            def holds() -> bool:
                try:
                    return bool(test(state, depth, *args) == wanted)
                except Undefined:
                    return False

            try:
                return attempt(state, depth + 1, *args)
            except UnknownFact:
                state.facts.promises.append(FactConstraint(functions, holds))
                return wanted

        self._define(name := f"promise {next(self._numbers)}", promise)
        return _applied(name, list(variables.values()))

    def _equation(self, e: t.Binary, wanted: bool) -> t.Expr:
        for known, other in ((e.left, e.right), (e.right, e.left)):
            if e.left.type == BOOL and not self.used_by(known):
                branches = self.establishing(other, wanted), _negated(self.establishing(other, not wanted))
                return t.Conditional(known, *branches, type=BOOL, span=e.span)
        for known, other in ((e.left, e.right), (e.right, e.left)):
            if wanted and isinstance(other, t.Call) and other.name in self.abstract:
                return self._fact(other, known)
        return self._promising(e, e, wanted)

    def _fact(self, call: t.Call, value: t.Expr, record: _Record = Facts.establish) -> t.Expr:
        def establish(state: RunState, depth: int, *args: Any) -> bool:
            return record(state.facts, (call.name, args[:-1]), args[-1])

        self._define(name := f"{call.name} {record.__name__}", establish)
        return _applied(name, [*call.args, value])

    def _establishing_call(self, call: t.Call, definition: t.Expr, wanted: bool) -> t.Expr:
        """A call of a copy of a predicate, whose body is rewritten in the same way."""
        name, params = f"{call.name} is {wanted}", self.program.function(call.name).params
        if any(param.ghost for param in params):
            return call
        if name not in self._defined:
            self._defined.add(name)
            self._define(name, self._compile(self.establishing(definition, wanted), [p.name for p in params]))
        return _applied(name, call.args)


def _called_by_proofs(program: Program, routine: t.Routine) -> Counter[str]:
    """The calls in a routine that a run does not make: those in lemmas, hints, ghost statements and inner clauses."""

    def calls(*parts: t.Node) -> Counter[str]:
        named = (n for part in parts for n in walk(part) if isinstance(n, t.Call | t.FunctionValue | t.Invoke))
        return Counter(n.name for n in named)

    run: list[t.Node] = []
    if routine.has("agent") or routine.has("extern"):
        run += [erase(program, clause) for clause in (*routine.requires, *routine.ensures)]
    if isinstance(routine, t.Function) and routine.body:
        run.append(erase(program, routine.body))
    elif isinstance(routine, t.Method) and routine.body and not routine.ghost:
        run.append(running_body(program, routine))
    return calls(routine) - calls(*run)


def _is_abstract(routine: t.Routine) -> bool:
    return isinstance(routine, t.Function) and routine.ghost and routine.body is None


def _applied(name: str, args: Sequence[t.Expr]) -> t.Expr:
    return t.Apply(t.Name(name), tuple(args), type=BOOL)


def _negated(e: t.Expr) -> t.Expr:
    return t.Unary("!", e, type=BOOL, span=e.span)
