"""Calls a spec's tools before its model, and turns "this came from a tool" into a clause that a guard can check.

The planner then works on a second spec, whose agent also takes the tools' results. The real agent only calls that one.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from severa.lang import tree as t
from severa.lang.checker import check
from severa.lang.ghosts import cannot_run
from severa.lang.loader import load_text
from severa.lang.printer import show, show_program
from severa.lang.program import Program, callees
from severa.lang.source import Source
from severa.lang.types import BOOL, INT, NAT, STRING
from severa.lang.walk import rewrite, variable, walk
from severa.search.fallbacks.checkers import find_checks
from severa.search.fallbacks.facts import Fact, Reader
from severa.search.fallbacks.pool import parts
from severa.search.fallbacks.terms import TRUE, all_of, any_of, bare, bind, compare, conjuncts, free, put, tidy
from severa.search.fallbacks.workspace import Workspace


@dataclass(frozen=True)
class Evidence:
    spec: Program
    inner: t.Method
    outer: t.Method

    def complete(self, text: str) -> str:
        """A candidate for the second spec as one for the first."""
        *helpers, agent = load_text(Source("<candidate>", text))
        assert isinstance(agent, t.Method)
        attributes = tuple(attribute for attribute in agent.attributes if attribute.name != "agent")
        inner = replace(self.inner, attributes=attributes, body=agent.body, doc="")
        return show_program([*helpers, inner, self.outer])


def gather(spec: Program) -> Evidence | None:
    """None if no tool has anything to add to the agent's inputs."""
    if not spec.methods("extern"):
        return None
    space = Workspace(spec)
    reader, agent = Reader(space), space.agent
    calls: list[t.Stmt] = []
    found: list[t.Binder] = []
    promised: list[t.Expr] = []
    for tool in spec.methods("extern"):
        args = _arguments(space, tool, [*agent.params, *found])
        if args is None or not _is_wanted(space, tool):
            continue
        results = [t.Binder(space.reserve(result.name), result.type) for result in tool.results]
        names = tuple(map(variable, results))
        calls += [t.Declare(tuple(results)), t.Invoke(names, tool.name, tuple(args))]
        promised += [bind(c.condition, (*tool.params, *tool.results), (*args, *names)) for c in tool.ensures]
        found += results
    inputs = (*bare(agent.params), *found)
    known = [binder.name for binder in inputs]
    facts = reader.facts(reader.unfold(all_of(promised), known), known)
    vouched = {fact.claim.name for fact in facts if isinstance(fact.claim, t.Call)}
    checks = find_checks(reader, _abstract(spec, agent.ensures) - vouched)
    if not calls and not checks:
        return None
    later = checks.predicates if checks else frozenset()
    usable = [part for e in promised for part in conjuncts(e) if not cannot_run(spec, part) and space.can_run(part)]
    inner = t.Method(
        space.reserve(f"{agent.name}With{found[0].name.title()}" if found else f"{agent.name}Unchecked"),
        inputs,
        agent.results,
        (*agent.requires, *map(t.Clause, usable)),
        tuple(
            replace(clause, condition=_checkable(reader, clause.condition, facts, later)) for clause in agent.ensures
        ),
        attributes=(t.Attribute("agent"),),
        doc=agent.doc,
    )
    [inner] = [d for d in load_text(Source("<evidence>", show(tidy(inner, space.taken)))) if isinstance(d, t.Method)]
    [written] = [d for d in spec.written if isinstance(d, t.Method) and d.has("agent")]
    call = t.Invoke(tuple(map(variable, agent.results)), inner.name, tuple(map(variable, inputs)))
    body = t.Block((*calls, *(checks.around(call, agent.results[0], space.reserve("attempt")) if checks else [call])))
    outer = replace(written, attributes=(t.Attribute("agent"),), requires=(), ensures=(), body=body, doc="")
    return Evidence(check([*(d for d in spec.written if d is not written), inner]), inner, outer)


def _arguments(space: Workspace, tool: t.Method, inputs: Sequence[t.Binder]) -> list[t.Expr] | None:
    """The inputs that suit the tool's parameters, by name and then by type, if all have one."""
    offers, args = [part for binder in inputs for part in parts(space, variable(binder))], list[t.Expr]()
    for param in tool.params:
        same = [e for e in offers if e.type in (param.type, NAT if param.type == INT else None) and e not in args]
        named = [e for e in same if isinstance(e, t.Name | t.Field) and e.name == param.name]
        if not same:
            return None
        args.append((named or same)[0])
    return args


def _is_wanted(space: Workspace, tool: t.Method) -> bool:
    """Whether the tool's results are what the contract speaks of, or what a model takes and the agent lacks."""
    spec, results = space.spec, [result.name for result in tool.results]
    topics = _abstract(spec, space.agent.ensures) & _abstract(spec, tool.ensures)
    about_results = any(
        isinstance(n, t.Call) and not free(n).keys() <= {param.name for param in tool.params}
        for clause in tool.ensures
        for n in walk(clause)
    )
    given = [param.type for param in space.agent.params]
    lacking = [p for model in spec.methods("model") for p in model.params if p.name not in space.taken]
    return bool(topics and about_results) or any(
        p.type == r.type and (p.name in results or p.type not in (STRING, *given))
        for p in lacking
        for r in tool.results
    )


def _abstract(spec: Program, nodes: Sequence[t.Node]) -> set[str]:
    """The functions under these nodes of which only trusted clauses say anything."""
    reached = {name for node in nodes for callee in callees(node) for name in (callee, *spec.reached(callee))}
    return {name for name in reached if spec.function(name).body is None and spec.function(name).ghost}


def _checkable(reader: Reader, condition: t.Expr, facts: Sequence[Fact], later: Collection[str]) -> t.Expr:
    """The condition with each abstract predicate replaced by the cases in which a tool has vouched for it.

    Those that a tool checks `later` are taken as true.
    """
    space = reader.space
    abstract = _abstract(space.spec, [condition])
    if not abstract:
        return condition
    keep = {name for name in space.spec.routines if not abstract & space.spec.reached(name)}

    def vouched(n: t.Node) -> t.Node:
        if isinstance(n, t.Call) and n.name in abstract and n.type == BOOL:
            return TRUE if n.name in later else any_of(case for fact in facts for case in _cases(fact, n))
        return n

    return space.simplify(rewrite(reader.unfold(condition, free(condition), keep), vouched))


def _cases(fact: Fact, call: t.Call) -> Iterator[t.Expr]:
    if isinstance(fact.claim, t.Call) and fact.claim.name == call.name:
        pairs = list(zip(fact.claim.args, call.args, strict=True))
        direct: dict[t.Expr, t.Expr] = {e: arg for e, arg in pairs if isinstance(e, t.Name) and e.name in fact.bound}
        same = put(all_of([*fact.guards, *(compare(arg, "==", e) for e, arg in pairs if e not in direct)]), direct)
        binders = tuple(binder for binder in fact.binders if variable(binder) not in direct)
        yield t.Comprehension("exists", binders, None, same, type=BOOL) if binders else same
