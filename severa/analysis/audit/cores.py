"""Asks Z3 which of some conditions cannot hold together."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

import z3

from severa.lang.program import Program, callees
from severa.lang.tree import Expr
from severa.lang.types import BOOL, Type
from severa.logic.solve import GIVING_UP, by_the_clock
from severa.logic.sorts import Term
from severa.logic.translate import Scope, Translator

Core = list[int] | Literal["possible", "unknown"]


def clash(
    program: Program,
    conditions: Sequence[Expr],
    variables: Mapping[str, Type],
    *,
    given: Sequence[Expr] = (),
    steps: int,
    seconds: float,
) -> Core:
    """The positions of conditions that no values meet beside `given`, with none that Z3 can do without.

    Z3's own count of `steps` is the limit that is meant to bite, so that a busy machine gives the same answer.
    "possible" is a hint only, as Z3 may have given an extern or a size a meaning that it does not have.
    """

    def work() -> Core:
        with suppress(*GIVING_UP):
            query = Translator(program, time.monotonic() + seconds)
            scope = Scope({name: query.fresh(type) for name, type in variables.items()}, {})
            # A recursive function is defined in terms of the stepwise form, which Z3 cannot derive from the other.
            called = {name for e in (*conditions, *given) for name in callees(e)}
            recurs = any(other in program.reached(other) for name in called for other in program.reached(name))
            goals = [
                query.within(type, scope.values[name], stepwise=stepwise)
                for name, type in variables.items()
                for stepwise in {False, recurs}
            ]
            goals += [query.term(condition, scope) for condition in given]
            switches = {i: query.fresh(BOOL) for i in range(len(conditions))}
            goals += [z3.Implies(switches[i], query.term(e, scope)) for i, e in enumerate(conditions)]
            core = _core(query, goals, switches, steps)
            for spare in [] if isinstance(core, str) else list(core):
                if isinstance(core, list) and spare in core and len(core) > 1:
                    smaller = _core(query, goals, {i: switches[i] for i in core if i != spare}, steps)
                    core = core if isinstance(smaller, str) else smaller
            return core
        return "unknown"

    late: Core = "unknown"
    return by_the_clock(work, seconds, late)


def _core(query: Translator, goals: Sequence[Term], switches: Mapping[int, Term], steps: int) -> Core:
    milliseconds = int((query.deadline - time.monotonic()) * 1000)
    if milliseconds <= 0:
        return "unknown"
    solver = z3.SimpleSolver(ctx=query.context)
    solver.set(timeout=milliseconds, rlimit=steps, ctrl_c=False)
    solver.add(*query.facts, *goals)
    outcome = solver.check(*switches.values())
    if outcome != z3.unsat:
        return "possible" if outcome == z3.sat else "unknown"
    used = {switch.get_id() for switch in solver.unsat_core()}
    return [i for i, switch in switches.items() if switch.get_id() in used]
