"""Names for call sites, each of which has weights of its own.

A site is the chain of calls from the agent to a guard: `Plan/Step#1/Ask#2` is the second call of `Ask` written in
`Step`, under the first call of `Step` written in `Plan`. The turns of a loop or a recursion share a site.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.walk import walk


class CallSites:
    """The names of a program's call sites. Compiled code adds a `step` to its site at each call."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def step(self, caller: str, callee: str, position: int) -> str:
        """What is added to the site by the call at this position, from 0, among those of `callee` in `caller`."""
        return self._steps.get((caller, callee, position), "")

    def under(self, name: str, site: str) -> Iterator[tuple[str, t.Method, t.Method]]:
        """Each site that a method reaches, with its guard and its model."""
        method = self.program.routines[name]
        if isinstance(method, t.Method) and method.has("guard"):
            for model in self.program.methods("model"):
                if model.name in self.program.calls[name]:
                    yield site, method, model
            return
        # A call within a cycle adds no step, so this ends even for a recursive method.
        for (caller, callee, _), step in self._steps.items():
            if caller in self._cycle(name):
                yield from self.under(callee, site + step)

    def _cycle(self, name: str) -> frozenset[str]:
        """A method and those with which it is mutually recursive."""
        reached = self.program.reached
        return frozenset([name, *(other for other in reached(name) if name in reached(other))])

    @cached_property
    def _steps(self) -> dict[tuple[str, str, int], str]:
        """The step for each caller, callee and position, where the call leads to a model."""
        reaches_model = self.program.reaches_model
        steps = {}
        # Methods that call each other in a cycle count as one.
        counts: Counter[tuple[frozenset[str], str]] = Counter()
        for caller, routine in self.program.routines.items():
            if not isinstance(routine, t.Method) or routine.has("guard") or not reaches_model(caller):
                continue
            cycle = self._cycle(caller)
            positions: Counter[str] = Counter()
            callees = [node.name for node in walk(routine) if isinstance(node, t.Invoke)]
            for callee in callees:
                if callee not in cycle and reaches_model(callee):
                    counts[cycle, callee] += 1
                    steps[caller, callee, positions[callee]] = f"/{callee}#{counts[cycle, callee]}"
                    positions[callee] += 1
        return steps
