"""Asks Z3 whether a condition holds, or for values that meet some. Only `unsat` is ever taken as a verdict."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Literal, TypeVar

import z3

from severa.lang.program import Program
from severa.lang.tree import Expr
from severa.lang.types import Type
from severa.logic.sorts import Term, Untranslatable
from severa.logic.translate import Scope, Translator
from severa.logic.witness import read, sketch

Answer = TypeVar("Answer")
Solution = dict[str, Expr] | Literal["impossible", "unknown"]

_GRACE_SECONDS = 1.0
_HEAVIEST_LOAD = 20
"""How many times its CPU time a question may take on the wall clock before Z3 is taken to hang."""
# A second limit, on Z3's own count of its work, in case its timer is late.
_STEPS_A_SECOND = 30_000_000
_LONGEST_LIMIT = 2**32 - 1
_SKETCH_WIDTHS = (2, 5)
GIVING_UP = (Untranslatable, TimeoutError, RecursionError, z3.Z3Exception)


def decide(
    program: Program, condition: Expr, seconds: float, charge: Callable[[float], None] = lambda seconds: None
) -> bool | None:
    """True if a closed condition's negation is unsatisfiable, False if it is itself, and otherwise None.

    `seconds` are of the solver's own CPU time, which the machine's load does not use up. `charge` is told how many it
    took.
    """

    def work() -> tuple[bool | None, float]:
        started, verdict = time.thread_time(), None
        with suppress(*GIVING_UP):
            query = Translator(program, started + seconds, time.thread_time)
            verdict = _truth(query, query.term(condition, Scope({}, {})))
        return verdict, time.thread_time() - started

    late: tuple[bool | None, float] = None, seconds
    verdict, spent = by_the_clock(work, seconds * _HEAVIEST_LOAD, late)
    charge(spent)
    return verdict


def by_the_clock(work: Callable[[], Answer], seconds: float, late: Answer) -> Answer:
    """Z3 sometimes ignores both of its limits. It is then left to end by itself, in a thread that nothing waits for."""
    answer: Future[Answer] = Future()

    def attempt() -> None:
        try:
            answer.set_result(work())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        return answer.result(min(seconds + _GRACE_SECONDS, threading.TIMEOUT_MAX))
    except TimeoutError:
        return late


def _truth(query: Translator, claim: Term) -> bool | None:
    if z3.is_not(claim):
        return _opposite(_truth(query, claim.arg(0)))
    if not z3.is_quantifier(claim):
        return _always(query, [], claim)
    variables = [z3.Const(query.name(), claim.var_sort(i)) for i in range(claim.num_vars())]
    body = z3.substitute_vars(claim.body(), *reversed(variables))
    return _always(query, variables, body) if claim.is_forall() else _opposite(_always(query, variables, z3.Not(body)))


def _opposite(verdict: bool | None) -> bool | None:
    return None if verdict is None else not verdict


def _always(query: Translator, variables: list[Term], body: Term) -> bool | None:
    """Whether the body holds for all values of the variables."""
    refuted, model = _check(query, [z3.Not(body)], share=0.7)
    if refuted:
        return True
    if variables and model is not None:
        # Z3 is poor at finding the instance that refutes a `forall`. Any instance follows from it, so offer this one.
        instance = z3.substitute(body, *((x, model.eval(x, model_completion=True)) for x in variables))
        if _check(query, [instance], share=0.5)[0]:
            return False
    return False if _check(query, [z3.ForAll(variables, body) if variables else body])[0] else None


def satisfy(program: Program, conditions: Sequence[Expr], variables: Mapping[str, Type], seconds: float) -> Solution:
    """Values that meet all the conditions. They are a hint only: confirm them by running the conditions."""
    return by_the_clock(lambda: _satisfy(program, conditions, variables, seconds), seconds * _HEAVIEST_LOAD, "unknown")


def _satisfy(program: Program, conditions: Sequence[Expr], variables: Mapping[str, Type], seconds: float) -> Solution:
    deadline = time.thread_time() + seconds
    for attempt, width in enumerate((None, *_SKETCH_WIDTHS)):
        with suppress(*GIVING_UP):
            query = Translator(program, deadline, time.thread_time)
            values, goals = dict[str, Term](), list[Term]()
            for name, type in variables.items():
                if width is None:
                    values[name] = query.fresh(type)
                    goals.append(query.within(type, values[name]))
                else:
                    values[name], typed = sketch(query, type, width)
                    goals += typed
            goals += [query.term(condition, Scope(values, {})) for condition in conditions]
            refuted, model = _check(query, goals, share=1 / 2 if attempt < len(_SKETCH_WIDTHS) else 1)
            if refuted and width is None:
                return "impossible"
            if model is not None:
                found = {name: read(query, model, type, values[name]) for name, type in variables.items()}
                # More is known of values that are written out, such as the size of a set.
                written = Scope({name: query.term(value, Scope({}, {})) for name, value in found.items()}, {})
                if not _check(query, [query.term(condition, written) for condition in conditions], share=0.2)[0]:
                    return found
    return "unknown"


def _check(query: Translator, goals: Sequence[Term], share: float = 1) -> tuple[bool, z3.ModelRef | None]:
    """Whether the goals are unsatisfiable, and a model if Z3 finds one, within a share of the time that is left."""
    end = query.clock() + (query.deadline - query.clock()) * share
    # The plain solver is far quicker on small questions; the other knows more of nested quantifiers.
    for make, part in ((z3.SimpleSolver, 0.5), (z3.Solver, 1)):
        seconds = (end - query.clock()) * part
        if seconds <= 0:
            break
        solver = make(ctx=query.context)
        solver.add(*query.facts, *goals)
        if (outcome := _check_for(solver, seconds)) != z3.unknown:
            return outcome == z3.unsat, solver.model() if outcome == z3.sat else None
    return False, None


def _check_for(solver: z3.Solver, seconds: float) -> z3.CheckSatResult:
    """Give a solver this much CPU time. Its own timer is a wall clock, so it starts again if that cut it short."""
    timeout = seconds
    while True:
        # To Z3 a limit of 0 is no limit. Its own Ctrl-C handler would replace Python's for the whole process.
        milliseconds, steps = (int(min(n + 1, _LONGEST_LIMIT)) for n in (timeout * 1000, seconds * _STEPS_A_SECOND))
        solver.set(timeout=milliseconds, rlimit=steps, ctrl_c=False)
        cpu, wall = time.thread_time(), time.monotonic()
        outcome = solver.check()
        cpu, wall = time.thread_time() - cpu, time.monotonic() - wall
        cut_short = outcome == z3.unknown and wall >= timeout and cpu < 0.7 * seconds
        if not cut_short or timeout >= seconds * _HEAVIEST_LOAD:
            return outcome
        timeout *= seconds / max(cpu, seconds / _HEAVIEST_LOAD)
