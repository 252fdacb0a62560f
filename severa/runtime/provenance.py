"""Compiles what a program says of its abstract functions, so that a run can keep their `Facts`.

An abstract function is a ghost function with no body. "Provenance" in docs/internals/guarantee.md says what is promised
of them. The rewritten conditions call Python helpers through variables whose names hold a space, which no program's
can.

For example, a search tool may promise `forall p :: p in found ==> Retrieved(question, p)`. Nothing can evaluate
`Retrieved`, so `establishing` rewrites that clause to record it as true of each passage. When the agent's own `ensures`
later reads `Retrieved(question, p)`, `reader` looks it up among those facts.
"""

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
from severa.lang.walk import free_variables, relation, truth, variable, walk_all
from severa.runtime.facts import Atom, FactConstraint, Facts, UnknownFact
from severa.runtime.state import Compiled, RunState
from severa.runtime.values import Undefined, sequence

_Record = Callable[[Facts, Atom, Any], bool]
# The collections that can be built up from the members that were established.
_LEAST: dict[str, Callable[[list[Any]], Any]] = {"set": frozenset, "seq": sequence}
# The operators, each with a truth value that settles both of its operands.
_FORCES_BOTH = {("&&", True), ("||", False), ("==>", False)}


class Provenance:
    """Rewrites a program's conditions about its abstract functions.

    `compile` makes Python of an expression over variables, and `define` gives a variable to all compiled code.
    """

    def __init__(
        self,
        program: Program,
        compile: Callable[[t.Expr, Iterable[str]], Compiled],
        define: Callable[[str, Compiled], None],
    ) -> None:
        self.program = program
        self._compile = compile
        self._define = define
        self.abstract = frozenset(name for name, routine in program.routines.items() if _is_abstract(routine))
        self._defined: set[str] = set()
        self._numbers = count()

    def used_by(self, e: t.Expr) -> frozenset[str]:
        """The abstract functions that evaluating an expression may read or, through an extern, establish."""
        if not self.abstract:
            return frozenset()
        # A search of the call graph. A function with no body leads on through its contract.
        seen: set[str] = set()
        pending = [e]
        while pending:
            for name in callees(erase(self.program, pending.pop())) - seen:
                seen.add(name)
                function = self.program.function(name)
                if function.body:
                    pending.append(function.body)
                else:
                    pending += [clause.condition for clause in (*function.requires, *function.ensures)]
        return self.abstract & seen

    def reader(self, function: t.Function) -> Compiled:
        """What stands for an abstract function in compiled code."""
        options = self._options(function)
        make = _LEAST.get(function.results[0].type.name)
        # A collection that no extern gave whole is read as the members that are known.
        if options and make:
            return lambda state, depth, *args: state.facts.least((function.name, args), make)

        def read(state: RunState, depth: int, *args: Any) -> Any:
            return state.facts.value((function.name, args), [option(state, depth) for option in options])

        return read

    def over_known_values(self, e: t.Comprehension) -> t.Comprehension:
        """Bound the variables of a quantifier by the facts of an abstract predicate that must hold of them.

        `forall p :: Retrieved(q, p) ==> Safe(p)` then ranges over the `p` of which `Retrieved` is known to hold.
        """
        if e.kind not in ("forall", "exists") or not self.used_by(e):
            return e
        conditions = range_of(self.program, e)
        calls = [call for call in conditions if isinstance(call, t.FunctionCall) and self._is_free(call.name)]
        body = e.body
        connective = "==>" if e.kind == "forall" else "&&"
        for bound in map(variable, e.binders):
            call = next((call for call in calls if bound in call.args), None)
            if call:
                known = self._known_arguments(call, call.args.index(bound))
                body = relation(connective, relation("in", bound, known), body)
        return replace(e, body=body)

    def _known_arguments(self, call: t.FunctionCall, position: int) -> t.Expr:
        """The set of the values at this position in the arguments of which the predicate is known to hold."""

        def known(state: RunState, depth: int) -> frozenset[Any]:
            return frozenset(args[position] for args in state.facts.true_of(call.name))

        helper = self._call_of(f"{call.name} argument {position}", known, [])
        return replace(helper, type=Type("set", (call.args[position].type,)))

    def _call_of(self, name: str, helper: Compiled, args: Sequence[t.Expr]) -> t.Expr:
        """A call of a Python helper, which compiled code knows by this name from now on."""
        self._define(name, helper)
        return _applied(name, args)

    def _is_free(self, name: str) -> bool:
        """Whether this is an abstract function of which a run knows all that a proof can."""
        if name not in self.abstract or name in self._axiomatised:
            return False
        # Facts are found by their arguments, and equal functions cannot be recognised.
        params = self.program.routines[name].params
        return not any(self.program.contains(param.type, *ARROWS) for param in params)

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
        """The abstract functions of which a proof may know more than a run: by an axiom, or a call never run."""
        called: set[str] = set()
        for routine in self.program.routines.values():
            for name in _called_by_proofs(self.program, routine):
                called |= {name, *self.program.reached(name)}
        # An `ensures` that no run checks still tells the proof about every function that it mentions.
        found: set[str] = set()
        for name, routine in self.program.routines.items():
            believed_in_proofs = t.concrete(routine).body is None and name in called
            if routine.ensures and (name in self.abstract or believed_in_proofs):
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
            case t.Binary("&&" | "||" | "==>"):
                return self._connective(e, wanted)
            case t.Binary("in", member, t.FunctionCall(name) as call):
                if wanted and name in self.abstract and call.type.name in _LEAST:
                    return self._fact(call, member, Facts.include)
            case t.Binary("==" | "<==>"):
                return self._equation(e, wanted)
            case t.Binary("!="):
                return _negated(self._equation(replace(e, op="=="), not wanted))
            case t.Conditional(_, then, otherwise):
                return replace(e, then=self.establishing(then, wanted), otherwise=self.establishing(otherwise, wanted))
            case t.Let(body=body):
                return replace(e, body=self.establishing(body, wanted))
            case t.Comprehension():
                return self._quantifier(e, wanted)
            case t.FunctionCall(name) if name in self.abstract:
                fact = self._fact(e, truth(wanted, e.span))
                return fact if wanted else _negated(fact)
            case t.FunctionCall(name) if (definition := self.program.function(name).body) is not None:
                return self._establishing_call(e, definition, wanted)
        # This is right for any condition, of whatever kind: the cases above only record more.
        return self._constraining(e, e, wanted)

    def _connective(self, e: t.Binary, wanted: bool) -> t.Expr:
        """Rewrite `&&`, `||` or `==>`, of which the whole is trusted to be `wanted`."""
        if (e.op, wanted) in _FORCES_BOTH:
            # The left side of a true `&&` or a false `==>` is true, and that of a false `||` is false.
            left = self.establishing(e.left, wanted=e.op != "||")
            right = self.establishing(e.right, wanted)
            return replace(e, left=left, right=right)
        # The right side is reached only where the left did not settle the matter, and there it is forced.
        rewritten = replace(e, right=self.establishing(e.right, wanted))
        return self._constraining(e, rewritten, wanted) if self.used_by(e.left) else rewritten

    def _quantifier(self, e: t.Comprehension, wanted: bool) -> t.Expr:
        """A true `forall` forces its body for each value, and so does a false `exists`."""
        match e:
            case t.Comprehension("forall", body=t.Binary("==" | "<==>", a, b)) if wanted and a.type == BOOL:
                if not finite_domains(self.program, e):
                    # As two implications, each side may bound the variables for the other.
                    forth = replace(e, body=relation("==>", a, b))
                    back = replace(e, body=relation("==>", b, a))
                    return self.establishing(relation("&&", forth, back))
        if wanted == (e.kind == "forall"):
            each = replace(e, body=self.establishing(e.body, wanted))
            # Facts can be recorded only for values that a loop visits.
            if finite_domains(self.program, each):
                return each
        return self._constraining(e, e, wanted)

    def _constraining(self, part: t.Expr, rewritten: t.Expr, wanted: bool) -> t.Expr:
        """A condition that runs `rewritten`, and falls back on a constraint if that reads an unknown fact.

        The constraint says that `part`, from which `rewritten` was made, is `wanted`. The rest of the clause then goes
        on as if it were.
        """
        variables = free_variables(erase(self.program, part))
        attempt = self._compile(rewritten, variables)
        test = self._compile(part, variables)
        functions = self.used_by(part)

        def constrain(state: RunState, depth: int, *args: Any) -> Any:
            def holds() -> bool:
                try:
                    return bool(test(state, depth, *args) == wanted)
                except Undefined:
                    return False

            try:
                return attempt(state, depth + 1, *args)
            except UnknownFact:
                state.facts.constraints.append(FactConstraint(functions, holds))
                return wanted

        return self._call_of(f"promise {next(self._numbers)}", constrain, list(variables.values()))

    def _equation(self, e: t.Binary, wanted: bool) -> t.Expr:
        """An equation settles one side if the other is a plain condition, or if that side is an abstract call."""
        sides = ((e.left, e.right), (e.right, e.left))
        for known, other in sides:
            if e.left.type == BOOL and not self.used_by(known):
                # `known == other` is `if known then other else !other`, in which each branch is forced.
                if_true = self.establishing(other, wanted)
                if_false = _negated(self.establishing(other, not wanted))
                return t.Conditional(known, if_true, if_false, type=BOOL, span=e.span)
        for known, other in sides:
            if wanted and isinstance(other, t.FunctionCall) and other.name in self.abstract:
                return self._fact(other, known)
        return self._constraining(e, e, wanted)

    def _fact(self, call: t.FunctionCall, value: t.Expr, record: _Record = Facts.establish) -> t.Expr:
        """A condition that records `value` for an abstract call, and is false if that contradicts what is known."""

        def establish(state: RunState, depth: int, *args: Any) -> bool:
            atom = (call.name, args[:-1])
            return record(state.facts, atom, args[-1])

        return self._call_of(f"{call.name} {record.__name__}", establish, [*call.args, value])

    def _establishing_call(self, call: t.FunctionCall, definition: t.Expr, wanted: bool) -> t.Expr:
        """A call of a copy of a predicate, whose body is rewritten in the same way."""
        name = f"{call.name} is {wanted}"
        params = self.program.function(call.name).params
        if any(param.ghost for param in params):
            return call
        if name not in self._defined:
            self._defined.add(name)  # first, because the predicate may be recursive
            body = self.establishing(definition, wanted)
            self._define(name, self._compile(body, [param.name for param in params]))
        return _applied(name, call.args)


def _called_by_proofs(program: Program, routine: t.Routine) -> Counter[str]:
    """The calls in a routine that a run does not make: those in lemmas, hints, ghost statements and inner clauses."""

    def calls(*parts: t.Node) -> Counter[str]:
        kinds = (t.FunctionCall, t.FunctionValue, t.Invoke)
        return Counter(node.name for node in walk_all(parts) if isinstance(node, kinds))

    # The calls are counted, as one function may be called both by code that runs and by a hint.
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
    """A call of the helper that compiled code knows by this name, typed as a condition."""
    return t.Apply(t.Name(name), tuple(args), type=BOOL)


def _negated(e: t.Expr) -> t.Expr:
    return t.Unary("!", e, type=BOOL, span=e.span)
