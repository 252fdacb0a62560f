"""Runs one case through a routine and says what it broke."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any

from severa.analysis.counterexamples.cases import Case, Slot, result_type
from severa.analysis.counterexamples.draws import Draws
from severa.analysis.counterexamples.watching import (
    NEGATIVE_NAT,
    Breach,
    Watch,
    WatchingCompiler,
    broken_clause,
    without,
)
from severa.errors import ExternError, SeveraError
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import ARROWS, Type
from severa.lang.walk import split
from severa.library.names import library_name
from severa.runtime.boundary import Boundary, Mismatch
from severa.runtime.compiler import Compiler
from severa.runtime.externs import find_extern
from severa.runtime.guards import Guard, Request, decode_results
from severa.runtime.state import State
from severa.runtime.trace import GuardCall
from severa.runtime.values import Undecided, Undefined

_RUN_SECONDS, _LEAST_RUN_SECONDS = 1.0, 0.2
_TRIES_A_STAND_IN = 30
_USES_OF_AN_AXIOM = 100
# None of these says anything of the program: a limit, an extern at fault, or a value that cannot be made or shown.
NO_EVIDENCE = (Undecided, SeveraError, Mismatch, RecursionError, MemoryError, OverflowError)


@dataclass(frozen=True)
class Failure:
    """A case, and what a routine broke on it."""

    entry: t.Routine
    case: Case
    breach: Breach
    cause: Breach | None
    """An earlier breach in the same run."""
    outputs: dict[str, Any] | None
    calls: Sequence[GuardCall]
    visible: bool
    """Whether a caller would see it: a broken `ensures` of the entry, or an operation that fails."""

    @property
    def stand_ins(self) -> set[str]:
        """The externs whose answers were made up."""
        return {slot.name for slot in self.case if slot.kind == "extern"}


@dataclass
class _World:
    """All that is outside the program during one run. It is also the model, which repeats itself when asked again."""

    runner: Runner
    given: Case
    draws: Draws | None
    no_externs: bool = False
    """Whether a stand-in that has no value yet is to be left without one."""
    used: dict[Slot, Any] = field(default_factory=dict)
    turns: Counter[str] = field(default_factory=Counter)
    deterministic: bool = False

    def value(self, slot: Slot, fits: Callable[[Any], bool] | None = None) -> Any:
        if slot not in self.used:
            if self.no_externs and slot.kind == "extern":
                raise Undecided("the extern is not run")
            for offer in self._offers(slot):
                self.used[slot] = offer
                try:
                    if fits is None or fits(offer):
                        break
                except Undecided:
                    del self.used[slot]  # an answer that could not be checked must not be given later
                    raise
        return self.used[slot]

    def _offers(self, slot: Slot) -> Iterator[Any]:
        if slot in self.given:
            yield self.given[slot]
        elif self.draws:
            yield from (self.draws.value(slot.type) for _ in range(_TRIES_A_STAND_IN))
        else:
            # When an input shrinks, a function is asked other questions, and gives its old answers in their order.
            old = [value for other, value in self.given.items() if other.source == slot.source]
            asked = sum(other.source == slot.source for other in self.used)
            yield old[asked] if asked < len(old) else self.runner.default(slot.type)

    def sample(self, request: Request) -> object:
        self.turns[request.site] += not request.rejected
        return self.value(Slot("reply", request.site, result_type(request.model), self.turns[request.site] - 1))


class Runner:
    """Without `run_externs`, an extern that is not severa's own mathematics is never imported.

    Such an extern is stood in for, as is one that cannot be imported.
    """

    def __init__(self, program: Program, folder: Path, run_externs: bool, seconds: float) -> None:
        self.program, self.folder, self.run_externs = program, folder, run_externs
        # Only a real extern has a reason to be slow.
        self._patience = max(seconds if run_externs else min(seconds, _RUN_SECONDS), _LEAST_RUN_SECONDS)
        self.boundary = Boundary(program)
        self._watching = WatchingCompiler(self.boundary, self._extern)
        self._real = Compiler(self.boundary, self._extern, Guard)
        self._models = [model.name for model in program.methods("model")]
        self._defaults: dict[Type, Any] = {}
        self._world = _World(self, {}, None)
        self.admitted: Case | None = None
        """The last case, if it met the `requires`."""

    def default(self, type: Type) -> Any:
        if type not in self._defaults:
            if (e := self.program.default(type)) is None:
                raise Mismatch(f"`{type}` has no default")
            self._defaults[type] = self.value_of(e, type)
        return self._defaults[type]

    def value_of(self, closed: t.Expr, type: Type) -> Any:
        return self.boundary.encode(self._real.expression(closed, [])(State({}), 0), type)

    def run(self, entry: t.Routine, case: Case, draws: Draws | None = None) -> Failure | None:
        """What `case` leaves out is drawn, or else is the default. `entry` is not generic."""
        failure = self._attempt(self._watching, entry, _World(self, case, draws))
        if failure and failure.stand_ins:
            # Something may be broken that does not depend on them.
            return self._attempt(self._watching, entry, _World(self, failure.case, None, no_externs=True)) or failure
        return failure

    def confirms(self, failure: Failure) -> bool:
        """Whether the case fails again in the same way, in the code that users run if they could see it there."""
        compiler = self._real if failure.visible else self._watching
        again = self._attempt(compiler, failure.entry, _World(self, failure.case, None, not failure.stand_ins))
        return again is not None and (again.breach.text, again.outputs) == (failure.breach.text, failure.outputs)

    def _attempt(self, compiler: Compiler, entry: t.Routine, world: _World) -> Failure | None:
        self._world, self.admitted = world, None
        # Asking again for the same reply changes nothing, so only the run that confirms takes the time.
        world.deterministic = compiler is self._watching
        state = Watch(dict.fromkeys(self._models, world), self._patience)
        with suppress(*NO_EVIDENCE):
            args = tuple(map(self._argument, entry.params))
            declared = self.program.routines[entry.name]
            if all(check.holds(state, 0, args) for check in compiler.checks(declared, "requires")):
                self.admitted = world.used
                failure = self._judge(compiler, entry, state, args)
                return failure if failure and (not failure.stand_ins or self._axioms_hold()) else None
        return None

    def _judge(self, compiler: Compiler, entry: t.Routine, state: Watch, args: tuple[Any, ...]) -> Failure | None:
        seen, outputs = None, None
        is_lemma = isinstance(entry, t.Method) and entry.ghost
        unknown = [r.name for r in entry.results if r.ghost or is_lemma]
        try:
            if is_lemma:
                results = (None,) * len(entry.results)
            elif isinstance(entry, t.Method):
                results = compiler.routine(entry.name)(state, 0, entry.name, *args)
            else:
                results = (compiler.routine(entry.name)(state, 0, *args),)
            checks = without(unknown, entry.ensures, compiler.checks(self.program.routines[entry.name], "ensures"))
            seen = broken_clause(entry, "ensures", checks, state, 0, (*args, *results))
            known = [(r, value) for r, value in zip(entry.results, results, strict=True) if r.name not in unknown]
            outputs = {r.name: self.boundary.encode(v, r.type) for r, v in known if r.type.name not in ARROWS}
        except Undefined as error:
            seen = seen or self._watching.fault(error, entry)
        except NO_EVIDENCE:
            pass
        seen = None if state.cut_short else seen
        if seen and state.first and seen.text == state.first.text == NEGATIVE_NAT:
            seen = state.first
        if (breach := seen or state.first) is None:
            return None
        cause = None if state.first == breach else state.first
        return Failure(entry, dict(self._world.used), breach, cause, outputs, state.trace.calls, seen is not None)

    def _argument(self, param: t.Binder) -> Any:
        boundary, world, type = self.boundary, self._world, param.type
        if type.name not in ARROWS:
            return boundary.decode(world.value(Slot("input", param.name, type)), type)

        def function(state: State, depth: int, *args: Any) -> Any:
            at = tuple(boundary.encode(arg, of) for arg, of in zip(args, type.args, strict=False))
            return boundary.decode(world.value(Slot("function", param.name, type.args[-1], at)), type.args[-1])

        return function

    def _extern(self, routine: t.Routine) -> Callable[..., Any]:
        if self.run_externs or library_name(routine):
            with suppress(ExternError):
                return find_extern(routine, self.folder if self.run_externs else None)
        return partial(self._stand_in, routine)

    def _stand_in(self, routine: t.Routine, *args: Any) -> Any:
        """The runtime checks the answer against the `ensures` again, so one that does not fit ends the run."""
        world, boundary = self._world, self.boundary
        at: int | tuple[Any, ...] = args
        if isinstance(routine, t.Method):
            at = world.turns[f"extern {routine.name}"]
            world.turns[f"extern {routine.name}"] += 1

        def fits(answer: Any) -> bool:
            given = [boundary.decode(arg, p.type) for arg, p in zip(args, routine.params, strict=True)]
            values, state = (*given, *decode_results(boundary, answer, routine)), Watch({}, _RUN_SECONDS)
            allowed = all(check.follows(state, 0, values) for check in self._real.checks(routine, "ensures"))
            if allowed and state.facts.promises:
                raise Undecided("there may be no values of the abstract functions that allow this answer")
            return allowed

        return world.value(Slot("extern", routine.name, result_type(routine), at), fits)

    def _axioms_hold(self) -> bool:
        """Whether no axiom rules out the stand-ins, when it is tried on the arguments that they were given."""
        self._world.no_externs, pools = True, dict[Type, dict[Any, None]]()
        for slot in self._world.used:
            if slot.kind == "extern" and isinstance(slot.at, tuple):
                for param, arg in zip(self.program.routines[slot.name].params, slot.at, strict=True):
                    pools.setdefault(param.type, {})[self.boundary.decode(arg, param.type)] = None
        for axiom in self.program.methods("axiom"):
            if axiom.ghost and not axiom.results:
                uses = islice(product(*(pools.get(p.type, ()) for p in axiom.params)), _USES_OF_AN_AXIOM)
                if any(self._refutes(axiom, args) for args in uses):
                    return False
        return True

    def _refutes(self, axiom: t.Method, args: tuple[Any, ...]) -> bool:
        state = Watch({}, _RUN_SECONDS)
        for part in (part for clause in axiom.ensures for part in split("&&", clause.condition)):
            with suppress(Undefined, *NO_EVIDENCE):
                applies = all(check.holds(state, 0, args) for check in self._real.checks(axiom, "requires"))
                if applies and not self._real.expression(part, [p.name for p in axiom.params])(state, 0, *args):
                    return True
        return False
