"""Uses a spec's tools: before the model, to gather evidence, and after it, to check the result.

A contract may ask for an abstract predicate, which no guard can check and only a tool's `ensures` establishes. The
planner therefore works on a second spec, whose agent also takes the tools' results and whose clauses say "a tool has
vouched for this" in checkable terms. The real agent only calls the tools and that inner agent.

Suppose that the agent `ensures InCorpus(r)`, and that the tool `Search` promises `forall p :: p in found ==>
InCorpus(p)`. The inner agent then takes `found` as an input, and `ensures r in found`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product

from severa.analysis.terms import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    bare_binders,
    bind,
    compare,
    conditions,
    conjuncts,
    free_names,
    number,
    replace_terms,
    tidy_names,
    types_of,
    uninterpreted_functions,
    variables,
)
from severa.lang import tree as t
from severa.lang.checker import check
from severa.lang.ghosts import cannot_run
from severa.lang.loader import load_text
from severa.lang.printer import show, show_program
from severa.lang.program import Program
from severa.lang.source import Source
from severa.lang.types import BOOL, INT, NAT, STRING
from severa.lang.walk import rewrite, variable, walk
from severa.search.fallbacks.facts import ContractFact, ContractReader
from severa.search.fallbacks.workspace import PlannerWorkspace, agent_with_body, written_agent

_ATTEMPTS = 3


@dataclass(frozen=True)
class ToolPlan:
    """An agent split in two: an outer one that calls the tools, and an inner one that is still to be planned."""

    spec: Program
    """The second spec, whose agent is the inner one."""
    inner: t.Method
    outer: t.Method

    def complete(self, candidate: str) -> str:
        """Turn a candidate for the second spec into one for the first."""
        *helpers, agent = load_text(Source("<candidate>", candidate))
        assert isinstance(agent, t.Method)
        attributes = tuple(attribute for attribute in agent.attributes if attribute.name != "agent")
        inner = replace(self.inner, attributes=attributes, body=agent.body, doc="")
        return show_program([*helpers, inner, self.outer])


def plan_tools(spec: Program) -> ToolPlan | None:
    """Plan the calls of the spec's tools. Returns None if no tool has anything to add."""
    if not spec.methods("extern"):
        return None
    space = PlannerWorkspace(spec)
    reader = ContractReader(space)
    agent = space.agent
    calls, evidence, promises = _gather_evidence(space)
    inputs = (*bare_binders(agent.params), *evidence)
    # An abstract predicate for which no evidence vouches has to be checked by a tool after the model.
    facts = reader.unfolded_facts(all_of(promises), types_of(inputs))
    vouched_for = {fact.claim.name for fact in facts if isinstance(fact.claim, t.FunctionCall)}
    checks = _plan_checks(reader, _abstract_functions(spec, agent.ensures) - vouched_for)
    if not calls and not checks:
        return None
    checked_later = checks.predicates if checks else frozenset()
    # The inner agent may assume those of the tools' promises that code can check.
    known = [part for e in promises for part in conjuncts(e) if not cannot_run(spec, part) and space.can_run(part)]
    inner = t.Method(
        space.reserve(f"{agent.name}With{evidence[0].name.title()}" if evidence else f"{agent.name}Unchecked"),
        inputs,
        agent.results,
        requires=(*agent.requires, *map(t.Clause, known)),
        ensures=tuple(
            replace(c, condition=_checkable(reader, c.condition, facts, checked_later)) for c in agent.ensures
        ),
        attributes=(t.Attribute("agent"),),
        doc=agent.doc,
    )
    # The checker takes a spec as it is written, so the core form is printed and parsed again.
    reparsed = load_text(Source("<evidence>", show(tidy_names(inner, space.taken))))
    [inner] = [d for d in reparsed if isinstance(d, t.Method)]
    call = t.Invoke(variables(agent.results), inner.name, variables(inputs))
    answering = checks.loop(call, variable(agent.results[0]), space.reserve("attempt")) if checks else [call]
    others = [d for d in spec.written if d is not written_agent(spec)]
    return ToolPlan(check([*others, inner]), inner, agent_with_body(spec, [*calls, *answering]))


