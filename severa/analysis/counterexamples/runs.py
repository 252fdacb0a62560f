"""Runs one test case through a routine, and says what it broke.

A case is everything that a run takes from outside the program, so that it can be shrunk and run again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any, Literal

from severa.analysis.counterexamples.monitor import (
    NEGATIVE_NAT,
    Monitor,
    MonitoringCompiler,
    ObservedViolation,
    checks_without,
    first_broken_clause,
)
from severa.analysis.generate import ValueGenerator
from severa.analysis.terms import result_type
from severa.analysis.values import PublicValues
from severa.errors import ExternError, SeveraError
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import ARROWS, Type
from severa.lang.walk import split
from severa.library.names import library_name
from severa.runtime.boundary import Mismatch
from severa.runtime.compiler import Compiler
from severa.runtime.externs import find_extern
from severa.runtime.guards import Guard, decode_results
from severa.runtime.model import Request
from severa.runtime.state import RunState
from severa.runtime.trace import GuardCall
from severa.runtime.values import Undecided, Undefined

NO_EVIDENCE = (Undecided, SeveraError, Mismatch, RecursionError, MemoryError, OverflowError)
"""None of these says anything of the program: a limit, a faulty extern, or a value that cannot be made or shown."""

_RUN_SECONDS = 1.0
_LEAST_RUN_SECONDS = 0.2
_TRIES_A_STAND_IN = 30
_USES_OF_AN_AXIOM = 100


@dataclass(frozen=True)
class Slot:
    """A place for one value that comes from outside the program."""

    kind: Literal["input", "reply", "function", "extern"]
    name: str
    """A parameter, a call site, a parameter that is a function, or an extern."""
    type: Type
    at: int | tuple[Any, ...] = 0
    """Which call of the site or the extern method, from 0; or a function's arguments."""

    @property
    def source(self) -> tuple[str, str]:
        return self.kind, self.name


Case = Mapping[Slot, Any]
"""Public values for some slots."""


@dataclass(frozen=True)
class CaseFailure:
    """A case, and what a routine broke on it."""

    entry: t.Routine
    case: Case
    violation: ObservedViolation
    cause: ObservedViolation | None
    """An earlier violation in the same run."""
    outputs: dict[str, Any] | None
    calls: Sequence[GuardCall]
    visible: bool
    """Whether a caller would see it: a broken `ensures` of the entry, or an operation that fails."""

    @property
    def stand_ins(self) -> set[str]:
        """The externs whose answers were made up."""
        return {slot.name for slot in self.case if slot.kind == "extern"}


@dataclass
class _Outside:
    """All that is outside the program during one run. It is also the model, which repeats itself when asked again."""

    given: Case
    default: Callable[[Type], Any]
    generator: ValueGenerator | None = None
    """Draws what `given` leaves out. Without it, that is its type's default."""
    no_new_stand_ins: bool = False
    """Whether to end the run where an extern's answer would have to be made up."""
    used: dict[Slot, Any] = field(default_factory=dict)
    """The slots that the run has asked for, in order, with their values: the case as it really was."""
    call_counts: Counter[str] = field(default_factory=Counter)
    deterministic: bool = False

    def value(self, slot: Slot, fits: Callable[[Any], bool] | None = None) -> Any:
        """Return a slot's value. At its first use that is the first offer which `fits`, or else the last."""
        if slot in self.used:
            return self.used[slot]
        if self.no_new_stand_ins and slot.kind == "extern":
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
        """Yield at least one value for a slot: the given one, or random ones, or else one that is reproducible."""
        if slot in self.given:
            yield self.given[slot]
        elif self.generator:
            yield from (self.generator.value(slot.type) for _ in range(_TRIES_A_STAND_IN))
        else:
            # When an input shrinks, a function is asked other questions, and gives its old answers in their order.
            old_answers = [value for other, value in self.given.items() if other.source == slot.source]
            asked = sum(other.source == slot.source for other in self.used)
            yield old_answers[asked] if asked < len(old_answers) else self.default(slot.type)

    def sample(self, request: Request) -> object:
        if not request.rejected:
            self.call_counts[request.site] += 1
        # A retry belongs to the same call, and so gets the same slot.
        call_number = self.call_counts[request.site] - 1
        return self.value(Slot("reply", request.site, result_type(request.model), at=call_number))


