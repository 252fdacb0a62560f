"""Runs a program, between the checks on entry and on exit.

A `Machine` asks for no proof: searches, fitting and audits run programs that have none yet. What users run is an
`Agent`, which is made only from a proved program.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from severa.errors import ContractError, InputError, LimitError, PreconditionError, SeveraError, UsageError
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.source import printable, suggestion
from severa.lang.types import Type
from severa.runtime.boundary import Boundary, Mismatch
from severa.runtime.clauses import ClauseCheck, first_broken
from severa.runtime.compiler import Compiler
from severa.runtime.externs import find_extern
from severa.runtime.guards import Guard, encode_all
from severa.runtime.history import folded_parameter
from severa.runtime.model import Assessor, Model
from severa.runtime.state import CHECK_SECONDS, OutOfBudget, RunState, max_steps
from severa.runtime.trace import Trace
from severa.runtime.values import AppendLog, Undecided, Undefined

# The only ways in which a proved program can break a contract.
_BLAME = "an extern or an axiom of the spec is false, or Dafny proved what is false"


@dataclass(frozen=True)
class Run:
    """What one run of an agent returned, and how it got there."""

    outputs: dict[str, Any]
    """The results by name."""
    trace: Trace
    inputs: Mapping[str, object] = field(default_factory=dict, repr=False, compare=False)

    @property
    def output(self) -> Any:
        """The one result, or a tuple of several."""
        results = tuple(self.outputs.values())
        return results[0] if len(results) == 1 else results


class Machine:
    """Runs the methods and functions of one program. It is safe to use from many threads.

    Externs are looked for in `folder` too, and `externs` replaces some by name. With `approximate`, reals are floats
    and the agent's clauses are not checked: that is for fitting only. `check_seconds` is the budget of one clause.
    """

    guard: type[Guard] = Guard
    """The class that runs each guard's loop."""
    assessor: Assessor | None = None
    """What estimates a guard's confidence. Without one, no guard abstains."""

    def __init__(
        self,
        program: Program,
        folder: Path | None = None,
        *,
        approximate: bool = False,
        externs: Mapping[str, Callable[..., Any]] | None = None,
        check_seconds: float = CHECK_SECONDS,
    ) -> None:
        def find(routine: t.Routine) -> Callable[..., Any]:
            return (externs or {}).get(routine.name) or find_extern(routine, folder)

        self.program = program
        self.folder = folder
        self.check_seconds = check_seconds
        self.boundary = Boundary(program, approximate=approximate)
        self.compiler = Compiler(self.boundary, find, self.guard)
        # The types of the sequences that some function folds over: see `_argument`.
        self._folded_types = {param.type for param in map(folded_parameter, program.routines.values()) if param}

    def run(
        self,
        inputs: Mapping[str, object],
        models: Mapping[str, Model],
        method: str | None = None,
        *,
        seconds: float = math.inf,
    ) -> Run:
        """Run the agent, or the `method` of that name. What is returned meets its `ensures`.

        `inputs` and `models` are by the names of its parameters and of its model methods. `seconds` lowers the budget.
        """
        entry = self.method(method)
        state = RunState(models, check_seconds=self.check_seconds, seconds=seconds, assessor=self.assessor)
        args = self._arguments(entry.name, entry.params, inputs)
        exact = not self.boundary.approximate
        if exact:
            self._check_requires(entry, state, args)
        with _failing_closed(entry.name, state.trace, own_limit=seconds < math.inf):
            site = entry.name
            results = self.compiler.routine(entry.name)(state, 0, site, *args)
            if exact:
                self._check_ensures(entry, state, (*args, *results))
            outputs = encode_all(self.boundary, results, entry.results)
        named = {result.name: output for result, output in zip(entry.results, outputs, strict=True)}
        return Run(named, state.trace, inputs)

    def admits(self, inputs: Mapping[str, object], method: str | None = None, *, seconds: float = math.inf) -> bool:
        """Whether the inputs are known to meet the `requires`."""
        entry = self.method(method)
        try:
            self._check_requires(entry, self._state(seconds), self._arguments(entry.name, entry.params, inputs))
        except PreconditionError:
            return False
        return True

    def breaches(
        self, inputs: Mapping[str, object], outputs: Mapping[str, object], *, undecided: bool = False
    ) -> list[str]:
        """The ids of the clauses that `broken` finds."""
        return [check.id for check in self.broken(inputs, outputs, undecided=undecided)]

    def broken(
        self, inputs: Mapping[str, object], outputs: Mapping[str, object], *, undecided: bool = False
    ) -> list[ClauseCheck]:
        """The agent's `ensures` that these outputs break; with `undecided`, also those in doubt."""
        agent = self.method()
        state = self._state()
        args = self._arguments(agent.name, agent.params, inputs) + self._arguments(agent.name, agent.results, outputs)
        found = []
        for check in self.compiler.checks(agent, "ensures"):
            try:
                is_broken = not check.holds(state, 0, args)
            except Undecided:
                is_broken = undecided
            if is_broken:
                found.append(check)
        return found

    def call(self, name: str, *args: object) -> Any:
        """The value of a function that is not generic. Raises `Mismatch`, `Undefined` or `Undecided`."""
        function = self.program.function(name)
        state = self._state()
        pairs = zip(args, function.params, strict=True)
        given = [self.boundary.decode(arg, param.type, param.name) for arg, param in pairs]
        if broken := first_broken(self.compiler.checks(function, "requires"), name, state, 0, given):
            raise Undefined(f"`{name}` was called where {broken} is false")
        compiled = self.compiler.routine(name)
        with state.budget():
            return self.boundary.encode(compiled(state, 0, *given), function.results[0].type)

    def evaluator(self, e: t.Expr, variables: Mapping[str, Type]) -> Callable[[Mapping[str, object]], Any]:
        """A core expression as a function of its variables, which may raise `Mismatch`, `Undefined` or `Undecided`."""
        compiled = self.compiler.expression(e, variables)
        types = dict(variables)

        def evaluate(values: Mapping[str, object]) -> Any:
            state = self._state()
            args = [self.boundary.decode(values[name], type, name) for name, type in types.items()]
            with state.budget():
                return self.boundary.encode(compiled(state, 0, *args), e.type)

        return evaluate

    def sites(self) -> dict[str, tuple[t.Method, t.Method]]:
        """The guard and the model at each of the agent's call sites."""
        name = self.method().name
        return {site: (guard, model) for site, guard, model in self.compiler.sites.under(name, name)}

    def method(self, name: str | None = None) -> t.Method:
        """The method of that name, or else the agent."""
        found = self.program.routines.get(name) if name else self.program.agent
        if not isinstance(found, t.Method) or found.ghost:
            wanted = f"`{name}`" if name else "marked `{:agent}`"
            raise UsageError(f"the program has no method {wanted}")
        return found

    def _state(self, seconds: float = math.inf) -> RunState:
        """The state for evaluating clauses or functions, which ask no model."""
        return RunState({}, check_seconds=self.check_seconds, seconds=seconds)

    def _arguments(self, owner: str, binders: Sequence[t.Binder], given: Mapping[str, object]) -> tuple[Any, ...]:
        """Decode the values for these parameters, in their order. Raises `InputError`."""
        names = [binder.name for binder in binders]
        signature = ", ".join(f"`{binder.name}: {binder.type}`" for binder in binders)
        takes = f"it takes {signature or 'no arguments'}"
        for name in given:
            if name not in names:
                help = suggestion(str(name), names, takes)
                raise InputError(printable(f"`{owner}` has no parameter `{str(name)[:60]}`\n  help: {help}"))
        for binder in binders:
            if binder.name not in given and not self.boundary.is_nullable(binder.type):
                raise InputError(f"`{owner}` needs the argument `{binder.name}`\n  help: {takes}")
        try:
            return tuple([self._argument(given.get(binder.name), binder) for binder in binders])
        except Mismatch as error:
            raise InputError(f"wrong argument {error}\n  help: {takes}") from None

    def _argument(self, given: object, binder: t.Binder) -> Any:
        """Decode one. A sequence that the program folds becomes a log, so that all clauses share one pass over it."""
        value = self.boundary.decode(given, binder.type, binder.name)
        if binder.type in self._folded_types and type(value) is tuple:
            return AppendLog(value).view()
        return value

    def _check_requires(self, entry: t.Method, state: RunState, args: tuple[Any, ...]) -> None:
        """The check on entry. The proof covers only inputs that meet the `requires`, so one in doubt is refused."""
        for check in self.compiler.checks(entry, "requires"):
            try:
                if not check.holds(state, 0, args):
                    raise PreconditionError(f"the input breaks the `requires` {check} of `{entry.name}`", check.id)
            except Undecided as why:
                message = f"the `requires` {check} of `{entry.name}` could not be checked, because {why}"
                raise PreconditionError(message, check.id) from None

    def _check_ensures(self, entry: t.Method, state: RunState, values: tuple[Any, ...]) -> None:
        """The check on exit, which stands behind the proof. Where a clause cannot be decided, the proof stands."""
        # A ghost result is never computed, so no clause about one could be checked. An agent has none.
        if any(result.ghost for result in entry.results):
            return
        checks = self.compiler.checks(entry, "ensures")
        if broken := first_broken(checks, entry.name, state, 0, values):
            raise ContractError(f"`{entry.name}` broke its `ensures` {broken}: {_BLAME}", broken.id)


@contextmanager
def _failing_closed(name: str, trace: Trace, *, own_limit: bool) -> Iterator[None]:
    """Turn whatever stops compiled code into one of severa's errors, with the trace so far. Nothing is returned.

    `own_limit` says that the caller set the budget, so that SEVERA_MAX_STEPS would not help.
    """
    try:
        try:
            yield
        except Undefined as error:
            raise ContractError(f"in `{name}`, {error}: {_BLAME}") from None
        except (RecursionError, MemoryError, OverflowError):
            raise LimitError(f"`{name}` could not finish: a value grew too large or too deeply nested") from None
        except Undecided as why:
            message = f"`{name}` could not finish, because {why}"
            if isinstance(why, OutOfBudget) and not own_limit:
                message += f"\n  help: if it needs more work, raise SEVERA_MAX_STEPS above {max_steps():.0f}"
            raise LimitError(message) from None
    except SeveraError as error:
        error.trace = trace
        raise