def _abstract_functions(spec: Program, nodes: Sequence[t.Node]) -> set[str]:
    """Return the functions under these nodes of which only trusted clauses say anything."""
    return {name for name in uninterpreted_functions(spec, nodes) if spec.function(name).ghost}


# Before the model


def _gather_evidence(space: PlannerWorkspace) -> tuple[list[t.Stmt], list[t.Binder], list[t.Expr]]:
    """Return calls of the tools that are wanted, the variables for their results, and what is promised of those."""
    calls: list[t.Stmt] = []
    evidence: list[t.Binder] = []
    promises: list[t.Expr] = []
    for tool in space.spec.methods("extern"):
        args = _tool_arguments(space, tool, [*space.agent.params, *evidence])
        if args is None or not _is_wanted(space, tool):
            continue
        results = _result_variables(space, tool)
        calls += [t.Declare(results), t.Invoke(variables(results), tool.name, tuple(args))]
        values = (*args, *variables(results))
        promises += [bind(clause.condition, (*tool.params, *tool.results), values) for clause in tool.ensures]
        evidence += results
    return calls, evidence, promises


def _result_variables(space: PlannerWorkspace, tool: t.Method) -> tuple[t.Binder, ...]:
    return tuple(t.Binder(space.reserve(result.name), result.type) for result in tool.results)


def _tool_arguments(space: PlannerWorkspace, tool: t.Method, inputs: Sequence[t.Binder]) -> list[t.Expr] | None:
    """Return the inputs that suit the tool's parameters, by name and then by type, if all have one."""
    offers = space.input_parts(inputs)
    args: list[t.Expr] = []
    for param in tool.params:
        types = (INT, NAT) if param.type == INT else (param.type,)
        of_type = [e for e in offers if e.type in types and e not in args]
        if not of_type:
            return None
        of_name = [e for e in of_type if isinstance(e, t.Name | t.Field) and e.name == param.name]
        args.append((of_name or of_type)[0])
    return args


def _is_wanted(space: PlannerWorkspace, tool: t.Method) -> bool:
    """Whether the tool's results are what the contract speaks of, or what a model takes and the agent lacks."""
    spec = space.spec
    shared_topics = _abstract_functions(spec, space.agent.ensures) & _abstract_functions(spec, tool.ensures)
    # The tool speaks of the contract's abstract functions, and about its results: not only about its arguments, as a
    # checker does.
    calls = (n for clause in tool.ensures for n in walk(clause) if isinstance(n, t.FunctionCall))
    if shared_topics and any(not free_names(call).keys() <= types_of(tool.params).keys() for call in calls):
        return True
    # A model has a parameter that is no input of the agent, and a result of the tool suits it.
    types_at_hand = [STRING, *(param.type for param in space.agent.params)]
    lacking = [param for model in spec.methods("model") for param in model.params if param.name not in space.taken]
    return any(
        param.type == result.type and (param.name in types_of(tool.results) or param.type not in types_at_hand)
        for param, result in product(lacking, tool.results)
    )


def _checkable(
    reader: ContractReader, condition: t.Expr, facts: Sequence[ContractFact], checked_later: Collection[str]
) -> t.Expr:
    """Replace each abstract predicate by the cases in which a tool has vouched for it, or by `true` if it will."""
    space = reader.space
    abstract = _abstract_functions(space.spec, [condition])
    if not abstract:
        return condition

    def vouched(n: t.Node) -> t.Node:
        if not (isinstance(n, t.FunctionCall) and n.name in abstract and n.type == BOOL):
            return n
        return TRUE if n.name in checked_later else any_of(_vouches_for(fact, n) for fact in facts)

    opened = reader.unfold(condition, free_names(condition), keep=_routines_without(space.spec, abstract))
    return space.simplify(rewrite(opened, vouched))


def _routines_without(spec: Program, names: Collection[str]) -> set[str]:
    """Return the routines that call none of these, and so need no unfolding to find them."""
    return {routine for routine in spec.routines if spec.reached(routine).isdisjoint(names)}


