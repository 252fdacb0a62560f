"""Joins an untrusted candidate to the user's spec. It may add declarations and the agent's body, and nothing else."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.program import Program
from severa.lang.source import Diagnostic, Source, SourceError, Span
from severa.lang.walk import walk
from severa.proof.admission import is_trusted

_SPEC_ONLY = ("extern", "axiom", "model", "text")
_CANDIDATE_MAY_ADD = ("guard", "samples", "abstain")


def join_candidate(
    spec: Program, candidate: Sequence[t.Declaration], start: Span, includes: Mapping[Source, t.Include] | None = None
) -> tuple[t.Declaration, ...]:
    """The spec's declarations, the candidate's new ones, then the spec's agent with the candidate's body.

    A declaration that repeats the spec's exactly is dropped, so a complete program can be checked against its spec.
    `includes` tells which of the candidate's lines brought in each other file.
    """
    [wanted] = [d for d in spec.written if isinstance(d, t.Method) and d.has("agent")]
    kept = [d for d in spec.written if d is not wanted]
    offered = [d for d in candidate if isinstance(d, t.Method) and d.name == wanted.name]
    repeats = {*kept, *(replace(d, body=None) for d in kept if isinstance(d, t.Function) and d.has("text"))}
    added = [d for d in candidate if d not in repeats and not (offered and d is offered[0])]
    errors = [*(fault for d in added for fault in _additions(spec, d)), *_captures(spec, added)]
    errors = _at_includes(errors, includes or {})
    if not offered or offered[0].body is None:
        signature = show(
            replace(wanted, attributes=(t.Attribute("agent"),), requires=(), ensures=(), body=None, doc="")
        )
        place = offered[0].span if offered else start
        errors.append(
            Diagnostic(
                "no-agent", f"the candidate has no body for `{wanted.name}`", place, f"write `{signature}` and a body"
            )
        )
    else:
        errors += _changes(wanted, offered[0])
    if errors:
        raise SourceError(errors)
    given = offered[0]
    attributes = (*wanted.attributes, *(a for a in given.attributes if not wanted.has(a.name)))
    agent = replace(
        wanted, attributes=attributes, body=given.body, decreases=given.decreases or wanted.decreases, span=given.span
    )
    if errors := [fault for d in (*added, agent) for fault in _evasions(spec, d)]:
        raise SourceError(errors)
    return (*kept, *added, agent)


def marks_for(spec: Program, model: str) -> list[t.Attribute]:
    """The spec's `{:abstain}` on the guards that ask this model, or that have no body yet and so may."""
    guards = [guard for guard in spec.methods("guard") if guard.body is None or model in spec.calls[guard.name]]
    return [a for guard in guards for a in guard.attributes if a.name == "abstain"]


def _evasions(spec: Program, d: t.Declaration) -> Iterator[Diagnostic]:
    """A guard of the candidate's own would otherwise release the answers that the spec's withholds."""
    called = {n.name for n in walk(d) if isinstance(n, t.Name | t.Call | t.Invoke)} if d.has("guard") else set()
    for model in spec.methods("model"):
        if model.name in called and (marks := marks_for(spec, model.name)) and set(marks).isdisjoint(d.attributes):
            message = f"`{d.name}` asks `{model.name}` without the spec's `{{:abstain}}`"
            help = "copy that mark to this guard, or call the spec's guard"
            yield Diagnostic("changes-spec", message, d.span, help, ((marks[0].span, "the spec's mark"),))


def _additions(spec: Program, d: t.Declaration) -> Iterator[Diagnostic]:
    if is_trusted(d) or any(map(d.has, _SPEC_ONLY)):
        help = "only the spec may declare externs, axioms, models and text files; give it a body that Dafny can prove"
        yield Diagnostic("adds-trust", f"the candidate asks for `{d.name}` to be believed without proof", d.span, help)
    elif d.has("agent"):
        yield Diagnostic("agent", f"the spec's agent is not `{d.name}`", d.span, "use the spec's name for it, once")
    named: list[t.Declaration | t.Constructor] = [d, *(d.constructors if isinstance(d, t.Datatype) else ())]
    for node in named:
        if node.name in spec.global_names and not d.has("agent"):
            yield Diagnostic(
                "redefines", f"the spec already has a `{node.name}`", node.span, "use it, or choose another name"
            )


def _captures(spec: Program, added: Sequence[t.Declaration]) -> Iterator[Diagnostic]:
    """In a pattern, a constructor's name is not a variable. So a new one could change what the spec's cases match."""
    nodes = [n for d in spec.written for n in walk(d) if isinstance(n, t.Case | t.Shape)]
    patterns = [p for n in nodes for p in (n.patterns if isinstance(n, t.Case) else n.parts)]
    variables = {p.name: p for p in patterns if isinstance(p, t.Binder) and p.name not in spec.global_names}
    for constructor in (c for d in added if isinstance(d, t.Datatype) for c in d.constructors):
        if variable := variables.get(constructor.name):
            message, use = f"the spec has a variable `{constructor.name}` in a pattern", ((variable.span, "here"),)
            yield Diagnostic("redefines", message, constructor.span, "give the constructor another name", use)


def _at_includes(errors: Sequence[Diagnostic], includes: Mapping[Source, t.Include]) -> list[Diagnostic]:
    """Of the errors in an included file only the first, moved to the line that the candidate's author can change."""
    found: dict[object, Diagnostic] = {}
    for fault in errors:
        if include := includes.get(fault.span.source):
            help = "do without this file; only the spec may include one that has externs or axioms"
            fault = replace(fault, span=include.span, help=help, related=((fault.span, "declared here"),))
        found.setdefault(include or fault, fault)
    return list(found.values())


def _changes(wanted: t.Method, given: t.Method) -> Iterator[Diagnostic]:
    original = ((wanted.span, "the spec's agent"),)
    if (given.type_params, given.params, given.results, given.ghost) != (
        wanted.type_params,
        wanted.params,
        wanted.results,
        False,
    ):
        yield Diagnostic(
            "changes-spec", "the agent's signature differs from the spec's", given.span, "copy it exactly", original
        )
    for a in given.attributes:
        if a not in wanted.attributes and (a.name not in _CANDIDATE_MAY_ADD or wanted.has(a.name)):
            yield Diagnostic(
                "changes-spec", f"the spec's agent does not have this `{{:{a.name}}}`", a.span, "remove it", original
            )
    for keyword, mine, theirs in (
        ("requires", given.requires, wanted.requires),
        ("ensures", given.ensures, wanted.ensures),
    ):
        for clause in mine:
            if not any(clause.condition == c.condition and set(clause.attributes) <= set(c.attributes) for c in theirs):
                help = "leave the agent's clauses out: the spec's always apply"
                yield Diagnostic("changes-spec", f"this `{keyword}` is not the spec's", clause.span, help, original)
    for clause in wanted.ensures if given.ensures else ():
        if all(clause.condition != mine.condition for mine in given.ensures):
            help, dropped = "repeat all of the spec's `ensures`, or none", ((clause.span, "this one"),)
            yield Diagnostic("changes-spec", "the agent drops a clause of the spec", given.span, help, dropped)