class CaseRunner:
    """Runs the routines of one program on cases.

    Without `run_externs`, an extern that is not severa's own mathematics is never imported. It gets a stand-in, which
    makes up answers that meet its `ensures`. So does an extern that cannot be imported.
    """

    def __init__(self, program: Program, folder: Path, *, run_externs: bool, seconds: float) -> None:
        self.program = program
        self.values = PublicValues(program)
        self.admitted: Case | None = None
        """The last case, if it met the `requires`."""
        self._folder = folder
        self._run_externs = run_externs
        # Only a real extern has a reason to be slow.
        self._seconds_a_run = max(seconds if run_externs else min(seconds, _RUN_SECONDS), _LEAST_RUN_SECONDS)
        self._monitoring = MonitoringCompiler(self.values, self._find_extern)
        self._real = Compiler(self.values, self._find_extern, Guard)
        self._models = [model.name for model in program.methods("model")]
        self._defaults: dict[Type, Any] = {}
        self._outside = _Outside({}, self.default)

    @property
    def took_nothing(self) -> bool:
        """Whether the last run took nothing from outside, so that another would be just the same."""
        return self.admitted == {}

    def default(self, type: Type) -> Any:
        """Return a type's default, as a public value."""
        if type not in self._defaults:
            term = self.program.default(type)
            if term is None:
                raise Mismatch(f"`{type}` has no default")
            self._defaults[type] = self.value_of(term, type)
        return self._defaults[type]

    def value_of(self, closed: t.Expr, type: Type) -> Any:
        """Evaluate a term that has no free variables."""
        return self.values.encode(self._real.expression(closed, [])(RunState({}), 0), type)

    def run(self, entry: t.Routine, case: Case, generator: ValueGenerator | None = None) -> CaseFailure | None:
        """Run a routine that is not generic. What `case` leaves out is drawn, or else is its type's default."""
        failure = self._attempt(self._monitoring, entry, _Outside(case, self.default, generator))
        if failure and failure.stand_ins:
            # Something may be broken that does not depend on them.
            without_them = _Outside(failure.case, self.default, no_new_stand_ins=True)
            return self._attempt(self._monitoring, entry, without_them) or failure
        return failure

    def confirms(self, failure: CaseFailure) -> bool:
        """Whether the case fails again in the same way, in the code that users run if they could see it there."""
        compiler = self._real if failure.visible else self._monitoring
        outside = _Outside(failure.case, self.default, no_new_stand_ins=not failure.stand_ins)
        again = self._attempt(compiler, failure.entry, outside)
        if again is None:
            return False
        return again.violation.text == failure.violation.text and again.outputs == failure.outputs

    def _attempt(self, compiler: Compiler, entry: t.Routine, outside: _Outside) -> CaseFailure | None:
        """Run once. None if nothing broke, if the `requires` or an axiom rules the case out, or at a limit."""
        self._outside = outside
        self.admitted = None
        # Asking again for the same reply changes nothing, so only the run that confirms takes the time.
        outside.deterministic = compiler is self._monitoring
        state = Monitor(dict.fromkeys(self._models, outside), self._seconds_a_run)
        with suppress(*NO_EVIDENCE):
            args = tuple(map(self._argument, entry.params))
            requires = compiler.checks(self.program.routines[entry.name], "requires")
            if all(check.holds(state, 0, args) for check in requires):
                self.admitted = outside.used
                failure = self._judge(compiler, entry, state, args)
                if failure and (not failure.stand_ins or self._axioms_allow_stand_ins()):
                    return failure
        return None

    def _judge(self, compiler: Compiler, entry: t.Routine, state: Monitor, args: tuple[Any, ...]) -> CaseFailure | None:
        """Call the routine, and check its `ensures`."""
        visible: ObservedViolation | None = None
        outputs = None
        unknown = results_without_values(entry)
        try:
            results = _call(compiler, entry, state, args)
            ensures = compiler.checks(self.program.routines[entry.name], "ensures")
            checks = checks_without(unknown, entry.ensures, ensures)
            visible = first_broken_clause(entry, "ensures", checks, state, 0, (*args, *results))
            outputs = {
                result.name: self.values.encode(value, result.type)
                for result, value in zip(entry.results, results, strict=True)
                if result.name not in unknown and result.type.name not in ARROWS
            }
        except Undefined as error:
            visible = visible or self._monitoring.locate(error, entry)
        except NO_EVIDENCE:
            pass
        if state.cut_short:
            visible = None
        # The boundary notices a negative `nat` only as it leaves; the monitor saw where it was made.
        if visible and state.first and visible.text == state.first.text == NEGATIVE_NAT:
            visible = state.first
        violation = visible or state.first
        if violation is None:
            return None
        return CaseFailure(
            entry,
            dict(self._outside.used),
            violation,
            cause=None if state.first == violation else state.first,
            outputs=outputs,
            calls=state.trace.calls,
            visible=visible is not None,
        )

    def _argument(self, param: t.Binder) -> Any:
        """Return an argument as compiled code holds it. A function has a slot for each question that it is asked."""
        values, outside, type = self.values, self._outside, param.type
        if type.name not in ARROWS:
            return values.decode(outside.value(Slot("input", param.name, type)), type)
        *arg_types, answer_type = type.args

        def function(state: RunState, depth: int, *args: Any) -> Any:
            question = tuple(values.encode(arg, of) for arg, of in zip(args, arg_types, strict=False))
            return values.decode(outside.value(Slot("function", param.name, answer_type, question)), answer_type)

        return function

    def _find_extern(self, routine: t.Routine) -> Callable[..., Any]:
        if self._run_externs or library_name(routine):
            with suppress(ExternError):
                return find_extern(routine, self._folder if self._run_externs else None)
        return partial(self._stand_in, routine)

    def _stand_in(self, extern: t.Routine, *args: Any) -> Any:
        """Make up an extern's answer. The runtime checks it again, so one that does not fit ends the run."""
        outside = self._outside
        # A function gives one answer for the same arguments, and a method may give another at each call.
        at: int | tuple[Any, ...] = args
        if isinstance(extern, t.Method):
            at = outside.call_counts[f"extern {extern.name}"]
            outside.call_counts[f"extern {extern.name}"] += 1

        def fits(answer: Any) -> bool:
            given = [self.values.decode(arg, param.type) for arg, param in zip(args, extern.params, strict=True)]
            variables = (*given, *decode_results(self.values, answer, extern))
            state = Monitor({}, _RUN_SECONDS)
            is_allowed = all(check.follows(state, 0, variables) for check in self._real.checks(extern, "ensures"))
            if is_allowed and state.facts.constraints:
                raise Undecided("there may be no values of the abstract functions that allow this answer")
            return is_allowed

        return outside.value(Slot("extern", extern.name, result_type(extern), at), fits)

    def _axioms_allow_stand_ins(self) -> bool:
        """Whether no axiom rules out the stand-ins, when it is tried on the arguments that they were given."""
        self._outside.no_new_stand_ins = True
        # Instantiate each axiom with every combination of those arguments that has its parameters' types.
        arguments: dict[Type, dict[Any, None]] = {}  # ordered sets
        for slot in self._outside.used:
            if slot.kind == "extern" and isinstance(slot.at, tuple):
                for param, arg in zip(self.program.routines[slot.name].params, slot.at, strict=True):
                    arguments.setdefault(param.type, {})[self.values.decode(arg, param.type)] = None
        for axiom in self.program.methods("axiom"):
            if axiom.ghost and not axiom.results:
                instances = product(*(arguments.get(param.type, ()) for param in axiom.params))
                if any(self._is_false_at(axiom, args) for args in islice(instances, _USES_OF_AN_AXIOM)):
                    return False
        return True

    def _is_false_at(self, axiom: t.Method, args: tuple[Any, ...]) -> bool:
        state = Monitor({}, _RUN_SECONDS)
        names = [param.name for param in axiom.params]
        # Each conjunct is tried alone, so that one which cannot be run hides no other.
        for claim in (part for clause in axiom.ensures for part in split("&&", clause.condition)):
            with suppress(Undefined, *NO_EVIDENCE):
                applies = all(check.holds(state, 0, args) for check in self._real.checks(axiom, "requires"))
                if applies and not self._real.expression(claim, names)(state, 0, *args):
                    return True
        return False


def results_without_values(routine: t.Routine) -> set[str]:
    """Return the results that a run does not compute: the ghost ones, and all of a lemma's."""
    return {result.name for result in routine.results if result.ghost or _is_lemma(routine)}


def _is_lemma(routine: t.Routine) -> bool:
    return isinstance(routine, t.Method) and routine.ghost


def _call(compiler: Compiler, entry: t.Routine, state: Monitor, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return a routine's results. A lemma is not run: only its statement is tested."""
    if _is_lemma(entry):
        return (None,) * len(entry.results)
    if isinstance(entry, t.Method):
        return tuple(compiler.routine(entry.name)(state, 0, entry.name, *args))
    return (compiler.routine(entry.name)(state, 0, *args),)