def _vouches_for(fact: ContractFact, call: t.FunctionCall) -> t.Expr:
    """Return the condition under which this call is an instance of the fact.

    For the fact `forall p :: p in found ==> InCorpus(p)` and the call `InCorpus(r)`, that is `r in found`.
    """
    if not (isinstance(fact.claim, t.FunctionCall) and fact.claim.name == call.name):
        return FALSE
    pairs = list(zip(fact.claim.args, call.args, strict=True))
    matched: dict[t.Expr, t.Expr] = {e: arg for e, arg in pairs if isinstance(e, t.Name) and e.name in fact.bound_names}
    others_agree = (compare(arg, "==", e) for e, arg in pairs if e not in matched)
    condition = replace_terms(all_of([*fact.premises, *others_agree]), matched)
    binders = tuple(binder for binder in fact.binders if variable(binder) not in matched)
    return t.Comprehension("exists", binders, None, condition, type=BOOL) if binders else condition


# After the model


@dataclass(frozen=True)
class _ToolChecks:
    """Calls of tools that vouch for the agent's result."""

    predicates: frozenset[str]
    passed: t.Name
    statements: tuple[t.Stmt, ...]
    """They set `passed` to false unless the tools vouch for the result."""
    last_resort: t.Expr
    """A result that needs no tool."""

    def loop(self, call: t.Stmt, result: t.Name, counter: str) -> list[t.Stmt]:
        """Write a loop that asks again until the tools vouch for the result.

        A guard cannot do this: its clauses call no method.
        """
        attempt = (
            call,
            t.Declare((t.Binder(self.passed.name),), (TRUE,)),
            *self.statements,
            t.If(self.passed, t.Block((t.Return(),))),
        )
        index = t.Binder(counter, INT)
        loop = t.For(index, number(0), number(_ATTEMPTS), downward=False, invariants=(), body=t.Block(attempt))
        return [loop, t.Assign((result,), (self.last_resort,))]


def _plan_checks(reader: ContractReader, predicates: Collection[str]) -> _ToolChecks | None:
    """Plan a check for every use of these predicates in the contract, if the spec has the tools."""
    space = reader.space
    if not predicates or len(space.agent.results) != 1:
        return None
    [result] = space.agent.results
    ensures = all_of(conditions(space.agent.ensures))
    contract = reader.unfold(ensures, [result.name], keep=_routines_without(space.spec, predicates))
    passed = t.Name(space.reserve("passed"), type=BOOL)
    statements: list[t.Stmt] = []
    for fact in reader.facts(contract, [result.name]):
        if isinstance(fact.claim, t.FunctionCall) and fact.claim.name in predicates:
            checking = _call_checker(reader, fact.claim, passed)
            if checking is None or fact.binders or not space.can_run(all_of([*fact.premises, *fact.claim.args])):
                return None
            statements.append(t.If(all_of(fact.premises), checking))
    # If no attempt passes, the agent needs a result that meets the contract with no tool's word, such as `None`.
    plain_results = (
        space.program.construct(result.type, name, tuple(space.default(field.type) for field in constructor.fields))
        for name, constructor in space.program.constructors(result.type).items()
    )
    last_resorts = [e for e in plain_results if reader.unfold(bind(contract, [result], [e]), ()) == TRUE]
    if not statements or not last_resorts:
        return None
    return _ToolChecks(frozenset(predicates), passed, tuple(statements), last_resorts[-1])


def _call_checker(reader: ContractReader, wanted: t.FunctionCall, passed: t.Name) -> t.Block | None:
    """Call the first tool that promises `wanted` under a condition on its results, and add that to `passed`."""
    space = reader.space
    for tool in space.spec.methods("extern"):
        params = variables(tool.params)
        for fact in reader.facts(space.simplify(all_of(conditions(tool.ensures))), ()):
            claim = fact.claim
            if isinstance(claim, t.FunctionCall) and claim.name == wanted.name and set(claim.args) == set(params):
                results = _result_variables(space, tool)
                arg_for = dict(zip(claim.args, wanted.args, strict=True))
                args = tuple(arg_for[param] for param in params)
                vouches = bind(all_of(fact.premises), (*tool.params, *tool.results), (*args, *variables(results)))
                call = t.Invoke(variables(results), tool.name, args)
                return t.Block((t.Declare(results), call, t.Assign((passed,), (all_of([passed, vouches]),))))
    return None
