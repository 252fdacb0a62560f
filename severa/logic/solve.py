"""Asks Z3 whether a condition holds. Only `unsat` is ever taken as a verdict."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import z3

from severa.lang.program import Program
from severa.lang.tree import Expr
from severa.logic.sorts import Term, Untranslatable
from severa.logic.translate import TermScope, Translator

Answer = TypeVar("Answer")

_GRACE_SECONDS = 1.0
# Shares of the time that is left. Proving the claim comes first, and then refuting it by a model's instance.
_PROOF_SHARE = 0.7
_INSTANCE_SHARE = 0.5
# A solver that timed out with less than this share of its CPU time was cut short by the machine's load.
_FAIR_CPU_SHARE = 0.7
MAX_SLOWDOWN = 20
"""How many times its CPU time a question may take on the wall clock before Z3 is taken to hang."""
# A second limit, on Z3's own count of its work, in case its timer is late.
_RESOURCES_A_SECOND = 30_000_000
_LONGEST_LIMIT = 2**32 - 1  # Z3's limits are unsigned 32-bit numbers.
SOLVER_FAILURES = (Untranslatable, TimeoutError, RecursionError, z3.Z3Exception)
"""What may be raised on the way to an answer. Each means only that there is none."""


def decide(
    program: Program, condition: Expr, seconds: float, charge: Callable[[float], None] = lambda seconds: None
) -> bool | None:
    """True if a closed condition's negation is unsatisfiable, False if it is itself, and otherwise None.

    `seconds` are of the solver's own CPU time, which the machine's load does not use up. `charge` is told how many it
    took.
    """

    def work() -> tuple[bool | None, float]:
        started = time.thread_time()
        verdict = None
        with suppress(*SOLVER_FAILURES):
            query = Translator(program, started + seconds, time.thread_time)
            verdict = _truth(query, query.term(condition, TermScope({}, {})))
        return verdict, time.thread_time() - started

    late: tuple[bool | None, float] = None, seconds
    verdict, spent = with_deadline(work, seconds * MAX_SLOWDOWN, late)
    charge(spent)
    return verdict


def with_deadline(work: Callable[[], Answer], seconds: float, late: Answer) -> Answer:
    """The result of `work`, or `late` if that takes more than about `seconds` on the wall clock.

    Z3 sometimes ignores both of its limits. It is then left to end by itself, in a thread that nothing waits for.
    """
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
    """Whether a closed claim is true. Its outermost quantifier is opened, so that a model gives values for it."""
    if z3.is_not(claim):
        return _opposite(_truth(query, claim.arg(0)))
    if not z3.is_quantifier(claim):
        return _always(query, [], claim)
    variables = [z3.Const(query.name(), claim.var_sort(i)) for i in range(claim.num_vars())]
    body = z3.substitute_vars(claim.body(), *reversed(variables))  # De Bruijn indices count from the inside.
    if claim.is_forall():
        return _always(query, variables, body)
    # `exists x :: P` is `!forall x :: !P`.
    return _opposite(_always(query, variables, z3.Not(body)))


def _opposite(verdict: bool | None) -> bool | None:
    return None if verdict is None else not verdict


def _always(query: Translator, variables: list[Term], body: Term) -> bool | None:
    """Whether the body holds for all values of the variables."""
    unsatisfiable, model = check_unsat(query, [z3.Not(body)], share=_PROOF_SHARE)
    if unsatisfiable:
        return True
    # A model does not show the claim to be false: it may give the unknown symbols meanings that they do not have.
    if variables and model is not None:
        # Z3 is poor at finding the instance that refutes a `forall`. Any instance follows from it, so offer this one.
        values = [(variable, model.eval(variable, model_completion=True)) for variable in variables]
        instance = z3.substitute(body, *values)
        unsatisfiable, _ = check_unsat(query, [instance], share=_INSTANCE_SHARE)
        if unsatisfiable:
            return False
    # Last, the claim itself is refuted, with all the time that is left.
    claim = z3.ForAll(variables, body) if variables else body
    unsatisfiable, _ = check_unsat(query, [claim])
    return False if unsatisfiable else None


def check_unsat(query: Translator, goals: Sequence[Term], share: float = 1) -> tuple[bool, z3.ModelRef | None]:
    """Whether the goals are unsatisfiable, and a model if Z3 finds one, within a share of the time that is left."""
    end = query.clock() + (query.deadline - query.clock()) * share
    # The plain solver is far quicker on small questions; the other knows more of nested quantifiers.
    for solver_class, share_of_rest in ((z3.SimpleSolver, 0.5), (z3.Solver, 1)):
        seconds = (end - query.clock()) * share_of_rest
        if seconds <= 0:
            break
        solver = solver_class(ctx=query.context)
        solver.add(*query.facts, *goals)
        outcome = _check_for(solver, seconds)
        if outcome == z3.unsat:
            return True, None
        if outcome == z3.sat:
            return False, solver.model()
    return False, None


def _check_for(solver: z3.Solver, seconds: float) -> z3.CheckSatResult:
    """Give a solver this much CPU time. Its own timer is a wall clock, so it starts again if that cut it short."""
    timeout = seconds
    while True:
        # Z3's own Ctrl-C handler would replace Python's for the whole process.
        solver.set(timeout=_as_limit(timeout * 1000), rlimit=_as_limit(seconds * _RESOURCES_A_SECOND), ctrl_c=False)
        cpu_start = time.thread_time()
        wall_start = time.monotonic()
        outcome = solver.check()
        cpu = time.thread_time() - cpu_start
        wall = time.monotonic() - wall_start
        cut_short = outcome == z3.unknown and wall >= timeout and cpu < _FAIR_CPU_SHARE * seconds
        if not cut_short or timeout >= seconds * MAX_SLOWDOWN:
            return outcome
        # The next timeout allows for the share of a core that this attempt got.
        timeout *= seconds / max(cpu, seconds / MAX_SLOWDOWN)


def _as_limit(amount: float) -> int:
    """A limit that Z3 can take. To it, 0 is no limit."""
    return int(min(amount + 1, _LONGEST_LIMIT))
