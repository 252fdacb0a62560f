"""Has a tool check the result, where the contract asks for something that only that tool can establish."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from severa.lang import tree as t
from severa.lang.types import BOOL, INT
from severa.lang.walk import variable
from severa.search.fallbacks.facts import Reader
from severa.search.fallbacks.terms import TRUE, all_of, bind, number, put

_TRIES = 3


@dataclass(frozen=True)
class Checks:
    predicates: frozenset[str]
    passed: t.Name
    statements: tuple[t.Stmt, ...]
    """They set `passed` to false unless the tools vouch for the agent's result."""
    way_out: t.Expr
    """A result that needs no tool."""

    def around(self, call: t.Stmt, result: t.Binder, counter: str) -> list[t.Stmt]:
        """Ask until the tools are content. A guard cannot do this: its clauses call no method."""
        turn = (
            call,
            t.Declare((t.Binder(self.passed.name),), (TRUE,)),
            *self.statements,
            t.If(self.passed, t.Block((t.Return(),))),
        )
        loop = t.For(t.Binder(counter, INT), number(0), number(_TRIES), False, (), t.Block(turn))
        return [loop, t.Assign((variable(result),), (self.way_out,))]


def find_checks(reader: Reader, predicates: Collection[str]) -> Checks | None:
    """Checks for every use of these predicates in the contract, if the spec has the tools."""
    space, agent = reader.space, reader.space.agent
    if not predicates or len(agent.results) != 1:
        return None
    [result] = agent.results
    keep = {name for name in space.spec.routines if space.spec.reached(name).isdisjoint(predicates)}
    contract = reader.unfold(all_of(clause.condition for clause in agent.ensures), [result.name], keep)
    passed = t.Name(space.reserve("passed"), type=BOOL)
    statements: list[t.Stmt] = []
    for fact in reader.facts(contract, [result.name]):
        if isinstance(fact.claim, t.Call) and fact.claim.name in predicates:
            steps = next(_calls(reader, fact.claim, passed), None)
            if steps is None or fact.binders or not space.can_run(all_of([*fact.guards, *fact.claim.args])):
                return None
            statements.append(t.If(all_of(fact.guards), t.Block(steps)))
    plain = (
        space.program.construct(result.type, c.name, tuple(space.default(f.type) for f in c.fields))
        for c in space.program.constructors(result.type).values()
    )
    ways_out = [e for e in plain if reader.unfold(bind(contract, [result], [e]), ()) == TRUE]
    return Checks(frozenset(predicates), passed, tuple(statements), ways_out[-1]) if statements and ways_out else None


def _calls(reader: Reader, wanted: t.Call, passed: t.Name) -> Iterator[tuple[t.Stmt, ...]]:
    """Each way to call a tool that promises `wanted` under a condition on its results."""
    space = reader.space
    for tool in space.spec.methods("extern"):
        params = tuple(map(variable, tool.params))
        for fact in reader.facts(space.simplify(all_of(clause.condition for clause in tool.ensures)), ()):
            if (
                isinstance(fact.claim, t.Call)
                and fact.claim.name == wanted.name
                and set(fact.claim.args) == set(params)
            ):
                results = [t.Binder(space.reserve(result.name), result.type) for result in tool.results]
                values = dict(zip(fact.claim.args, wanted.args, strict=True))
                names = tuple(map(variable, results))
                content = put(all_of(fact.guards), values | dict(zip(map(variable, tool.results), names, strict=True)))
                call = t.Invoke(names, tool.name, tuple(values[param] for param in params))
                yield t.Declare(tuple(results)), call, t.Assign((passed,), (all_of([passed, content]),))
